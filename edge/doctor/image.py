"""Checks of one image from the camera."""

from __future__ import annotations

from typing import Iterator

import numpy as np

from standcount.edge.detection.countability import check_countability
from standcount.edge.detection.focus import measure_defocus_px
from standcount.edge.doctor.check_result import CheckResult
from standcount.edge.model import ModelInfo

# Sharp field images measure up to 1.3 px, and 2.7 px or more after a blur of sigma 4 px.
_WARN_DEFOCUS_PX, _FAIL_DEFOCUS_PX = 1.6, 2.2
_MIN_CONTRAST = 2.0  # standard deviation in grey levels; below it, only noise is measured
_AIM_REMEDY = "Point the camera at textured ground in daylight, as far away as in flight"


def check_image(bgr: np.ndarray, model: ModelInfo | None) -> Iterator[CheckResult]:
    if model is not None:
        reason = check_countability(model, bgr, None)
        remedy = "Take off the lens cap, and point the camera at bare ground in daylight."
        detail = reason or "fit to count"
        yield CheckResult.from_conditions("picture", detail, remedy, warn=bool(reason))
    yield _check_focus(bgr)


def _check_focus(bgr: np.ndarray) -> CheckResult:
    if bgr[::3, ::3, 1].std() < _MIN_CONTRAST:
        detail = "the image has too little contrast to judge the focus"
        return CheckResult("focus", "fail", detail, f"Take off the lens cap. {_AIM_REMEDY}.")
    defocus_px = measure_defocus_px(bgr)
    return CheckResult.from_conditions(
        "focus",
        f"edges in the centre are blurred by {defocus_px:.1f} px",
        f"{_AIM_REMEDY}, and turn the focus ring until this is under {_WARN_DEFOCUS_PX} px.",
        warn=defocus_px > _WARN_DEFOCUS_PX,
        fail=defocus_px > _FAIL_DEFOCUS_PX,
        defocus_px=defocus_px,
    )
