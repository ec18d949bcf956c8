"""Scores the area of surveys that are counted from geotagged photos and a given height.

python -m benchmarks.photo_scale SURVEYS

Each directory in SURVEYS has `photos/`, and `truth/flight.json` with `area_m2` and `altitude_m`.
Its count is kept in `count/` and reused.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from standcount.cli import main as run_command
from standcount.review.flights import load_flights
from standcount.review.settings import ReviewSettings


def score_survey(directory: Path) -> str:
    truth, count_path = (
        json.loads((directory / "truth/flight.json").read_text()),
        directory / "count",
    )
    if not count_path.exists():
        arguments = [directory / "photos", "--height", truth["altitude_m"], "--out", count_path]
        run_command(["count", *map(str, arguments)])
    counted_m2 = json.loads((count_path / "count.json").read_text())["area_m2"]
    flights = load_flights([count_path], ReviewSettings())
    return (
        f"{directory.name}: count {counted_m2 / truth['area_m2'] - 1:+.1%},"
        f" review {flights.plant_map.area_m2 / truth['area_m2'] - 1:+.1%}"
        f" with a 95% interval of {1.96 * flights.area_error:.1%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("surveys", type=Path)
    directories = sorted(parser.parse_args().surveys.iterdir())
    print("\n".join([score_survey(directory) for directory in directories]))


if __name__ == "__main__":
    main()
