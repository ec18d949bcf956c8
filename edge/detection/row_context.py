"""Crop or weed by context: the crop is what stands in rows, and is of like size."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from standcount.edge.detection.boxes import find_neighbour_pairs

_MAX_SAMPLES = 96
SEARCH_RADIUS = 6  # for the nearest plant, in plant sizes
_MIN_PLANTS = 6
_ALIGNED_RAD = 0.3
_SEARCH_SPACINGS = 4.0
_ROW_HALF_WIDTH = 0.3  # in plant sizes
_ROW_HALF_ANGLE = 0.06


class RowPattern(NamedTuple):
    direction: complex  # a unit vector along the rows
    spacing_px: float  # the median distance to the nearest plant
    aligned_fraction: float  # of plants whose nearest neighbour is along the row; 0.19 by chance
    touching_fraction: float


def measure_row_pattern(xy: np.ndarray, plant_px: float) -> RowPattern | None:
    """Estimate the rows from the nearest neighbours of a sample of the plants at `xy`."""
    if len(xy) < _MIN_PLANTS:
        return None
    points = np.ascontiguousarray(xy, np.float32).view(np.complex64)[:, 0]
    sample = points[:: -(-len(points) // _MAX_SAMPLES)]
    i, j = find_neighbour_pairs(
        np.c_[sample.real, sample.imag], np.full(len(sample), SEARCH_RADIUS * plant_px), xy
    )
    offsets = (points[j] - sample[i])[points[j] != sample[i]]
    i = i[points[j] != sample[i]]
    if len(offsets) < _MIN_PLANTS:
        return None
    order = np.lexsort((np.abs(offsets), i))
    nearest = offsets[order][np.unique(i[order], return_index=True)[1]]
    distances = np.abs(nearest)
    # Doubling the angles makes opposite directions equal; close pairs have noisy directions.
    weights = np.minimum(distances / plant_px, 2) ** 2
    direction = np.exp(0.5j * np.angle((weights * (nearest / distances) ** 2).sum()))
    is_aligned = np.abs((nearest / direction).imag) < np.sin(_ALIGNED_RAD) * distances
    touching_fraction = np.sum(distances < plant_px) / len(sample)
    return RowPattern(
        direction, float(np.median(distances)), float(is_aligned.mean()), float(touching_fraction)
    )


def count_row_neighbours(
    xy: np.ndarray, row_xy: np.ndarray, pattern: RowPattern, plant_px: float
) -> np.ndarray:
    """Return, for each of `xy`, how many nearby plants of `row_xy` are in line with it."""
    radius_px = _SEARCH_SPACINGS * max(pattern.spacing_px, plant_px)
    i, j = find_neighbour_pairs(xy, np.full(len(xy), radius_px), row_xy)
    # A matrix product would wake the BLAS threads, which then spin during the next inference.
    dx, dy = (row_xy[j] - xy[i]).T
    offsets = (dx + 1j * dy) / pattern.direction
    tolerance_px = _ROW_HALF_WIDTH * plant_px + _ROW_HALF_ANGLE * np.abs(offsets.real)
    is_in_line = (np.abs(offsets.imag) < tolerance_px) & (offsets != 0)
    return np.bincount(i[is_in_line], minlength=len(xy))
