"""Tests each crop plant for a row: its neighbours lie on its line, and few lie beside it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from standcount.edge.rows.nadir import RowPattern, find_pattern

_BINS = 8  # per row spacing, across the rows
_ROW_RADIUS, _STRIP_RADIUS = 1, 4  # in bins: a third of scattered plants fall on the line
_MIN_ROW_FRACTION = 0.75
# As (half-length of the window in row spacings, minimum plant count on the line).
_DENSE_WINDOW, _SPARSE_WINDOW = (3.5, 6), (10.0, 2)
_MIN_SPACING_M = 0.3  # narrower rows use the window length of this spacing
_MAX_PATTERNS, _MIN_PATTERN_PLANTS = 24, 50  # curved rows need a pattern for every 8 degrees
_BLOCK_M = 3.0
_MAX_MULTIPLE, _MIN_NEIGHBOUR_RATIO = 3, 0.3


@dataclass(frozen=True)
class RowPlants:
    spacing_m: np.ndarray  # per plant: the local row spacing, or NaN if it is in no dense row
    direction_rad: np.ndarray  # per plant in a dense row
    is_aligned: np.ndarray  # per plant: on a line with another, as a failed row's survivors are

    @property
    def in_row(self) -> np.ndarray:
        return ~np.isnan(self.spacing_m)


class _WindowCounter:
    """Counts plants in windows along the rows, in memory that does not depend on the area."""

    def __init__(self, xy: np.ndarray, pattern: RowPattern) -> None:
        cos, sin = np.cos(pattern.direction_rad), np.sin(pattern.direction_rad)
        along = xy @ (cos, sin) / max(pattern.spacing, _MIN_SPACING_M)
        self._stride = np.ptp(along) + 4 * _SPARSE_WINDOW[0]
        keys = np.floor(xy @ (-sin, cos) * _BINS / pattern.spacing) * self._stride + along
        self.order = np.argsort(keys)
        self._keys = keys[self.order]

    def count_plants(
        self, ranks: np.ndarray, length: float, centre: int, radius: int
    ) -> np.ndarray:
        """Count within `length` along, and `centre` +- `radius` bins across, of each of `ranks`."""
        counts, keys = np.zeros(len(ranks), int), self._keys[ranks]
        for offset in range(centre - radius, centre + radius + 1):
            counts += np.searchsorted(self._keys, keys + (offset * self._stride + length))
            counts -= np.searchsorted(self._keys, keys + (offset * self._stride - length))
        return counts

    def select_on_line(self, ranks: np.ndarray, length: float, min_count: int) -> np.ndarray:
        on_line = self.count_plants(ranks, length, 0, _ROW_RADIUS)
        total = self.count_plants(ranks, length, 0, _STRIP_RADIUS)
        return ranks[(on_line >= min_count) & (on_line >= _MIN_ROW_FRACTION * total)]

    def measure_multiples(self, ranks: np.ndarray) -> np.ndarray:
        """Return the distance to the next row in spacings, as a wider crop fits the pattern too."""
        length, multiples = _DENSE_WINDOW[0], np.ones(len(ranks))
        minimum = _MIN_NEIGHBOUR_RATIO * self.count_plants(ranks, length, 0, _ROW_RADIUS)
        pending = np.arange(len(ranks))
        for multiple in range(1, _MAX_MULTIPLE + 1):
            for centre in (multiple * _BINS, -multiple * _BINS):
                is_found = self.count_plants(ranks[pending], length, centre, 2) >= minimum[pending]
                multiples[pending[is_found]], pending = multiple, pending[~is_found]
        return multiples


def find_row_plants(xy: np.ndarray, row_spacing_m: float | None) -> RowPlants:
    """Test the crop plants `xy` against each row pattern that they contain."""
    plants = RowPlants(np.full(len(xy), np.nan), np.zeros(len(xy)), np.zeros(len(xy), bool))
    block = np.unique(np.floor(xy / _BLOCK_M) @ (1, 1e6), return_inverse=True)[1]
    pending = xy
    for index in range(_MAX_PATTERNS):
        pattern = find_pattern(pending, row_spacing_m) if row_spacing_m else None
        pattern = pattern or find_pattern(pending)
        if pattern is None:
            break
        counter = _WindowCounter(xy, pattern)
        ranks = counter.select_on_line(
            np.flatnonzero(~plants.in_row[counter.order]), *_DENSE_WINDOW
        )
        if index and len(ranks) < _MIN_PATTERN_PLANTS:
            break
        plants.spacing_m[counter.order[ranks]] = pattern.spacing * counter.measure_multiples(ranks)
        plants.direction_rad[counter.order[ranks]] = pattern.direction_rad
        ranks = np.flatnonzero(~plants.in_row[counter.order])
        plants.is_aligned[counter.order[counter.select_on_line(ranks, *_SPARSE_WINDOW)]] = True
        is_explained = np.bincount(block, plants.in_row) > np.bincount(block) / 2
        pending = xy[~plants.in_row & ~is_explained[block]]
        if len(pending) < _MIN_PATTERN_PLANTS:
            break
    return plants
