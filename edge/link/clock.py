"""Conversion between the autopilot's uptime and the host clock, which timestamps the frames.

Message latency varies, by a second or more on a busy link. The minimum of (arrival - uptime) over
a few seconds estimates the offset, and a TIMESYNC exchange removes the remaining delay.
"""

from __future__ import annotations

import bisect
import math
from collections import deque

BOOT_SPAN_S = 1e7  # interval between boots in vehicle time; uptime wraps at 4.3e6 s
_WINDOW_S = 5.0
_REBOOT_S = 3.0  # a smaller decrease in uptime is a reordered packet
_JUMP_CONFIRM_S = 0.2
_MAX_ROUND_TRIP_S = 0.1


class VehicleClock:
    """Vehicle time is the uptime plus BOOT_SPAN_S for each reboot."""

    def __init__(self, history_s: float) -> None:
        self._history_s = history_s
        self.reboot_count = 0
        self._uptime_s = self._arrival = -math.inf
        self._jump_started_at: float | None = None
        # One entry per second: its start time, minimum (arrival - vehicle time) and boot index.
        self._starts: list[float] = []
        self._offsets: list[float] = []
        self._boots: list[int] = []
        self._exchanges: deque[tuple[float, float]] = deque(maxlen=10)  # round trip, delay

    def add_sample(self, uptime_s: float, arrival: float) -> float | None:
        """Update the offset from one message; return its vehicle time, or None for an outlier."""
        if not self._accept_uptime(uptime_s, arrival):
            return None
        if uptime_s < self._uptime_s - _REBOOT_S:
            self.reboot_count += 1
            self._uptime_s = uptime_s
        self._uptime_s = max(self._uptime_s, uptime_s)
        vehicle_time = uptime_s + self.reboot_count * BOOT_SPAN_S
        if self._starts and arrival < self._starts[-1] - _WINDOW_S:  # a log's clock stepped back
            self._discard_oldest(len(self._starts))
        age_s = arrival - self._starts[-1] if self._starts else math.inf
        if age_s < 1 and self._boots[-1] == self.reboot_count:
            self._offsets[-1] = min(self._offsets[-1], arrival - vehicle_time)
        else:
            if age_s < 0.1:  # a flood of apparent reboots
                del self._starts[-1], self._offsets[-1], self._boots[-1]
            self._starts.append(arrival)
            self._offsets.append(arrival - vehicle_time)
            self._boots.append(self.reboot_count)
            self._discard_oldest(bisect.bisect_left(self._starts, arrival - self._history_s))
        return vehicle_time

    def add_timesync(self, sent_at: float, uptime_s: float, received_at: float) -> None:
        """Update the delay from the autopilot's reply to a TIMESYNC request."""
        midpoint = (sent_at + received_at) / 2
        offset = self._find_min_offset(midpoint)
        if offset is None or not 0 <= received_at - sent_at <= _MAX_ROUND_TRIP_S:
            return
        delay = offset - (midpoint - (uptime_s + self.reboot_count * BOOT_SPAN_S))
        if abs(delay) <= _MAX_ROUND_TRIP_S:  # some autopilots reply with another clock
            self._exchanges.append((received_at - sent_at, delay))

    def to_vehicle_time(self, timestamp: float) -> float | None:
        offset = self._find_min_offset(timestamp)
        if offset is None:
            return None
        return timestamp - offset + min(self._exchanges, default=(0.0, 0.0))[1]

    def _accept_uptime(self, uptime_s: float, arrival: float) -> bool:
        """Reject a jump in `uptime_s` as an outlier unless it persists for _JUMP_CONFIRM_S."""
        step_s = uptime_s - self._uptime_s
        if self._starts and not -_REBOOT_S <= step_s <= max(arrival - self._arrival, 0) + _REBOOT_S:
            if self._jump_started_at is None:
                self._jump_started_at = arrival
            if abs(arrival - self._jump_started_at) < _JUMP_CONFIRM_S:
                return False
        self._arrival, self._jump_started_at = arrival, None
        return True

    def _find_min_offset(self, timestamp: float) -> float | None:
        if not self._starts:
            return None
        nearest = max(bisect.bisect_right(self._starts, timestamp) - 1, 0)
        first = min(bisect.bisect_left(self._starts, timestamp - _WINDOW_S), nearest)
        last = max(bisect.bisect_right(self._starts, timestamp + _WINDOW_S), nearest + 1)
        boot_index = self._boots[nearest]
        return min(self._offsets[i] for i in range(first, last) if self._boots[i] == boot_index)

    def _discard_oldest(self, count: int) -> None:
        del self._starts[:count], self._offsets[:count], self._boots[:count]
