"""Splitting a frame into overlapping tiles whose cores partition it."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import cv2
import numpy as np

MAX_TILE_PX = 1280
# The network's largest stride. Tiles start on this grid, so their output cells align.
GRID_PX = 32
PADDING_BGR = (114, 114, 114)  # the same as in training


class Tile(NamedTuple):
    xyxy: tuple[int, int, int, int]  # may extend past the right and bottom of the frame
    core_xyxy: tuple[int, int, int, int]


def plan_tiles(
    size_wh: tuple[int, int],
    tile_px: int = MAX_TILE_PX,
    margin_px: int = GRID_PX,
    region_xyxy: Sequence[float] | None = None,
) -> list[Tile]:
    """Return the fewest, most equal tiles whose cores partition `region_xyxy` or the frame."""
    left, top, right, bottom = (0, 0, *size_wh) if region_xyxy is None else region_xyxy
    margin = _count_cells(margin_px)
    side = max(min(tile_px, MAX_TILE_PX) // GRID_PX, 2 * margin + 1)
    return [
        Tile((x0, y0, x1, y1), (core_x0, core_y0, core_x1, core_y1))
        for y0, y1, core_y0, core_y1 in _split_axis(top, bottom, size_wh[1], side, margin)
        for x0, x1, core_x0, core_x1 in _split_axis(left, right, size_wh[0], side, margin)
    ]


def extract_tile(bgr: np.ndarray, tile: Tile) -> np.ndarray:
    """Return a view of `tile` in `bgr`, or a padded copy if the tile extends past the frame."""
    left, top, right, bottom = tile.xyxy
    pixels = bgr[top:bottom, left:right]
    pad_y, pad_x = bottom - top - pixels.shape[0], right - left - pixels.shape[1]
    if not (pad_y or pad_x):
        return pixels
    return cv2.copyMakeBorder(pixels, 0, pad_y, 0, pad_x, cv2.BORDER_CONSTANT, value=PADDING_BGR)


def _count_cells(pixels: float) -> int:
    return int(-(-pixels // GRID_PX))


def _split_axis(
    start: float, stop: float, length: int, side: int, margin: int
) -> list[tuple[int, ...]]:
    """Return (start, stop, core start, core stop) in pixels; `side` and `margin` are in cells."""
    total = _count_cells(length)
    first, last = max(int(start // GRID_PX), 0), min(_count_cells(stop), total)
    if last <= first:
        return []
    low, high = max(first - margin, 0), min(last + margin, total)
    inner = high - low - 2 * margin
    count = max(-(-inner // (side - 2 * margin)), 1)
    boundaries = [first, *(low + margin + inner * i // count for i in range(1, count)), last]
    return [
        tuple(cell * GRID_PX for cell in (max(a - margin, 0), min(b + margin, total), a, b))
        for a, b in zip(boundaries, boundaries[1:])
    ]
