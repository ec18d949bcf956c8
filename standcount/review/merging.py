"""Merges the plant maps of several flights, so that shared ground is counted once."""

from __future__ import annotations

import dataclasses
from functools import partial
from typing import Any, Sequence

import cv2
import numpy as np
import shapely
from scipy.spatial import cKDTree

from standcount.review.plant_map import OVERLAY_GRID_M, PlantMap, merge_coverage

SEARCH_RADIUS_M = 4.0  # the largest offset between two flights' GNSS that is searched for
_BIN_M = 0.0125
_MAX_PATCHES, _PATCH_PLANTS = 48, 150
_MIN_PEAK_RATIO = 1.15  # to the second peak, which periodic rows always produce
_SAME_PLANT_M = 0.025
_SEAM_M = 0.05
_MIN_SHARED_PLANTS = 20


def merge_plant_maps(plant_maps: Sequence[PlantMap]) -> tuple[PlantMap, dict[str, Any]]:
    """Return the merged map and each merge by flight name. The first map is the reference."""
    merged, merges = plant_maps[0], {}
    pending = [plant_map for plant_map in plant_maps[1:] if plant_map.frames]
    while pending:
        search_area = merged.coverage.buffer(SEARCH_RADIUS_M)
        overlaps = shapely.area(search_area.intersection([item.coverage for item in pending]))
        other = pending.pop(int(np.argmax(overlaps)))
        nearby = _select_nearby(merged, other)
        centres = offsets = np.empty((0, 2))
        is_aligned = _is_same_mosaic(nearby, other)
        if not is_aligned:
            centres, offsets = _match_patches(nearby, other, search_area)
        offset_m = [0.0, 0.0] if is_aligned else None
        if len(centres):
            transform = partial(_interpolate_offsets, centres=centres, offsets=offsets)
            other = other.transform_positions(transform)
            offset_m = np.median(offsets, axis=0).round(3).tolist()
        shared_m2 = merged.coverage.intersection(other.coverage, grid_size=OVERLAY_GRID_M).area
        merges[other.frame_flights[0]] = {
            "shared_m2": round(shared_m2, 1),
            "shared_plants": [len(_find_shared(nearby, other)), len(_find_shared(other, nearby))],
            "matched_patches": len(centres),
            "offset_m": offset_m,
        }
        merged = _merge_pair(merged, other, nearby.plants.xy, shared_m2)
    return merged, merges


def _select_nearby(base: PlantMap, other: PlantMap) -> PlantMap:
    """Return `base` with only the plants that a patch of `other` can match."""
    lower, upper = np.reshape(other.coverage.bounds, (2, 2))
    margin_m, xy = 2 * SEARCH_RADIUS_M, base.plants.xy
    is_near = ((xy > lower - margin_m) & (xy < upper + margin_m)).all(axis=1)
    return dataclasses.replace(base, plants=base.plants[is_near])


def _find_shared(plant_map: PlantMap, other: PlantMap) -> np.ndarray:
    """Return the positions of the plants of `plant_map` within the coverage of `other`."""
    return plant_map.plants.xy[shapely.intersects_xy(other.coverage, plant_map.plants.xy)]


def _is_same_mosaic(base: PlantMap, other: PlantMap) -> bool:
    """Return whether both maps are georeferenced, and agree on any plants that they share."""
    frames = base.frames[:1] + base.frames[-1:] + other.frames[:1]
    if any(frame.pose for frame in frames):
        return False
    shared = _find_shared(other, base)
    distance = cKDTree(base.plants.xy, balanced_tree=False).query(shared)[0]
    return len(shared) < _MIN_SHARED_PLANTS or bool(np.median(distance) < _SAME_PLANT_M / 2)


def _merge_pair(
    base: PlantMap, other: PlantMap, nearby_xy: np.ndarray, shared_m2: float
) -> PlantMap:
    xy = other.plants.xy
    is_new = ~shapely.intersects_xy(base.coverage, xy)
    # A seam may follow a row, so there a plant is new only if `base` has none at its position.
    seam = np.flatnonzero(shapely.intersects_xy(base.coverage.boundary.buffer(_SEAM_M, 1), xy))
    is_new[seam] = cKDTree(nearby_xy, balanced_tree=False).query(xy[seam])[0] > _SAME_PLANT_M
    added = other.plants[is_new]
    added = dataclasses.replace(added, frame=added.frame + len(base.frames))
    new_fraction = 1 - shared_m2 / other.coverage.area if other.coverage.area else 0
    return dataclasses.replace(
        base,
        frames=base.frames + other.frames,
        frame_flights=base.frame_flights + other.frame_flights,
        plants=base.plants + added,
        green_cover=np.concatenate([base.green_cover, other.green_cover]),
        coverage=merge_coverage([base.coverage, other.coverage]),
        area_m2=base.area_m2 + other.area_m2 * new_fraction,
    )


