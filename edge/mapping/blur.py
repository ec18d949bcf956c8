"""Motion blur length in pixels, from the image's cepstrum and from telemetry."""

from __future__ import annotations

import math

import cv2
import numpy as np

from standcount.edge.mapping.view import View

_PATCH_PX = 96
_PATCH_POSITIONS = ((0.2, 0.2), (0.2, 0.8), (0.5, 0.5), (0.8, 0.2), (0.8, 0.8))  # y, x fractions
_WINDOW = np.sqrt(np.outer(*[np.hanning(_PATCH_PX)] * 2)).astype(np.float32)
_LAGS_PX = np.hypot(*np.meshgrid(*[np.fft.fftfreq(_PATCH_PX, 1 / _PATCH_PX)] * 2))
_WEIGHTS = np.sqrt(_LAGS_PX / 10) * (_LAGS_PX >= 4)  # a long blur has a weaker cepstral peak
_MIN_PEAK_DEPTH = 0.06


def estimate_blur_px(bgr: np.ndarray, view: View, exposure_s: float | None) -> float:
    """Return the larger of the blur measured in `bgr` and the motion during `exposure_s`."""
    yaw_rate, pitch_rate, roll_rate = view.telemetry.rates
    rate = math.hypot(pitch_rate, roll_rate) + abs(yaw_rate) * view.telemetry.lens.half_diagonal / 2
    speed_m_s = abs(view.telemetry.velocity) + rate * view.height_m
    return max(measure_blur(bgr), (exposure_s or 0.0) * speed_m_s / view.gsd_m)


def measure_blur(bgr: np.ndarray) -> float:
    """Return the length of linear motion blur in `bgr`, or 0 if it is under 4 pixels.

    The blur kernel's periodic spectral zeros give a negative cepstral peak at the blur length.
    """
    height, width = bgr.shape[:2]
    if min(height, width) < _PATCH_PX:
        return 0.0
    power = np.ones((_PATCH_PX, _PATCH_PX), np.float32)
    for y_fraction, x_fraction in _PATCH_POSITIONS:
        top, left = int(y_fraction * (height - _PATCH_PX)), int(x_fraction * (width - _PATCH_PX))
        patch = bgr[top : top + _PATCH_PX, left : left + _PATCH_PX, 1].astype(np.float32)
        spectrum = cv2.dft((patch - patch.mean()) * _WINDOW, flags=cv2.DFT_COMPLEX_OUTPUT) ** 2
        power += spectrum[..., 0] + spectrum[..., 1]
    cepstrum = cv2.dft(cv2.log(power), flags=cv2.DFT_COMPLEX_OUTPUT | cv2.DFT_SCALE)[..., 0]
    weighted = cepstrum * _WEIGHTS
    peak = int(weighted.argmin())
    return float(_LAGS_PX.flat[peak]) if weighted.flat[peak] < -_MIN_PEAK_DEPTH else 0.0
