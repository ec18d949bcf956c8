"""Exponential smoothing and outlier gating of the corridor in a video. It never extrapolates."""

from __future__ import annotations

import math

import numpy as np

from standcount.edge.rows.corridor import MAX_OFFSET, Corridor

_TIMEOUT_S = 0.5  # after this long without a line, the filter resets
_MAX_STEP, _CROSSING_MARGIN = 0.25, 0.2  # in row spacings
_MAX_LATERAL_SPEED = 1.0  # in row spacings per second
_MIN_SMOOTHING_S = 1e-9


class TemporalFilter:
    def __init__(self, smoothing_s: float) -> None:
        self._smoothing_s = max(smoothing_s, _MIN_SMOOTHING_S)
        self._previous: Corridor | None = None
        self._time_s = -math.inf

    def get_recent(self, time_s: float) -> Corridor | None:
        return self._previous if 0 <= time_s - self._time_s < _TIMEOUT_S else None

    def smooth_corridor(self, corridor: Corridor, time_s: float) -> Corridor | None:
        """Return `corridor` smoothed, or None if it is an outlier against the previous frame."""
        previous, elapsed_s = self.get_recent(time_s), time_s - self._time_s
        if previous is not None:
            t = np.array([0, min(previous.rows.top, corridor.rows.top) / 2])
            step_x = corridor.get_middle_x(t) - previous.get_middle_x(t)
            step = np.abs(step_x).max() / previous.width
            max_step = _MAX_STEP + _MAX_LATERAL_SPEED * elapsed_s
            if step < _MAX_STEP:
                corridor = corridor.blend_with(previous, math.exp(-elapsed_s / self._smoothing_s))
            elif step > max_step and not _has_crossed_row(previous, corridor):
                return None
        self._previous, self._time_s = corridor, time_s
        return corridor


def _has_crossed_row(previous: Corridor, corridor: Corridor) -> bool:
    before, after = (each.offset / previous.width for each in (previous, corridor))
    error = abs(after - before + math.copysign(1, before))
    return abs(before) > MAX_OFFSET - _CROSSING_MARGIN and error < _MAX_STEP
