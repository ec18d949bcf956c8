"""Joins rasters that are tiles of one orthomosaic. A single raster is a mosaic of one tile."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

import numpy as np
import shapely

from standcount.ingest.bands import fit_tone_curve
from standcount.ingest.raster import Raster, RasterReader

_MAX_GRID_ERROR_PX = 0.25
_MAX_TILE_OVERLAP = 0.4  # of the smaller tile; with more, the files are separate surveys
_MAX_TIME_GAP_S = 6 * 3600


@dataclass(frozen=True)
class Tile:
    reader: RasterReader
    xyxy: tuple[int, int, int, int]  # in the mosaic's pixels


class Mosaic:
    """Where tiles overlap, the first with a valid pixel owns it."""

    def __init__(self, rasters: Sequence[Raster], bounds_xyxy: np.ndarray) -> None:
        self.rasters, self.time = rasters, rasters[0].time
        tone_curve = fit_tone_curve(np.concatenate([raster.sample for raster in rasters]))
        bounds_xyxy = bounds_xyxy - np.tile(bounds_xyxy[:, :2].min(axis=0), 2)
        self.tiles = [
            Tile(
                RasterReader(raster.path, raster.bands, tone_curve, raster.version),
                (left, top, right, bottom),
            )
            for raster, (left, top, right, bottom) in zip(rasters, bounds_xyxy.tolist())
        ]
        self.size_wh: list[int] = bounds_xyxy[:, 2:].max(axis=0).tolist()
        self._reference_xy = bounds_xyxy[0, :2]
        self._index = shapely.STRtree(shapely.box(*bounds_xyxy.T))

    def find_tiles(self, xyxy: Sequence[int]) -> tuple[Tile, ...]:
        """Return the tiles that have a pixel in `xyxy`, in order."""
        interior = shapely.box(*np.add(xyxy, (0.5, 0.5, -0.5, -0.5)))
        return tuple(self.tiles[index] for index in sorted(self._index.query(interior)))

    def to_lat_lon(self, xy: np.ndarray) -> np.ndarray:
        return self.rasters[0].to_lat_lon(xy - self._reference_xy)

    def measure_pixel(self, xyxy: Sequence[int]) -> tuple[float, float, float]:
        """Return the ground width, height and area of the centre pixel of `xyxy`, in metres."""
        centre_xy = np.reshape(xyxy, (2, 2)).mean(axis=0) - self._reference_xy
        return self.rasters[0].measure_pixel(*centre_xy)

    def measure_area_m2(self, xyxy: tuple[int, int, int, int], pixel_count: int) -> float:
        """Return the ground area of `pixel_count` pixels at the centre of `xyxy`."""
        return pixel_count * self.measure_pixel(xyxy)[2]


def build_mosaics(rasters: Sequence[Raster]) -> list[Mosaic]:
    """Join the `rasters` that share a pixel grid and a date, and touch without much overlap."""
    grids: list[tuple[list[Raster], list[np.ndarray]]] = []
    for raster in rasters:
        for members, bounds in grids:
            if (xyxy := _locate_on_grid(raster, members[0])) is not None:
                members.append(raster)
                bounds.append(xyxy)
                break
        else:
            grids.append(([raster], [np.array([0, 0, *raster.size_wh])]))
    return [
        Mosaic([members[index] for index in indices], np.array([bounds[i] for i in indices]))
        for members, bounds in grids
        for indices in _group_touching_tiles(np.array(bounds))
    ]


def _locate_on_grid(raster: Raster, reference: Raster) -> np.ndarray | None:
    """Return the bounds of `raster` in the pixels of `reference`, if it can be the same mosaic."""
    is_same_date = abs((raster.time or 0) - (reference.time or 0)) <= _MAX_TIME_GAP_S
    if not is_same_date or (raster.dtype, raster.crs) != (reference.dtype, reference.crs):
        return None
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)]) * raster.size_wh
    offsets = corners @ raster.to_crs[:, :2].T + (raster.to_crs[:, 2] - reference.to_crs[:, 2])
    located = np.linalg.solve(reference.to_crs[:, :2], offsets.T).T
    expected = corners + np.round(located[0]).astype(int)
    is_aligned = np.abs(located - expected).max() <= _MAX_GRID_ERROR_PX
    return expected[[0, 3]].ravel() if is_aligned else None


def _group_touching_tiles(bounds_xyxy: np.ndarray) -> list[list[int]]:
    if len(bounds_xyxy) == 1:
        return [[0]]
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    boxes = shapely.box(*bounds_xyxy.T)
    first, second = shapely.STRtree(boxes).query(boxes)
    count, labels = connected_components(coo_matrix((np.ones(len(first)), (first, second))))
    shared = shapely.area(shapely.intersection(boxes[first], boxes[second]))
    smaller = np.minimum(shapely.area(boxes[first]), shapely.area(boxes[second]))
    repeated = set(labels[first[(first != second) & (shared > _MAX_TILE_OVERLAP * smaller)]])
    groups = []
    for label in range(count):
        indices = np.flatnonzero(labels == label).tolist()
        groups += [[index] for index in indices] if label in repeated else [indices]
    return groups
