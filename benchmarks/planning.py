"""Plans two fields, and flies the written missions in the simulator with known detections.

python -m benchmarks.planning OUTPUT_DIRECTORY [--seeds N] [--size WIDTH HEIGHT]
"""

from __future__ import annotations

import argparse
from pathlib import Path

from tests.planning.fields import FIELDS, fly_mission, write_plan


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--size", type=int, nargs=2, default=(3072, 2048))
    args = parser.parse_args()
    size_wh = tuple(args.size)
    for name, field in FIELDS.items():
        directory = args.output_directory / name.replace(" ", "-")
        directory.mkdir(parents=True, exist_ok=True)
        summary = write_plan(directory, field, size_wh, battery_minutes=60)
        print(name, {key: summary[key] for key in ("field_ha", "minutes", "seen_fraction")})
        for seed in range(args.seeds):
            result = fly_mission(directory / "out/survey.waypoints", field, size_wh, seed)
            print(f"  seed {seed}:", ", ".join(f"{k} {v:.4f}" for k, v in result.items()))


if __name__ == "__main__":
    main()
