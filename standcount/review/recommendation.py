"""The recommendation: whether to keep or replant the stand."""

from __future__ import annotations

from typing import Any

import numpy as np

from standcount.review import replant_advice
from standcount.review.agronomy.thresholds import list_sown_crops
from standcount.review.agronomy.zones import REPLANT_CLASSES
from standcount.review.analysis import Analysis
from standcount.review.premises import (
    MIN_REPLANT_M2,
    find_doubts,
    is_crop_inferred,
    is_significant_area,
)
from standcount.review.units import Units, format_percent

_MAJORITY = 0.5
_MIN_AREA_M2, _MIN_CROP_PER_HA = 20, 2000


def build_recommendation(analysis: Analysis, units: Units) -> dict[str, Any]:
    """Return `decision`, which docs/review.md defines, and its explanation."""
    stand, zones, thresholds = analysis.stand, analysis.zones, analysis.thresholds
    if stand is None or zones is None:
        return _build_result("none", *_describe_missing_coverage(analysis, units))
    density = f"{units.format_density(stand['plants_per_ha'])} plants/{units.area_unit}"
    if stand["area_m2"] < _MIN_AREA_M2:
        reason = f"{units.format_area(stand['area_m2'])} is too little ground to judge a field by."
        return _build_result("none", density, reason)
    if stand["plants_per_ha"] < _MIN_CROP_PER_HA:
        remedy = "Look at the images: the crop may not be up, or the model may not know it."
        quantifier = "Almost no" if stand["crop_plants"] else "No"
        return _build_result("none", f"{quantifier} crop plants were found", remedy)
    field = analysis.field
    crop_names = " and ".join(list_sown_crops(field, analysis.crop))
    if analysis.replant_plan is not None:
        decision, headline, reason = replant_advice.choose_decision(
            analysis, analysis.replant_plan, units
        )
    elif thresholds is None or zones.replant_class is None:
        reason = "For replanting advice, give --crop soybean, --crop maize or --replant-below."
        if analysis.crop:
            reason = f"No replanting threshold is known for {crop_names}. Give --replant-below."
        return _build_result(
            "none", density, " ".join([reason, *find_doubts(analysis, "keep", units)])
        )
    else:
        decision, headline, reason = _apply_thresholds(analysis, stand, units)
    if doubts := list(find_doubts(analysis, decision, units)):
        return _build_result("none", f"{density}, with no advice", " ".join(doubts))
    if is_crop_inferred(analysis):
        reason += f" The model took the crop for {crop_names}."
    result = _build_result(decision, headline, reason)
    if plan := analysis.replant_plan:
        result["economics"] = plan.to_dict(analysis.settings.expected_yield_per_ha or 0)
    result["yield_potential"] = replant_advice.estimate_yield_potential(analysis)
    if thresholds is not None:
        below, above, areas = _summarise_thresholds(analysis)
        result["replant_below_per_ha"], result["keep_above_per_ha"] = round(below), round(above)
        result["area_m2_by_class"] = areas
    return result


def _summarise_thresholds(analysis: Analysis) -> tuple[float, float, dict[str, float]]:
    """Return the field's lower and upper threshold, and the area of each replant class."""
    field, zones, thresholds = analysis.field, analysis.zones, analysis.thresholds
    assert thresholds and zones and zones.replant_class is not None
    crop = field.plants.class_id[~field.weed_mask]
    below, above = (
        float(1 / np.mean(1 / limit[crop]))
        for limit in (thresholds.replant_below, thresholds.keep_above)
    )
    return below, above, zones.sum_class_areas(zones.replant_class, REPLANT_CLASSES)


def _apply_thresholds(
    analysis: Analysis, stand: dict[str, Any], units: Units
) -> tuple[str, str, str]:
    """Judge the stand by thresholds. Only the user's own threshold can advise a replant."""
    below, above, areas = _summarise_thresholds(analysis)
    decision, headline, reason = _choose_decision(stand, areas, below, above, units)
    if analysis.settings.replant_below_per_ha or decision == "keep":
        return decision, headline, reason
    reason += f" {replant_advice.describe_yield_potential(analysis)}"
    if decision == "replant":
        decision, headline = "thin", "Thin stand: compare keeping with replanting"
    elif headline.startswith("Consider replanting"):
        headline = f"{units.format_area(areas['replant'])} is thin: compare keeping with replanting"
    if decision != "marginal":
        reason += f" {replant_advice.INPUT_REQUEST}"
    return decision, headline, reason


def _choose_decision(
    stand: dict[str, Any], areas: dict[str, float], below: float, above: float, units: Units
) -> tuple[str, str, str]:
    thin_m2 = areas["replant"]
    fraction = thin_m2 / max(sum(areas.values()), 1e-9)
    low, high = stand["interval_per_ha"]
    scope = (
        f"in {stand['samples']:,} samples"
        if stand["samples"]
        else f"on the {units.format_area(stand['area_m2'])} seen"
    )
    density = f"{units.format_density(stand['plants_per_ha'])} plants/{units.area_unit} {scope}"
    limit = f"the replanting threshold of {units.format_density(below)}"
    # One failed patch can pull the mean under the threshold, so require a majority of the area.
    if high < below and fraction >= _MAJORITY:
        remedy = "Count on foot first: more may be coming up, or be too small to see."
        return "replant", "Too thin: consider replanting", f"{density} is under {limit}. {remedy}"
    has_patches = is_significant_area(thin_m2, stand["area_m2"])
    is_mostly_good = areas["keep"] >= _MAJORITY * sum(areas.values())
    if low < below and not (has_patches and (is_mostly_good or high < below)):
        reason = f"The interval around {density} reaches under {limit}. Give --hand-counts."
        return "unsure", "Too close to call", reason
    if has_patches:
        if stand["samples"]:
            headline = "Thin in places: walk or map those spots"
        elif thin_m2 >= MIN_REPLANT_M2 or fraction >= _MAJORITY / 2:
            headline = f"Consider replanting {units.format_area(thin_m2)}, and keep the rest"
        else:
            headline = f"Keep most of this stand; {units.format_area(thin_m2)} is too thin"
        reason = f"{density}, but {format_percent(fraction)} of that ground is under {limit}."
        return "patches", headline, reason
    if stand["plants_per_ha"] < above:
        reason = f"{density} is over {limit}, but short of {units.format_density(above)}."
        return "marginal", "Thin, but worth keeping", reason
    return "keep", "Keep this stand", f"{density} is clear of {limit}."


def _build_result(decision: str, headline: str, reason: str) -> dict[str, Any]:
    return {"decision": decision, "headline": headline, "reason": reason}


def _describe_missing_coverage(analysis: Analysis, units: Units) -> tuple[str, str]:
    totals = analysis.flights.received_totals
    if totals is None:
        return "No ground was mapped", "So there is no density. This is not a count of zero plants."
    remedy = "For the stand and its map, review the flight's directory from the aircraft."
    if totals.get("plants") is None:
        return "The ground station received no counts", remedy
    area = f" on {units.format_area(totals['area_m2'])}" if totals.get("area_m2") else ""
    return f"{totals['plants']:,.0f} plants{area} were reported by radio", remedy
