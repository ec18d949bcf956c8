"""Scores the sown ground that `review` finds without a boundary.

python -m benchmarks.sown_ground [--seeds START STOP] [--flight FLIGHT --boundary FILE]
"""

from __future__ import annotations

import argparse
from pathlib import Path

import shapely

from standcount.review.flights import load_flights
from standcount.review.outlines import read_outlines
from standcount.review.settings import ReviewSettings
from standcount.review.sown_ground import find_sown_ground
from tests.support.field_edges import CASES, SOWINGS, Scene, get_outcome, measure_densities


def score_simulations(seeds: range) -> None:
    """Print each case's outcomes, and the worst error of the figure that is nearer the truth."""
    for name, case in CASES.items():
        outcomes, errors = [], []
        for crop in SOWINGS:
            for seed in seeds:
                scene = case.modify(Scene(crop, seed))
                plant_map = scene.build_plant_map()
                ground = find_sown_ground(plant_map)
                outcomes.append(get_outcome(ground))
                densities = measure_densities(plant_map, ground)
                errors.append(min(abs(item / scene.get_true_density() - 1) for item in densities))
        counts = ", ".join(f"{outcomes.count(item)} {item}" for item in sorted(set(outcomes)))
        print(f"{name:<32}expected {case.outcome:<12}{counts:<32}worst error {max(errors):.1%}")


def score_flight(flight_path: Path, boundary_path: Path) -> None:
    plant_map = load_flights([flight_path], ReviewSettings()).plant_map
    outlines = read_outlines(boundary_path, plant_map.plane, None)
    expected = measure_densities(plant_map.clip_to(shapely.union_all(outlines.shapes)), None)[0]
    ground = find_sown_ground(plant_map)
    print(f"With the boundary: {1e4 * expected:,.0f}/ha. Without: {ground and ground.to_dict()}")
    densities = [*measure_densities(plant_map, ground), measure_densities(plant_map, None)[0]]
    for label, density in zip(("sown", "sown and ambiguous", "all coverage"), densities):
        print(f"{label:<20}{1e4 * density:,.0f}/ha, {density / expected - 1:+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 5), metavar=("START", "STOP"))
    parser.add_argument("--flight", type=Path)
    parser.add_argument("--boundary", type=Path)
    args = parser.parse_args()
    if args.flight:
        score_flight(args.flight, args.boundary)
    else:
        score_simulations(range(*args.seeds))


if __name__ == "__main__":
    main()
