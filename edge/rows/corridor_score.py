"""Scores the hypothesis that two fitted lines are crop rows, against randomly scattered plants."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from standcount.edge.rows.colour import has_crop_colour
from standcount.edge.rows.fitting import FittedRows
from standcount.edge.rows.points import Points, Vegetation

_SCORE_MIDPOINT = 6.8  # of the logistic function; scattered weeds and lawns score up to 6.5
_BANDS, _EPSILON = 16, 1e-9
_MAX_ROW_DISTANCE = 3  # in row spacings from the midline
_MAX_EXTENT, _MIN_TOP_WIDTH = 1.1, 0.03  # relative to the fitted extent and to the bottom width
_MIN_WIDTH, _MAX_WIDTH, _ROW_BAND = 0.7, 1.45, 0.2  # in row spacings
# The corridor's rows (at 0 and 1), its interior, half a row outside it, and the next rows.
_PROBES = np.array([0, 1, 0.35, 0.5, 0.65, -0.62, -0.5, 1.5, 1.62, -1, 2])
_MAX_CLUTTER, _MAX_HALF_ROW_EXCESS, _MIN_VISIBILITY = 0.8, 0.5, 0.2
_MAX_RANDOM_CONTINUITY, _CONTINUITY_PRIOR, _PAIR_WEIGHT = 0.7, 0.15, 0.9


class CorridorScore(NamedTuple):
    confidence: float
    continuity: float  # 1 if both rows are unbroken and the corridor is empty throughout
    clutter: float  # density on the midline, relative to the weaker row
    error: float  # standard error of the midline's position, in row spacings


def score_corridor(
    points: Points, rows: FittedRows, left: int, vegetation: Vegetation, min_confidence: float
) -> CorridorScore | None:
    """Score the corridor right of row `left`; return None below `min_confidence`."""
    ends = np.array([0, min(1.0, _MAX_EXTENT * rows.top)])
    widths = rows.get_width(left, ends)
    width_ratio = widths[0] / rows.model.spacing
    if not _MIN_WIDTH < width_ratio < _MAX_WIDTH or widths[1] < _MIN_TOP_WIDTH * widths[0]:
        return None
    points = points.select(points.t < ends[1])
    width = np.interp(points.t, ends, widths)
    across = (points.x - rows.get_x(left, points.t) - rows.get_bend_x(points.t)) / width
    is_inside = np.abs(across - 0.5) < _MAX_ROW_DISTANCE
    points, across, width = points.select(is_inside), across[is_inside], width[is_inside]

    density = np.maximum(1 - ((across - _PROBES[:, None]) / _ROW_BAND) ** 2, 0) ** 2 @ points.weight
    weaker = density[:2].min()
    if weaker <= 0:
        return None
    clutter = density[2:5].max() / weaker
    if clutter > _MAX_CLUTTER or _has_unsown_row(density / weaker, rows, left):
        return None
    alignment, weaker_alignment, error = _score_alignment(points, across, width)
    continuity = _score_continuity(points, across, ends[1])
    bonus = 4 * continuity + 10 * max(continuity - _MAX_RANDOM_CONTINUITY, 0)
    score = min(alignment + bonus, 4 * weaker_alignment)
    confidence = 1 / (1 + math.exp(_SCORE_MIDPOINT - max(score, 0)))
    if confidence < min_confidence:
        return None
    on_rows = points.select(np.abs(np.abs(across - 0.5) - 0.5) < _ROW_BAND)
    if not has_crop_colour(vegetation, on_rows, rows, left):
        return None
    return CorridorScore(confidence, continuity, clutter, error)


def _has_unsown_row(density: np.ndarray, rows: FittedRows, left: int) -> bool:
    """Return whether rows lie half a width outside each visible side, so the gap is double."""
    t = np.linspace(0, rows.top, 10)
    edge, width = rows.get_x(left, t), rows.get_width(left, t)
    visibility = (np.abs(edge + np.array([[-0.5], [1.5]]) * width) < 0.5) @ width / width.sum()
    is_visible, baseline = visibility > _MIN_VISIBILITY, max(density[3], density[9:].min())
    half_row_density = density[5:9].reshape(2, 2).max(axis=1)[is_visible] / visibility[is_visible]
    return len(half_row_density) > 0 and half_row_density.min() - baseline > _MAX_HALF_ROW_EXCESS


def _score_alignment(points: Points, across: np.ndarray, width: np.ndarray) -> tuple[float, ...]:
    """Return z-scores of row phase for all rows and for the weaker row, and the standard error."""
    row = np.rint(across)
    key = points.plant_id * 4 * _MAX_ROW_DISTANCE + (row + _MAX_ROW_DISTANCE).astype(np.int64)
    _, first, plant = np.unique(key, return_index=True, return_inverse=True)
    plant_weight = np.bincount(plant, points.weight)

    def get_plant_mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(plant, points.weight * values) / plant_weight

    angle = (2 * np.pi * across).astype(np.float32)
    cos, sin, cos2, sin2 = (get_plant_mean(f(n * angle)) for n in (1, 2) for f in (np.cos, np.sin))
    size = plant_weight / width[first]
    influence = np.minimum(size / (2 * np.exp(np.average(np.log(size), weights=np.sqrt(size)))), 1)
    statistic = influence * (cos + cos2 / 2)  # the second harmonic rewards a thin row
    variance = influence**2 * (cos**2 + sin**2 + (cos2**2 + sin2**2) / 4) / 2

    def compute_z(mask: np.ndarray | slice) -> float:
        return float(statistic[mask].sum() / math.sqrt(variance[mask].sum() + _EPSILON))

    on_left, on_right = row[first] == 0, row[first] == 1
    residual = get_plant_mean(across - row)
    weight = influence * (on_left | on_right) * (np.abs(residual) < _ROW_BAND)
    error = np.linalg.norm(weight * residual) / (weight.sum() + _EPSILON)
    combined = max(compute_z(slice(None)), _PAIR_WEIGHT * compute_z(on_left | on_right))
    return combined, min(compute_z(on_left), compute_z(on_right)), float(error)


def _score_continuity(points: Points, across: np.ndarray, top: float) -> float:
    """Return the mean row-to-midline contrast over bands, which suits a few large plants."""
    band = np.clip(points.t / top * _BANDS, 0, _BANDS - 1).astype(np.int64)
    left, middle, right = (
        np.bincount(band, points.weight * (np.abs(across - position) < _ROW_BAND), _BANDS)
        for position in (0, 0.5, 1)
    )
    rows = np.array([left, right])
    total = rows + middle
    return float(np.mean((rows - middle) / (total + _CONTINUITY_PRIOR * total.mean() + _EPSILON)))
