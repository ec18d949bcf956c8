"""Selects the locations to check on foot."""

from __future__ import annotations

from typing import Any, Dict, Iterator, Tuple

import cv2
import numpy as np
import shapely

from standcount.review.agronomy.sampling import Samples
from standcount.review.agronomy.stand import HAND_COUNTS
from standcount.review.agronomy.zones import REPLANT, WEED_CLASSES, Zones, classify_weeds
from standcount.review.analysis import Analysis

_MAX_PER_KIND = 2
_RECOMMENDED_COUNTS, _MIN_NEXT_COUNTS = 8, 3
_TARGET_ERROR = 0.025  # the standard error of detection that needs no more hand counts
_MIN_SEPARATION_M = 6
_Target = Tuple[str, np.ndarray, Dict[str, float]]  # kind, position and measurements


def find_scouting_targets(analysis: Analysis) -> list[dict[str, Any]]:
    """Return the largest thin and weedy patches, and the longest missing rows and gaps."""
    zones, spacing, plane = analysis.zones, analysis.spacing, analysis.field.plane
    if zones is None:
        return []
    samples = analysis.samples
    targets = list(_rank_samples(samples) if samples else _find_patch_targets(zones))
    if analysis.missing_rows is not None:
        for xy, length_m in list(zip(*analysis.missing_rows))[:_MAX_PER_KIND]:
            targets.append(("missing row", xy, {"length_m": round(length_m, 2)}))
    if spacing is not None:
        rows = spacing.rows
        longest = spacing.longest_gaps[:_MAX_PER_KIND]
        for gap in longest[rows.step_m[longest] >= 2 * spacing.gap_m]:
            centre = rows.xy[rows.steps[gap]].mean(axis=0)
            targets.append(("gap", centre, {"length_m": round(rows.step_m[gap], 2)}))
    return [
        {"kind": kind, **dict(zip(("lat", "lon"), plane.to_lat_lon(xy).round(7))), **size}
        for kind, xy, size in targets
    ]


def suggest_hand_counts(analysis: Analysis) -> list[dict[str, Any]]:
    """Return zones for further hand counts, at even quantiles of the plants by local density."""
    zones, stand, counts = analysis.zones, analysis.stand, analysis.hand_counts
    if zones is None or stand is None or not stand["crop_plants"]:
        return []
    is_calibrated = stand["detection_error_from"] == HAND_COUNTS
    if is_calibrated and stand["standard_errors"]["detection"] <= _TARGET_ERROR:
        return []
    matches = counts.matches if counts else []
    cells = zones.valid_cells
    cells = cells[zones.covered_m2[cells] >= 0.9 * np.median(zones.covered_m2[cells])]
    cells = cells[np.argsort(zones.plants_per_ha[cells])]
    xy, per_ha = zones.grid.get_centres(cells), zones.plants_per_ha[cells]
    quantiles = np.cumsum(per_ha) / max(per_ha.sum(), 1)
    is_free = shapely.intersects_xy(analysis.field.coverage, xy) & (per_ha > 0)
    for position in (match.xy for match in matches if match.xy is not None):
        is_free &= np.hypot(*(xy - position).T) >= _MIN_SEPARATION_M
    count, targets = max(_MIN_NEXT_COUNTS, _RECOMMENDED_COUNTS - len(matches)), []
    for quantile in (np.arange(count) + 0.5) / count:
        if is_free.any():
            index = np.where(is_free, np.abs(quantiles - quantile), np.inf).argmin()
            is_free &= np.hypot(*(xy - xy[index]).T) >= _MIN_SEPARATION_M
            lat, lon = analysis.field.plane.to_lat_lon(xy[index]).round(7)
            targets.append({"lat": lat, "lon": lon, "plants_per_ha": round(per_ha[index])})
    return targets


def _rank_samples(samples: Samples) -> Iterator[_Target]:
    """Yield the thinnest samples, then those of the worst weed class with most weeds per m²."""
    per_ha = samples.plants_per_ha
    is_weedy = classify_weeds(samples.weed_counts, samples.crop_counts) == len(WEED_CLASSES) - 1
    weediest = np.argsort(-samples.weed_counts / samples.area_m2)
    for kind, indices in (
        ("thinnest sample", np.argsort(per_ha)[:1]),
        ("thin sample", [n for n in np.argsort(per_ha)[1:] if per_ha[n] < 0.8 * np.median(per_ha)]),
        ("weedy sample", weediest[is_weedy[weediest]]),
    ):
        for index in indices[:_MAX_PER_KIND]:
            size = {
                "area_m2": round(samples.area_m2[index], 1),
                "plants_per_ha": round(per_ha[index]),
            }
            yield kind, samples.xy[index], size


def _find_patch_targets(zones: Zones) -> Iterator[_Target]:
    for kind, classes, worst in (
        ("thin patch", zones.replant_class, REPLANT),
        ("weed patch", zones.weed_class, len(WEED_CLASSES) - 1),
    ):
        if classes is not None:
            for xy, area in _find_largest_patches(zones, classes == worst):
                yield kind, xy, {"area_m2": round(area, 1)}


def _find_largest_patches(zones: Zones, mask: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """Yield the central zone and area of the largest components of `mask`, ignoring slivers."""
    grid = zones.grid
    patch = cv2.connectedComponents(mask.reshape(grid.rows, -1).astype(np.uint8))[1].ravel()
    areas = np.bincount(patch, zones.covered_m2 * mask)
    for index in np.argsort(-areas)[:_MAX_PER_KIND]:
        if areas[index] >= 0.5 * zones.covered_m2.max():
            cells = np.flatnonzero(patch == index)
            centres = grid.get_centres(cells)
            centre = np.average(centres, axis=0, weights=zones.covered_m2[cells])
            yield centres[np.hypot(*(centres - centre).T).argmin()], float(areas[index])
