"""Parallel machine passes along the crop rows, for a planter or a sprayer's sections."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

import numpy as np
import shapely

from standcount.review.agronomy.grid import Grid, trace_mask


@dataclass(frozen=True)
class Swaths:
    """A raster with a row for each pass, and a column for each step along the passes."""

    origin: np.ndarray
    axes: np.ndarray  # (2, 2): one step along a pass, then one width across
    shape: tuple[int, int]

    @classmethod
    def from_outline(
        cls, outline: shapely.Geometry, bearing_deg: float | None, width_m: float, step_m: float
    ) -> Swaths:
        """Cover `outline`, starting at its edge. Without a bearing, follow its longest side."""
        if bearing_deg is None:
            sides = np.diff(shapely.get_coordinates(shapely.oriented_envelope(outline)), axis=0)
            bearing_deg = math.degrees(math.atan2(*sides[np.hypot(*sides.T).argmax()]))
        sin, cos = math.sin(math.radians(bearing_deg)), math.cos(math.radians(bearing_deg))
        axes = np.array([[sin * step_m, cos * step_m], [cos * width_m, -sin * width_m]])
        positions = shapely.get_coordinates(outline) @ np.linalg.inv(axes)
        step_count, pass_count = np.ceil(np.ptp(positions, axis=0)).astype(int).tolist()
        return cls(positions.min(axis=0) @ axes, axes, (pass_count, step_count))

    def average_values(self, grid: Grid, values: np.ndarray) -> np.ndarray:
        """Return each cell's mean of the `values` of `grid`, ignoring NaN."""
        counts = np.ceil(2 * np.hypot(*self.axes.T) / grid.cell_m).astype(int)
        cells = np.indices(self.shape)[::-1].reshape(2, -1).T
        corners = cells @ self.axes + self.origin
        total, weight = np.zeros((2, len(cells)))
        for offset in itertools.product(*((np.arange(n) + 0.5) / n for n in counts)):
            samples = values[grid.find_cells(corners + np.array(offset) @ self.axes)]
            total += np.nan_to_num(samples)
            weight += ~np.isnan(samples)
        return (total / np.where(weight, weight, np.nan)).reshape(self.shape)

    def trace_mask(self, mask: np.ndarray) -> shapely.Geometry:
        return trace_mask(mask, self.axes, self.origin)
