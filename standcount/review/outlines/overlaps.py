"""Features that overlap others: copies in a second format, and obstacles in a field."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Callable

import numpy as np
import shapely

from standcount.review.outlines.features import Feature, format_names

_MIN_DUPLICATE_IOU = 0.98
_MIN_INSIDE_FRACTION, _MIN_DECLARED_FRACTION = (
    0.9,
    0.1,
)  # a pond drawn by hand may cross the field's edge
_MAX_OBSTACLE_FRACTION = 0.5  # polygons that cover more of a field are its zones or plots
_MIN_PLOT_COUNT, _PLOT_AREA_TOLERANCE = 4, 0.05
_OBSTACLE_NAME = re.compile(
    r"[\W\d_]*(obstacle|exclusion|excluded|exclude|no[ _-]?fly|interior|pond|slough|waterway)s?"
    r"([ _-]?(zone|area|boundary|boundaries)s?)?[\W\d_]*",
    re.IGNORECASE,
)


def remove_duplicates(features: list[Feature], warnings: list[str]) -> list[Feature]:
    """Return `features` without the copies of an earlier file's features."""
    sources = np.unique([feature.layer.source for feature in features], return_inverse=True)[1]
    if not sources.any():
        return features
    shapes = np.array([feature.shape for feature in features], object)
    first, second = shapely.STRtree(shapes).query(shapes)
    is_candidate = (first < second) & (sources[first] != sources[second])
    first, second = first[is_candidate], second[is_candidate]
    shared_m2 = shapely.area(shapely.intersection(shapes[first], shapes[second]))
    union_m2 = shapely.area(shapes[first]) + shapely.area(shapes[second]) - shared_m2
    is_copy = shared_m2 > _MIN_DUPLICATE_IOU * union_m2
    for original, copy in zip(first[is_copy], second[is_copy]):
        features[original].attributes = {
            **features[copy].attributes,
            **features[original].attributes,
        }
    copies = set(second[is_copy].tolist())
    if copies:
        listed = format_names([features[index].name for index in sorted(copies)])
        warnings.append(f"outlines that are in several files are read once: {listed}")
    return [feature for index, feature in enumerate(features) if index not in copies]


def subtract_obstacles(
    features: list[Feature], may_be_obstacle: Callable[[Feature], bool], warnings: list[str]
) -> list[Feature]:
    """Return `features` without the obstacles, which become holes in the features around them.

    A feature that overlaps a larger one is an obstacle if its name or layer says so. A feature
    inside another is also one if `may_be_obstacle` accepts it, unless it is a plot or a zone.
    """
    if len(features) < 2:
        return features
    shapes = np.array([feature.shape for feature in features], object)
    areas = shapely.area(shapes)
    is_declared = np.array([_is_declared_obstacle(feature) for feature in features], bool)
    candidates = np.flatnonzero(is_declared | list(map(may_be_obstacle, features)))
    inner, outer = shapely.STRtree(shapes).query(shapes[candidates], "intersects")
    inner = candidates[inner]
    is_smaller = areas[inner] < _MIN_DUPLICATE_IOU * areas[outer]
    inner, outer = inner[is_smaller], outer[is_smaller]
    shared_m2 = shapely.area(shapely.intersection(shapes[inner], shapes[outer]))
    # A field can be named Pond, so the name alone does not make an obstacle.
    min_fraction = np.where(is_declared[inner], _MIN_DECLARED_FRACTION, _MIN_INSIDE_FRACTION)
    is_inside = shared_m2 > min_fraction * areas[inner]
    members = defaultdict(list)
    for parent, child in zip(outer[is_inside], inner[is_inside]):
        members[parent].append(child)
    is_obstacle = np.zeros(len(features), bool)
    for parent, children in members.items():
        undeclared = [child for child in children if not is_declared[child]]
        has_plots = _is_subdivision(areas[undeclared], areas[parent])
        holes = [child for child in children if is_declared[child] or not has_plots]
        is_obstacle[holes] = True
        features[parent].shape = shapes[parent].difference(shapely.union_all(shapes[holes]))
    if is_obstacle.any():
        listed = format_names([features[index].name for index in np.flatnonzero(is_obstacle)])
        warnings.append(f"read as obstacles, and cut out of the outlines around them: {listed}")
    return [f for f, skip in zip(features, is_obstacle) if not skip and not f.shape.is_empty]


def _is_declared_obstacle(feature: Feature) -> bool:
    return any(map(_OBSTACLE_NAME.fullmatch, (feature.name[:80], feature.layer.name[:80])))


def _is_subdivision(areas: np.ndarray, parent_area: float) -> bool:
    if areas.sum() > _MAX_OBSTACLE_FRACTION * parent_area:
        return True
    if len(areas) < _MIN_PLOT_COUNT:
        return False
    return bool(np.median(np.abs(areas / np.median(areas) - 1)) < _PLOT_AREA_TOLERANCE)
