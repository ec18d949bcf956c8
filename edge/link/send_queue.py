"""The priority queue of one channel's outgoing messages, limited to the radio's byte rate."""

from __future__ import annotations

import enum
import itertools
import math
from collections import OrderedDict, deque
from typing import Callable, Hashable

from standcount.edge.link.dialect import Message

_WINDOW_S = 1.02  # over one second, so that jitter cannot exceed the budget at the receiver
_REPLY_FRACTION = 0.4  # reserved after a reply, since further requests follow and time out soon
_REPLY_RESERVE_S = 2.0
_ACK_BYTES = 24  # always reserved from geotags, so that a command is acknowledged immediately


class Priority(enum.IntEnum):
    HEARTBEAT = 0
    REPLY = 1
    WARNING = 2
    REQUEST = 3
    REPORT = 4
    GEOTAG = 5
    RETRANSMISSION = 6


_CAPACITY = {
    Priority.REPLY: 32,
    Priority.WARNING: 8,
    Priority.GEOTAG: 256,
    Priority.RETRANSMISSION: 256,
}


class SendQueue:
    """Sends at most `budget_bytes_s` in any one second. Not thread-safe."""

    def __init__(self, budget_bytes_s: int) -> None:
        self._budget_bytes = budget_bytes_s
        self._queues: list[OrderedDict[Hashable, Message]] = [OrderedDict() for _ in Priority]
        self._sent: deque[tuple[float, int]] = deque()
        self._next_key = itertools.count()
        self._replied_at = -math.inf
        self.bytes_sent = 0

    def put_message(self, priority: Priority, message: Message, key: Hashable = None) -> None:
        """Queue `message`, replacing any with the same `key`. A full queue drops its oldest."""
        pending = self._queues[priority]
        pending[next(self._next_key) if key is None else key] = message
        if len(pending) > _CAPACITY.get(priority, 16):
            pending.popitem(last=False)

    def count_pending(self, priority: Priority | None = None) -> int:
        return sum(map(len, self._queues)) if priority is None else len(self._queues[priority])

    def consume_budget(self, size_bytes: int, now: float, reserved_bytes: float = 0.0) -> bool:
        while self._sent and self._sent[0][0] <= now - _WINDOW_S:
            self._sent.popleft()
        used_bytes = sum(sent for _, sent in self._sent)
        if used_bytes and used_bytes + size_bytes > self._budget_bytes - reserved_bytes:
            return False
        self._sent.append((now, size_bytes))
        self.bytes_sent += size_bytes
        return True

    def send_pending(
        self, now: float, pack: Callable[[Message], bytes], write: Callable[[bytes], None]
    ) -> None:
        for priority, pending in zip(Priority, self._queues):
            while pending:
                packet = pack(next(iter(pending.values())))
                if not self.consume_budget(len(packet), now, self._get_reserve(priority, now)):
                    return
                pending.popitem(last=False)
                write(packet)
                if priority == Priority.REPLY:
                    self._replied_at = now

    def _get_reserve(self, priority: Priority, now: float) -> float:
        if priority < Priority.GEOTAG:
            return 0
        is_replying = now < self._replied_at + _REPLY_RESERVE_S
        return self._budget_bytes * _REPLY_FRACTION if is_replying else _ACK_BYTES
