"""Square cells over a field."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

import numpy as np
import shapely


@dataclass(frozen=True)
class Grid:
    """Cells are indexed in row-major order from the south-west corner."""

    west: float
    south: float
    cell_m: float
    rows: int
    columns: int

    @classmethod
    def from_bounds(cls, shape: shapely.Geometry, cell_m: float) -> Grid:
        west, south, east, north = shape.bounds
        # A millimetre of rounding must not add a row of cells.
        rows, columns = np.ceil((np.array([north - south, east - west]) - 1e-3) / cell_m)
        return cls(west, south, cell_m, max(1, int(rows)), max(1, int(columns)))

    @property
    def size(self) -> int:
        return self.rows * self.columns

    def find_cells(self, xy: np.ndarray) -> np.ndarray:
        """Return the cell index of each point of `xy`, clamped to the grid."""
        position = np.floor((xy - (self.west, self.south)) / self.cell_m).astype(np.int64)
        column, row = np.clip(position, 0, (self.columns - 1, self.rows - 1)).T
        return row * self.columns + column

    def get_centres(self, cells: np.ndarray) -> np.ndarray:
        row, column = np.divmod(cells, self.columns)
        return (np.column_stack([column, row]) + 0.5) * self.cell_m + (self.west, self.south)

    def build_boxes(self, cells: np.ndarray) -> np.ndarray:
        # Adjacent cells compute their shared edge identically, so their union has no slivers.
        row, column = np.divmod(cells, self.columns)
        x = self.west + self.cell_m * np.array([column, column + 1])
        y = self.south + self.cell_m * np.array([row, row + 1])
        return shapely.box(x[0], y[0], x[1], y[1])

    def subdivide_cells(self, factor: int) -> Grid:
        cell_m = self.cell_m / factor
        return Grid(self.west, self.south, cell_m, self.rows * factor, self.columns * factor)

    def trace_mask(self, mask: np.ndarray) -> shapely.Geometry:
        """Return the polygons of the cells for which `mask` is true."""
        origin = np.array([self.west, self.south])
        return trace_mask(mask.reshape(self.rows, self.columns), self.cell_m * np.eye(2), origin)

    def burn_shapes(
        self, shapes: Sequence[shapely.Geometry], values: Sequence[float]
    ) -> np.ndarray:
        """Return, for each cell, the value of the shape that contains its centre, or 0."""
        from rasterio import Affine, features

        burned = np.zeros((self.rows, self.columns))
        if pairs := [pair for pair in zip(shapes, values) if not pair[0].is_empty]:
            transform = Affine(self.cell_m, 0, self.west, 0, self.cell_m, self.south)
            features.rasterize(pairs, out=burned, transform=transform)
        return burned.ravel()

    def measure_areas_m2(self, shape: shapely.Geometry) -> np.ndarray:
        """Return the area of each cell that `shape` covers."""
        areas = np.zeros(self.size)
        east = self.west + self.columns * self.cell_m
        for row in range(self.rows):
            south = self.south + row * self.cell_m
            strip = shapely.box(self.west, south, east, south + self.cell_m)
            for polygon in shapely.get_parts(shape.intersection(strip)):
                if polygon.area > 0:
                    first, last = self.find_cells(np.reshape(polygon.bounds, (2, 2))) % self.columns
                    cells = row * self.columns + np.arange(first, last + 1)
                    areas[cells] += shapely.area(polygon.intersection(self.build_boxes(cells)))
        return areas


def trace_mask(mask: np.ndarray, axes: np.ndarray, origin: np.ndarray) -> shapely.Geometry:
    """Return the polygons of `mask`, whose (column, row) is at `(column, row) @ axes + origin`."""
    from rasterio import features

    shapes = [shapely.geometry.shape(x) for x, _ in features.shapes(mask.astype(np.uint8), mask)]
    # The union is exact in integer coordinates, and repairs rings that touch themselves.
    merged = shapely.union_all(shapely.make_valid(np.array(shapes, object)))
    return shapely.make_valid(shapely.transform(merged, lambda xy: xy @ axes + origin))
