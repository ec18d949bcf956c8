"""Assigns crop plants to rows, and measures the step between neighbours in a row."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import shapely
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import cKDTree

from standcount.edge.rows.nadir import Rows, assign_rows
from standcount.review.agronomy.blocks import refit_pattern, split_blocks
from standcount.review.shapes import locate_points

_MIN_ROW_PLANTS, _MIN_SPACINGS = 4, 1.5  # a row with fewer plants or less length is a fragment
_LONG_STEP_M = 0.25  # longer steps are validated against the coverage and other rows
_MAX_OFFSET_M, _MAX_OFFSET_MEDIANS = 0.08, 8  # limits on a plant's distance from its row line
_EDGE_M = 0.05
_CHAIN_RADII_M = (0.45, _MAX_OFFSET_M)  # along and across: off-row plants this close are linked
_MAX_PROBES, _PROBE_PLANTS, _ADJACENT_TOLERANCE = 50_000, 4, 0.25
_MIN_ADJACENT_FRACTION = 0.25  # of the plants, with a row one spacing away
_STRIP_RADIUS = 0.55  # row spacings to each side of a step


@dataclass(frozen=True)
class FieldRows:
    xy: np.ndarray  # of the crop plants
    tree: cKDTree  # over `xy`
    row: np.ndarray  # per plant: the row index, or -1
    order: np.ndarray  # plant indices, sorted by row and then along the row
    across_m: np.ndarray  # per plant, (n, 2): one row spacing across its row
    steps: np.ndarray  # (m, 2) indices of neighbours in a row, joined by covered ground
    step_m: np.ndarray
    scale: float = 1.0  # mapped metres per true metre; `xy` and `across_m` are as mapped

    @property
    def count(self) -> int:
        return int(self.row.max(initial=-1)) + 1

    @property
    def off_row_fraction(self) -> float:
        return float((self.row < 0).mean())

    @property
    def spacing_m(self) -> float:
        return float(np.median(np.hypot(*self.across_m[self.row >= 0].T))) / self.scale

    def measure_adjacent_spacings_m(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a sample of plant indices, and each one's mapped distance to the adjacent row.

        The distance is NaN if no row lies one spacing away.
        """
        plants = self.order[:: len(self.order) // _MAX_PROBES + 1]
        across = self.across_m[plants]
        spacing_m = np.hypot(*across.T)
        nearest = self.tree.query(self.xy[plants] + across, min(_PROBE_PLANTS, len(self.xy)))[1]
        vectors = self.xy[nearest] - self.xy[plants, None]
        distance_m = (vectors * across[:, None]).sum(axis=-1) / spacing_m[:, None]
        is_adjacent = np.abs(distance_m / spacing_m[:, None] - 1) < _ADJACENT_TOLERANCE
        counts = is_adjacent.sum(axis=1)
        is_row = counts >= _PROBE_PLANTS / 2
        return plants, (distance_m * is_adjacent).sum(axis=1) / np.where(is_row, counts, np.nan)

    @property
    def bearing_deg(self) -> float:
        """The modal direction of the rows, clockwise from north."""
        east, north = self.across_m[self.row >= 0].T
        bearings = (np.degrees(np.arctan2(east, north)) + 90) % 180
        bins = bearings.astype(int)
        return float(np.median(bearings[bins == np.bincount(bins).argmax()]))


def find_field_rows(
    xy: np.ndarray, coverage: shapely.Geometry, plot: np.ndarray, spacing_m: float | None
) -> FieldRows | None:
    """Return the rows of `xy`, split at the borders of each `plot`, or None if there are none."""
    rows = _find_rows(xy, coverage, plot, spacing_m)
    # Rows 76 cm apart also fit a `spacing_m` of 38 cm, with every second row empty.
    if spacing_m and rows:
        has_adjacent_row = ~np.isnan(rows.measure_adjacent_spacings_m()[1])
        if has_adjacent_row.mean() < _MIN_ADJACENT_FRACTION:
            return _find_rows(xy, coverage, plot, None) or rows
    return rows


def _find_rows(
    xy: np.ndarray, coverage: shapely.Geometry, plot: np.ndarray, spacing_m: float | None
) -> FieldRows | None:
    row, along, across_m = np.full(len(xy), -1), np.zeros(len(xy)), np.zeros((len(xy), 2))
    row_count, previous = 0, None
    # Separate photos each have their own error of heading and scale.
    for region in _group_indices(locate_points(xy, shapely.get_parts(coverage))):
        if previous and (fitted := refit_pattern(xy[region], previous)):
            blocks = [(fitted, np.arange(len(region)))]
        else:
            blocks = split_blocks(xy[region], spacing_m)
        previous = blocks[0][0] if blocks else previous
        for pattern, indices in blocks:
            members = region[indices]
            assigned = assign_rows(xy[members], pattern)
            if assigned is not None:
                labels = _drop_fragments(_label_rows(assigned), assigned, len(blocks) > 1)
                row[members] = np.where(labels < 0, -1, labels + row_count)
                row_count += labels.max() + 1
                along[members], angle = assigned.along, pattern.direction_rad
                across_m[members] = pattern.spacing * np.array([-np.sin(angle), np.cos(angle)])
    row = _renumber_rows(row, plot)
    order = np.flatnonzero(row >= 0)
    if not len(order):
        return None
    order = order[np.lexsort((along[order], row[order]))]
    steps = np.column_stack([order[:-1], order[1:]])[np.diff(row[order]) == 0]
    step_m = along[steps[:, 1]] - along[steps[:, 0]]
    rows = FieldRows(xy, _build_tree(xy), row, order, across_m, steps, step_m)
    is_valid = _find_valid_steps(rows, coverage)
    return replace(rows, steps=steps[is_valid], step_m=rows.step_m[is_valid])


def _label_rows(assigned: Rows) -> np.ndarray:
    """Return row labels. Each connected chain of off-row plants gets a new label."""
    offset_m = np.abs(assigned.offset)
    limit_m = max(_MAX_OFFSET_M, _MAX_OFFSET_MEDIANS * np.median(offset_m))
    off_row = (assigned.row < 0) | (offset_m > limit_m)
    position = np.column_stack([assigned.along, assigned.across])[off_row] / _CHAIN_RADII_M
    first, second = cKDTree(position).query_pairs(1, output_type="ndarray").T
    links = coo_matrix((np.ones(len(first)), (first, second)), (len(position),) * 2)
    row = assigned.row.copy()
    row[off_row] = len(assigned.centres) + connected_components(links, directed=False)[1]
    return row


def _drop_fragments(row: np.ndarray, assigned: Rows, has_neighbours: bool) -> np.ndarray:
    counts = np.bincount(row)[row]
    # Estimate length from the mean deviation, which one outlier cannot inflate.
    mean = np.bincount(row, assigned.along)[row] / counts
    length = 4 * np.bincount(row, np.abs(assigned.along - mean))[row] / counts
    is_valid = (counts >= _MIN_ROW_PLANTS) & (length >= _MIN_SPACINGS * assigned.pattern.spacing)
    if has_neighbours:
        # The ends of another block's rows line up like a short row of very few plants.
        step = length / counts
        is_valid &= (counts > np.median(counts) / 10) | (step < 2 * np.median(step))
    return np.where(is_valid, row, -1)


def _build_tree(xy: np.ndarray) -> cKDTree:
    return cKDTree(xy, balanced_tree=False, compact_nodes=False)  # the fastest options to build


def _group_indices(label: np.ndarray) -> list[np.ndarray]:
    order = np.flatnonzero(label >= 0)
    order = order[np.argsort(label[order], kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(label[order])) + 1) if len(order) else []


def _renumber_rows(row: np.ndarray, plot: np.ndarray) -> np.ndarray:
    """Split the labels `row` by `plot`, and renumber them in plot order."""
    key = np.where(row < 0, -1, (plot + 1) * (row.max(initial=0) + 1) + row)
    keys, index, counts = np.unique(key, return_inverse=True, return_counts=True)
    is_valid = (keys >= 0) & (counts > 1)
    return np.where(is_valid, np.cumsum(is_valid) - 1, -1)[index]


def _find_valid_steps(rows: FieldRows, coverage: shapely.Geometry) -> np.ndarray:
    """Return a mask of valid steps: a long step must lie in `coverage` and cross no other row."""
    is_valid = np.ones(len(rows.steps), bool)
    median_m = np.median(rows.step_m)
    long = np.flatnonzero(rows.step_m > min(_LONG_STEP_M, 2.5 * median_m))
    if not len(long):
        return is_valid
    ends = rows.xy[rows.steps[long]]
    is_valid[long] = shapely.covers(coverage, shapely.linestrings(ends))
    # A row along the edge of the coverage may leave it and return.
    is_valid[long] &= shapely.intersects_xy(coverage.buffer(-_EDGE_M, 1), ends.mean(axis=1))
    # Rows shift at a seam in the map, and continue into headlands. Neither is a gap.
    step, plant = _find_strip_plants(rows, long)
    other_row_count = np.bincount(step[rows.row[plant] >= 0], minlength=len(long))
    max_count = np.maximum(2, rows.step_m[long] / median_m / 3)
    is_valid[long] &= (other_row_count < 2) & (np.bincount(step, minlength=len(long)) < max_count)
    return is_valid


def _find_strip_plants(rows: FieldRows, step_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs of an index into `step_indices` and a plant on that step's strip."""
    first, last = rows.steps[step_indices].T
    start, vector = rows.xy[first], rows.xy[last] - rows.xy[first]
    length, radius = np.hypot(*vector.T), _STRIP_RADIUS * np.hypot(*rows.across_m[first].T)
    probes = np.ceil(length / radius).astype(int)
    step = np.repeat(np.arange(len(step_indices)), probes)
    fraction = (np.arange(len(step)) - (np.cumsum(probes) - probes)[step] + 0.5) / probes[step]
    probe_tree = _build_tree(start[step] + fraction[:, None] * vector[step])
    pairs = probe_tree.sparse_distance_matrix(rows.tree, 1.12 * radius.max(), output_type="ndarray")
    pairs = pairs[rows.row[pairs["j"]] != rows.row[first[step[pairs["i"]]]]]
    step, plant = np.divmod(np.unique(step[pairs["i"]] * len(rows.xy) + pairs["j"]), len(rows.xy))
    (x, y), (unit_x, unit_y) = (rows.xy[plant] - start[step]).T, (vector / length[:, None])[step].T
    along, across = x * unit_x + y * unit_y, np.abs(x * unit_y - y * unit_x)
    inside = (along > 0) & (along < length[step]) & (across < radius[step])
    return step[inside], plant[inside]
