"""The sentences that the terminal, the report and README.txt print for a prescription."""

from __future__ import annotations

from typing import Any

from standcount.review.units import LITRES_PER_US_GALLON, Units, format_amount, format_percent


def describe_prescription(kind: str, summary: dict[str, Any], units: Units) -> list[str]:
    """Describe `summary`, which is the result of `Prescription.to_dict`."""
    unit = summary["unit"] + (" (fluid ounces)" if summary["total_unit"] == "oz" else "")
    total = f"{format_amount(summary['total'])} {summary['total_unit']}"
    lines = [f"Load {summary['file']} or {kind}/TASKDATA, in {unit}: {total} in total."]
    if kind == "spray":
        lines.append(
            f"It sprays {units.format_area(summary['sprayed_m2'])}, and saves"
            f" {format_percent(summary['saving_fraction'])} against the highest rate everywhere."
        )
        if summary["mix_l"] is not None:
            litres, name = (LITRES_PER_US_GALLON, "gal") if units.is_us else (1, "L")
            loads = summary["tank_loads"]
            suffix = "" if loads is None else f", in {loads} tank load{'s' * (loads != 1)}"
            lines.append(f"The mix is {format_amount(summary['mix_l'] / litres)} {name}{suffix}.")
        if summary["declined_m2"]:
            lines.append(
                f"{units.format_area(summary['declined_m2'])} could not be counted, and is mapped"
                " by green cover alone. Check that it is weeds, not crop or ground off the field."
            )
    if drone := summary["drone"]:
        lines.append(
            f"For DJI Agras, load {kind}/terminals/dji-agras/DJI, in {drone['unit']}:"
            f" {format_amount(drone['total'])} {drone['unit'].split('/')[0]} in total."
        )
    lines.append(f"No layout, in {kind}/terminals or beside it, has been loaded on a machine.")
    return lines
