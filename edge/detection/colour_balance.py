"""Channel gains that give every field's soil one colour, in training and in inference."""

from __future__ import annotations

from typing import Sequence

import cv2
import numpy as np

SOIL_BGR = np.array([92, 98, 104], np.float32)
_SAMPLES_PER_SIDE = 96
_MAX_GAIN = 12.0
_MAX_GREENNESS_RATIO = 1.15


def sample_pixels(bgr: np.ndarray, valid_mask: np.ndarray | None = None) -> np.ndarray:
    """Return float BGR rows from a regular grid, except where the uint8 `valid_mask` is 0."""
    steps = np.arange(_SAMPLES_PER_SIDE)
    grid = np.ix_(*(steps * length // _SAMPLES_PER_SIDE for length in bgr.shape[:2]))
    pixels = bgr[grid].reshape(-1, 3) if valid_mask is None else bgr[grid][valid_mask[grid] > 0]
    return pixels.astype(np.float32)


def measure_soil_colour(
    bgr: np.ndarray, valid_mask: np.ndarray | None = None, flight_bgr: Sequence[float] | None = None
) -> np.ndarray:
    """Return the mean BGR of the less green half of `bgr`, without black or clipped pixels.

    The ranking by greenness does not depend on channel gains, so the result follows a colour cast
    exactly. It holds up to a vegetation cover of one half, and degrades gradually beyond that.
    A result that is much greener than `flight_bgr` is vegetation, so it takes that hue instead.
    """
    pixels = sample_pixels(bgr, valid_mask)
    brightness = pixels[:, 1]
    pixels = pixels[(brightness > 1) & (brightness < 254)]
    if not len(pixels):
        return SOIL_BGR
    greenness = _compute_greenness(pixels)
    soil_bgr = pixels[greenness <= np.median(greenness)].mean(0)
    if flight_bgr is not None:
        expected = np.array(flight_bgr, np.float32)
        if _compute_greenness(soil_bgr) > _MAX_GREENNESS_RATIO * _compute_greenness(expected):
            return expected * soil_bgr.mean() / expected.mean()
    return soil_bgr


def _compute_greenness(bgr: np.ndarray) -> np.ndarray:
    return bgr[..., 1] ** 2 / ((bgr[..., 0] + 0.5) * (bgr[..., 2] + 0.5))


def compute_gains(soil_bgr: np.ndarray) -> np.ndarray:
    return SOIL_BGR / np.maximum(soil_bgr, SOIL_BGR / _MAX_GAIN)


def apply_gains(
    bgr: np.ndarray, gains: np.ndarray | None, out: np.ndarray | None = None
) -> np.ndarray:
    """Return `bgr` multiplied by `gains`, if any. With `out`, this costs about two copies."""
    if gains is not None:  # OpenCV vectorises a full matrix, and not a diagonal one
        return cv2.transform(bgr, np.diag(gains) + np.float32(1e-4), out)
    if out is not None:
        np.copyto(out, bgr)
    return bgr
