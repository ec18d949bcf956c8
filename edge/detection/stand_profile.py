"""What the detector measures of a stand, and the working scale that follows from it."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.detection.row_context import SEARCH_RADIUS, measure_row_pattern
from standcount.edge.model import ModelInfo

MAX_ENLARGEMENT = 2.0
CONFIDENT_SCORE = 0.35
MIN_STAND_SCORE = 0.48  # the median of false detections in grass and residue is lower
MIN_ROW_SCORE = 0.42  # suffices for plants that stand in rows
_MIN_ALIGNED_FRACTION = 0.7
_MIN_STAND_PLANTS = 3
_TARGET_PLANT_PX = 19.0
_PLANT_RANGE_PX = (13.0, 31.0)  # within this range, resampling gains nothing
_MAX_PLANT_CM = 70.0
_MIN_SPACING_PX, _TARGET_SPACING_PX = 14.0, 20.0
_MIN_SCALE = 1 / 16
# Training augmentation covers this scale ratio, so resampling within it is skipped.
_SCALE_TOLERANCE = 1.2


class Stand(NamedTuple):
    """Medians over the confident crop plants of an image or a flight."""

    plant_px: float  # in pixels of the source image
    spacing_px: float  # to the nearest plant
    score: float
    plant_count: int
    generic_fraction: float = 0.0  # how much the plants look like no crop that the model names


class StandProfile(NamedTuple):
    """The preprocessing of one image, and the stand that its decoding was relative to."""

    soil_bgr: tuple[float, ...]
    scale: float
    stand: Stand | None

    def to_dict(self) -> dict[str, Any]:
        stand = self.stand._asdict() if self.stand else {}
        return {"soil_bgr": list(self.soil_bgr), "scale": self.scale, **stand}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> StandProfile:
        stand = Stand(*map(stored.__getitem__, Stand._fields)) if "plant_px" in stored else None
        return cls(tuple(stored["soil_bgr"]), stored["scale"], stand)


def measure_stand(crop_plants: Detections, min_score: float = MIN_STAND_SCORE) -> Stand | None:
    """Return None if `crop_plants` are too few, or their median score is under `min_score`."""
    confident = crop_plants[crop_plants.score >= CONFIDENT_SCORE]
    if len(confident) < _MIN_STAND_PLANTS:
        return None
    # Weighting by score and size keeps small false detections from setting the scale.
    sizes = confident.size_px
    weights = (confident.score - CONFIDENT_SCORE + 0.01) * np.sqrt(sizes)
    score = float(np.median(confident.score))
    plant_px = _compute_weighted_median(sizes, weights)
    pattern = measure_row_pattern(confident.xy, plant_px)
    is_in_rows = pattern is not None and pattern.aligned_fraction >= _MIN_ALIGNED_FRACTION
    if score < (MIN_ROW_SCORE if is_in_rows else min_score):
        return None
    return Stand(
        plant_px, pattern.spacing_px if pattern else SEARCH_RADIUS * plant_px, score, len(confident)
    )


def choose_default_scale(info: ModelInfo, gsd_cm: float | None) -> float:
    """Return the scale that `gsd_cm` alone implies."""
    scale = info.compute_scale_factor(gsd_cm)
    if gsd_cm and info.gsd_cm:
        scale = min(scale, MAX_ENLARGEMENT)
    return 1.0 if 1 / _SCALE_TOLERANCE < scale < _SCALE_TOLERANCE else scale


def choose_stand_scale(info: ModelInfo, stand: Stand, gsd_cm: float | None) -> float:
    """Return the scale for the plant size, or a finer one if neighbours would share a peak."""
    scale = choose_scale(info, stand.plant_px, gsd_cm)
    if stand.spacing_px * scale >= _MIN_SPACING_PX:
        return scale
    return min(_TARGET_SPACING_PX / stand.spacing_px, MAX_ENLARGEMENT)


def choose_scale(info: ModelInfo, plant_px: float, gsd_cm: float | None) -> float:
    """Return the working scale for plants that are `plant_px` wide in the source image."""
    low_px, high_px = _PLANT_RANGE_PX
    if info.image_scale < 1 and low_px <= plant_px * info.image_scale <= high_px:
        return info.image_scale  # an adapted model is most accurate at the scale of its labels
    if plant_px < low_px:
        # Enlarging costs time, so it stops at the resolution that the model was trained for.
        limit = min(gsd_cm / info.gsd_cm, MAX_ENLARGEMENT) if gsd_cm and info.gsd_cm else 1.0
        scale = min(_TARGET_PLANT_PX / plant_px, limit)
        return scale if scale > _SCALE_TOLERANCE else 1.0
    plant_px = min(plant_px, _MAX_PLANT_CM / gsd_cm if gsd_cm else math.inf)
    return 1.0 if plant_px <= high_px else max(_TARGET_PLANT_PX / plant_px, _MIN_SCALE)


def _compute_weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = values.argsort()
    cumulative = weights[order].cumsum()
    return float(np.interp(cumulative[-1] / 2, cumulative - weights[order] / 2, values[order]))
