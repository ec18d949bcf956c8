"""Count simulated maize that is tall or on rolling ground, and score it by plant identity.

The detections are the true positions, with 3% misses and 0.7 px of noise.
"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))  # for `tests`, when run as a script

from tests.doubles.replay import Replay, SownFlight

SURVEY = {
    **{"crop": "maize", "size_wh": (1536, 1024), "length_m": 24.0, "passes": 3},
    **{"speed_m_s": 4.0, "latency_s": 0.04},
}
TALL, ROLLING = {"plant_height_m": (0.1, 0.4), "sway_m": 0.03}, {"relief_m": 1.2}
SCENARIOS = {
    "flat": {},
    "rolling": ROLLING,
    "tall": {**TALL, "soil": True},
    "tall-rolling": {**TALL, **ROLLING, "soil": True},
    "tall-textureless": TALL,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[10, 11, 12, 13])
    args = parser.parse_args()
    for name in args.scenarios:
        for seed in args.seeds:
            replay = Replay(SownFlight(seed=seed, **SURVEY, **SCENARIOS[name]))
            fractions = {
                "twice_pct": replay.duplicate_fraction,
                "missed_pct": replay.missed_fraction,
                "area_error_pct": replay.area_error,
            }
            percentages = {key: round(100 * value, 2) for key, value in fractions.items()}
            row = {"scenario": name, "seed": seed, "plants": replay.truth.plants, **percentages}
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
