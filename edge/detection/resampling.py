"""Resizing and cropping of images."""

from __future__ import annotations

import cv2
import numpy as np


def resize_image(bgr: np.ndarray, scale: float) -> np.ndarray:
    """Resize `bgr` by `scale`. Repeated halving averages like INTER_AREA at a lower cost."""
    size = max(round(bgr.shape[1] * scale), 1), max(round(bgr.shape[0] * scale), 1)
    while bgr.shape[1] >= 2 * size[0] and bgr.shape[0] >= 2 * size[1]:
        bgr = cv2.resize(bgr, (bgr.shape[1] // 2, bgr.shape[0] // 2))
    return bgr if size == bgr.shape[1::-1] else cv2.resize(bgr, size)


def select_window(
    bgr: np.ndarray, side_px: float, valid_mask: np.ndarray | None = None
) -> tuple[slice, slice]:
    """Return the rows and columns of a square that is central, or the farthest from nodata."""
    shape = np.array(bgr.shape[:2])
    side, centre, step = np.minimum(shape, int(side_px)), shape / 2, 8
    if valid_mask is not None:
        distances = cv2.distanceTransform(np.pad(valid_mask[::step, ::step], 1), cv2.DIST_L2, 3)
        if not valid_mask[tuple(shape // 2)] or 2 * step * distances.max() > side.min():
            # Prefer the centre wherever a whole window fits there.
            rows, columns = np.indices(distances.shape) - (centre / step)[:, None, None]
            fit = np.minimum(distances, side.max() / step / 1.4) - 1e-3 * np.hypot(rows, columns)
            centre = step * (np.array(np.unravel_index(fit.argmax(), fit.shape)) - 1)
    top, left = np.clip(centre - side / 2, 0, shape - side).astype(int)
    return slice(top, top + side[0]), slice(left, left + side[1])
