"""Selection of the image region to omit from inference, because earlier frames cover it."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
import shapely

from standcount.edge.mapping.plane import as_points, make_polygon
from standcount.edge.mapping.view import View

_GRID_CELLS = 16  # along the image's short side
_MARGIN_CELLS = 2  # of covered ground around the new region, for registration
_MIN_OMITTED_FRACTION = 0.25  # tile overlap cancels a smaller saving


class Omission(NamedTuple):
    """One omitted rectangle, so the remainder is at most four rectangles."""

    inferred_xyxy: list[tuple[int, int, int, int]]
    region: shapely.Polygon


def plan_omission(view: View, new_region: shapely.Geometry) -> Omission | None:
    lens = view.telemetry.lens
    width, height = lens.size_wh
    cell_px = max(min(width, height) // _GRID_CELLS, 1)
    mask = np.zeros((-(-height // cell_px), -(-width // cell_px)), np.uint8)
    rings = shapely.get_rings(shapely.get_parts(new_region))
    corners, ring_ids = shapely.get_coordinates(rings, return_index=True)
    if not len(corners):
        return None
    cells = np.floor(lens.project_rays(view.to_rays(as_points(corners))) / cell_px).astype(np.int32)
    cells = np.minimum(np.maximum(cells, 0), (mask.shape[1] - 1, mask.shape[0] - 1))
    outlines = np.split(cells.astype(np.int32), np.flatnonzero(np.diff(ring_ids)) + 1)
    cv2.polylines(cv2.fillPoly(mask, outlines, 1), outlines, True, 1)
    mask = cv2.dilate(mask, np.ones((2 * _MARGIN_CELLS + 1,) * 2, np.uint8))
    left, top, right, bottom = (edge * cell_px for edge in _find_largest_empty_rectangle(mask))
    right, bottom = min(right, width), min(bottom, height)
    if (right - left) * (bottom - top) < _MIN_OMITTED_FRACTION * width * height:
        return None
    boxes = [
        (0, 0, width, top),
        (0, bottom, width, height),
        (0, top, left, bottom),
        (right, top, width, bottom),
    ]
    # Extend the rectangle past the image border, which is curved on the ground.
    xs = [left or -cell_px, (left + right) / 2, right + cell_px * (right == width)]
    ys = [top or -cell_px, (top + bottom) / 2, bottom + cell_px * (bottom == height)]
    xy = np.column_stack(
        [np.take(xs, [0, 1, 2, 2, 2, 1, 0, 0]), np.take(ys, [0, 0, 0, 1, 2, 2, 2, 1])]
    )
    return Omission(
        [box for box in boxes if box[2] > box[0] and box[3] > box[1]],
        make_polygon(view.to_ground(lens.unproject_pixels(xy))),
    )


def _find_largest_empty_rectangle(mask: np.ndarray) -> tuple[int, int, int, int]:
    """Return (left, top, right, bottom) of the largest rectangle of zeros in `mask`."""
    prefix_sums = np.zeros((len(mask) + 1, mask.shape[1]), np.int16)
    np.cumsum(mask, 0, out=prefix_sums[1:])
    rows, columns = np.arange(len(prefix_sums)), np.arange(1, mask.shape[1] + 1)
    is_occupied = prefix_sums[None] != prefix_sums[:, None]  # by top row, bottom row and column
    widths = columns - np.maximum.accumulate(is_occupied * columns, 2)
    areas = widths * (rows - rows[:, None])[..., None]
    top, bottom, last = map(int, np.unravel_index(areas.argmax(), areas.shape))
    return last + 1 - int(widths[top, bottom, last]), top, last + 1, bottom
