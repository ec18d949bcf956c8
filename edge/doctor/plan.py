"""Checks of the resolution, blur and overlap at a planned height and speed."""

from __future__ import annotations

from typing import Iterator

from standcount.edge.cameras.exposure import ExposureControl, compute_blur_px
from standcount.edge.config import Config
from standcount.edge.detection.stand_profile import MAX_ENLARGEMENT
from standcount.edge.doctor.check_result import CheckResult
from standcount.edge.doctor.payload import Payload
from standcount.edge.lens import Lens

_DEFAULT_GSD_CM = 0.4
_WARN_GSD_RATIO = 1.3  # multiple of the model's GSD above which small seedlings are missed
_WARN_BLUR_PX, _FAIL_BLUR_PX = 2.0, 5.0
_DARK_REMEDY = "Fly slower, open the aperture, or wait for more light."
_BLUR_REMEDY = "Fly slower, or lower camera.max_blur_px and camera.exposure_us."


def check_plan(
    config: Config, payload: Payload, height_m: float | None, speed_m_s: float
) -> Iterator[CheckResult]:
    """Check the plan. If `height_m` is None, use the height that gives the model's GSD."""
    lens = payload.lens
    if lens is None:
        for name in ("resolution", "blur", "overlap"):
            yield CheckResult(name, "skip", "no lens is configured")
        return
    model_gsd_cm = payload.model.gsd_cm if payload.model else None
    best_height_m = (model_gsd_cm or _DEFAULT_GSD_CM) / 100 * lens.focal_px
    height_m = height_m or best_height_m
    gsd_cm = 100 * height_m / lens.focal_px
    detail = f"{gsd_cm:.2f} cm/px at {height_m:.1f} m"
    yield CheckResult.from_conditions(
        "resolution",
        f"{detail}; the model's is {model_gsd_cm:.2f}" if model_gsd_cm else detail,
        f"Fly at about {best_height_m:.0f} m, or fit a longer lens.",
        fail=model_gsd_cm is not None and gsd_cm > MAX_ENLARGEMENT * model_gsd_cm,
        warn=height_m > _WARN_GSD_RATIO * best_height_m,
        gsd_cm=gsd_cm,
        height_m=height_m,
    )
    yield _check_blur(config, payload, speed_m_s, gsd_cm)
    yield _check_overlap(config, payload, lens, speed_m_s, gsd_cm)


def _check_blur(config: Config, payload: Payload, speed_m_s: float, gsd_cm: float) -> CheckResult:
    settings, control = config.camera, ExposureControl(config.camera)
    control.update_cap(speed_m_s, gsd_cm)
    if payload.image is not None and not payload.controls_exposure:
        if settings.exposure_us is None:
            detail = "this source sets its own exposure"
            remedy = f"Keep it under {control.cap_us:.0f} µs for {speed_m_s:g} m/s."
            values = {"longest_exposure_us": control.cap_us}
            return CheckResult("blur", "warn", detail, remedy, values)
        exposure_us = settings.exposure_us
    else:
        exposure_us = min(settings.exposure_us or control.cap_us, control.cap_us)
    blur = compute_blur_px(exposure_us, speed_m_s, gsd_cm)
    gain_db = settings.max_gain_db if settings.gain_db is None else settings.gain_db
    is_dark = (payload.unity_gain_us or 0) > 2 * exposure_us * 10 ** (gain_db / 20)
    detail = f"up to {blur:.1f} px at {speed_m_s:g} m/s and {exposure_us:.0f} µs"
    return CheckResult.from_conditions(
        "blur",
        f"{detail}, which is too short for this light" if is_dark else detail,
        _DARK_REMEDY if is_dark else _BLUR_REMEDY,
        fail=blur > _FAIL_BLUR_PX,
        warn=is_dark or blur > _WARN_BLUR_PX,
        blur_px=blur,
        exposure_us=exposure_us,
    )


def _check_overlap(
    config: Config, payload: Payload, lens: Lens, speed_m_s: float, gsd_cm: float
) -> CheckResult:
    swath_m, length_m = (side * gsd_cm / 100 for side in lens.size_wh)
    if 45 < config.mapping.mount_yaw_deg % 180 < 135:  # the image's long side points forward
        swath_m, length_m = length_m, swath_m
    camera_fps = payload.camera_fps or config.camera.frame_rate
    rates = {"camera": camera_fps, "detector": payload.detector_fps}
    known_fps = {name: rate for name, rate in rates.items() if rate}
    if not known_fps:
        return CheckResult("overlap", "skip", "no frame rate is known")
    slowest, fps = min(known_fps.items(), key=lambda item: item[1])
    overlap = 1 - speed_m_s / fps / length_m
    max_speed_m_s = (1 - config.mapping.min_overlap) * length_m * fps
    hectares_h = swath_m * speed_m_s * 0.36
    needs_overlap = not config.mapping.spot_sampling
    return CheckResult.from_conditions(
        "overlap",
        f"{overlap:.0%} at the {slowest}'s {fps:.1f} frames/s; a {swath_m:.1f} m swath"
        f" covers {hectares_h:.1f} ha/h",
        f"Fly at {max_speed_m_s:.1f} m/s or slower, or set mapping.spot_sampling to allow gaps.",
        fail=needs_overlap and overlap < 0,
        warn=needs_overlap and overlap < config.mapping.min_overlap,
        overlap=overlap,
        swath_m=swath_m,
        hectares_per_hour=hectares_h,
    )
