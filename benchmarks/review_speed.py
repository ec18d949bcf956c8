"""Time and memory of `standcount review` on simulated flights, and its report's load time.

The first run writes the flights to DIRECTORY. The report is opened in Chromium. Prints JSON.
"""

from __future__ import annotations

import argparse
import json
import shutil
import time
from pathlib import Path

from benchmarks.common import time_command
from tests.support.stand import (
    FlightErrors,
    plan_footprints,
    sample_field_parameters,
    simulate_records,
    simulate_stand,
    write_flight,
)

SOYBEANS_PER_M2 = 30
SPRAY_FLAGS = ("--spray", "0", "100", "150", "200", "--spray-unit", "L/ha", "--spray-unseen", "200")


def make_flight(directory: Path, plant_count: int) -> None:
    side_m = (plant_count / SOYBEANS_PER_M2) ** 0.5
    stand = simulate_stand(sample_field_parameters(3, (side_m, 1.1 * side_m)))
    footprints = plan_footprints((0, 0, *stand.parameters.size_m))
    write_flight(
        directory,
        simulate_records(
            stand, footprints, FlightErrors(false_negative_rate=0.01, false_positive_rate=0.01)
        ),
    )


def time_review(flight: Path, output_directory: Path) -> dict[str, float]:
    cost = time_command(
        "-m", "standcount", "review", flight, "--out", output_directory, *SPRAY_FLAGS
    )
    return {
        "plants": json.loads((output_directory / "summary.json").read_text())["plants"],
        "review_s": round(cost.seconds, 2),
        "peak_mb": cost.peak_mb,
        "report_mb": round((output_directory / "report.html").stat().st_size / 1e6, 2),
    }


def time_report_load(report: Path) -> dict[str, float]:
    """Time loading `report` until the map and charts are drawn, then drawing the gaps layer."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        page = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=flags
        ).new_page()
        start_time = time.perf_counter()
        page.goto(report.resolve().as_uri())
        page.wait_for_selector("body[data-ready]")
        loaded_time = time.perf_counter()
        page.click("[data-layer=gaps]")
        page.evaluate("new Promise(requestAnimationFrame)")
        return {
            "open_s": round(loaded_time - start_time, 2),
            "redraw_s": round(time.perf_counter() - loaded_time, 2),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--plants", type=int, nargs="+", default=[100_000, 1_000_000])
    args = parser.parse_args()
    for plant_count in args.plants:
        flight, output_directory = (
            args.directory / str(plant_count),
            args.directory / f"{plant_count}-review",
        )
        if not flight.exists():
            make_flight(flight, plant_count)
        print(
            json.dumps(
                {
                    **time_review(flight, output_directory),
                    **time_report_load(output_directory / "report.html"),
                }
            )
        )


if __name__ == "__main__":
    main()
