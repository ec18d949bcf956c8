"""Raw development: white balance and a tone curve, as one lookup table per colour channel."""

from __future__ import annotations

import logging
import math
from collections import deque

import numpy as np

from standcount.edge.cameras.device import RawFrame
from standcount.edge.cameras.pixels import build_tone_tables, sample_bgr
from standcount.edge.cameras.settings import CameraSettings

log = logging.getLogger(__name__)

DISPLAY_GAMMA = 2.2
_SOIL_BGR = np.array([102.0, 110.0, 117.0])  # typical soil in a developed image
# A silicon sensor in daylight. The upper limits keep grass green when no soil is visible.
_INITIAL_GAINS, _MIN_GAINS, _MAX_GAINS = (1.9, 1.0, 1.7), (0.6, 1.0, 0.6), (3.5, 1.0, 2.6)
_MEASUREMENT_PERIOD_S = 0.5
_HISTORY_LENGTH = 21
_DEADBAND = 0.05  # a smaller change of log gain is not applied
_MIN_LEVEL, _MAX_LEVEL = 3, 245  # colour ratios are unreliable outside this range
_MIN_USABLE_FRACTION = 0.5
_PLANT_GREENNESS = 0.3  # log ratio of green to red and blue, relative to the soil's
_MIN_PLANT_FRACTION = 0.003


class Developer:
    """Holds a camera's white balance across frames and reconnections."""

    def __init__(self, settings: CameraSettings, is_developed: bool) -> None:
        """`is_developed` is True if the camera applies its own white balance and tone curve."""
        has_curve = is_developed or any(item.startswith("Gamma") for item in settings.features)
        self.gamma = settings.gamma or (1.0 if has_curve else DISPLAY_GAMMA)
        self._mode = "fixed" if settings.balance_ratios else settings.white_balance
        if is_developed and self._mode == "soil":
            self._mode = "camera"
        self._history: deque[np.ndarray] = deque(maxlen=_HISTORY_LENGTH)
        self._measured_at = -math.inf
        red, blue = settings.balance_ratios or (1.0, 1.0)
        self._set_gains(np.array([blue, 1.0, red]))
        self._is_measured = False

    def update_balance(self, raw_frame: RawFrame) -> None:
        """Measure `raw_frame` if a measurement is due, and update `tables`."""
        is_due = raw_frame.time >= self._measured_at + _MEASUREMENT_PERIOD_S
        if not is_due or self._mode not in ("soil", "once") or raw_frame.pixel_format.is_mono:
            return
        samples = sample_bgr(raw_frame.raw, raw_frame.pixel_format)
        is_usable = (samples.min(1) >= _MIN_LEVEL) & (samples.max(1) <= _MAX_LEVEL)
        if is_usable.mean() < _MIN_USABLE_FRACTION:
            if self._mode == "soil" and not self._is_measured:
                self._set_gains(np.array(_INITIAL_GAINS))
            return
        self._measured_at = raw_frame.time
        log_ratios = np.log(samples[is_usable] / samples[is_usable, 1:2])
        if self._mode == "once":
            gains, self._mode = np.exp(-np.median(log_ratios, 0)), "fixed"
        else:
            gains = self._estimate_soil_gains(log_ratios)
        if not self._is_measured or np.abs(np.log(gains / self._gains_bgr)).max() > _DEADBAND:
            self._set_gains(gains)
            self._is_measured = True
            log.info("Camera: %s", self.format_settings())

    def measure_level(self, raw_frame: RawFrame) -> float:
        """Return the mean level, from 0 to 255, of `raw_frame` after development."""
        samples = np.rint(sample_bgr(raw_frame.raw, raw_frame.pixel_format)).astype(int)
        return float((samples if self.tables is None else self.tables[samples, range(3)]).mean())

    def format_settings(self) -> str:
        blue, _, red = self._gains_bgr
        return f"balance_ratios = [{red:.2f}, {blue:.2f}], gamma = {self.gamma:g}"

    def _estimate_soil_gains(self, log_ratios: np.ndarray) -> np.ndarray:
        """Return the gains that give the least green part of recent frames the colour of soil.

        A frame of one colour can be soil, grass or a landing pad. It is therefore used only until
        a frame shows plants on soil.
        """
        greenness = -log_ratios.sum(1) / 2
        is_plant = greenness > np.quantile(greenness, 0.25) + _PLANT_GREENNESS
        target = (_SOIL_BGR / _SOIL_BGR[1]) ** self.gamma
        gains = target / np.exp(np.median(log_ratios[~is_plant], 0))
        limited_gains = gains.clip(_MIN_GAINS, _MAX_GAINS)
        # Red soil can exceed the limit for blue, but only vegetation exceeds that for red.
        if is_plant.mean() >= _MIN_PLANT_FRACTION and gains[2] <= _MAX_GAINS[2]:
            self._history.append(limited_gains)
        return np.median(self._history, 0) if self._history else limited_gains

    def _set_gains(self, gains_bgr: np.ndarray) -> None:
        self._gains_bgr = gains_bgr
        is_identity = self.gamma == 1 and (gains_bgr == 1).all()
        # A new array, because queued frames keep the tables from their time of capture.
        self.tables = None if is_identity else build_tone_tables(gains_bgr, self.gamma)
