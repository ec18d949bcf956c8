"""Vectorising a mask of valid pixels. OpenCV is much faster than `rasterio.features.shapes`."""

from __future__ import annotations

import cv2
import numpy as np
import shapely

from standcount.edge.polygons import split_at_holes

_TOLERANCE_PX = 1.5


def trace_outlines(valid: np.ndarray) -> list[np.ndarray]:
    """Return (x, y) rings without holes whose union is the nonzero pixels of `valid`."""
    contours, hierarchy = cv2.findContours(valid, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    polygons = np.array([_convert_contour(contour, valid.shape) for contour in contours])
    parents = hierarchy[0, :, 3] if contours else np.empty(0)
    parts: list[shapely.Polygon] = []
    for index in np.flatnonzero(parents < 0):
        holes = shapely.union_all(polygons[parents == index])
        parts += split_at_holes(polygons[index].difference(holes))
    return [shapely.get_coordinates(part)[:-1] for part in parts if part.area >= 1]


def _convert_contour(contour: np.ndarray, shape_hw: tuple[int, ...]) -> shapely.Geometry:
    xy = cv2.approxPolyDP(contour, _TOLERANCE_PX, True).reshape(-1, 2) + 0.5
    if len(xy) < 3:
        return shapely.Polygon()
    # Contours pass through pixel centres; snap them to the border to meet the adjacent window's.
    size = np.array(shape_hw[::-1], float)
    xy = np.where(xy < 1, 0, np.where(xy > size - 1, size, xy))
    return shapely.make_valid(shapely.Polygon(xy)).buffer(0)
