"""Point-set registration for plants that parallax and sway displace by much of their spacing.

Nearest neighbours are then often wrong. Expectation-maximisation fits the warp and the scatter to
probabilistic pairs, from each of the best initial shifts.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import shapely

from standcount.edge.mapping.plane import contains_points
from standcount.edge.mapping.registration.association import (
    MISS_PROBABILITY,
    Scatter,
    compute_log_evidence,
    compute_marginals,
    find_pairs,
)
from standcount.edge.mapping.registration.warp import (
    Match,
    PointTransform,
    build_design_matrix,
    solve_ridge,
)

_MIN_POINTS, _MIN_PAIRED_FRACTION, _MAX_VOTERS = 10, 0.65, 200
_PEAK_COUNT, _EM_ITERATIONS, _PRIOR_SIGMAS, _MAX_STEPS = 4, 6, 3, 24
# In plant widths.
_INITIAL_SCATTER, _MIN_SCATTER, _MAX_SCATTER, _PAIR_RADIUS = 0.35, 0.05, 0.8, 2.2
_SHIFT_STEP, _PEAK_SEPARATION = 0.25, 0.7


class ShiftPrior(NamedTuple):
    """A Gaussian prior on the shift of the plants from their predicted positions."""

    mean: complex
    scatter: Scatter


class SoftMatch(NamedTuple):
    match: Match
    scatter: Scatter
    log_odds: float  # against the next best shift


class _Fit(NamedTuple):
    shift: complex
    log_posterior: float
    scatter: Scatter
    is_paired: np.ndarray
    targets: np.ndarray  # the expected position of each earlier point in the later frame


class SoftMatcher:
    """Registers earlier points to `points`, the plants detected in this frame's `region`."""

    def __init__(
        self, points: np.ndarray, region: shapely.Geometry, plant_m: float, height_m: float
    ) -> None:
        self._points, self._region = points, region
        self._plant_m, self._height_m = plant_m, height_m

    def match_points(
        self, earlier: np.ndarray, predict: PointTransform, prior: ShiftPrior
    ) -> SoftMatch | None:
        start = predict(earlier) + prior.mean
        # Every shift must be judged on the same points.
        interior = self._region.buffer(-prior.scatter.max_m - self._plant_m, 1)
        is_inside = contains_points(interior, start)
        earlier, start = earlier[is_inside], start[is_inside]
        if min(len(start), len(self._points)) < _MIN_POINTS:
            return None
        design = build_design_matrix((start - start.mean()) / self._height_m)
        fits = [
            self._fit_warp(start, shift, design, prior.scatter)
            for shift in self._find_peaks(start, prior.scatter)
        ]
        best = max(fits, key=lambda fit: fit.log_posterior)
        is_paired = best.is_paired
        if (
            is_paired.sum() < max(_MIN_POINTS, _MIN_PAIRED_FRACTION * len(start))
            or best.scatter.max_m > _MAX_SCATTER * self._plant_m
        ):
            return None
        separation_m = _PEAK_SEPARATION * self._plant_m
        others = [fit.log_posterior for fit in fits if abs(fit.shift - best.shift) > separation_m]
        error_m = math.hypot(best.scatter.along_m, best.scatter.across_m) / math.sqrt(2)
        pairs = earlier[is_paired], best.targets[is_paired]
        match = Match.fit("plants", *pairs, self._height_m, error_m)._replace(error_m=error_m)
        return SoftMatch(match, best.scatter, best.log_posterior - max(others, default=-math.inf))

    def _find_peaks(self, start: np.ndarray, prior: Scatter) -> list[complex]:
        """Return the shifts of `start` that best correlate it with this frame's points."""
        step_m = _SHIFT_STEP * self._plant_m
        along, across = (
            np.arange(-count, count + 1) * step_m
            for sigma_m in (prior.along_m, prior.across_m)
            for count in [min(int(_PRIOR_SIGMAS * sigma_m / step_m), _MAX_STEPS)]
        )
        voters = start[:: len(start) // _MAX_VOTERS + 1]
        radius_m = math.hypot(along[-1], across[-1]) + self._plant_m
        rows, columns = find_pairs(voters, self._points, radius_m)
        offsets = (self._points[columns] - voters[rows]) / prior.axis
        kernels = [
            np.exp(-0.5 * ((values[:, None] - steps) / (_INITIAL_SCATTER * self._plant_m)) ** 2)
            for values, steps in ((offsets.real, along), (offsets.imag, across))
        ]
        shifts = ((along[:, None] + 1j * across) * prior.axis).ravel()
        votes = (kernels[0].T @ kernels[1]).ravel() + _compute_log_prior(shifts, prior)
        peaks: list[complex] = []
        while len(peaks) < _PEAK_COUNT and votes.max() > -math.inf:
            peaks.append(complex(shifts[votes.argmax()]))
            votes[np.abs(shifts - peaks[-1]) < self._plant_m] = -math.inf
        return peaks

    def _fit_warp(
        self, start: np.ndarray, shift: complex, design: np.ndarray, prior: Scatter
    ) -> _Fit:
        plant_m, count = self._plant_m, len(start)
        predicted = start = start + shift
        rows, columns = find_pairs(start, self._points, _PAIR_RADIUS * plant_m)
        candidates = self._points[columns]
        scatter = Scatter(prior.axis, *[_INITIAL_SCATTER * plant_m] * 2)
        for _ in range(_EM_ITERATIONS):
            odds = scatter.compute_density(candidates - predicted[rows], plant_m)
            odds /= MISS_PROBABILITY**2
            marginals = compute_marginals(rows, columns, odds)
            weights = np.bincount(rows, marginals, count) + 1e-9
            moves = marginals * (candidates - start[rows])
            moves = np.bincount(rows, moves.real, count) + 1j * np.bincount(rows, moves.imag, count)
            roots, noise = np.sqrt(weights), scatter.max_m / self._height_m
            predicted = (
                start + design @ solve_ridge(design * roots[:, None], moves / roots, noise)[0]
            )
            errors = (candidates - predicted[rows]) / prior.axis
            variances = marginals @ np.column_stack([errors.real, errors.imag]) ** 2 / weights.sum()
            scatter = Scatter(prior.axis, *np.sqrt(variances + (_MIN_SCATTER * plant_m) ** 2))
        shift += complex((predicted - start).mean())
        log_evidence = compute_log_evidence(rows, columns, odds, marginals)
        log_posterior = log_evidence + float(_compute_log_prior(np.array(shift), prior))
        return _Fit(shift, log_posterior, scatter, weights > 0.5, start + moves / weights)


def _compute_log_prior(shifts: np.ndarray, prior: Scatter) -> np.ndarray:
    shifts = shifts / prior.axis
    return -((shifts.real / prior.along_m) ** 2 + (shifts.imag / prior.across_m) ** 2) / 2
