"""Hough voting for the rigid transform that aligns a patch of points with another point set."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from standcount.edge.mapping.plane import Similarity, as_xy

_MIN_CELLS, _MAX_CELLS = 12, 400  # half-width of the accumulator
_MAX_ANGLE_STEPS, _ANGLE_STEP_CELLS = 12, 1.5  # each way; arc length at the patch's radius
_PEAK_COUNT = 4


class SearchRange(NamedTuple):
    radius_m: float
    angle_deg: float = 0.0
    patch_count: int = 1


class HoughPeak(NamedTuple):
    transform: Similarity
    votes: int


def find_peaks(
    patch: np.ndarray, points: np.ndarray, search: SearchRange, cell_m: float
) -> list[HoughPeak]:
    """Return the best transforms from `patch` (under 256 points) to `points`, best first."""
    centre = complex(patch.sum() / len(patch))
    offsets = (patch - centre) / cell_m
    radius = math.ceil(np.abs(offsets).max()) + 1
    max_shift = min(max(int(search.radius_m / cell_m), _MIN_CELLS), _MAX_CELLS)
    windows = _build_occupancy_windows((points - centre) / cell_m, radius, max_shift)
    max_angle = math.radians(search.angle_deg)
    step_count = min(math.ceil(max_angle * radius / _ANGLE_STEP_CELLS), _MAX_ANGLE_STEPS)
    max_votes, rotation, accumulator = -1, 1 + 0j, windows[0, 0]
    for step in range(-step_count, step_count + 1):
        angle = max_angle * step / max(step_count, 1)
        factor = complex(math.cos(angle), math.sin(angle))
        votes = np.zeros(accumulator.shape, np.uint8)
        for row, column in as_xy(offsets * factor + (radius + 0.5) * (1 + 1j)).astype(int).tolist():
            votes += windows[row, column]
        if votes.max() > max_votes:
            max_votes, rotation, accumulator = int(votes.max()), factor, votes
    peaks = []
    for _ in range(_PEAK_COUNT):
        row, column = divmod(int(accumulator.argmax()), len(accumulator))
        shift = centre + complex(row - max_shift, column - max_shift) * cell_m - rotation * centre
        peaks.append(HoughPeak(Similarity(rotation, shift), int(accumulator[row, column])))
        accumulator[max(row - 2, 0) : row + 3, max(column - 2, 0) : column + 3] = 0
    return peaks


def _build_occupancy_windows(points: np.ndarray, radius: int, max_shift: int) -> np.ndarray:
    """Return the occupancy grid of `points`, indexed by patch cell and then by shift."""
    side = 2 * (radius + max_shift) + 1
    points = points + (radius + max_shift) * (1 + 1j)
    north, east = points.real, points.imag
    is_inside = (np.minimum(north, east) >= 0) & (np.maximum(north, east) < side - 1)
    cells = north[is_inside].astype(np.intp) * side + east[is_inside].astype(np.intp)
    occupancy = np.zeros(side * side, np.uint8)
    occupancy[cells[:, None] + (0, 1, side, side + 1)] = 1
    shape = (2 * radius + 1,) * 2 + (2 * max_shift + 1,) * 2
    return as_strided(occupancy, shape, (side, 1, side, 1), writeable=False)
