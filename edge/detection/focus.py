"""Blind estimation of defocus."""

from __future__ import annotations

import math

import cv2
import numpy as np

from standcount.edge.detection.resampling import select_window

_PATCH_PX = 384
_OCTAVE_COUNT = 3
_EDGE_FRACTION = 0.02
_MAX_DEFOCUS = 8.0  # in pixels of one octave


def measure_defocus_px(bgr: np.ndarray, valid_mask: np.ndarray | None = None) -> float:
    """Return the sigma of the Gaussian blur in the centre of `bgr`; about 1 for a sharp image.

    An edge with blur s has a gradient proportional to 1 / hypot(s, sigma) after smoothing by
    sigma, so two sigmas give s. Noise hides strong blur at full resolution, so coarser octaves
    are measured too. Pixels where `valid_mask` is 0 are ignored.
    """
    window = select_window(bgr, _PATCH_PX, valid_mask)
    green = bgr[window][..., 1].astype(np.float32)
    mask = None if valid_mask is None else valid_mask[window]
    defocus_px = 0.0
    for octave in range(_OCTAVE_COUNT):
        fine, coarse = (_measure_edge_gradient(green, sigma, mask) for sigma in (1, 2))
        ratio = np.clip((fine / coarse) ** 2, 1 + 3 / (_MAX_DEFOCUS**2 + 1), 4)
        defocus = math.sqrt((4 - ratio) / (ratio - 1))
        if not octave or defocus > 2:  # a smaller value may be the scene's own texture
            defocus_px = max(defocus_px, defocus * 2**octave)
        size_wh = max(green.shape[1] // 2, 1), max(green.shape[0] // 2, 1)
        green = cv2.resize(green, size_wh)
    return defocus_px


def _measure_edge_gradient(plane: np.ndarray, sigma: float, mask: np.ndarray | None) -> float:
    smooth = cv2.GaussianBlur(plane, (0, 0), sigma)
    magnitude = cv2.magnitude(*(cv2.Sobel(smooth, -1, x, 1 - x, ksize=1) for x in (0, 1)))
    if mask is not None:
        mask = cv2.resize(mask, plane.shape[::-1], interpolation=cv2.INTER_NEAREST)
        magnitude[cv2.erode(mask, np.ones((15, 15), np.uint8)) == 0] = 0
    values = magnitude[::2, ::2].ravel()
    first_edge = int((1 - _EDGE_FRACTION) * len(values))
    return float(np.partition(values, first_edge)[first_edge:].mean()) + 1e-6
