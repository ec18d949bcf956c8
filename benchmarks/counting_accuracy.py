"""Replay recorded surveys through `run` and `review`, and score each plant map.

A survey is a directory with frames.csv, frames/, flight.tlog and camera.yaml. The scorer is a
script that takes `score SURVEY plants.csv` and prints its metrics as JSON.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))  # for `benchmarks`, when run as a script

from benchmarks.common import time_command
from standcount.edge.flightlog import open_flight

LOWER_IS_WORSE = ("recall_pct", "precision_pct")
SUMMARY_METRICS = (
    *("count_error_pct", "counted_twice_pct", *LOWER_IS_WORSE),
    *("live_area_error_pct", "area_error_pct", "live_total_gap_pct"),
)


def run_for_json(*arguments):
    return json.loads(time_command(*arguments).stdout)


def replay_survey(survey, output_directory, flags):
    return time_command(
        *("-m", "standcount", "run", "--json", "--out", output_directory, *flags),
        *("--camera", survey / "frames.csv", "--mavlink", survey / "flight.tlog"),
        *("--lens", survey / "camera.yaml"),
    )


def measure_survey(survey, scorer, flags, output_directory):
    cost = replay_survey(survey, output_directory / "flight", flags)
    live = json.loads(cost.stdout)
    reviewed = run_for_json(
        "-m",
        "standcount",
        "review",
        output_directory / "flight",
        "--out",
        output_directory / "review",
        "--json",
    )
    score = run_for_json(scorer, "score", survey, output_directory / "review" / "plants.csv")
    true_area_m2 = reviewed["area_m2"] / (1 + score["area_error_pct"] / 100)
    records = open_flight(output_directory / "flight").records
    counted = [record for record in records if record.status == "counted"]
    duration_s = records[-1].time - records[0].time
    metrics = {
        **score,
        "live_area_error_pct": 100 * (live["area_m2"] / true_area_m2 - 1),
        "live_total_gap_pct": 100 * (live["plants"] / reviewed["plants"] - 1),
        "frames": len(records),
        "dropped": live["frames_dropped"],
        "inferred": len(counted),
        "map_median_ms": np.median([record.timings_ms["map"] for record in counted]),
        "frame_median_ms": np.median([sum(record.timings_ms.values()) for record in counted]),
        "flown_s": duration_s,
        "hectares_per_hour": live["area_m2"] / 1e4 / (duration_s / 3600),
        "run_s": cost.seconds,
        "run_cpu_s": cost.cpu_s,
        "run_peak_mb": cost.peak_mb,
    }
    rounded = {key: round(value, 3) for key, value in metrics.items()}
    return {**rounded, "registration": Counter(record.registration for record in counted)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scorer", type=Path)
    parser.add_argument("surveys", nargs="+", type=Path)
    parser.epilog = "Other flags, such as --model FILE, go to `standcount run`."
    args, flags = parser.parse_known_args()
    results = []
    for survey in args.surveys:
        with tempfile.TemporaryDirectory() as output_directory:
            results.append(measure_survey(survey, args.scorer, flags, Path(output_directory)))
        print(json.dumps({"survey": survey.name, **results[-1]}), flush=True)
    worst = {
        key: (min if key in LOWER_IS_WORSE else max)((result[key] for result in results), key=abs)
        for key in SUMMARY_METRICS
    }
    print(json.dumps({"survey": "worst", **worst}))


if __name__ == "__main__":
    main()
