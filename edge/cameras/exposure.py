"""Automatic exposure with a cap for motion blur.

It runs on the host, because every vendor names the camera's exposure limit differently, and a
frame's mid-exposure timestamp depends on its exposure time.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from standcount.edge.cameras.settings import CameraSettings

_TOLERANCE = 1.1  # brightness within this factor of the target is not adjusted
_TOLERANCE_DB = 20 * math.log10(_TOLERANCE)
_HEADROOM = 0.9  # margin below the cap, so that a gust does not require a new setting
_MAX_STEP = 4.0


class Exposure(NamedTuple):
    time_us: float
    gain_db: float


def compute_blur_px(exposure_us: float, speed_m_s: float, gsd_cm: float) -> float:
    return exposure_us * 1e-6 * speed_m_s * 100 / gsd_cm


class ExposureControl:
    def __init__(self, settings: CameraSettings) -> None:
        self._settings = settings
        self._max_us = max(settings.max_exposure_us, settings.exposure_us or 0)
        self.cap_us = self._max_us

    def update_cap(self, speed_m_s: float, gsd_cm: float) -> None:
        if math.isfinite(speed_m_s) and 0 < gsd_cm < math.inf:
            blur_per_us = max(compute_blur_px(1, abs(speed_m_s), gsd_cm), 1e-12)
            self.cap_us = min(self._max_us, self._settings.max_blur_px / blur_per_us)

    def get_initial(self) -> Exposure:
        """Return an initial estimate for daylight."""
        return self._split_exposure(500.0)

    def compute_next(self, current: Exposure, level: float) -> Exposure:
        """Return the next exposure, given the mean `level` (0 to 255) obtained with `current`."""
        ratio = self._settings.brightness / max(level, 1.0)
        step = 1.0 if 1 / _TOLERANCE < ratio < _TOLERANCE else ratio
        if level > 250:  # clipped, so the level understates the light
            step = 1 / _MAX_STEP
        step = min(max(step, 1 / _MAX_STEP), _MAX_STEP)
        proposed = self._split_exposure(current.time_us * 10 ** (current.gain_db / 20) * step)
        time_ratio = proposed.time_us / current.time_us
        gain_change_db = abs(proposed.gain_db - current.gain_db)
        is_close = 1 / _TOLERANCE < time_ratio < _TOLERANCE and gain_change_db < _TOLERANCE_DB
        return current if is_close and step == 1 and current.time_us <= self.cap_us else proposed

    def _split_exposure(self, unity_gain_us: float) -> Exposure:
        """Split `unity_gain_us` between time, which adds blur, and gain, which adds noise."""
        settings = self._settings
        time_us = settings.exposure_us or unity_gain_us / 10 ** ((settings.gain_db or 0) / 20)
        if time_us > self.cap_us:
            time_us = self.cap_us * _HEADROOM
        gain_db = min(max(20 * math.log10(unity_gain_us / time_us), 0.0), settings.max_gain_db)
        return Exposure(time_us, gain_db if settings.gain_db is None else settings.gain_db)
