"""Samples of one quantity in time order, with bounded memory."""

from __future__ import annotations

import bisect
import math
from typing import Sequence

import numpy as np

from standcount.edge.link.clock import BOOT_SPAN_S

MAX_GAP_S = 1.5  # no value is interpolated across a longer gap
MAX_LAG_S = 0.25  # maximum distance from the nearest sample
_MIN_STEP_S = 0.004  # with `history_s`, this bounds memory under a flood


class Series:
    def __init__(self, history_s: float, angle_columns: Sequence[int] = ()) -> None:
        """`angle_columns` lists the columns that wrap at plus and minus pi."""
        self._history_s, self._angle_columns = history_s, list(angle_columns)
        self.timestamps: list[float] = []
        self._values: list[tuple[float, ...]] = []

    def add_sample(self, timestamp: float, *values: float) -> None:
        is_too_soon = self.timestamps and timestamp < self.timestamps[-1] + _MIN_STEP_S
        if is_too_soon or not all(map(math.isfinite, values)):
            return
        self.timestamps.append(timestamp)
        self._values.append(values)
        if self.timestamps[0] < timestamp - 2 * self._history_s:
            # Retain one expired sample: a state is valid until the next report.
            cutoff = bisect.bisect_left(self.timestamps, timestamp - self._history_s) - 1
            if self.timestamps[cutoff] < timestamp - BOOT_SPAN_S / 2:  # recent, before a reboot
                cutoff = max(len(self.timestamps) - round(self._history_s / _MIN_STEP_S), 0)
            del self.timestamps[:cutoff], self._values[:cutoff]

    def clear(self) -> None:
        del self.timestamps[:], self._values[:]

    def get_state(self, timestamp: float) -> tuple[float, ...] | None:
        """Return the last sample up to `timestamp`, or the first if all are later."""
        if not self.timestamps:
            return None
        return self._values[max(bisect.bisect_right(self.timestamps, timestamp) - 1, 0)]

    def interpolate(self, timestamp: float) -> tuple[np.ndarray, float] | None:
        """Return the values at `timestamp`, and their lag in seconds if not interpolated."""
        after, count = bisect.bisect_left(self.timestamps, timestamp), len(self.timestamps)
        if 0 < after < count:
            start, end = self.timestamps[after - 1 : after + 1]
            if end - start <= MAX_GAP_S:
                first = np.array(self._values[after - 1])
                step = np.array(self._values[after]) - first
                for column in self._angle_columns:
                    step[column] = math.remainder(step[column], math.tau)
                return first + step * ((timestamp - start) / (end - start)), 0.0
        for index in (after - 1, after):
            lag_s = timestamp - self.timestamps[index] if 0 <= index < count else math.inf
            if abs(lag_s) <= MAX_LAG_S:
                return np.array(self._values[index]), lag_s
        return None
