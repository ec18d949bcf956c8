"""Streaming of a recorded log into `Telemetry` just ahead of the frames, in constant memory."""

from __future__ import annotations

import math
from typing import Callable, Iterable

from standcount.edge.link.dialect import Message
from standcount.edge.link.telemetry import Telemetry
from standcount.edge.pose import Pose

_LOOKAHEAD_S = 6.0  # exceeds the longest interpolated gap and the clock's window
_STEP_BACK_S = 10.0


class Playback:
    """Timestamps must be queried in their recorded order."""

    def __init__(
        self,
        messages: Iterable[tuple[float, Message]],
        telemetry: Telemetry,
        on_message: Callable[[Message, float], None] | None = None,
    ) -> None:
        self.telemetry = telemetry
        self._messages, self._on_message = iter(messages), on_message
        self._next_record = next(self._messages, None)
        self.start_time = None if self._next_record is None else self._next_record[0]
        self._last_arrival = -math.inf

    def advance_to(self, timestamp: float) -> None:
        while self._next_record is not None and self._next_record[0] <= timestamp + _LOOKAHEAD_S:
            arrival, message = self._next_record
            if arrival < self._last_arrival - _STEP_BACK_S and timestamp > arrival + _STEP_BACK_S:
                return  # the recording's clock stepped back, and the frames have yet to follow
            self.telemetry.add_message(message, arrival)
            if self._on_message is not None:
                self._on_message(message, arrival)
            self._last_arrival, self._next_record = arrival, next(self._messages, None)

    def has_ended_before(self, timestamp: float) -> bool:
        return self._next_record is None and timestamp > self._last_arrival

    def get_pose(self, timestamp: float) -> Pose | None:
        self.advance_to(timestamp)
        return self.telemetry.get_pose(timestamp)
