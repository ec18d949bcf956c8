"""Splits a field into blocks with one row direction each, such as headlands."""

from __future__ import annotations

import cv2
import numpy as np

from standcount.edge.rows.nadir import RowPattern, find_pattern

_MAX_PATTERNS = 6
_MIN_BLOCK_PLANTS = 100
_MIN_FIT_RATIO = 0.5  # relative to the main pattern's score within its own block
_SAME_DIRECTION_RAD = np.radians(5)
_MAX_GRID_SIDE = 4000
_MAX_REFIT_ROWS, _MIN_REFIT_POWER = 100, 0.7  # a power of 1 means exactly straight rows


def split_blocks(xy: np.ndarray, spacing_m: float | None) -> list[tuple[RowPattern, np.ndarray]]:
    """Return each row pattern in `xy`, with the indices of the plants that fit it best."""
    patterns: list[RowPattern] = []
    scores: list[np.ndarray] = []
    pending = np.ones(len(xy), bool)
    while len(patterns) < _MAX_PATTERNS and (not patterns or pending.sum() >= _MIN_BLOCK_PLANTS):
        pattern = find_pattern(xy[pending], spacing_m) if spacing_m else None
        pattern = pattern or find_pattern(xy[pending])
        if pattern is None or any(_is_same_pattern(pattern, other) for other in patterns):
            break
        patterns.append(pattern)
        scores.append(_score_fit(xy, pattern))
        pending &= scores[-1] < _MIN_FIT_RATIO * np.quantile(scores[0], 0.8)
    if not patterns:
        return []
    best = np.argmax(scores, axis=0)
    blocks = [(pattern, np.flatnonzero(best == n)) for n, pattern in enumerate(patterns)]
    return [(pattern, members) for pattern, members in blocks if len(members)]


def refit_pattern(xy: np.ndarray, prior: RowPattern) -> RowPattern | None:
    """Return a pattern near `prior` that fits most of `xy`, or None; faster than a full search."""
    if len(xy) < _MIN_BLOCK_PLANTS or np.ptp(xy, axis=0).max() > _MAX_REFIT_ROWS * prior.spacing:
        return None
    sample = xy[np.random.default_rng(0).choice(len(xy), min(len(xy), 400), replace=False)]
    wave = np.array([-np.sin(prior.direction_rad), np.cos(prior.direction_rad)]) / prior.spacing
    for radius in (0.12, 0.008):  # fractions of the wave number: coarse, then fine
        waves = wave[:, None] + np.linspace(-radius, radius, 41) / prior.spacing
        east, north = np.exp(2j * np.pi * waves[:, :, None] * sample.T[:, None])
        power = np.abs(east @ north.T) / len(sample)
        wave = waves[(0, 1), np.unravel_index(power.argmax(), power.shape)]
    if power.max() < _MIN_REFIT_POWER:
        return None
    return RowPattern(np.arctan2(-wave[0], wave[1]) % np.pi, 1 / np.hypot(*wave), power.max() ** 2)


def _is_same_pattern(a: RowPattern, b: RowPattern) -> bool:
    parallel = abs(np.sin(a.direction_rad - b.direction_rad)) < _SAME_DIRECTION_RAD
    ratio = b.spacing / a.spacing  # an integer for a harmonic
    return bool(parallel and abs(ratio - round(ratio)) < 0.15)


def _score_fit(xy: np.ndarray, pattern: RowPattern) -> np.ndarray:
    """Return each plant's score, near 1 if its neighbours are in phase with `pattern`."""
    cos, sin = np.cos(pattern.direction_rad), np.sin(pattern.direction_rad)
    position = xy @ np.array([[cos, -sin], [sin, cos]]) / pattern.spacing
    position -= position.min(axis=0)
    phase = 2 * np.pi * position[:, 1]
    column, row = (position * min(2, _MAX_GRID_SIDE / (position.max() + 1))).astype(np.int64).T
    shape = (row.max() + 1, column.max() + 1)
    cell = row * shape[1] + column

    def blur_values(values: np.ndarray, along: float, across: float) -> np.ndarray:
        sums = np.bincount(cell, values, shape[0] * shape[1]).astype(np.float32).reshape(shape)
        blurred = cv2.GaussianBlur(sums, (0, 0), along, None, across, cv2.BORDER_CONSTANT)
        return blurred.ravel()[cell]

    ones, cosine, sine = np.ones(len(xy)), np.cos(phase), np.sin(phase)
    agreement = (cosine * blur_values(cosine, 5, 2) + sine * blur_values(sine, 5, 2)) / blur_values(
        ones, 5, 2
    )
    return blur_values(agreement, 1.5, 1.5) / blur_values(ones, 1.5, 1.5)
