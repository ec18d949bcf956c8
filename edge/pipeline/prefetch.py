"""Reading an iterator on a worker thread, ahead of its consumer."""

from __future__ import annotations

import contextlib
import queue
from collections import deque
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Generic, Iterator, TypeVar

T = TypeVar("T")

_POLL_INTERVAL_S = 0.2
_CLOSE_TIMEOUT_S = 0.3


class Prefetcher(Generic[T]):
    """Reads up to `depth` items ahead, and drops none."""

    def __init__(self, items: Iterator[T], depth: int) -> None:
        self._items, self._executor = items, ThreadPoolExecutor(1, "prefetch")
        self._futures = deque(self._executor.submit(items.__next__) for _ in range(depth))

    def get_item(self, timeout_s: float | None = None) -> T:
        """Raise queue.Empty after `timeout_s`, or what the iterator raised (StopIteration too)."""
        if not wait([self._futures[0]], timeout_s).done:
            raise queue.Empty
        self._futures.append(self._executor.submit(self._items.__next__))
        return self._futures.popleft().result()

    def close(self) -> None:
        self._executor.shutdown(wait=False)
        wait(self._futures, _CLOSE_TIMEOUT_S)


class LiveBuffer(Generic[T]):
    """Reads continuously, and drops the oldest item when `depth` items are queued.

    A None item is a heartbeat of the source, and is queued only if the queue is empty.
    """

    def __init__(self, items: Iterator[T | None], depth: int) -> None:
        self.dropped_count = 0
        self._queue: queue.Queue[T | None] = queue.Queue(depth)
        self._is_closed = False
        executor = ThreadPoolExecutor(1, "capture")
        self._future = executor.submit(self._fill_queue, items)
        executor.shutdown(wait=False)

    def __iter__(self) -> Iterator[T | None]:
        while not (self._is_closed or (self._future.done() and self._queue.empty())):
            with contextlib.suppress(queue.Empty):
                yield self._queue.get(timeout=_POLL_INTERVAL_S)
        if not self._is_closed:
            self._future.result()

    def close(self) -> None:
        self._is_closed = True

    def _fill_queue(self, items: Iterator[T | None]) -> None:
        for item in items:
            if self._is_closed:
                return
            if item is not None and self._queue.full():
                with contextlib.suppress(queue.Empty):
                    self.dropped_count += self._queue.get_nowait() is not None
            if item is not None or self._queue.empty():
                self._queue.put(item)
