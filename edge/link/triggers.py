"""Matching of capture commands to frames."""

from __future__ import annotations

import math
import threading
from collections import deque
from typing import Hashable, NamedTuple

_DUPLICATE_S = 0.3  # PX4 sends each trigger as three messages
_RETRY_S = 3.0
_MISFIRE_S = 3.0
_COMMANDED_S = 10.0
_MAX_PENDING = 32
_MAX_SERIES_GAP_S = 5.0  # an autopilot's triggers that are further apart are spot samples
_SERIES_TIMEOUT_GAPS = 1.5


class _Single(NamedTuple):
    timestamp: float
    series_end: float  # when its series times out; `timestamp` if it belongs to none


class _Schedule(NamedTuple):
    timestamp: float
    interval_s: float
    remaining: float  # remaining captures; 0 is stopped, and infinity is unlimited


class Triggers:
    """Matches by timestamp, so a frame taken before a trigger is never its capture."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._singles: deque[_Single] = deque(maxlen=_MAX_PENDING)
        self._changes: deque[_Schedule] = deque(maxlen=_MAX_PENDING)
        self._schedule = _Schedule(0.0, 0.0, 0)  # `timestamp` is that of the next capture
        self._last_single_at = self._last_autopilot_at = self._series_end = -math.inf
        self._is_in_series = False
        self._routes: dict[Hashable, int] = {}  # the last trigger's sequence number by route

    @property
    def interval_s(self) -> float | None:
        """The interval of the running or pending schedule, or None."""
        with self._lock:
            schedule = self._changes[-1] if self._changes else self._schedule
        return schedule.interval_s if schedule.remaining else None

    @property
    def is_running(self) -> bool:
        """Whether a schedule or an autopilot's series was running at the last frame's timestamp."""
        return bool(self._schedule.remaining) or self._is_in_series

    def add_single(
        self, now: float, route: Hashable, is_retry: bool, from_autopilot: bool, sequence: int = 0
    ) -> None:
        """Add a trigger. `route` is the sender and message type; `sequence` 0 is unnumbered.

        An autopilot times a survey itself and sends no start or stop, so consecutive triggers
        `from_autopilot` form a series.
        """
        with self._lock:
            age_s = now - self._last_single_at
            if route not in self._routes:
                is_duplicate = abs(age_s) < _DUPLICATE_S
            elif sequence:
                is_duplicate = sequence == self._routes[route] and age_s < _COMMANDED_S
            else:
                is_duplicate = is_retry and age_s < _RETRY_S
            if not is_duplicate:
                gap_s = now - self._last_autopilot_at
                is_series = from_autopilot and 0 < gap_s <= _MAX_SERIES_GAP_S
                timeout_s = _SERIES_TIMEOUT_GAPS * gap_s if is_series else 0.0
                self._singles.append(_Single(now, now + timeout_s))
                if from_autopilot:
                    self._last_autopilot_at = now
                self._last_single_at, self._routes = now, {}
            if len(self._routes) < _MAX_PENDING:
                self._routes[route] = sequence

    def start_schedule(self, timestamp: float, interval_s: float, count: int) -> None:
        """From `timestamp`, take `count` captures (0 is unlimited), `interval_s` apart."""
        with self._lock:
            self._changes.append(_Schedule(timestamp, interval_s, count or math.inf))

    def stop_schedule(self, timestamp: float) -> None:
        with self._lock:
            self._changes.append(_Schedule(timestamp, 0.0, 0))

    def match_frame(self, timestamp: float) -> str | None:
        """Consume a trigger due at `timestamp`; return "single", "interval" or None."""
        with self._lock:
            self._apply_changes(timestamp)
            is_single = bool(self._singles) and self._singles[0].timestamp <= timestamp
            if is_single:
                self._series_end = max(self._series_end, self._singles.popleft().series_end)
            self._is_in_series = timestamp < self._series_end
            if is_single:
                return "single"
            due_at, interval_s, count = self._schedule
            if count and due_at <= timestamp:
                # A late frame does not shift the schedule, and missed captures are not repeated.
                base = due_at if timestamp < due_at + interval_s else timestamp
                self._schedule = _Schedule(base + interval_s, interval_s, count - 1)
                return "interval"
            return None

    def expire_triggers(self, timestamp: float) -> int:
        """Discard the triggers that no frame matched within _MISFIRE_S; return their count."""
        with self._lock:
            self._apply_changes(timestamp)
            expired_count = 0
            while self._singles and self._singles[0].timestamp < timestamp - _MISFIRE_S:
                self._singles.popleft()
                expired_count += 1
            return expired_count

    def is_commanded(self, timestamp: float) -> bool:
        """Return whether captures are being commanded, in which case each needs a geotag."""
        return self.is_running or 0 <= timestamp - self._last_single_at < _COMMANDED_S

    def _apply_changes(self, timestamp: float) -> None:
        while self._changes and self._changes[0].timestamp <= timestamp:
            self._schedule = self._changes.popleft()
