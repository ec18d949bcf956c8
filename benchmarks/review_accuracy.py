"""Accuracy of review's agronomy on simulated fields with known ground truth. Prints JSON."""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import shapely

from standcount.review.agronomy.sampling import find_samples
from standcount.review.agronomy.stand import StandardErrors, estimate_stand
from standcount.review.analysis import analyse_flights
from standcount.review.flights import load_flights
from standcount.review.settings import ReviewSettings
from standcount.review.summary import review_flight
from tests.support.stand import (
    FlightErrors,
    Stand,
    plan_footprints,
    sample_field_parameters,
    simulate_records,
    simulate_stand,
    write_flight,
    write_outlines,
)
from tests.support.stand_score import score_review

ERROR_MODELS = {
    "4 mm of noise": FlightErrors(),
    "1% missed and 1% invented": FlightErrors(false_negative_rate=0.01, false_positive_rate=0.01),
}


def review_stand(stand: Stand, flights: list, directory: Path) -> dict:
    paths = [
        write_flight(directory, records, (stand.parameters.crop, "weed")) for records in flights
    ]
    settings = ReviewSettings(seeding_rate_per_ha=stand.parameters.seeds_per_ha)
    return review_flight(paths, directory / "out", settings)


def score_whole_fields(
    seeds: range, faults: FlightErrors, directory: Path
) -> dict[str, dict[str, float]]:
    scores = []
    for seed in seeds:
        stand = simulate_stand(sample_field_parameters(seed, (40, 70)))
        records = simulate_records(
            stand, plan_footprints((0, 0, *stand.parameters.size_m)), faults, seed
        )
        review_stand(stand, [records], directory)
        score = score_review(directory / "out", stand)
        scores.append({**score, "plot_error": measure_plot_error(stand, records, directory)})
    columns = {name: [score[name] for score in scores] for name in scores[0]}
    return {
        name: {
            "mean": round(np.mean(values), 4),
            "worst": round(max(values, key=abs) if "error" in name else min(values), 4),
        }
        for name, values in columns.items()
    }


def measure_plot_error(stand: Stand, records: list, directory: Path) -> float:
    """Return the summed absolute error over the summed true count, for plots of 4 by 7 m."""
    plots = plan_footprints((0, 0, *stand.parameters.size_m), (4, 7))
    plots_by_name = {str(index): plot for index, plot in enumerate(plots)}
    file = write_outlines(directory / "outlines.geojson", stand.parameters, plots_by_name)
    settings = ReviewSettings(plots=file)
    flights = load_flights([write_flight(directory, records)], settings)
    expected = np.array(
        [shapely.contains_xy(shapely.box(*plot), stand.crops).sum() for plot in plots]
    )
    counted = analyse_flights(flights, settings).plot_columns["crop_plants"]
    return float(np.abs(counted - expected).sum() / expected.sum())


def score_merged_fields(seeds: range, directory: Path) -> dict[str, float]:
    """Merge two flights that overlap by 2-6 m and differ by a 0.5-2.5 m offset, yaw and scale."""
    count_errors, row_errors, matched = [], [], []
    for seed in seeds:
        rng, stand = (
            np.random.default_rng(seed),
            simulate_stand(sample_field_parameters(seed, (40, 70))),
        )
        (width, length), overlap_m = stand.parameters.size_m, rng.uniform(2, 6)
        offset = rng.uniform(0.5, 2.5) * np.exp(2j * np.pi * rng.random())
        drift = {"rotation_deg": rng.normal(0, 0.2), "scale": rng.normal(1, 0.005)}
        faults = FlightErrors(offset_m=(offset.real, offset.imag), **drift)
        first = simulate_records(stand, plan_footprints((0, 0, 20 + overlap_m, length)), seed=seed)
        second = simulate_records(stand, plan_footprints((20, 0, width, length)), faults, seed + 1)
        summary = review_stand(stand, [first, second], directory)
        count_errors.append(summary["plants"] / (len(stand.crops) + len(stand.weeds)) - 1)
        row_errors.append(summary["rows"]["rows"] / len(np.unique(stand.row)) - 1)
        matched.append(summary["flights"][1]["merge"]["offset_m"] is not None)
    return {
        "matched": float(np.mean(matched)),
        "worst_count_error": round(max(count_errors, key=abs), 5),
        "worst_rows_error": round(max(row_errors, key=abs), 4),
    }


def measure_interval_coverage(
    seed: int, layout: str, photo_count: int, sample_count: int
) -> dict[str, float]:
    """Return how often the intervals contain the true density: 4 ha fields, 6 by 4 m photos.

    The total interval is tested with detection and area errors of the size that it assumes.
    """
    rng, errors, side = (
        np.random.default_rng(seed),
        StandardErrors(0.03, "", 0.02),
        round(photo_count**0.5),
    )
    hits = []
    for field in range(10):
        stand = simulate_stand(
            sample_field_parameters(3 * (seed + field) + 1, (204, 200), patches=6)
        )
        size = np.array(stand.parameters.size_m)
        crops = stand.crops[np.argsort(stand.crops[:, 0])]
        expected = 1e4 * len(stand.crops) / size.prod()
        for _ in range(sample_count // 10):
            if layout == "grid":
                cells = np.stack(np.divmod(np.arange(side**2), side), axis=1)
                corners = cells * size / side + rng.random(2) * (size / side - (6, 4))
            else:
                corners = rng.random((photo_count, 2)) * (size - (6, 4))
            coverage = shapely.union_all(shapely.box(*corners.T, *(corners + np.array([6, 4])).T))
            is_covered = np.zeros(len(crops), bool)
            for x, y in corners:
                band = slice(*np.searchsorted(crops[:, 0], (x, x + 6)))
                is_covered[band] |= np.abs(crops[band, 1] - y - 2) < 2
            samples = find_samples(
                crops[is_covered], np.zeros(is_covered.sum(), bool), coverage, None
            )
            exact = estimate_stand(int(is_covered.sum()), coverage.area, samples, errors, None)
            count = round(is_covered.sum() * rng.normal(1, errors.detection))
            noisy = estimate_stand(
                count, coverage.area * rng.normal(1, errors.area), samples, errors, None
            )
            intervals = exact["sampling_interval_per_ha"], noisy["interval_per_ha"]
            hits.append([low <= expected <= high for low, high in intervals])
    return dict(zip(("sampling_interval", "whole_interval"), np.mean(hits, axis=0).round(3)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=200)
    parser.add_argument("--fields", type=int, default=12)
    parser.add_argument("--only", choices=("fields", "merging", "spots"))
    args = parser.parse_args()
    seeds, metrics = range(args.seed, args.seed + args.fields), {}
    with tempfile.TemporaryDirectory() as directory:
        if args.only in (None, "fields"):
            for name, faults in ERROR_MODELS.items():
                metrics[name] = score_whole_fields(seeds, faults, Path(directory))
        if args.only in (None, "merging"):
            metrics["merging"] = score_merged_fields(seeds, Path(directory))
    if args.only in (None, "spots"):
        for layout in ("random", "grid"):
            for photo_count in (9, 25, 64):
                metrics[f"{photo_count} photos, {layout}"] = measure_interval_coverage(
                    args.seed, layout, photo_count, 200
                )
    print(json.dumps(metrics, indent=1))


if __name__ == "__main__":
    main()
