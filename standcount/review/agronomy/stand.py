"""Estimates plants per hectare, with a 95% interval from sampling, detection and area errors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, Sequence

import numpy as np

from standcount.edge.records import FrameRecord
from standcount.review.agronomy.sampling import Samples
from standcount.review.units import HA_PER_ACRE

HAND_COUNTS = "hand counts"
# Assumed standard errors, used where the flight gives no measurement.
UNMEASURED_COUNT_ERROR = 0.05
_AREA_ERROR_GEOREFERENCED = 0.005
_AREA_ERROR_RTK = 0.01
_AREA_ERROR_REGISTERED = 0.02
_HEIGHT_ERROR_RANGEFINDER = 0.01  # as a fraction of the height
_HEIGHT_ERROR_M = 0.5  # barometric or entered by the user


@dataclass(frozen=True)
class StandardErrors:
    """Standard errors, as fractions of the density."""

    detection: float
    detection_source: str  # a noun phrase for the report, such as HAND_COUNTS
    area: float


class Corrections(NamedTuple):
    """Factors from the raw density to the estimate, by their source."""

    row_spacing: float = 1.0
    hand_counts: float = 1.0


_NO_CORRECTIONS = Corrections()


def estimate_stand(
    crop_count: int,
    area_m2: float,
    samples: Samples | None,
    errors: StandardErrors,
    seeding_rate_per_ha: float | None,
    corrections: Corrections = _NO_CORRECTIONS,
) -> dict[str, Any]:
    """Return the stand of `crop_count` detected plants on `area_m2` of mapped ground."""
    raw_per_ha = 1e4 * crop_count / area_m2
    area_m2 /= corrections.row_spacing
    per_ha = 1e4 * crop_count * corrections.hand_counts / area_m2
    sampling = max(crop_count, 1) ** -0.5  # Poisson error, significant only for small counts
    if errors.detection_source == HAND_COUNTS:
        sampling = 0.0  # their scatter already measures the chance in the count
    margin = 1.96 * sampling
    if samples is not None:
        from scipy.special import stdtrit

        sampling, dof = samples.estimate_relative_error()
        margin = stdtrit(dof, 0.975) * sampling
    total_margin = float(np.hypot(margin, 1.96 * np.hypot(errors.detection, errors.area)))
    interval = _compute_interval(per_ha, total_margin)
    if crop_count == 0:
        interval[1] = round(3e4 / area_m2)  # the rule of three for a count of zero
    rate = seeding_rate_per_ha
    return {
        "mode": "mapped" if samples is None else "spot samples",
        "samples": None if samples is None else len(samples.xy),
        "crop_plants": crop_count,
        "area_m2": round(area_m2, 2),
        "plants_per_ha": round(per_ha),
        "interval_per_ha": interval,
        "plants_per_acre": round(per_ha * HA_PER_ACRE),
        "interval_per_acre": [round(limit * HA_PER_ACRE) for limit in interval],
        "raw_plants_per_ha": round(raw_per_ha),
        "corrections": {k: round(v, 4) for k, v in corrections._asdict().items() if v != 1},
        "sampling_interval_per_ha": None if samples is None else _compute_interval(per_ha, margin),
        "standard_errors": {
            "sampling": round(sampling, 4),
            "detection": round(errors.detection, 4),
            "area": round(errors.area, 4),
        },
        "detection_error_from": errors.detection_source,
        "seeding_rate_per_ha": rate and round(rate),
        "emergence": rate and round(per_ha / rate, 4),
        "emergence_interval": rate and [round(limit / rate, 4) for limit in interval],
    }


def _compute_interval(value: float, margin: float) -> list[int]:
    return [round(max(0.0, value * (1 - margin))), round(value * (1 + margin))]


def estimate_count_error(frames: Sequence[FrameRecord], model_error: float) -> float:
    """Return the plant-weighted standard error of `frames`; `model_error` where one has none."""
    # The error is systematic across a flight, so it does not shrink with the number of frames.
    errors = [model_error if f.count_error is None else f.count_error / 1.96 for f in frames]
    weights = [len(frame.counted) for frame in frames]
    return float(np.average(errors, weights=weights)) if any(weights) else model_error


def estimate_area_error(frames: Sequence[FrameRecord]) -> float:
    counted = [frame for frame in frames if frame.area_m2 > 0]
    counted = counted[1:] or counted  # skip the first frame, which cannot be registered
    weights = [frame.area_m2 for frame in counted]
    return float(np.average([_get_area_error(frame) for frame in counted], weights=weights))


def _get_area_error(frame: FrameRecord) -> float:
    """Return the relative area error of `frame`, which is twice its relative height error."""
    pose = frame.pose
    if pose is None or frame.registration == "georeferenced":
        return _AREA_ERROR_GEOREFERENCED
    if frame.registration in ("plants", "texture"):
        return _AREA_ERROR_RTK if pose.rtk else _AREA_ERROR_REGISTERED
    if pose.height_source == "rangefinder":
        return 2 * _HEIGHT_ERROR_RANGEFINDER
    return 2 * _HEIGHT_ERROR_M / max(pose.height_m, 4.0)
