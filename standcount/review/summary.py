"""Runs a review, and builds its summary.json."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Iterable, Sequence

from standcount.edge.errors import StandcountError, check_type, convert_path
from standcount.edge.output_directory import OutputDirectory
from standcount.review.agronomy.prescriptions import Prescription, build_prescriptions
from standcount.review.agronomy.scouting import find_scouting_targets, suggest_hand_counts
from standcount.review.agronomy.thresholds import list_sown_crops
from standcount.review.agronomy.zones import WEED_CLASSES
from standcount.review.analysis import Analysis, analyse_flights, summarise_earlier_dates
from standcount.review.flights import load_flights
from standcount.review.health import summarise_health
from standcount.review.outputs import gis
from standcount.review.outputs.layers import build_layers
from standcount.review.outputs.prescription_files import write_prescription
from standcount.review.outputs.result_directory import open_result_directory
from standcount.review.outputs.tables import write_csv
from standcount.review.recommendation import build_recommendation
from standcount.review.report.page import write_report
from standcount.review.settings import ReviewSettings
from standcount.review.units import Units
from standcount.review.warnings import collect_warnings


def review_flight(
    flight_path: Path | str | Sequence[Path | str],
    out_dir: Path | str,
    settings: ReviewSettings | None = None,
) -> dict[str, Any]:
    """Review one flight, or several merged, into `out_dir`. Return the content of summary.json."""
    check_type("settings", settings, ReviewSettings, type(None))
    is_many = isinstance(flight_path, Iterable) and not isinstance(flight_path, str)
    values: Any = flight_path if is_many else [flight_path]
    paths = [convert_path("flight_path", value) for value in values]
    if not paths:
        raise StandcountError("flight_path", "the sequence is empty", "Give at least one flight.")
    settings = settings or ReviewSettings()
    with open_result_directory(convert_path("out_dir", out_dir), settings, paths) as output:
        return write_review(output, paths, settings)


def write_review(
    output: OutputDirectory, paths: Sequence[Path], settings: ReviewSettings
) -> dict[str, Any]:
    """Review the flights at `paths`, commit the results to `output`, and return the summary."""
    analysis, staging = analyse_flights(load_flights(paths, settings), settings), output.staging
    prescriptions, withheld = build_prescriptions(analysis)
    summary = build_summary(analysis, prescriptions, withheld)
    _write_layers(staging, analysis)
    for prescription in prescriptions:
        write_prescription(staging / prescription.kind, prescription, summary["name"])
    files = (file.relative_to(staging).as_posix() for file in staging.rglob("*") if file.is_file())
    summary["files"] = ["report.html", "summary.json", *sorted(files)]
    write_report(staging / "report.html", analysis, summary)
    (staging / "summary.json").write_text(json.dumps(summary, indent=1, allow_nan=False))
    output.commit()
    return summary


def _write_layers(directory: Path, analysis: Analysis) -> None:
    for layer in build_layers(analysis):
        if layer.has_csv:
            write_csv(directory / f"{layer.name}.csv", layer.columns)
        gis.write_layer(directory / "field.gpkg", layer)
        if analysis.settings.geojson:
            gis.write_layer(directory / f"{layer.name}.geojson", layer)
    if analysis.zones is not None:
        gis.write_density(directory / "density.tif", analysis.zones, analysis.field.plane)


def build_summary(
    analysis: Analysis, prescriptions: Sequence[Prescription], withheld: dict[str, str]
) -> dict[str, Any]:
    flights, plant_map, settings = analysis.flights, analysis.flights.plant_map, analysis.settings
    units = Units(settings.units == "us")
    totals = {
        "plants": len(plant_map.plants),
        "by_class": plant_map.count_by_class(),
        "area_m2": plant_map.area_m2,
    }
    if flights.received_totals is not None:
        totals = {key: flights.received_totals.get(key) for key in totals}
    zones, plots = analysis.zones, analysis.plot_columns
    summary = {
        "frames": len(plant_map.frames),
        "frames_dropped": sum(flight.frames_dropped for flight in flights.by_name.values()),
        **totals,
        "name": settings.name or " + ".join(flights.by_name),
        "crops": list_sown_crops(analysis.field, analysis.crop),
        "advice": build_recommendation(analysis, units),
        "warnings": collect_warnings(analysis, units),
        "stand": analysis.stand,
        "date": flights.date,
        "earlier_dates": summarise_earlier_dates(analysis),
        "sown_ground": analysis.ground and analysis.ground.to_dict(),
        "plot_shift_m": analysis.plot_shift_m,
        "rows": _summarise_rows(analysis),
        "zone_m": zones and zones.grid.cell_m,
        "weeds": _summarise_weeds(analysis),
        "places_to_walk": find_scouting_targets(analysis),
        "plots": plots
        and [dict(zip(plots, row)) for row in zip(*(c.tolist() for c in plots.values()))],
        "hand_counts": analysis.hand_counts and analysis.hand_counts.to_dict(),
        "places_to_count": suggest_hand_counts(analysis),
        "prescriptions": {item.kind: item.to_dict() for item in prescriptions},
        "prescriptions_withheld": withheld,
        "health": summarise_health(flights),
        "flights": list(flights.details.values()),
        "unread": flights.read_errors,
    }
    return json.loads(json.dumps(summary), parse_constant=lambda _: None)  # NaN becomes null


def _summarise_rows(analysis: Analysis) -> dict[str, Any] | None:
    if analysis.rows is None or analysis.missing_rows is None:
        return None
    rows = {
        "rows": analysis.rows.count,
        "row_spacing_cm": round(100 * analysis.rows.spacing_m, 2),
        "bearing_deg": round(analysis.rows.bearing_deg, 1),
        "share_in_rows": round(1 - analysis.rows.off_row_fraction, 4),
        "missing_rows": len(analysis.missing_rows.xy),
        **(analysis.spacing.to_dict() if analysis.spacing else {}),
    }
    if analysis.scale is not None:
        rows["raw_row_spacing_cm"] = round(100 * analysis.scale.measured_spacing_m, 2)
    return rows


def _summarise_weeds(analysis: Analysis) -> dict[str, Any] | None:
    zones = analysis.zones
    if zones is None or zones.weed_class is None or analysis.stand is None:
        return None
    weeds, crops = int(zones.weed_counts.sum()), int(zones.crop_counts.sum())
    return {
        "weeds": weeds,
        "per_m2": round(weeds / max(analysis.stand["area_m2"], 0.01), 3),
        "per_crop_plant": round(weeds / crops, 4) if crops else None,
        "area_m2_by_class": zones.sum_class_areas(zones.weed_class, WEED_CLASSES),
        "model_recall": analysis.flights.get_min_metric("weed_recall"),
        "model_precision": analysis.flights.get_min_metric("weed_precision"),
    }
