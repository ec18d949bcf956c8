"""Nearest-neighbour queries on a uniform grid, several times faster than a k-d tree."""

from __future__ import annotations

import numpy as np

from standcount.edge.mapping.plane import as_xy

_MAX_CELLS = 1500  # along a side; a steeply tilted frame gets coarser cells
_PADDING = 3  # empty cells, to which queries outside the grid are clamped
# Corners first and the centre last, so that a cell between two points holds the nearer one.
_NEIGHBOURHOOD = np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j, 1, -1, 1j, -1j, 0])


class GridIndex:
    def __init__(self, points: np.ndarray, cell_m: float) -> None:
        north, east = points.real, points.imag
        corner = complex(north.min(), east.min())
        extent = np.array([north.max() - corner.real, east.max() - corner.imag])
        self._cell_m = cell_m = max(cell_m, float(extent.max()) / _MAX_CELLS)
        self._corner = corner - _PADDING * cell_m * (1 + 1j)
        self._last_cell = (extent / cell_m).astype(np.intp) + 2 * _PADDING
        self._strides = np.array([self._last_cell[1] + 1, 1])
        self._points = np.append(points, np.inf)  # the sentinel for empty cells
        dtype = np.min_scalar_type(len(points))
        self._grid = np.full((self._last_cell + 1).prod(), len(points), dtype)
        cells, indices = self._find_cells(points), np.arange(len(points), dtype=dtype)
        for step in as_xy(_NEIGHBOURHOOD).astype(np.intp) @ self._strides:
            self._grid[cells + step] = indices

    def find_nearest(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return a point index and distance for each query; beyond one cell it can be infinite."""
        indices = self._grid[self._find_cells(queries)]
        return indices, np.abs(self._points[indices] - queries)

    def find_within(self, queries: np.ndarray, radius_m: float) -> np.ndarray:
        """Return the nearest index for each query with a point within `radius_m` (<= two cells)."""
        probes = queries[:, None] + self._cell_m * _NEIGHBOURHOOD
        indices = self._grid[self._find_cells(probes)].reshape(probes.shape)
        distances = np.abs(self._points[indices] - queries[:, None])
        return indices[np.arange(len(indices)), distances.argmin(1)][distances.min(1) < radius_m]

    def _find_cells(self, points: np.ndarray) -> np.ndarray:
        cells = as_xy((points - self._corner) / self._cell_m).astype(np.intp)
        return np.minimum(np.maximum(cells, 0), self._last_cell) @ self._strides
