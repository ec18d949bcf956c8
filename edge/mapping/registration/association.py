"""Probabilistic one-to-one association of two point sets, by loopy belief propagation.

The messages are those of Williams and Lau, "Approximate evaluation of marginal association
probabilities with belief propagation" (2014).
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

MISS_PROBABILITY = 0.06  # that a frame does not detect a plant in its view
_ITERATIONS = 8
_DEGREES_OF_FREEDOM = 8  # of Student's t: touching and cut plants give outliers
_ROW_DENSITY = 0.7  # plants per squared plant width, within a row


class Scatter(NamedTuple):
    """Standard deviations of the difference between two frames' positions of one plant.

    Sway acts along both axes. Differences in height add parallax along the cameras' baseline.
    """

    axis: complex  # the baseline's unit vector
    along_m: float
    across_m: float

    @property
    def max_m(self) -> float:
        return max(self.along_m, self.across_m)

    def compute_density(self, offsets: np.ndarray, plant_m: float) -> np.ndarray:
        """Return the probability density at `offsets`, relative to that of unrelated plants."""
        offsets = offsets / self.axis
        squares = (offsets.real / self.along_m) ** 2 + (offsets.imag / self.across_m) ** 2
        peak = plant_m**2 / (_ROW_DENSITY * math.tau * self.along_m * self.across_m)
        return peak * (1 + squares / _DEGREES_OF_FREEDOM) ** (-_DEGREES_OF_FREEDOM / 2 - 1)


def find_pairs(
    first: np.ndarray, second: np.ndarray, radius_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices in `first` and in `second` of all pairs closer than `radius_m`."""
    # Complex numbers sort by their real part first, so each key is (band, position in the band).
    keys = np.floor(second.real / radius_m) + 1j * second.imag
    order = keys.argsort()
    queries = ((np.floor(first.real / radius_m) + 1j * first.imag)[:, None] + (-1, 0, 1)).ravel()
    starts, ends = np.searchsorted(keys[order], [queries - 1j * radius_m, queries + 1j * radius_m])
    counts = ends - starts
    rows = np.repeat(np.arange(len(queries)) // 3, counts)
    columns = order[np.arange(len(rows)) + np.repeat(ends - counts.cumsum(), counts)]
    is_near = np.abs(first[rows] - second[columns]) < radius_m
    return rows[is_near], columns[is_near]


def compute_marginals(rows: np.ndarray, columns: np.ndarray, odds: np.ndarray) -> np.ndarray:
    """Return each pair's probability. `odds` compares it with leaving both its points unpaired."""
    weighted = odds
    for _ in range(_ITERATIONS):
        messages = odds / (1 + np.bincount(rows, weighted)[rows] - weighted)
        weighted = odds / (1 + np.bincount(columns, messages)[columns] - messages)
    return weighted / (1 + np.bincount(rows, weighted)[rows])


def compute_log_evidence(
    rows: np.ndarray, columns: np.ndarray, odds: np.ndarray, marginals: np.ndarray
) -> float:
    """Return the Bethe approximation of the log of the summed odds of all associations."""

    def compute_entropy(probabilities: np.ndarray) -> float:
        return -float(probabilities @ np.log(np.maximum(probabilities, 1e-300)))

    unpaired = sum(
        compute_entropy((1 - np.bincount(i, marginals)).clip(0)) for i in (rows, columns)
    )
    paired = compute_entropy(marginals) - compute_entropy(1 - marginals)
    return float(marginals @ np.log(np.maximum(odds, 1e-300))) + paired + unpaired
