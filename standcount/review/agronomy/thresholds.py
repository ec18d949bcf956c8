"""The densities below which replanting is recommended."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from standcount.edge.crops import normalize_crop_name, parse_crop_names
from standcount.edge.errors import StandcountError
from standcount.review.plant_map import PlantMap
from standcount.review.settings import ReviewSettings
from standcount.review.units import HA_PER_ACRE

# Plants per acre: (replant below, keep from). docs/review.md gives the sources.
_PER_ACRE = {"soybean": (50_000, 70_000), "maize": (20_000, 24_000)}
# Caps on the thresholds, so that a low seeding rate, as in dryland maize, is not a failure.
_MAX_SEEDING_FRACTIONS = (20 / 32, 24 / 32)
_MIN_SOWN_FRACTION = 0.15  # a rarer crop class is treated as the misclassified main crop


@dataclass(frozen=True)
class Thresholds:
    """Plants per hectare for each class, so that each crop in a strip field has its own."""

    replant_below: np.ndarray
    keep_above: np.ndarray


def list_sown_crops(plant_map: PlantMap, crop: str | None) -> list[str]:
    """Return the names in `crop`, or else the detected crop classes, most frequent first."""
    if crop:
        return parse_crop_names(crop, plant_map.classes)
    crop_ids = plant_map.plants.class_id[~plant_map.weed_mask]
    counts = np.bincount(crop_ids, minlength=len(plant_map.classes))
    common = (counts > 0) & (counts >= _MIN_SOWN_FRACTION * counts.sum())
    return [plant_map.classes[index] for index in np.argsort(-counts) if common[index]]


def find_thresholds(
    plant_map: PlantMap, crop: str | None, settings: ReviewSettings
) -> Thresholds | None:
    """Return the thresholds for each class, or None if a sown crop has none in `settings`."""
    sown = list(map(normalize_crop_name, list_sown_crops(plant_map, crop))) or [""]
    names = [n if n in sown else sown[0] for n in map(normalize_crop_name, plant_map.classes)]
    limits = np.array([_PER_ACRE.get(name, (np.nan,) * 2) for name in names]) / HA_PER_ACRE
    if not set(sown) <= set(_PER_ACRE):
        limits[:] = np.nan
    if settings.seeding_rate_per_ha and len(sown) == 1:
        caps = np.multiply(_MAX_SEEDING_FRACTIONS, settings.seeding_rate_per_ha)
        limits = np.minimum(limits, caps)
    below, above = limits.T
    if settings.replant_below_per_ha is not None:
        below[:] = settings.replant_below_per_ha
        above = np.fmax(above, below)
    if settings.keep_above_per_ha is not None:
        above[:] = settings.keep_above_per_ha
    if np.isnan(below).any():
        return None
    if (above < below).any():
        cause = f"{above.min():,.0f}/ha is under the replanting threshold of {below.max():,.0f}/ha"
        raise StandcountError("--keep-above", cause, "Raise the value, or lower --replant-below.")
    return Thresholds(below, above)
