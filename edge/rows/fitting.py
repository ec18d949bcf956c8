"""Assigns points to rows, and fits a line to each."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from standcount.edge.rows.points import Points
from standcount.edge.rows.search import RowModel

# Height of the region of interest, as a fraction of the distance to the horizon. The near extent
# follows a bend; the far one extends past the leaves of a tall crop, if the rows are straight.
NEAR_EXTENT, FAR_EXTENT = 0.56, 0.82
_RADIUS = 2.7  # half-width of the region of interest, in row spacings

_BINS = 24  # per row spacing
_KERNEL = np.exp(-0.5 * (np.arange(-8, 9) / (0.1 * _BINS)) ** 2)
_TOLERANCES = np.linspace(0.25, 0.15, 4)  # in row spacings, for each IRLS iteration
_VANISHING_POINT_WEIGHT = 3.0  # in full rows
_NEAR_BEND_RIDGE, _FAR_BEND_RIDGE, _MODEL_PRIOR = 0.02, 9.0, 0.03
_MIN_PEAK_DISTANCE = 0.62  # in row spacings
_EPSILON = 1e-9


class FittedRows(NamedTuple):
    """Straight rows x = start + slope t, left to right, for t from 0 to `top`."""

    model: RowModel
    top: float
    start: np.ndarray
    slope: np.ndarray
    bend: float  # shared by all rows

    def get_x(self, row: int, t: np.ndarray) -> np.ndarray:
        return self.start[row] + self.slope[row] * t

    def get_width(self, left: int, t: np.ndarray) -> np.ndarray:
        return self.get_x(left + 1, t) - self.get_x(left, t)

    def get_bend_x(self, t: np.ndarray) -> np.ndarray:
        """Return the offset of the curved rows from their straight lines at `t`."""
        return self.bend * _evaluate_parabola(np.minimum(t / self.top, 1))


def fit_rows(points: Points, model: RowModel, extent: float = NEAR_EXTENT) -> FittedRows | None:
    """Fit by IRLS with Tukey's biweight, regularised towards a shared vanishing point."""
    top = extent / max(model.taper, extent)
    points = points.select(points.t < top)
    position = model.get_start_x(points.x, points.t) / model.spacing
    is_inside = np.abs(position) < _RADIUS
    (x, t, size, _), position = points.select(is_inside), position[is_inside]
    peaks = _find_peaks(position, size)
    if len(peaks) < 2:
        return None
    row = np.searchsorted((peaks[1:] + peaks[:-1]) / 2, position)
    start = peaks * model.spacing
    slope, bend, refined = model.skew - model.taper * start, 0.0, model
    spacing, parabola = model.spacing * (1 - model.taper * t), _evaluate_parabola(t / top)
    size = size / spacing**2  # distant plants have smaller areas and smaller pixel errors
    ridge = _NEAR_BEND_RIDGE if extent <= NEAR_EXTENT else _FAR_BEND_RIDGE

    def sum_by_row(values: np.ndarray) -> np.ndarray:
        return np.bincount(row, values, len(peaks))

    for tolerance in _TOLERANCES:
        unbent_x = x - bend * parabola
        residual = (unbent_x - start[row] - slope[row] * t) / (spacing * tolerance)
        weight = size * np.maximum(1 - residual**2, 0) ** 2
        total = sum_by_row(weight) + _EPSILON
        mean_t = sum_by_row(weight * t) / total
        mean_x = (sum_by_row(weight * unbent_x) + _EPSILON * start) / total
        centred_t = t - mean_t[row]
        variance = sum_by_row(weight * centred_t**2) + _EPSILON
        own_slope = sum_by_row(weight * centred_t * unbent_x) / variance
        refined = _refine_model(model, mean_x - slope * mean_t, own_slope, variance)
        shared_slope = refined.skew - refined.taper * (mean_x - slope * mean_t)
        own_fraction = variance / (variance + _VANISHING_POINT_WEIGHT * variance.max())
        slope = shared_slope + (own_slope - shared_slope) * own_fraction
        start = mean_x - slope * mean_t
        errors = x - start[row] - slope[row] * t
        bend = (weight * parabola) @ errors / (weight @ (parabola**2 + ridge) + _EPSILON)
    return FittedRows(refined, top, start, slope, float(bend))


def fit_least_squares(points: Points, rows: FittedRows, left: int) -> FittedRows:
    """Refit rows `left` and `left + 1` by ordinary least squares, as a baseline."""
    x, t = points.x[points.t < rows.top], points.t[points.t < rows.top]
    row = np.rint((x - rows.get_x(left, t)) / rows.get_width(left, t)) + left
    start, slope = rows.start.copy(), rows.slope.copy()
    for index in (left, left + 1):
        design = np.vander(t[row == index], 2)
        slope[index], start[index] = np.linalg.lstsq(design, x[row == index], rcond=None)[0]
    return rows._replace(start=start, slope=slope)


def _refine_model(
    model: RowModel, start: np.ndarray, slope: np.ndarray, weight: np.ndarray
) -> RowModel:
    """Regress `slope` on `start`, with `model` as the prior."""
    total, first_moment = float(weight.sum()), float(weight @ start)
    prior = _MODEL_PRIOR * total
    total, second_moment = total + prior, float(weight @ start**2) + prior
    skew_term = float(weight @ slope) + prior * model.skew
    taper_term = prior * model.taper - float(weight @ (start * slope))
    determinant = total * second_moment - first_moment**2
    skew = (second_moment * skew_term + first_moment * taper_term) / determinant
    taper = (first_moment * skew_term + total * taper_term) / determinant
    return RowModel(model.spacing, float(taper), float(skew))


def _evaluate_parabola(fraction: np.ndarray) -> np.ndarray:
    """Return a parabola that is orthogonal to every line for `fraction` in [0, 1]."""
    return (2 * fraction - 1) ** 2 - 1 / 3


def _find_peaks(position: np.ndarray, weight: np.ndarray) -> np.ndarray:
    bins = ((position + _RADIUS) * _BINS).astype(np.int64)
    profile = np.convolve(np.bincount(bins, weight, int(2 * _RADIUS * _BINS)), _KERNEL, "same")
    maxima = 1 + np.flatnonzero((profile[1:-1] > profile[:-2]) & (profile[1:-1] >= profile[2:]))
    kept: list[int] = []
    for peak in maxima[np.argsort(-profile[maxima])].tolist():
        if all(abs(peak - other) > _MIN_PEAK_DISTANCE * _BINS for other in kept):
            kept.append(peak)
    return (np.sort(kept) + 0.5) / _BINS - _RADIUS
