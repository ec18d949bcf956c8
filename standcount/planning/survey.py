"""Plans a survey or spot samples, and writes the mission files, a preview and a summary."""

from __future__ import annotations

import dataclasses
import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from standcount.edge.config import load_config
from standcount.edge.detection.class_assigner import ClassAssigner
from standcount.edge.errors import StandcountError, check_type, convert_path
from standcount.edge.images import write_image
from standcount.edge.lens import Lens
from standcount.edge.model import SHIPPED_MODEL, read_model_info
from standcount.edge.output_directory import OutputDirectory
from standcount.planning.field import build_regions, choose_homes, compute_long_axis_deg, read_field
from standcount.planning.flights import Flight, build_flights, check_flight_count
from standcount.planning.interval import estimate_interval
from standcount.planning.legs import allocate_samples, build_sample_legs, build_survey_legs
from standcount.planning.mission import build_mission, format_qgc_plan, format_waypoints
from standcount.planning.preview import draw_preview
from standcount.planning.profile import GNSS_ERROR_M, FlightProfile, choose_profile
from standcount.planning.settings import PlanSettings
from standcount.review.plane import Plane

_RESULT_PATTERNS = ("plan.json", "preview.png", "survey*.plan", "survey*.waypoints")
_MIN_COVERAGE = 0.995


def plan_survey(
    boundary: str | os.PathLike[str],
    output_directory: str | os.PathLike[str],
    settings: PlanSettings,
) -> dict[str, Any]:
    """Write the missions for `boundary` to `output_directory`; return the data of `plan.json`."""
    boundary = convert_path("boundary", boundary)
    output_directory = convert_path("output_directory", output_directory)
    check_type("settings", settings, PlanSettings)
    config = load_config(settings.config).with_values("lens", file=str(settings.lens))
    model = read_model_info(Path(settings.model or config.detector.model or SHIPPED_MODEL))
    ClassAssigner(model.classes, settings.crop)  # raises if the model cannot count the crop
    lens, camera = Lens.load(settings.lens), config.camera
    size_wh = camera.region[2:] if camera.region else camera.size or lens.size_wh
    lens = config.open_lens(size_wh) or lens
    profile, warnings = choose_profile(settings, config, lens, model)
    field, plane, reader_warnings = read_field(boundary)
    home_xy = None if settings.home is None else plane.from_lat_lon(np.array(settings.home))
    flights = plan_flights(field, profile, settings, home_xy)

    coverage = shapely.union_all([flight.compute_coverage() for flight in flights]) & field
    seen_fraction = coverage.area / field.area
    if settings.sample_count is None and seen_fraction < _MIN_COVERAGE:
        warnings.append(
            f"{1 - seen_fraction:.1%} of the field cannot be seen from {profile.clearance_m:g} m"
            " inside its edges. Lower --clearance if the edges are free of obstacles."
        )
    if profile.clearance_m < GNSS_ERROR_M:
        warnings.append(
            f"The clearance of {profile.clearance_m:g} m is within the error of GNSS without RTK."
            " Raise --clearance if a hole or an edge has an obstacle."
        )
    minutes = sum(flight.duration_s for flight in flights) / 60
    summary = {
        "crop": settings.crop,
        "samples": settings.sample_count,
        "field_ha": round(field.area / 1e4, 4),
        "seen_ha": round(coverage.area / 1e4, 4),
        "seen_fraction": round(seen_fraction, 4),
        "minutes": round(minutes, 1),
        **{key: round(value, 3) for key, value in dataclasses.asdict(profile).items()},
        "expected_interval": estimate_interval(
            settings.crop, model, profile, field.area, settings.sample_count
        ),
        "warnings": reader_warnings + warnings,
    }
    title = (
        f"{field.area / 1e4:.2f} ha at {profile.height_m:g} m and {profile.speed_m_s:g} m/s:"
        f" {minutes:.0f} min in {len(flights)} flight{'s' * (len(flights) > 1)}"
    )
    inputs = boundary, settings.lens, settings.model, settings.config
    with OutputDirectory(output_directory, "plan", _RESULT_PATTERNS, inputs) as output:
        summary["flights"] = [
            _write_flight(output.staging, number, flight, plane)
            for number, flight in enumerate(flights, 1)
        ]
        write_image(output.staging / "preview.png", draw_preview(field, coverage, flights, title))
        (output.staging / "plan.json").write_text(json.dumps(summary, indent=2), "utf-8")
        output.commit()
    return summary


def plan_flights(
    field: shapely.Geometry,
    profile: FlightProfile,
    settings: PlanSettings,
    home_xy: np.ndarray | None = None,
) -> list[Flight]:
    """Return the flights over `field`. No flight passes from one of its regions to another."""
    regions, battery_s = build_regions(field, profile.clearance_m), 60 * settings.battery_minutes
    check_flight_count(len(regions))
    region_m2 = sum(region.area for region in regions)
    if settings.sample_count is None:
        check_flight_count(region_m2 / (profile.spacing_m * profile.speed_m_s * battery_s))
    else:
        _check_sample_count(int(settings.sample_count), region_m2, profile)
    sample_counts = allocate_samples(regions, settings.sample_count or 0)
    flights = []
    for region, home, count in zip(regions, choose_homes(field, regions, home_xy), sample_counts):
        bearing_deg = settings.bearing_deg
        if bearing_deg is None:
            bearing_deg = compute_long_axis_deg(region)
        if settings.sample_count is None:
            legs = build_survey_legs(region, profile.spacing_m, bearing_deg)
        elif count:
            legs = build_sample_legs(region, count, bearing_deg)
        else:
            continue
        flights += build_flights(region, legs, home, profile, battery_s)
        check_flight_count(len(flights))
    return flights


def _check_sample_count(sample_count: int, region_m2: float, profile: FlightProfile) -> None:
    """Refuse a grid so dense that neighbouring images could overlap."""
    max_count = int(region_m2 / math.hypot(profile.swath_m, profile.footprint_length_m) ** 2)
    if sample_count > max_count:
        cause = f"{sample_count} samples would overlap; the field has room for {max_count}"
        raise StandcountError("sample_count", cause, "Give fewer, or omit it for a full survey.")


def _write_flight(directory: Path, number: int, flight: Flight, plane: Plane) -> dict[str, Any]:
    """Write both mission files of flight `number`, and return its entry in the summary."""
    stem, items = "survey" if number == 1 else f"survey-{number}", build_mission(flight, plane)
    texts = {
        f"{stem}.plan": format_qgc_plan(items, flight.profile.speed_m_s),
        f"{stem}.waypoints": format_waypoints(items),
    }
    for name, text in texts.items():
        (directory / name).write_text(text, "utf-8")
    return {
        "files": list(texts),
        "home": list(items[0].params[4:6]),
        "minutes": round(flight.duration_s / 60, 1),
        "distance_m": round(flight.distance_m),
        "mission_items": len(items),
    }
