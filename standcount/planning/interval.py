"""The 95% interval that `review` is expected to give, under stated assumptions."""

from __future__ import annotations

from typing import Any

import numpy as np

from standcount.edge.crops import parse_crop_names
from standcount.edge.model import ModelInfo
from standcount.edge.pose import Pose
from standcount.edge.records import FrameRecord, FrameStatus
from standcount.planning.profile import FlightProfile
from standcount.review.agronomy import stand
from standcount.review.agronomy.sampling import Samples

_PLANTS_PER_HA = {"soybean": 320_000, "maize": 80_000}
_OTHER_PLANTS_PER_HA = 80_000
_DENSITY_CV = 0.15  # between samples, beyond the Poisson variation


def estimate_interval(
    crop: str, model: ModelInfo, profile: FlightProfile, field_m2: float, sample_count: int | None
) -> dict[str, Any]:
    """Apply `review`'s estimator to a typical stand, flown without RTK or a rangefinder."""
    names = parse_crop_names(crop, model.classes)
    per_ha = min(_PLANTS_PER_HA.get(name, _OTHER_PLANTS_PER_HA) for name in names)
    samples, seen_m2 = None, field_m2
    if sample_count is not None:
        areas_m2 = np.full(sample_count, profile.swath_m * profile.footprint_length_m)
        mean_count, seen_m2 = areas_m2[0] * per_ha / 1e4, float(areas_m2.sum())
        scores = np.linspace(-1, 1, sample_count)
        deviation = np.sqrt(mean_count + (_DENSITY_CV * mean_count) ** 2)
        counts = mean_count + deviation * scores / scores.std(ddof=1)
        # Equal positions select the estimator for random samples, which ignores a grid's gain.
        samples = Samples(np.zeros((sample_count, 2)), areas_m2, counts, 0 * counts, field_m2)
    frame = FrameRecord(
        index=0,
        name="",
        time=0.0,
        status=FrameStatus.COUNTED,
        pose=Pose(0, 0, profile.height_m, 0, 0, 0),
        registration="plants" if samples is None else "telemetry",
        area_m2=seen_m2,
    )
    detection_error = model.metrics.get("count_error", stand.UNMEASURED_COUNT_ERROR)
    errors = stand.StandardErrors(detection_error, "", stand.estimate_area_error([frame]))
    plant_count = round(seen_m2 * per_ha / 1e4)
    estimate = stand.estimate_stand(plant_count, seen_m2, samples, errors, None)

    def compute_margin(key: str) -> float | None:
        return estimate[key] and round(estimate[key][1] / estimate["plants_per_ha"] - 1, 3)

    return {
        "margin": compute_margin("interval_per_ha"),
        "sampling_margin": compute_margin("sampling_interval_per_ha"),
        "standard_errors": estimate["standard_errors"],
        "assumed_plants_per_ha": per_ha,
        "assumed_density_cv": samples and _DENSITY_CV,
    }
