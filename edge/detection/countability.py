"""Deciding whether an image can be counted: from its pixels, then from its detections."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from standcount.edge.detection.appearance import (
    compute_green_cover,
    is_green_near,
    measure_appearance,
    measure_boxed_fraction,
    sample_green_mask,
)
from standcount.edge.detection.count_error import (
    ErrorSignals,
    estimate_count_error,
    measure_ambiguous_fraction,
)
from standcount.edge.detection.detections import Detections
from standcount.edge.detection.focus import measure_defocus_px
from standcount.edge.detection.resampling import resize_image, select_window
from standcount.edge.detection.scale_search import ScaleSearch, SearchResult
from standcount.edge.detection.stand_profile import MAX_ENLARGEMENT
from standcount.edge.model import ModelInfo

_TEACH = "teach the model with a few points (train --from default)"
_MAX_COUNT_ERROR = 0.35
_MAX_RELATIVE_DEFOCUS = 0.105  # the blur's sigma over the plant size
_MAX_BARE_DEFOCUS_PX, _MAX_BARE_DEFOCUS_CM = 2.6, 1.0  # more would hide seedlings
_MIN_COVER = 0.005  # with less green, the ground is bare whatever was detected
_MIN_PLANT_PX = 6.5
_MIN_BOXED_FRACTION = 0.7  # at the right scale, detections contain about 90% of the green
_MIN_SEARCH_PX = 256
_CERTAIN_SCORE = 0.55
_MIN_UNCERTAIN_PLANTS, _MAX_UNCERTAIN_PER_PX = 2, 4e-6
_MIN_CLOSED_ROW_PLANTS = 40  # fewer can all be in clusters by chance
_CLOSED_ROW_TOUCHING = 0.28
_MAX_COTYLEDON_CM = 9.0


class Assessment(NamedTuple):
    reason: str | None
    count_error: float | None
    green_cover: np.ndarray


def check_countability(
    info: ModelInfo, bgr: np.ndarray, gsd_cm: float | None, valid_mask: np.ndarray | None = None
) -> str | None:
    """Return why no plant in `bgr` could be seen, or None. `valid_mask` is 0 for nodata."""
    if gsd_cm and info.gsd_cm and gsd_cm > MAX_ENLARGEMENT * info.gsd_cm:
        limit = MAX_ENLARGEMENT * info.gsd_cm
        return f"at {gsd_cm:.2f} cm/px it is too coarse; this model needs {limit:.2f} or finer"
    appearance = measure_appearance(bgr, valid_mask)
    if appearance.dark_fraction > 0.9:
        return "it is almost black: the lens is covered, or the exposure is too short"
    if appearance.saturated_fraction > 0.6:
        return "it is overexposed"
    if appearance.contrast < 1:
        return "it shows no detail"
    if info.needs_colour and not appearance.has_colour:
        return "it has no colour, and this model was trained on colour pictures"
    return None


def assess_result(search: ScaleSearch, result: SearchResult, plants: Detections) -> Assessment:
    """Judge `plants`, which are the candidates of `result` that pass their thresholds."""
    green_mask = sample_green_mask(search.bgr, search.network.gains)
    defocus_px = measure_defocus_px(search.bgr, search.valid_mask)
    signals = measure_signals(result, defocus_px)
    count_error = estimate_count_error(signals) if signals else None
    reason = (
        _check_colours(search, result, green_mask)
        or _check_focus(search, result, defocus_px)
        or _check_stand(search, result, plants, count_error)
        or _check_vegetation(search, result, plants, green_mask)
    )
    return Assessment(reason, count_error, compute_green_cover(green_mask))


def measure_signals(result: SearchResult, defocus_px: float) -> ErrorSignals | None:
    stand, pattern = result.profile.stand, result.pattern
    if stand is None:
        return None
    return ErrorSignals(
        measure_ambiguous_fraction(result.crop_scores),
        pattern.touching_fraction if pattern else 0.0,
        1 - pattern.aligned_fraction if pattern else 0.5,
        defocus_px / stand.plant_px,
    )


def _check_colours(search: ScaleSearch, result: SearchResult, green_mask: np.ndarray) -> str | None:
    """Colour balance would make a closed canopy look like soil, so only a stand excuses a cast."""
    cover = float(green_mask.mean())
    if not result.has_crop:
        appearance = measure_appearance(search.bgr, search.valid_mask)
        if search.info.needs_colour and appearance.infrared_fraction > 0.5:
            return "its colours are not natural (near-infrared, or a wrong white balance)"
        if search.flight_stand is None:
            cover = max(cover, appearance.green_fraction)
    if cover > search.info.max_cover:
        return f"{cover:.0%} of it is green, so single plants cannot be told apart; {_TEACH}"
    return None


def _check_focus(search: ScaleSearch, result: SearchResult, defocus_px: float) -> str | None:
    stand, gsd_cm = result.profile.stand, search.gsd_cm
    limit_px = _MAX_BARE_DEFOCUS_CM / gsd_cm if gsd_cm else _MAX_BARE_DEFOCUS_PX
    if stand is not None:
        limit_px = max(_MAX_RELATIVE_DEFOCUS * stand.plant_px, 1.5)
    elif not (search.info.adapts_scale or gsd_cm):
        limit_px /= result.profile.scale
    return "it is out of focus" if defocus_px > limit_px else None


def _check_stand(
    search: ScaleSearch, result: SearchResult, plants: Detections, count_error: float | None
) -> str | None:
    stand, pattern = result.profile.stand, result.pattern
    if stand is None:
        if search.info.adapts_scale and _has_uncertain_plants(search, result.candidates):
            return f"the model cannot tell whether it shows a crop; if it does, {_TEACH}"
        return None
    if (
        pattern is not None
        and stand.plant_count >= _MIN_CLOSED_ROW_PLANTS
        and pattern.touching_fraction > _CLOSED_ROW_TOUCHING
        and pattern.spacing_px < search.info.min_spacing * stand.plant_px
    ):
        is_young = stand.plant_px * (search.gsd_cm or math.inf) < _MAX_COTYLEDON_CM
        if not (is_young or search.is_maize(plants)):
            return "its rows have closed, so single plants cannot be told apart; fly earlier"
    # In a flight, a frame with few plants is a gap in the stand, and has no error of its own.
    if (
        count_error
        and count_error > _MAX_COUNT_ERROR
        and (result.has_crop or not search.flight_stand)
    ):
        return f"its count could be off by {min(count_error, 1):.0%}; {_TEACH}"
    return None


def _has_uncertain_plants(search: ScaleSearch, candidates: Detections) -> bool:
    """Uncertain detections in residue and dead grass are not green; emerging plants are."""
    limit = max(_MIN_UNCERTAIN_PLANTS, _MAX_UNCERTAIN_PER_PX * math.prod(search.bgr.shape[:2]))
    uncertain_xy = candidates.xy[candidates.score < _CERTAIN_SCORE]
    is_green = (is_green_near(search.bgr, xy, search.network.gains) for xy in uncertain_xy)
    return sum(is_green) >= limit


def _check_vegetation(
    search: ScaleSearch, result: SearchResult, plants: Detections, green_mask: np.ndarray
) -> str | None:
    """Without a known scale, the detections must explain the vegetation."""
    bgr, cover = search.bgr, green_mask.mean()
    if search.gsd_cm or cover < _MIN_COVER:
        return None
    if len(plants) >= 50 and (plant_px := np.median(plants.size_px)) < _MIN_PLANT_PX:
        return f"it is too coarse: its plants are only about {plant_px:.0f} px wide"
    boxed = measure_boxed_fraction(green_mask, plants, bgr.shape[1::-1])
    # The leaves of large maize reach beyond its boxes, so a stand explains any cover.
    if not result.has_crop and cover > search.info.max_cover / 2 and boxed < _MIN_BOXED_FRACTION:
        return f"{cover:.0%} of it is green, and much of that is not single plants; {_TEACH}"
    if boxed > _MIN_BOXED_FRACTION / 2 or result.has_crop or min(bgr.shape[:2]) < _MIN_SEARCH_PX:
        return None
    # Moss and hay are undetected at every scale; plants at a wrong scale appear after resizing.
    for zoom, size in ((1 / 3, "larger"), (1 / 8, "larger"), (3, "smaller")):
        source = bgr if zoom < 1 else bgr[select_window(bgr, _MIN_SEARCH_PX)]
        resized = resize_image(source, zoom * result.profile.scale)
        boxes = search.network.find_candidates(resized, 1, float(search.thresholds.min())).boxes
        mask = sample_green_mask(resized, search.network.gains)
        if measure_boxed_fraction(mask, boxes, resized.shape[1::-1]) > _MIN_BOXED_FRACTION:
            return f"its plants are several times {size} than this model knows; give its scale"
    return None
