"""The main metrics of a summary, formatted for the report and the terminal."""

from __future__ import annotations

from typing import Any, NamedTuple

from standcount.review.units import Units, format_percent


class HeadlineMetric(NamedTuple):
    label: str
    value: str
    unit: str
    detail: str


def build_headline_metrics(summary: dict[str, Any], units: Units) -> list[HeadlineMetric]:
    stand, rows, weeds = summary["stand"], summary["rows"], summary["weeds"]
    if stand is None:
        return []
    low, high = map(units.format_density, stand["interval_per_ha"])
    per_area = f"plants/{units.area_unit}"
    density = units.format_density(stand["plants_per_ha"])
    metrics = [HeadlineMetric("Stand", density, per_area, f"likely {low} to {high}")]
    if stand["corrections"]:
        raw = units.format_density(stand["raw_plants_per_ha"])
        factors = stand["corrections"].items()
        changes = [f"{factor - 1:+.1%} by {name.replace('_', ' ')}" for name, factor in factors]
        metrics.append(
            HeadlineMetric("Raw count", raw, per_area, f"corrected {', '.join(changes)}")
        )
    if extended := stand["with_bare_ground"]:
        bare = units.format_area(extended["area_m2"] - stand["area_m2"])
        density = units.format_density(extended["plants_per_ha"])
        metrics.append(
            HeadlineMetric("Lower stand", density, per_area, f"if {bare} of bare ground was sown")
        )
    for earlier in summary["earlier_dates"]:
        per_ha = earlier["plants_per_ha"]
        density = "unknown" if per_ha is None else units.format_density(per_ha)
        metrics.append(
            HeadlineMetric(earlier["date"], density, per_area, "an earlier date, not in the stand")
        )
    if stand["emergence"] is not None:
        seeded = f"of {units.format_density(stand['seeding_rate_per_ha'])} seeds/{units.area_unit}"
        low, high = stand["emergence_interval"]
        interval = f"({low:.0%} to {high if stand['emergence'] > 1 else min(high, 1):.0%})"
        metrics.append(HeadlineMetric("Emergence", f"{stand['emergence']:.0%}", interval, seeded))
    if rows and rows.get("length_m"):
        detail = f"{rows['gap_length_m'] / rows['length_m']:.1%} of the row length"
        limit = f"over {units.format_spacing(rows['gap_over_cm'])}"
        metrics.append(HeadlineMetric("Gaps", f"{rows['gaps']:,}", limit, detail))
    if weeds and weeds["per_crop_plant"] is not None:
        areas = list(weeds["area_m2_by_class"].values())
        fraction = sum(areas[1:]) / max(sum(areas), 1e-9)
        pressure = f"{100 * weeds['per_crop_plant']:.1f}"
        detail = f"10 or more on {format_percent(fraction)} of the area"
        detail = detail if fraction else "under 10 in every zone"
        metrics.append(HeadlineMetric("Weeds", pressure, "per 100 crop plants", detail))
    area, unit = units.format_area(stand["area_m2"]).split()
    total = f"{stand['crop_plants']:,} crop plants"
    detail = f"{total} in {stand['samples']:,} samples" if stand["samples"] else total
    ground = summary["sown_ground"]
    if excluded := {k: m2 for k, m2 in (ground["excluded_m2"] if ground else {}).items() if m2}:
        detail += "; left out: " + ", ".join(
            f"{units.format_area(m2)} of {reason}" for reason, m2 in excluded.items()
        )
    return [
        *metrics,
        HeadlineMetric("Sown ground" if ground else "Ground seen", area, unit, detail),
    ]
