"""The error of a count, from signals that need no labels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

# The 95% half-width that each signal adds at a value of 1. The terms add in quadrature.
# benchmarks/field_accuracy.py fits their common scale on real fields.
_HALF_WIDTHS = np.array([0.125, 0.35, 0.2, 0.25, 1.0])
_AMBIGUOUS_SCORES = (0.3, 0.45)
_HARMLESS_DEFOCUS = 0.05  # in plant sizes


class ErrorSignals(NamedTuple):
    ambiguous_fraction: float  # detections near the threshold, for each counted crop plant
    touching_fraction: float
    off_row_fraction: float
    relative_defocus: float  # the blur's sigma over the plant size


def measure_ambiguous_fraction(crop_scores: np.ndarray) -> float:
    low, high = _AMBIGUOUS_SCORES
    counted_count = int(np.sum(crop_scores >= (low + high) / 2))
    return float(np.sum((crop_scores >= low) & (crop_scores < high)) / max(counted_count, 1))


def estimate_count_error(signals: ErrorSignals) -> float:
    """Return the 95% half-width of the count, as a fraction of it."""
    terms = 1, *signals[:3], max(signals.relative_defocus - _HARMLESS_DEFOCUS, 0)
    return float(np.linalg.norm(_HALF_WIDTHS * terms))
