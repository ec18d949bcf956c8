"""Estimates true plants per detected plant from pairs of hand and drone counts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

MIN_PAIRS = 5  # fewer pairs cannot measure their own scatter
_MIN_ERROR = 0.005  # a person miscounts too
_SITE_ERROR = 0.05  # the assumed variation of the detector's bias between sites
_ASSUMED_ERROR_DOF, _KNOWN_ERROR_DOF = 10, 30
# The prior on the detector's bias has heavy tails, because a model can fail on a new field.
_PRIOR_DOF, _MIN_PRIOR_SCALE = 2, 0.08
_LOG_FACTORS = np.linspace(-2.5, 2.5, 20_001)


class CountFactor(NamedTuple):
    value: float
    error: float  # relative; 1.96 times this is the half-width of the 95% interval


def estimate_count_factor(
    hand: np.ndarray, drone: np.ndarray, prior_error: float, min_error: float = 0
) -> CountFactor | None:
    """Return the posterior of sum(`hand`) / sum(`drone`), or None if the pairs add nothing.

    Precise pairs give that ratio. Scattered pairs are shrunk towards 1, so that they do not
    spoil a good count. `prior_error` is the detector's standard error without them, and
    `min_error` is a known lower bound on the relative standard error of the ratio.
    """
    count, total = len(hand), hand.sum()
    if not total or not drone.any():
        return None
    ratio = total / drone.sum()
    error = (hand - ratio * drone).std(ddof=1) * count**0.5 / total if count > 1 else 0
    # Plants are missed or invented at random, so the error is at least that of a binomial count.
    chance_error = (abs(ratio - 1) / total) ** 0.5
    dof = count - 1 if error >= min_error else _KNOWN_ERROR_DOF
    error = max(error, chance_error, min_error)
    if count < MIN_PAIRS:
        error, dof = max(error, (1 / total + _SITE_ERROR**2 / count) ** 0.5), _ASSUMED_ERROR_DOF
    posterior = _evaluate_student(_LOG_FACTORS - np.log(ratio), max(error, _MIN_ERROR), dof)
    posterior *= _evaluate_student(_LOG_FACTORS, max(prior_error, _MIN_PRIOR_SCALE), _PRIOR_DOF)
    cumulative = (np.cumsum(posterior) - posterior / 2) / posterior.sum()
    low, median, high = np.interp((0.025, 0.5, 0.975), cumulative, _LOG_FACTORS)
    factor = CountFactor(float(np.exp(median)), float(high - low) / (2 * 1.96))
    if count < MIN_PAIRS and low < 0 < high and factor.error > prior_error and error > abs(median):
        return None
    return factor


def _evaluate_student(x: np.ndarray, scale: float, dof: int) -> np.ndarray:
    """Return the unnormalised density of Student's t distribution at `x`."""
    return (1 + (x / scale) ** 2 / dof) ** (-(dof + 1) / 2)
