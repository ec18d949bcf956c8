"""A raster over the coverage, with morphology whose cost does not depend on the radius."""

from __future__ import annotations

from typing import Iterator

import cv2
import numpy as np
import shapely
from rasterio import features
from rasterio.transform import Affine
from scipy import ndimage

_MAX_CELLS = 2_000_000


class Raster:
    """Its axes follow the sides of the smallest rectangle around `coverage`."""

    def __init__(self, coverage: shapely.Geometry, min_cell_m: float) -> None:
        corners = shapely.get_coordinates(shapely.oriented_envelope(coverage))
        sides = corners[[1, 3]] - corners[0]
        lengths = np.hypot(*sides.T)
        self.cell_m = max(min_cell_m, float(lengths.prod() / _MAX_CELLS) ** 0.5)
        self._origin, self._axes = corners[0], sides / lengths[:, None]
        columns, rows = np.ceil(lengths / self.cell_m).astype(int).tolist()
        self.shape = rows, columns
        self.covered = (
            features.rasterize([coverage], self.shape, transform=self._build_transform()) > 0
        )

    def find_cells(self, xy: np.ndarray) -> np.ndarray:
        """Return the flat cell index of each point of `xy`, clamped to the raster."""
        column, row = ((xy - self._origin) @ self._axes.T // self.cell_m).astype(int).T
        return np.ravel_multi_index((row, column), self.shape, mode="clip")

    def convert_directions(self, angles_rad: np.ndarray) -> np.ndarray:
        """Return `angles_rad` on the plane as unit vectors, column + 1j * row."""
        return np.c_[np.cos(angles_rad), np.sin(angles_rad)] @ self._axes.T @ np.array([1, 1j])

    def sum_cells(self, cells: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        sums = np.bincount(cells, weights, self.covered.size)
        return sums.reshape(self.shape).astype(np.float32)

    def sum_windows(self, values: np.ndarray, side_m: float) -> np.ndarray:
        """Return the sum of `values` in a square of `side_m` around each cell."""
        side = 2 * round(side_m / self.cell_m / 2) + 1
        return cv2.boxFilter(values, -1, (side, side), None, (-1, -1), False, cv2.BORDER_CONSTANT)

    def count_neighbours(
        self, cells: np.ndarray, selection: np.ndarray, side_m: float
    ) -> np.ndarray:
        """Return how many of `cells[selection]` lie in a square of `side_m` around each cell."""
        return self.sum_windows(self.sum_cells(cells[selection]), side_m).ravel()[cells]

    def measure_area_m2(self, mask: np.ndarray) -> float:
        return np.count_nonzero(mask) * self.cell_m**2

    def measure_distances_m(self, mask: np.ndarray) -> np.ndarray:
        """Return each cell's distance from `mask`."""
        if not mask.any():
            return np.full(mask.shape, np.inf, np.float32)
        return cv2.distanceTransform(np.uint8(~mask), cv2.DIST_L2, 5) * self.cell_m

    def open_mask(self, mask: np.ndarray, radius_m: float) -> np.ndarray:
        """Return the part of `mask` filled by discs of `radius_m`, which may leave the coverage."""
        centres = mask & (self.measure_distances_m(self.covered & ~mask) > radius_m)
        return mask & (self.measure_distances_m(centres) <= radius_m + self.cell_m / 2)

    def close_mask(self, mask: np.ndarray, radius_m: float) -> np.ndarray:
        return self.covered & ~self.open_mask(self.covered & ~mask, radius_m)

    def fill_hull(self, mask: np.ndarray) -> np.ndarray:
        hull = np.zeros(mask.shape, np.uint8)
        if mask.any():
            cv2.fillConvexPoly(hull, cv2.convexHull(cv2.findNonZero(np.uint8(mask))), 1)
        return hull > 0

    def find_regions(self, mask: np.ndarray) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
        """Yield the bounding window of each connected region of `mask`, and its mask within it."""
        labels = ndimage.label(mask, np.ones((3, 3)))[0]
        for label, window in enumerate(ndimage.find_objects(labels), 1):
            yield window, labels[window] == label

    def select_adjacent(self, mask: np.ndarray, other: np.ndarray) -> np.ndarray:
        """Return the connected regions of `mask` that touch or overlap `other`."""
        labels = ndimage.label(mask, np.ones((3, 3)))[0]
        touching = cv2.dilate(other.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
        return mask & np.isin(labels, np.unique(labels[touching]))

    def _build_transform(self, margin: int = 0) -> Affine:
        steps = self.cell_m * self._axes
        return Affine(*np.c_[steps.T, self._origin - margin * steps.sum(axis=0)].ravel())

    def trace_mask(self, mask: np.ndarray) -> shapely.Geometry:
        """Return the outline of `mask`, extended past the coverage so that it leaves no sliver."""
        mask = mask | ~self.covered & (self.measure_distances_m(mask) < 3 * self.cell_m)
        padded = np.pad(mask, 2, "edge")
        transform = self._build_transform(margin=2)
        shapes = features.shapes(np.uint8(padded), padded, transform=transform)
        polygons = shapely.MultiPolygon([shapely.geometry.shape(shape) for shape, _ in shapes])
        return shapely.make_valid(polygons.simplify(self.cell_m))
