"""Scoring of a review's output files against the simulated stand."""

from __future__ import annotations

import csv
import json
from pathlib import Path

import numpy as np
import shapely

from standcount.edge.mapping.plane import LocalPlane, as_xy
from tests.support.stand import Stand

_GAP_MATCH_RADIUS_M = 0.08


def score_review(output_directory: Path, stand: Stand) -> dict[str, float]:
    """Score `output_directory`, for a flight that covered all of `stand` with no GNSS offset."""
    summary = json.loads((output_directory / "summary.json").read_text())
    spacings_m = stand.measure_spacings_m()
    true_per_ha = 1e4 * len(stand.crops) / np.prod(stand.parameters.size_m)
    true_doubles = (spacings_m <= 0.5 * stand.parameters.seed_spacing_m).sum()
    return {
        "density_error": summary["stand"]["plants_per_ha"] / true_per_ha - 1,
        "rows_error": summary["rows"]["rows"] / len(np.unique(stand.row)) - 1,
        "doubles_error": summary["rows"]["doubles"] / true_doubles - 1,
        **_score_gaps(output_directory, stand, spacings_m > summary["rows"]["gap_over_cm"] / 100),
        **_score_zones(output_directory, stand, summary["zone_m"], summary["advice"]),
    }


def read_columns(path: Path) -> dict[str, np.ndarray]:
    with path.open(newline="", encoding="utf-8") as file:
        return {column[0]: np.array(column[1:]) for column in zip(*csv.reader(file))}


def _project_lat_lon(stand: Stand, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    plane = LocalPlane(*stand.parameters.origin_lat_lon)
    return as_xy(plane.to_points(lat.astype(float), lon.astype(float)))


def _project_field_xy(stand: Stand, xy: np.ndarray) -> np.ndarray:
    return _project_lat_lon(stand, *stand.parameters.convert_to_lat_lon(xy).T)


def _score_gaps(output_directory: Path, stand: Stand, is_gap: np.ndarray) -> dict[str, float]:
    """Match a gap if its midpoint lies on a gap of the other set."""
    gaps = read_columns(output_directory / "gaps.csv")
    ends = [
        _project_lat_lon(stand, gaps[f"{end}_lat"], gaps[f"{end}_lon"]) for end in ("start", "end")
    ]
    detected = np.stack(ends, axis=1)
    expected = _project_field_xy(stand, stand.get_adjacent_pairs()[is_gap].reshape(-1, 2)).reshape(
        -1, 2, 2
    )

    def compute_match_fraction(queries: np.ndarray, targets: np.ndarray) -> float:
        tree = shapely.STRtree(shapely.linestrings(targets))
        hits = tree.query(shapely.points(queries.mean(axis=1)), "dwithin", _GAP_MATCH_RADIUS_M)[0]
        return len(np.unique(hits)) / len(queries)

    return {
        "gaps_found": compute_match_fraction(expected, detected),
        "gaps_real": compute_match_fraction(detected, expected),
    }


def _score_zones(
    output_directory: Path, stand: Stand, zone_m: float, recommendation: dict
) -> dict[str, float]:
    zones = read_columns(output_directory / "zones.csv")
    north, east = _project_lat_lon(stand, zones["lat"], zones["lon"]).T
    half = zone_m / 2
    tree = shapely.STRtree(shapely.box(north - half, east - half, north + half, east + half))

    def count_per_zone(xy: np.ndarray) -> np.ndarray:
        points = shapely.points(_project_field_xy(stand, xy))
        return np.bincount(tree.query(points)[1], minlength=len(north))

    def compute_replant_accuracy(plants: np.ndarray) -> float:
        per_ha = 1e4 * plants / zones["seen_m2"].astype(float)
        thin_conditions = [
            per_ha < recommendation["replant_below_per_ha"],
            per_ha < recommendation["keep_above_per_ha"],
        ]
        return float(
            np.mean(np.select(thin_conditions, ["replant", "marginal"], "keep") == zones["replant"])
        )

    crops, weeds = count_per_zone(stand.crops), count_per_zone(stand.weeds)
    # Spread each plant over its row width, so that a zone's row count does not bias it.
    sowing = stand.parameters
    across = sowing.row_spacing_m * np.where(stand.crops[:, 1:] < sowing.headland_m, (0, 1), (1, 0))
    shifted_counts = [
        count_per_zone(stand.crops + fraction * across)
        for fraction in (-3 / 8, -1 / 8, 1 / 8, 3 / 8)
    ]
    ratio = weeds / np.maximum(crops, 1e-9)
    weed_conditions = [ratio < 0.1, ratio < 0.2, ratio <= 0.3]
    weed_class = np.select(weed_conditions, ["under 10%", "10-20%", "20-30%"], "over 30%")
    return {
        "weed_zones_right": float(np.mean(weed_class == zones["weed_class"])),
        "replant_zones_right": compute_replant_accuracy(crops),
        "replant_zones_right_by_row_width": compute_replant_accuracy(
            np.mean(shifted_counts, axis=0)
        ),
    }
