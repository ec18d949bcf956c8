"""Finds rows of seedlings among more numerous weeds, with a mixture model fitted by EM.

A plant is either crop, near one of evenly spaced rows, or a uniformly distributed weed. Its weight
is the prior probability of crop. The score is the log-likelihood ratio against weeds alone.
"""

from __future__ import annotations

import math
from typing import Sequence

import numpy as np

from standcount.edge.rows.colour import has_crop_colour
from standcount.edge.rows.corridor import MAX_OFFSET, Corridor
from standcount.edge.rows.corridor_score import CorridorScore
from standcount.edge.rows.fitting import NEAR_EXTENT, FittedRows
from standcount.edge.rows.points import Points, Vegetation
from standcount.edge.rows.search import SPACING_RANGE, RowModel

_SIGMAS = (0.14, 0.11, 0.085, 0.065, 0.05, 0.04, 0.04)  # in row spacings, for each iteration
_RADIUS = 3  # rows either side of the middle
_MAX_SPACING = 0.7  # in image widths; with wider rows, a patch of weeds can resemble a row
_SCORE_MIDPOINT = 17.5  # scattered weeds score up to about 15
_MIN_ROW_SCORE = 1.5  # the least that each of the corridor's rows must contribute
_MIN_TAPER, _MAX_TAPER, _MIN_SCALE, _DAMPING, _OVER_RELAXATION = -0.1, 4, 0.1, 1e-3, 1.3


def find_lattice(
    plants: Points,
    models: Sequence[RowModel],
    vegetation: Vegetation,
    min_confidence: float,
    target_x: float,
) -> Corridor | None:
    """Return the corridor nearest to `target_x` in the best lattice fitted from `models`."""
    if not models:
        return None
    model, position, in_region = _fit_lattice(plants, models)
    plants, position = plants.select(in_region), position[in_region]
    is_spacing_valid = SPACING_RANGE[0] < model.spacing < _MAX_SPACING
    if not (len(position) and is_spacing_valid and _MIN_TAPER < model.taper < _MAX_TAPER):
        return None
    origin = float(np.mean(model.get_start_x(plants.x, plants.t) - position * model.spacing))
    left = math.floor((target_x - origin) / model.spacing)
    if abs(origin + (left + 0.5) * model.spacing) > MAX_OFFSET * model.spacing:
        left = math.floor(-origin / model.spacing)
    row = np.rint(position)
    log_ratio = _compute_log_ratio(position - row, plants.weight)
    on_midlines = _compute_log_ratio(position % 1 - 0.5, plants.weight).sum()
    weaker = min(log_ratio[row == left].sum(), log_ratio[row == left + 1].sum())
    if weaker < _MIN_ROW_SCORE or on_midlines > 0:
        return None
    confidence = 0.5 + math.tanh((log_ratio.sum() - _SCORE_MIDPOINT) / 6) / 2
    start = origin + (left + np.arange(1 - _RADIUS, _RADIUS + 1)) * model.spacing
    top = NEAR_EXTENT / max(model.taper, NEAR_EXTENT)
    rows = FittedRows(model, top, start, model.skew - model.taper * start, 0.0)
    crop = plants.select(log_ratio > 0)
    if confidence < min_confidence or not has_crop_colour(vegetation, crop, rows, _RADIUS - 1):
        return None
    score = CorridorScore(confidence, 0.0, 0.0, _SIGMAS[-1] / math.sqrt(len(crop.x)))
    return Corridor(rows, _RADIUS - 1, score, plants)


def _fit_lattice(
    plants: Points, models: Sequence[RowModel]
) -> tuple[RowModel, np.ndarray, np.ndarray]:
    """Run EM from all `models`; return the best, each plant's row coordinate, and the ROI mask."""
    x, t, prior, _ = plants
    spacing, taper, skew = np.transpose(models)[:, :, None]
    scale = 1 - taper * t
    in_region = (scale > 1 - NEAR_EXTENT) & (np.abs(x - skew * t) < _RADIUS * spacing * scale)
    t, prior = t * in_region, prior * in_region
    wave = prior * np.exp(2j * np.pi * (x - skew * t) / (spacing * (1 - taper * t)))
    phase = np.angle(wave.sum(axis=1, keepdims=True)) / (2 * np.pi)
    # position = (a x + b t + c) / (1 - taper t), which is nearly linear in all four.
    parameters = np.hstack([1 / spacing, phase * taper - skew / spacing, -phase, taper])
    design = np.stack(np.broadcast_arrays(x, t, 1.0, t), axis=1)

    def compute_positions() -> tuple[np.ndarray, np.ndarray]:
        scale = np.maximum(1 - parameters[:, 3:] * t, _MIN_SCALE)
        return (parameters[:, None, :3] @ design[:, :3])[:, 0] / scale, scale

    for sigma in _SIGMAS:
        position, scale = compute_positions()
        residual = position - np.rint(position)
        crop_weight = prior * _compute_likelihood(residual, sigma)
        design[:, 3] = position * t
        weighted = design * (crop_weight / (crop_weight + 1 - prior) / scale**2)[:, None]
        normal = weighted @ design.transpose(0, 2, 1) + _DAMPING * np.eye(4)
        step = np.linalg.solve(normal, weighted @ (residual * scale)[:, :, None])[:, :, 0]
        parameters -= _OVER_RELAXATION * step
    position = compute_positions()[0]
    best = _compute_log_ratio(position - np.rint(position), prior).sum(axis=1).argmax()
    a, b, c, best_taper = parameters[best].tolist()
    return RowModel(1 / a, best_taper, -(b + c * best_taper) / a), position[best], in_region[best]


def _compute_likelihood(residual: np.ndarray, sigma: float) -> np.ndarray:
    """Return the likelihood ratio of crop to weed at `residual` row spacings from a row."""
    return np.exp(-0.5 * (residual / sigma) ** 2) / (sigma * math.sqrt(2 * math.pi))


def _compute_log_ratio(residual: np.ndarray, prior: np.ndarray) -> np.ndarray:
    return np.log(1 - prior + prior * _compute_likelihood(residual, _SIGMAS[-1]))
