"""Accuracy of the stand after eight hand counts, at detector biases to ±40%. Prints JSON."""

from __future__ import annotations

import argparse
import dataclasses
import json
import tempfile
from pathlib import Path

import numpy as np

from standcount.review.analysis import analyse_flights, estimate_densities
from standcount.review.flights import load_flights
from standcount.review.settings import ReviewSettings
from tests.support.stand import (
    FlightErrors,
    plan_footprints,
    sample_field_parameters,
    simulate_records,
    simulate_stand,
    write_flight,
    write_hand_counts,
)

KINDS = ("circle", "row", "row without position")


def measure_run(seed: int, kinds: list[str], directory: Path) -> list[list[float]]:
    """Return the raw density, the estimate and its interval for each kind, over the truth."""
    sowing = sample_field_parameters(seed, (20, 24), patches=1)
    stand = simulate_stand(dataclasses.replace(sowing, bend_m=0, headland_m=0, weed_patches=()))
    bias = np.random.default_rng([seed, 1]).uniform(-0.4, 0.4)
    faults = FlightErrors(false_negative_rate=max(0, -bias), false_positive_rate=max(0, bias))
    records = simulate_records(stand, plan_footprints((0, 0, *sowing.size_m)), faults, seed + 1)
    flights = load_flights([write_flight(directory, records)], ReviewSettings())
    analysis = analyse_flights(flights, ReviewSettings())
    expected, results = 1e4 * len(stand.crops) / np.prod(sowing.size_m), []
    for kind in kinds:
        file = write_hand_counts(directory / "hand.csv", stand, kind, seed=seed + 2)
        actual = estimate_densities(
            dataclasses.replace(analysis, settings=ReviewSettings(hand_counts=file))
        ).stand
        values = actual["raw_plants_per_ha"], actual["plants_per_ha"], *actual["interval_per_ha"]
        results.append([value / expected for value in values])
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    args = parser.parse_args()
    runs, metrics = [], {}
    for seed in range(args.seed, args.seed + args.runs):
        with tempfile.TemporaryDirectory() as directory:
            runs.append(measure_run(seed, args.kinds, Path(directory)))
    for kind, (raw, estimate, low, high) in zip(args.kinds, np.transpose(runs, (1, 2, 0))):
        values = {
            "raw_mean_error": np.abs(raw - 1).mean(),
            "mean_error": np.abs(estimate - 1).mean(),
            "worst_error": np.abs(estimate - 1).max(),
            "within_5_percent": (np.abs(estimate - 1) <= 0.05).mean(),
            "interval_coverage": ((low <= 1) & (high >= 1)).mean(),
            "median_half_width": np.median(high - low) / 2,
        }
        metrics[kind] = {name: round(float(value), 4) for name, value in values.items()}
    print(json.dumps(metrics, indent=1))


if __name__ == "__main__":
    main()
