from __future__ import annotations

import argparse
import dataclasses
import functools
from pathlib import Path
from typing import Any

from standcount.cli import CommandResult
from standcount.planning.settings import PlanSettings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flag = parser.add_argument
    add_flag("boundary", type=Path, metavar="BOUNDARY", help="GeoJSON, shapefile, KML or ISOXML")
    add_flag("--lens", type=Path, required=True, metavar="FILE", help="the camera's calibration")
    add_flag("--crop", required=True, help="what was sown, such as soybean or maize")
    add_flag("--out", type=Path, required=True, metavar="DIR", help="the output directory")
    add_flag("--samples", dest="sample_count", type=int, metavar="N", help="plan N spot samples"
             " (default: a full survey)")  # fmt: skip
    add_flag("--home", type=float, nargs=2, metavar=("LAT", "LON"), help="the take-off point"
             " (default: the field's south-west corner)")  # fmt: skip
    add_number = functools.partial(add_flag, type=float, metavar="N")
    add_number("--battery", dest="battery_minutes", default=PlanSettings.battery_minutes,
               help="minutes per flight, excluding the reserve (default: %(default)g)")  # fmt: skip
    add_number("--height", dest="height_m", help="metres above take-off (default: the model's)")
    add_number("--speed", dest="speed_m_s", help="metres a second (default: at most 5)")
    add_number("--clearance", dest="clearance_m", help="metres from any edge (default: 1.8 to 3)")
    add_number("--bearing", dest="bearing_deg", help="of the passes (default: the long axis)")
    add_flag("--model", type=Path, metavar="FILE", help="an ONNX model (default: the shipped one)")
    add_flag("--config", type=Path, metavar="FILE", help="for the camera's frame rate and mount")


def execute(args: argparse.Namespace) -> CommandResult:
    names = (field.name for field in dataclasses.fields(PlanSettings))
    settings = PlanSettings(**{name: getattr(args, name) for name in names})
    from standcount.planning.survey import plan_survey

    summary = plan_survey(args.boundary, args.out, settings)
    return CommandResult(summary, _format_summary(summary, args.out))


def _format_summary(summary: dict[str, Any], output_directory: Path) -> str:
    interval, flight_count = summary["expected_interval"], len(summary["flights"])
    templates = [
        "  Field       {field_ha:.2f} ha, of which {seen_ha:.2f} ha ({seen_fraction:.1%}) is seen",
        "  Height      {height_m:g} m above take-off, for {gsd_cm:.2f} cm/px",
        "  Speed       {speed_m_s:g} m/s",
        "  Clearance   {clearance_m:g} m from the boundary and its holes",
    ]
    if summary["samples"]:
        heading = f"{summary['samples']} spot samples"
        templates.append("  Daemon      needs --start capture, and the autopilot's camera trigger")
        detail = f"; sampling alone gives ±{interval['sampling_margin']:.0%}"
    else:
        heading, detail = "A full survey", ""
        templates += [
            "  Passes      at most {spacing_m:.1f} m apart, with a {swath_m:.1f} m swath",
            "  Camera      needs {frame_rate:g} frames/s, exposed for at most {exposure_us:.0f} µs",
        ]
    lines = [
        f"{heading}: about {summary['minutes']:.0f} min in {flight_count} flight"
        + "s" * (flight_count > 1),
        *(template.format(**summary) for template in templates),
        f"  Interval    about ±{interval['margin']:.0%} of the stand, at 95% confidence{detail}",
    ]
    for number, flight in enumerate(summary["flights"], 1):
        files = " or ".join(str(output_directory / name) for name in flight["files"])
        home = "{:.6f}, {:.6f}".format(*flight["home"])
        lines.append(f"Flight {number}: {flight['minutes']:.0f} min, take off at {home}; {files}")
    lines += [
        *(f"Warning: {warning}" for warning in summary["warnings"]),
        "The plan knows no terrain or obstacles. Check it in the ground station before you fly.",
        f"Preview: {output_directory / 'preview.png'}",
    ]
    return "\n".join(lines)
