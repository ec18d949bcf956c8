"""Rows that are absent from end to end: a blocked planter unit, or a tramline."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import shapely

from standcount.review.agronomy.rows import FieldRows

_PROBE_COUNT = 9  # along each row
_MIN_LENGTH = 8  # in row spacings, as are the two radii
_BARE_RADIUS, _MATCH_RADIUS = 0.6, 0.45


class MissingRows(NamedTuple):
    xy: np.ndarray  # midpoints, sorted by decreasing length
    length_m: np.ndarray


def find_missing_rows(rows: FieldRows, coverage: shapely.Geometry, plot: np.ndarray) -> MissingRows:
    """Find bare, covered strips next to `rows` that have another row of the same `plot` beyond."""
    counts = np.bincount(rows.row[rows.order])
    along = (counts[:, None] - 1) * np.linspace(0, 1, _PROBE_COUNT)
    probes = rows.order[(np.cumsum(counts) - counts)[:, None] + along.astype(int)]
    xy, across = rows.xy[probes], rows.across_m[probes]
    spacing_m = np.linalg.norm(across, axis=-1)
    length_m = np.linalg.norm(xy[:, -1] - xy[:, 0], axis=-1)
    adjacent = xy + across
    bare = rows.tree.query(adjacent)[0] > _BARE_RADIUS * spacing_m
    bare &= shapely.intersects_xy(coverage, adjacent[..., 0], adjacent[..., 1])
    has_next_row = np.zeros_like(bare)
    for spacings in (2, 3):
        distance, plant = rows.tree.query(xy + spacings * across)
        has_next_row |= (distance < _MATCH_RADIUS * spacing_m) & (plot[plant] == plot[probes])
    missing = (bare.sum(axis=1) >= _PROBE_COUNT - 1) & (has_next_row.mean(axis=1) > 0.5)
    indices = np.flatnonzero(missing & (length_m >= _MIN_LENGTH * spacing_m[:, 0]))
    indices = indices[np.argsort(-length_m[indices])]
    return MissingRows(adjacent[indices, _PROBE_COUNT // 2], length_m[indices])
