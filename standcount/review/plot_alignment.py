"""Compares a plant map with the plots of a trial, whose alleys are bare."""

from __future__ import annotations

import numpy as np
import shapely
from scipy.ndimage import gaussian_filter

from standcount.review.plant_map import PlantMap

_MAX_ALLEY_DENSITY = 0.25  # as a fraction of the density in the plots
_OFFSETS_M = np.linspace(-2, 2, 21)  # the GNSS errors that are searched, east and north
_MAX_PLANTS = 1000
_PENALTY_PER_M = 0.005  # plots repeat, so the smallest of equal shifts is chosen
_MIN_GAIN = 1.05  # in the density within the plots


def has_bare_alleys(plots: shapely.Geometry, plant_map: PlantMap) -> bool:
    """Return whether the coverage outside `plots` is nearly bare, as alleys and tracks are."""
    plant_fraction, area_fraction = _measure_fractions(plots, plant_map, np.zeros(2))
    return _are_alleys_bare(plant_fraction, area_fraction)


def estimate_shift_m(plots: shapely.Geometry, plant_map: PlantMap) -> tuple[float, float] | None:
    """Return the shift that moves plants from the alleys into `plots`, or None if none does."""
    xy = plant_map.plants.xy[~plant_map.weed_mask]
    before = _measure_fractions(plots, plant_map, np.zeros(2))
    if not all(before) or before[0] * _MIN_GAIN > 1:
        return None
    xy = np.random.default_rng(0).permutation(xy)[:_MAX_PLANTS]
    shifts = np.stack(np.meshgrid(_OFFSETS_M, _OFFSETS_M), axis=-1)
    x, y = np.moveaxis(xy + shifts[..., None, :], -1, 0)
    scores = shapely.intersects_xy(plots, x, y).mean(axis=-1)
    # Smoothing centres the rows in their plots, where a range of shifts holds them all.
    scores = gaussian_filter(scores, 1) - _PENALTY_PER_M * np.linalg.norm(shifts, axis=-1)
    shift = shifts.reshape(-1, 2)[scores.argmax()].round(1)
    after = _measure_fractions(plots, plant_map, shift)
    if _are_alleys_bare(*after) and after[0] / after[1] >= _MIN_GAIN * before[0] / before[1]:
        return float(shift[0]), float(shift[1])
    return None


def _measure_fractions(
    plots: shapely.Geometry, plant_map: PlantMap, shift_m: np.ndarray
) -> tuple[float, float]:
    """Return the fractions of the crop plants and of the coverage in `plots`, after `shift_m`."""
    shapely.prepare(plots)
    inside = shapely.intersects_xy(plots, plant_map.plants.xy[~plant_map.weed_mask] + shift_m)
    coverage = shapely.transform(plant_map.coverage, lambda xy: xy + shift_m)
    return inside.sum() / max(len(inside), 1), coverage.intersection(plots).area / coverage.area


def _are_alleys_bare(plant_fraction: float, area_fraction: float) -> bool:
    if not 0 < area_fraction <= 0.99:
        return False
    alley_density = (1 - plant_fraction) / (1 - area_fraction)
    return alley_density < _MAX_ALLEY_DENSITY * plant_fraction / area_fraction
