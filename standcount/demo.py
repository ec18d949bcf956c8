"""The demo: a rendered field, counted by the real daemon and then reviewed."""

from __future__ import annotations

import dataclasses
import logging
from pathlib import Path
from typing import Any

from standcount.edge.config import Config
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.link import reports
from standcount.edge.output_directory import OutputDirectory
from standcount.flying import fly
from standcount.review.outputs.result_directory import open_result_directory
from standcount.review.settings import ReviewSettings
from standcount.simulation.demo import DEMO_PLAN, SEEDS_PER_HA, SimulatedAircraft
from standcount.simulation.flight import FlightPlan, SimulatedFlight

log = logging.getLogger(__name__)


def run_demo(out: Path, detector: DetectorSettings, plan: FlightPlan = DEMO_PLAN) -> dict[str, Any]:
    """Fly `plan`, and write its log and review to `out`. Return the totals and the truth."""
    settings = ReviewSettings(name="Demo field", crop=plan.crop, seeding_rate_per_ha=SEEDS_PER_HA)
    with open_result_directory(out, settings) as output:
        result = _fly_plan(output, detector, plan)
        report = _write_report(output, result["flight"], settings) if result["area_m2"] else None
    return {**result, "report": report}


def _fly_plan(
    output: OutputDirectory, detector: DetectorSettings, plan: FlightPlan
) -> dict[str, Any]:
    log.info("Rendering a %s field", plan.crop)
    flight = SimulatedFlight(plan)
    truth = flight.compute_ground_truth()
    lens_path = output.state_directory / "camera.yaml"
    flight.lens.save(lens_path)
    aircraft = SimulatedAircraft(flight, lambda text: log.info("Ground station: %s", text))
    config = (
        Config(detector=detector)
        .with_values("link", mavlink=aircraft.address)
        .with_values("lens", file=str(lens_path))
        .with_values("log", out=str(output.path))
        .with_values("flight", resume_within_s=0)
    )
    log.info("Flying for %.0f s, with the autopilot on %s", flight.duration_s, aircraft.address)
    try:
        result = fly(config, camera=aircraft)
    finally:
        aircraft.stop_autopilot()
    station = aircraft.autopilot
    totals = station.get_named_values(reports.PLANTS) if station else []
    received = {
        "plants": round(totals[-1]) if totals else None,
        "geotags": len(station.get_messages("CAMERA_IMAGE_CAPTURED")) if station else 0,
    }
    return {
        **result,
        "truth": {**dataclasses.asdict(truth), "area_m2": round(truth.area_m2, 2)},
        "ground_station": received,
    }


def format_result(result: dict[str, Any]) -> str:
    truth, station = result["truth"], result["ground_station"]
    rows = [("plants", result["plants"], truth["plants"])]
    for name in {**truth["by_class"], **result["by_class"]}:
        pair = result["by_class"].get(name, 0), truth["by_class"].get(name, 0)
        rows += [(f"  {name}", *pair)] if any(pair) else []
    rows.append(("area, m²", result["area_m2"], truth["area_m2"]))
    lines = [f"{'':12}{'counted':>9}{'truth':>9}{'error':>9}"]
    for name, counted, expected in rows:
        error = f"{counted / expected - 1:+.1%}" if expected else ""
        lines.append(f"{name:12}{counted:9,.0f}{expected:9,.0f}{error:>9}")
    lines.append(
        f"{result['frames']} frames, {result['frames_dropped']} dropped. The ground station "
        f"received a total of {station['plants']} and {station['geotags']} geotags."
    )
    return "\n".join(lines + [f"Report: {result['report']}"] * bool(result["report"]))


def _write_report(output: OutputDirectory, flight: str, settings: ReviewSettings) -> str | None:
    try:
        from standcount.review.summary import write_review

        log.info("Writing the report")
        write_review(output, [Path(flight)], settings)
    except ModuleNotFoundError as error:  # an aircraft's install has no review packages
        log.warning("No report: %s is missing. Run: pip install '.[review]'", error.name)
        return None
    return str(output.path / "report.html")
