"""Valid-pixel masks that separate an orthomosaic's ground from its nodata."""

from __future__ import annotations

import cv2
import numpy as np

# Narrower nodata regions are shadows or highlights that happen to equal the nodata value.
_MIN_HOLE_PX = 9
_MIN_BORDER_PX = 33
_MAX_VALUE = 1e9


def compute_declared_mask(
    bgr: np.ndarray, alpha: np.ndarray | None, nodata: float | None
) -> np.ndarray | None:
    """Return the mask given by `alpha` and `nodata`, or None if a subsample is all valid."""
    has_nodata = nodata is not None and abs(nodata) < _MAX_VALUE

    def compute_mask(step: int) -> np.ndarray:
        pixels = bgr[::step, ::step]
        mask = np.full(pixels.shape[:2], True) if alpha is None else alpha[::step, ::step] > 0
        if has_nodata:
            mask &= cv2.inRange(pixels, (nodata,) * 3, (nodata,) * 3) == 0
        if pixels.dtype.kind == "f":  # NaN, -9999 and -3.4e38 are nodata, declared or not
            mask &= cv2.inRange(pixels, (-100.0,) * 3, (_MAX_VALUE,) * 3) > 0
        return mask

    return None if compute_mask(_MIN_HOLE_PX - 1).all() else compute_mask(1).view(np.uint8)


def compute_border_mask(bgr: np.ndarray) -> np.ndarray | None:
    """Return a mask without large pure black or white regions (undeclared nodata), or None."""
    subsample = np.ascontiguousarray(bgr[:: _MIN_BORDER_PX // 3, :: _MIN_BORDER_PX // 3])
    if not cv2.erode(_is_blank(subsample), _make_square_kernel(3)).any():
        return None
    blank = cv2.morphologyEx(_is_blank(bgr), cv2.MORPH_OPEN, _make_square_kernel(_MIN_BORDER_PX))
    return (blank == 0).view(np.uint8)


def fill_small_holes(valid: np.ndarray | None) -> np.ndarray | None:
    """Fill small holes in the mask `valid`. Return None if every pixel is then valid."""
    if valid is None or valid.all():
        return None
    valid = cv2.morphologyEx(valid, cv2.MORPH_CLOSE, _make_square_kernel(_MIN_HOLE_PX))
    return None if valid.all() else valid


def _is_blank(bgr: np.ndarray) -> np.ndarray:
    return cv2.inRange(bgr, (0, 0, 0), (0, 0, 0)) | cv2.inRange(bgr, (255,) * 3, (255,) * 3)


def _make_square_kernel(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)
