"""Tabulate the result of `count` for each real photo set, flight, log and orthomosaic."""

from __future__ import annotations

import argparse
import csv
import tempfile
from pathlib import Path

from standcount.counting import count
from standcount.edge.errors import StandcountError
from standcount.ingest.inputs import detect_log_format
from standcount.ingest.logs import AutopilotLog


def describe_images(path: Path) -> str:
    with tempfile.TemporaryDirectory() as output_directory:
        result = count(path, output_directory)
        with Path(output_directory, "images.csv").open(encoding="utf-8") as file:
            rows = list(csv.DictReader(file))
    errors_cm = [100 * float(error) for row in rows if (error := row["registration_error_m"])]
    description = f"{len(rows)} read"
    if errors_cm:
        description += (
            f", {len(errors_cm)} registered to {min(errors_cm):.1f}-{max(errors_cm):.1f} cm"
        )
    return f"{description} | {rows[0]['reason'] if result.plants is None else result.plants}"


def describe_log(path: Path) -> str:
    log = AutopilotLog(path)
    playback, (first, last) = log.create_playback(), log.time_range
    poses = [playback.get_pose(first + second) for second in range(int(last - first))]
    heights = [pose.height_m for pose in poses if pose]
    return f"a pose in {len(heights)} of {len(poses)} s | up to {max(heights, default=0):.0f} m"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path)
    for path in parser.parse_args().paths:
        is_log = path.suffix.lower() in (".tlog", ".bin", ".ulg") and detect_log_format(path)
        try:
            description = describe_log(path) if is_log else describe_images(path)
        except StandcountError as error:
            description = f"refused | {error.cause}"
        print(f"| {path.name} | {description} |")


if __name__ == "__main__":
    main()
