"""Height, speed and spacing, chosen so that the pre-flight checks of `doctor` pass."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from standcount.edge.cameras.exposure import ExposureControl, compute_blur_px
from standcount.edge.config import Config
from standcount.edge.doctor.check_result import CheckResult
from standcount.edge.doctor.payload import Payload
from standcount.edge.doctor.plan import check_plan
from standcount.edge.errors import StandcountError
from standcount.edge.lens import Lens
from standcount.edge.model import ModelInfo
from standcount.planning.settings import (
    MAX_HEIGHT_M,
    MIN_HEIGHT_M,
    MIN_SPEED_M_S,
    PlanSettings,
)

GNSS_ERROR_M = 1.8  # three assumed standard deviations without RTK; the least default clearance
_ASSUMED_FPS = 4.0  # if camera.frame_rate is not set
_MAX_DEFAULT_SPEED_M_S = 5.0  # a multirotor, and a fixed camera with it, tilts more at speed
_MAX_DEFAULT_CLEARANCE_M = 3.0
_OVERLAP_RESERVE = 0.2  # forward overlap beyond mapping.min_overlap, for pitch and timing errors
_MIN_SIDE_OVERLAP = 0.3
_CROSS_TRACK_ERROR_M, _ROLL_ERROR_DEG = 0.7, 3.0
_MIN_SPACING_FRACTION = 0.2  # of the swath


@dataclass(frozen=True)
class FlightProfile:
    height_m: float
    speed_m_s: float
    gsd_cm: float
    swath_m: float  # the footprint across the track
    footprint_length_m: float
    spacing_m: float  # the maximum distance between passes
    trigger_distance_m: float
    clearance_m: float
    frame_rate: float
    exposure_us: float  # the maximum
    blur_px: float


def choose_profile(
    settings: PlanSettings, config: Config, lens: Lens, model: ModelInfo
) -> tuple[FlightProfile, list[str]]:
    """Return the profile, and the checks' warnings. Raise StandcountError if a check fails."""
    config = config.with_values("mapping", spot_sampling=settings.sample_count is not None)
    payload = Payload(config, None)
    payload.lens, payload.model = lens, model
    payload.camera_fps = frame_rate = config.camera.frame_rate or _ASSUMED_FPS

    def run_checks(height_m: float | None, speed_m_s: float) -> list[CheckResult]:
        return list(check_plan(config, payload, height_m, speed_m_s))

    def measure_values(height_m: float | None, speed_m_s: float) -> dict[str, float]:
        checks = run_checks(height_m, speed_m_s)
        return {key: value for check in checks for key, value in check.values.items()}

    model_height_m = np.clip(measure_values(None, 1)["height_m"], MIN_HEIGHT_M, MAX_HEIGHT_M)
    height_m = float(settings.height_m or _round_down(model_height_m))
    values = measure_values(height_m, 1)
    gsd_cm, swath_m = values["gsd_cm"], values["swath_m"]
    length_m = math.prod(lens.size_wh) * (gsd_cm / 100) ** 2 / swath_m
    step_m = length_m * max(1 - config.mapping.min_overlap - _OVERLAP_RESERVE, 0.1)

    exposure_us = ExposureControl(config.camera).get_initial().time_us
    blur_limit_m_s = config.camera.max_blur_px / compute_blur_px(exposure_us, 1, gsd_cm)
    speed_limit_m_s = _MAX_DEFAULT_SPEED_M_S
    if settings.sample_count is None:  # a spot sample is captured in a hover
        speed_limit_m_s = min(speed_limit_m_s, blur_limit_m_s, step_m * frame_rate)
    speed_m_s = float(settings.speed_m_s or max(_round_down(speed_limit_m_s), MIN_SPEED_M_S))

    capture_speed_m_s = speed_m_s if settings.sample_count is None else 0.0
    warnings = []
    for check in run_checks(height_m, capture_speed_m_s):
        if check.status == "fail":
            raise StandcountError(check.name, check.detail, check.remedy)
        if check.status == "warn":
            warnings.append(f"{check.name}: {check.detail}. {check.remedy}")
    values = measure_values(height_m, capture_speed_m_s)

    # Each edge of the swath can be displaced across the track by `error_m`.
    tilt_deg = _ROLL_ERROR_DEG + math.hypot(*config.mapping.mount_deg[1:])
    error_m = _CROSS_TRACK_ERROR_M + height_m * math.tan(math.radians(min(tilt_deg, 89)))
    spacing_m = min((1 - _MIN_SIDE_OVERLAP) * swath_m, swath_m - 2 * error_m)
    if spacing_m < _MIN_SPACING_FRACTION * swath_m and settings.sample_count is None:
        cause = f"the {swath_m:.1f} m swath is too narrow for a {error_m:.1f} m cross-track error"
        remedy = "Use a wider image or a camera that points straight down, or give --samples."
        raise StandcountError(settings.lens, cause, remedy)
    clearance_m = np.clip(swath_m / 2 - error_m, GNSS_ERROR_M, _MAX_DEFAULT_CLEARANCE_M)
    return FlightProfile(
        height_m=height_m,
        speed_m_s=speed_m_s,
        gsd_cm=gsd_cm,
        swath_m=swath_m,
        footprint_length_m=length_m,
        spacing_m=max(spacing_m, _MIN_SPACING_FRACTION * swath_m),
        trigger_distance_m=round(step_m, 2),
        clearance_m=float(settings.clearance_m or _round_down(clearance_m)),
        frame_rate=frame_rate,
        exposure_us=values["exposure_us"],
        blur_px=values["blur_px"],
    ), warnings


def _round_down(value: float) -> float:
    return math.floor(value * 10 + 1e-6) / 10
