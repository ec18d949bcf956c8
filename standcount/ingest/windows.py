"""Splits an orthomosaic into overlapping windows, whose cores partition it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Iterator, Sequence

import cv2
import numpy as np

from standcount.edge.detection.tiling import GRID_PX
from standcount.edge.errors import StandcountError
from standcount.edge.model import ModelInfo
from standcount.edge.pipeline.types import SourceImage
from standcount.ingest.mosaic import Mosaic, Tile
from standcount.ingest.outlines import trace_outlines
from standcount.ingest.overlaps import OverlapCache
from standcount.ingest.raster import Raster

WINDOW_PX = 4608  # a multiple of the usual block sizes, and the cores of four full tiles
_STRIP_WH = (32768, 512)  # a strip is decoded whole, however little of it is requested


@dataclass(frozen=True)
class Window:
    """A picklable image reader. Bounds are in the mosaic's pixels."""

    tile: Tile  # contains the core
    sources: tuple[Tile, ...]  # every tile that the window intersects, in the mosaic's order
    xyxy: tuple[int, int, int, int]
    core_xyxy: tuple[int, int, int, int]
    gsd_cm: float
    pixel_aspect: float  # a pixel's ground width over its ground height
    overlaps: OverlapCache = field(compare=False, repr=False)  # of `tile`

    @property
    def path(self) -> Path:
        return self.tile.reader.path

    def __call__(self) -> SourceImage:
        bgr, mask = self._read_pixels()
        left, top, right, bottom = np.subtract(self.core_xyxy, self.xyxy[:2] * 2).tolist()
        width, height = right - left, bottom - top
        valid_px = width * height
        rings = [np.array([(0, 0), (width, 0), (width, height), (0, height)], float)]
        if mask is not None:
            core_mask = np.ascontiguousarray(mask[top:bottom, left:right])
            valid_px = cv2.countNonZero(core_mask)
            rings = trace_outlines(core_mask) if valid_px else []
        return SourceImage(bgr, valid_px, mask, [ring + self.core_xyxy[:2] for ring in rings])

    def _read_pixels(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Return BGR, and a mask without the pixels that are nodata or belong to another tile."""
        if self.sources == (self.tile,) and _intersect(self.xyxy, self.tile.xyxy) == self.xyxy:
            bgr, mask = self._read_tile(self.tile)
            return _fill_nodata(bgr, mask), mask
        left, top, right, bottom = self.xyxy
        bgr = np.zeros((bottom - top, right - left, 3), np.uint8)
        filled, owned = np.zeros((2, *bgr.shape[:2]), np.uint8)
        for tile in self.sources:
            try:
                pixels, mask = self._read_tile(tile)
            except StandcountError:
                if tile == self.tile:
                    raise
                continue  # the tile's own windows report it
            x0, y0, x1, y1 = _intersect(self.xyxy, tile.xyxy)
            region = np.s_[y0 - top : y1 - top, x0 - left : x1 - left]
            new = (1 - filled[region]) & (1 if mask is None else mask)
            cv2.copyTo(pixels, new, bgr[region])
            filled[region] |= new
            if tile == self.tile:
                owned[region] = new
        return _fill_nodata(bgr, filled), owned

    def _read_tile(self, tile: Tile) -> tuple[np.ndarray, np.ndarray | None]:
        xyxy = np.subtract(_intersect(self.xyxy, tile.xyxy), tile.xyxy[:2] * 2).tolist()
        return tile.reader.read_window(xyxy, self.overlaps if tile == self.tile else OverlapCache())


def plan_windows(mosaic: Mosaic, model: ModelInfo) -> list[Window]:
    """Return the windows tile by tile. A halo extends into the adjacent tiles."""
    extent = (0, 0, *mosaic.size_wh)
    pixel_width_m, pixel_height_m, area_m2 = mosaic.measure_pixel(extent)
    gsd_cm, aspect = round(100 * math.sqrt(area_m2), 6), round(pixel_width_m / pixel_height_m, 6)
    zoom = model.compute_scale_factor(gsd_cm)
    halo = GRID_PX * math.ceil(min(max(2 * model.plant_px, 64) / min(zoom, 1), 512) / GRID_PX)
    windows = []
    for raster, tile in zip(mosaic.rasters, mosaic.tiles):
        (width, height), (x, y) = raster.size_wh, tile.xyxy[:2]
        (step_x, step_y), overlaps = _choose_steps(raster, zoom, halo), OverlapCache(2 * halo)
        for *_, top, bottom in split_axis(height, step_y, halo):
            for *_, left, right in split_axis(width, step_x, halo):
                core = x + left, y + top, x + right, y + bottom
                xyxy = _intersect(np.add(core, (-halo, -halo, halo, halo)).tolist(), extent)
                sources = mosaic.find_tiles(xyxy)
                windows.append(Window(tile, sources, xyxy, core, gsd_cm, aspect, overlaps))
    return windows


def _choose_steps(raster: Raster, zoom: float, halo: int) -> tuple[int, int]:
    needs_more_memory = zoom > 1.2 or raster.dtype != "uint8"  # either multiplies a window's memory
    side = WINDOW_PX // 2 if needs_more_memory else WINDOW_PX
    if not (raster.is_striped and raster.size_wh[0] > side):
        return side, side
    step_x = min(raster.size_wh[0], _STRIP_WH[0])
    return step_x, max(side * side // step_x // GRID_PX * GRID_PX, _STRIP_WH[1], 4 * halo)


def _intersect(a: Sequence[int], b: Sequence[int]) -> tuple[int, int, int, int]:
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])


def _fill_nodata(bgr: np.ndarray, valid_mask: np.ndarray | None) -> np.ndarray:
    """Give nodata the mean colour, so that its edge is not detected."""
    if valid_mask is None:
        return bgr
    fill = np.empty_like(bgr)
    fill[0] = cv2.mean(bgr[::4, ::4], valid_mask[::4, ::4])[:3]
    fill[1:] = fill[0]
    return cv2.copyTo(bgr, valid_mask, fill)


def split_axis(length: int, step: int, halo: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield (start, stop, core start, core stop). Each stop is aligned to the raster's blocks."""
    boundaries = [0, *(stop - halo for stop in range(step, length - halo, step)), length]
    for start, stop in zip(boundaries, boundaries[1:]):
        yield max(start - halo, 0), min(stop + halo, length), start, stop
