from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from standcount.cli import CommandResult
from standcount.edge.errors import StandcountError
from standcount.review.prescription_text import describe_prescription
from standcount.review.settings import ReviewSettings
from standcount.review.units import (
    RATE_UNITS,
    Units,
    convert_to_litres,
    parse_amount,
    parse_amount_per_ha,
    parse_density,
    parse_length_m,
    parse_rate,
    parse_rates,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flag = parser.add_argument
    add_flag("flights", nargs="+", type=Path, metavar="FLIGHT", help="a flight's directory, its"
         " parent, or a ground station's .tlog; several flights are merged")  # fmt: skip
    add_flag("--out", type=Path, required=True, metavar="DIR", help="the output directory")
    add_flag("--name", help="the field's name, for the report's title")
    add_flag("--units", type=str.lower, choices=("metric", "us"), default="metric")
    add_flag("--geojson", action="store_true", help="also write every layer as GeoJSON")
    add_flag("--no-refine", action="store_true", help="keep the positions computed in flight")

    add_flag = parser.add_argument_group("the crop").add_argument
    add_flag("--seeding-rate", metavar="N/AREA", help="such as 130000/acre or 321000/ha")
    add_flag(
        "--row-spacing", metavar="LENGTH", help="as sown, such as 30in or 76cm; sets the scale"
    )
    add_flag("--gap", metavar="LENGTH", help="a longer step is a gap (default: 30cm)")
    add_flag("--crop", help="any name; soybean and maize have thresholds (default: as counted)")
    add_flag("--replant-below", metavar="N/AREA", help="replaces the crop's threshold")
    add_flag("--keep-above", metavar="N/AREA", help="a stand under this is marginal")

    add_flag = parser.add_argument_group("the field").add_argument
    add_flag("--boundary", type=Path, metavar="FILE", help="GeoJSON, shapefile, KML or GeoPackage")
    add_flag("--plots", type=Path, metavar="FILE", help="plots or fields to count one by one")
    add_flag("--name-column", metavar="NAME", help="the column that names the plots")
    add_flag("--shift", type=float, nargs=2, default=(0, 0), metavar=("EAST", "NORTH"), help="in m")
    add_flag("--zone", type=float, metavar="M", help="a zone's side (default: 2 to 10)")
    add_flag("--hand-counts", type=Path, metavar="FILE", help="CSV or .xlsx; corrects the stand")

    add_flag = parser.add_argument_group(
        "whether replanting pays (needs the first five)"
    ).add_argument
    add_flag("--sowing-date", metavar="DATE", help="such as 2026-04-30")
    add_flag("--replant-date", metavar="DATE", help="the first day on which you could replant")
    add_flag("--expected-yield", metavar="N/AREA", help="of a full stand: 200bu/acre or 12.5t/ha")
    add_flag("--price", metavar="N", help="per unit of that yield, such as 4.50")
    add_flag("--replant-cost", metavar="N/AREA", help="such as 95/acre")
    add_flag("--fill-in-cost", metavar="N/AREA", help="also compares filling in soybean")
    add_flag("--yield-table", type=Path, metavar="FILE", help="CSV or .xlsx; replaces the crop's")
    add_flag("--planter-width", metavar="LENGTH", help="such as 40ft; prescribes whole passes")

    add_flag = parser.add_argument_group("prescriptions (each needs its three flags)").add_argument
    add_flag("--spray", nargs=4, metavar="RATE", help="for 0-10, 10-20, 20-30 and over 30%% weeds")
    add_flag("--spot-spray", nargs=1, metavar="RATE", help="one on/off rate, in place of --spray")
    add_flag("--replant", nargs=1, metavar="RATE", help="the seed rate for the ground to replant")
    for kind in ("spray", "replant"):
        add_flag(f"--{kind}-unit", metavar="UNIT", help=", ".join(RATE_UNITS))
        add_flag(f"--{kind}-unseen", metavar="RATE", help="for ground that was not seen")

    add_flag = parser.add_argument_group("spraying").add_argument
    add_flag("--spot-threshold", metavar="N/AREA", help="weeds to spot spray (default: 1/m2)")
    add_flag("--green-threshold", metavar="PERCENT", help="cover outside the crop (default: 5)")
    add_flag("--spray-buffer", metavar="LENGTH", help="(default: 0.5m with RTK, else 2m)")
    add_flag("--section-width", metavar="LENGTH", help="of the boom, for --spot-spray")
    add_flag("--water", metavar="VOLUME/AREA", help="the mix at the highest rate: 15gal/acre")
    add_flag("--tank", metavar="VOLUME", help="such as 1000L or 800gal")


def execute(args: argparse.Namespace) -> CommandResult:
    if args.spray and args.spot_spray:
        raise StandcountError("--spot-spray", "it cannot be used with --spray", "Give one of them.")
    spray_rates = args.spray or args.spot_spray
    settings = ReviewSettings(
        name=args.name,
        units=args.units,
        crop=args.crop,
        seeding_rate_per_ha=_parse_optional_density(args.seeding_rate),
        row_spacing_cm=_parse_optional_cm(args.row_spacing),
        gap_cm=_parse_optional_cm(args.gap),
        zone_m=args.zone,
        replant_below_per_ha=_parse_optional_density(args.replant_below),
        keep_above_per_ha=_parse_optional_density(args.keep_above),
        boundary=args.boundary,
        plots=args.plots,
        name_column=args.name_column,
        shift_m=(args.shift[0], args.shift[1]),
        hand_counts=args.hand_counts,
        spray=parse_rates("spray", spray_rates, args.spray_unit, args.spray_unseen),
        replant=parse_rates("replant", args.replant, args.replant_unit, args.replant_unseen),
        geojson=args.geojson,
        refine=not args.no_refine,
        **_parse_replant_flags(args),
        **_parse_spray_flags(args),
    )
    from standcount.review.headline_metrics import build_headline_metrics
    from standcount.review.summary import review_flight

    summary = review_flight(args.flights, args.out, settings)
    units = Units(args.units == "us")
    metrics = build_headline_metrics(summary, units)
    lines = [
        f"{summary['advice']['headline']}. {summary['advice']['reason']}",
        *(f"  {label:<12}{value} {unit}; {detail}" for label, value, unit, detail in metrics),
        *(
            line
            for kind, prescription in summary["prescriptions"].items()
            for line in describe_prescription(kind, prescription, units)
        ),
        *(f"No {kind} map: {cause}" for kind, cause in summary["prescriptions_withheld"].items()),
        *(f"Warning: {warning}" for warning in summary["warnings"]),
        f"Report: {args.out / 'report.html'}",
    ]
    return CommandResult(summary, "\n".join(lines), ok=not summary["unread"])


def _parse_replant_flags(args: argparse.Namespace) -> dict[str, Any]:
    values = {name: getattr(args, name) for name in ("sowing_date", "replant_date", "yield_table")}
    if args.expected_yield is not None:
        values["expected_yield_per_ha"], unit = parse_amount_per_ha(args.expected_yield)
        values["yield_unit"] = unit or "units"
    if args.price is not None:
        amount, _, unit = args.price.partition("/")
        if unit and unit.strip().lower() != values.get("yield_unit", "").lower():
            cause = f"the price is per {unit}, which is not the unit of --expected-yield"
            raise StandcountError(args.price, cause, "Give both in one unit.")
        values["price"] = parse_amount(amount)[0]
    for name in ("replant_cost", "fill_in_cost"):
        if (text := getattr(args, name)) is not None:
            values[f"{name}_per_ha"] = parse_amount_per_ha(text)[0]
    if args.planter_width is not None:
        values["planter_width_m"] = parse_length_m(args.planter_width)
    return values


def _parse_spray_flags(args: argparse.Namespace) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name in ("spray_buffer", "section_width"):
        if (text := getattr(args, name)) is not None:
            values[f"{name}_m"] = parse_length_m(text)
    if args.spot_threshold is not None:
        values["spot_threshold_per_m2"] = parse_amount_per_ha(args.spot_threshold)[0] / 1e4
    if args.green_threshold is not None:
        values["green_threshold"] = parse_rate(args.green_threshold.rstrip("% ")) / 100
    if args.water is not None:
        values["water_l_per_ha"] = convert_to_litres(*parse_amount_per_ha(args.water))
    if args.tank is not None:
        values["tank_l"] = convert_to_litres(*parse_amount(args.tank))
    return values


def _parse_optional_cm(text: str | None) -> float | None:
    return None if text is None else round(100 * parse_length_m(text, "cm"), 6)


def _parse_optional_density(text: str | None) -> float | None:
    return None if text is None else parse_density(text)
