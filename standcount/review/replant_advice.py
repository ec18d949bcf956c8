"""The wording of replanting advice that rests on a yield table."""

from __future__ import annotations

import datetime
from typing import Any

from standcount.review.agronomy.replanting import FILL_IN, ReplantPlan
from standcount.review.analysis import Analysis
from standcount.review.premises import is_significant_area
from standcount.review.units import Units

INPUT_REQUEST = (
    "Whether replanting pays depends on the date and the cost: give --sowing-date,"
    " --replant-date, --expected-yield, --price and --replant-cost."
)


def estimate_yield_potential(analysis: Analysis) -> float | None:
    """Return the fraction of full yield of an even stand, or None if it is outside the table."""
    table, per_ha = analysis.yield_table, (analysis.stand or {})["plants_per_ha"]
    if table is None or not table.plants_per_ha[0] <= per_ha <= table.plants_per_ha[-1]:
        return None
    date = analysis.settings.sowing_date or table.find_best_date()
    assert isinstance(date, datetime.date)
    return round(float(table.estimate_yield(date, per_ha)), 3)


def describe_yield_potential(analysis: Analysis) -> str:
    if (fraction := estimate_yield_potential(analysis)) is None:
        return "No yield table covers this stand."
    date = "on that date" if analysis.settings.sowing_date else "on the best date"
    return f"An even stand of that density, sown {date}, gives about {fraction:.0%} of full yield."


def choose_decision(analysis: Analysis, plan: ReplantPlan, units: Units) -> tuple[str, str, str]:
    """Return the decision, headline and reason that follow from the net gain of `plan`."""
    settings, stand = analysis.settings, analysis.stand or {}
    result = plan.to_dict(settings.expected_yield_per_ha or 0)
    verb = "Filling in" if plan.method == FILL_IN else "Replanting"
    keep, replant = (
        f"{result[f'{name}_yield_per_ha'] * units.ha_per_unit:,.1f}"
        f" {settings.yield_unit}/{units.area_unit} ({result[f'{name}_yield_fraction']:.0%})"
        for name in ("keep", "replant")
    )
    per_area = [result["field_gain_per_ha"], *result["field_gain_interval_per_ha"]]
    reason = (
        f"{units.format_density(stand['plants_per_ha'])} plants/{units.area_unit} should yield"
        f" {keep}. {verb} all of it should yield {replant}, a net gain of"
        f" {_format_gain(*(value * units.ha_per_unit for value in per_area))}"
        f" per {units.area_unit}."
    )
    area_m2, seen_m2 = result["area_m2"], plan.seen_m2.sum()
    area = units.format_area(area_m2)
    if is_significant_area(area_m2, seen_m2):
        decision = "replant" if area_m2 >= seen_m2 / 2 else "patches"
        headline = f"{verb} {area} should pay"
        gain = _format_gain(result["gain"], *result["gain_interval"])
        reason += f" On those {area} the net gain is {gain} in total. Count on foot first."
    elif result["field_gain_interval_per_ha"][1] > 0:
        decision, headline = "unsure", "Too close to call"
        reason += " --hand-counts narrows the interval."
    else:
        decision, headline = "keep", f"Keep this stand: {verb.lower()} would not pay"
    return decision, headline, " ".join([reason, *_describe_table(analysis, plan, result, units)])


def _format_gain(gain: float, low: float, high: float) -> str:
    return f"{gain:+,.0f} ({low:+,.0f} to {high:+,.0f})"


def _describe_table(
    analysis: Analysis, plan: ReplantPlan, result: dict[str, Any], units: Units
) -> list[str]:
    table, sown = plan.table, analysis.settings.sowing_date
    sentences = [f"Yields are from {table.source}."]
    if result["outside_table_m2"]:
        low, high = map(units.format_density, table.plants_per_ha[[0, -1]])
        sentences.append(
            f"They are extrapolated on {units.format_area(result['outside_table_m2'])}, where the"
            f" stand is outside the table's {low} to {high}."
        )
    if isinstance(sown, datetime.date) and table.count_days(sown) < 0:
        sentences.append(f"An earlier date takes the table's first row, {table.dates[0]:%d %b}.")
    return sentences