def _match_patches(
    base: PlantMap, other: PlantMap, search_area: shapely.Geometry
) -> tuple[np.ndarray, np.ndarray]:
    """Return patch centres in `other`, and the offsets that align each patch with `base`."""
    candidates = other.plants.xy[shapely.intersects_xy(search_area, other.plants.xy)]
    matches = np.empty((0, 2, 2))
    if min(len(candidates), len(base.plants)) < _PATCH_PLANTS:
        return matches[:, 0], matches[:, 1]
    other_tree, base_tree = cKDTree(candidates), cKDTree(base.plants.xy, balanced_tree=False)
    # Try the overlap by GNSS first, then all of `search_area`, since GNSS may be wrong.
    for subset in (candidates[shapely.intersects_xy(base.coverage, candidates)], candidates):
        for centre in _sample_evenly(subset):
            distance, members = other_tree.query(centre, _PATCH_PLANTS)
            radius_m = min(distance[-1], SEARCH_RADIUS_M) + SEARCH_RADIUS_M
            neighbours = base_tree.query_ball_point(centre, radius_m)
            offset = _estimate_offset(candidates[members], base.plants.xy[neighbours])
            if offset is not None:
                matches = np.concatenate([matches, [[centre, offset]]])
        if _find_consistent(matches).sum() >= _MAX_PATCHES / 4:
            break
    matches = matches[_find_consistent(matches)]
    return matches[:, 0], matches[:, 1]


def _sample_evenly(xy: np.ndarray) -> np.ndarray:
    """Return one point of `xy` per grid cell, with at most _MAX_PATCHES cells of 2 m or more."""
    xy = xy[np.random.default_rng(0).permutation(len(xy))]
    side_m = 2.0
    while len(np.unique(cells := np.floor(xy / side_m) @ (1, 1e6))) > _MAX_PATCHES:
        side_m *= 1.3
    return xy[np.unique(cells, return_index=True)[1]]


def _estimate_offset(patch: np.ndarray, neighbours: np.ndarray) -> np.ndarray | None:
    """Estimate the translation from `patch` to `neighbours` by Hough voting."""
    pairs = (neighbours[:, None] - patch).reshape(-1, 2)
    pairs = pairs[(np.abs(pairs) < SEARCH_RADIUS_M).all(axis=1)]
    side = round(2 * SEARCH_RADIUS_M / _BIN_M) + 1
    column, row = ((pairs + SEARCH_RADIUS_M) / _BIN_M).astype(np.int64).T
    votes = np.bincount(row * side + column, minlength=side**2).astype(np.float32)
    votes = cv2.GaussianBlur(votes.reshape(side, side), (0, 0), 0.8)
    _, best, _, peak = cv2.minMaxLoc(votes)
    if best <= _MIN_PEAK_RATIO * cv2.circle(votes, peak, 4, 0, -1).max():
        return None
    coarse = (np.array(peak) + 0.5) * _BIN_M - SEARCH_RADIUS_M
    inliers = pairs[np.hypot(*(pairs - coarse).T) < _SAME_PLANT_M]
    return np.median(inliers, axis=0) if len(inliers) >= 0.2 * len(patch) else None


def _find_consistent(matches: np.ndarray) -> np.ndarray:
    """Return a mask of `matches` that two others support, allowing scale and heading drift."""
    distance, residual = np.linalg.norm(matches[:, None] - matches, axis=-1).transpose(2, 0, 1)
    support = ((residual < np.minimum(0.04 + 0.02 * distance, 0.4)) & (distance > 1)).sum(axis=1)
    return support >= max(2, 0.25 * support.max(initial=0))


def _interpolate_offsets(xy: np.ndarray, centres: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return `xy` moved by `offsets`, weighted by inverse distance to `centres`."""
    shift, weights = np.zeros_like(xy), np.zeros(len(xy))
    for (east, north), offset in zip(centres, offsets):
        weight = 1 / ((xy[:, 0] - east) ** 2 + (xy[:, 1] - north) ** 2 + 4) ** 2
        shift += weight[:, None] * offset
        weights += weight
    return xy + shift / weights[:, None]
