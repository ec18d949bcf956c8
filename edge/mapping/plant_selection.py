"""Selects a frame's new plants: those in or near its region that no keyframe has detected."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import shapely

from standcount.edge.mapping.keyframe import Keyframe
from standcount.edge.mapping.plane import as_xy, contains_points, make_polygon
from standcount.edge.mapping.registration.association import (
    MISS_PROBABILITY,
    Scatter,
    compute_marginals,
    find_pairs,
)
from standcount.edge.mapping.registration.point_matcher import PointMatcher
from standcount.edge.mapping.registration.warp import PointTransform

# In plant widths.
_BORDER_WIDTHS = 0.25  # from an image border, within which detections are unreliable
_DUPLICATE_WIDTHS = 0.5  # between two detections of a plant that a border cuts
_CUT_SCATTER_WIDTHS = 0.15  # a border that cuts a plant displaces its centre
_MARGIN_SIGMAS, _PAIR_SIGMAS, _LOGISTIC_SLOPE = 2.5, 4.5, 1.7  # the last fits the normal CDF
_MAX_DUPLICATE_PROBABILITY = 0.4


class PlantWarp(NamedTuple):
    """Maps a keyframe's plants to this frame's plane, with errors of `scatter`."""

    predict: PointTransform
    scatter: Scatter


class PlantSelection:
    """Starts with all of `matcher.points`; each keyframe then excludes some of them."""

    def __init__(self, matcher: PointMatcher) -> None:
        self._matcher, self._points = matcher, matcher.points
        self._border_m = _BORDER_WIDTHS * matcher.plant_m
        self.is_new = np.ones(len(self._points), bool)
        self._is_restricted = False

    def restrict_to_region(self, region: shapely.Geometry) -> None:
        """Exclude at once the plants that are well inside any keyframe that bounds `region`."""
        buffered = region.buffer(self._border_m, join_style="bevel")
        self.is_new &= contains_points(buffered, self._points)
        self._is_restricted = True

    def has_plants_near(self, outline: shapely.Polygon, distance_m: float) -> bool:
        return bool(contains_points(outline.buffer(distance_m, 1), self._get_new_points()).any())

    def exclude_outline(self, outline: shapely.Polygon) -> None:
        """Exclude by position alone, for a keyframe whose plants cannot be identified."""
        self.is_new[self.is_new] = ~contains_points(outline, self._get_new_points())

    def exclude_border_plants(self, border_points: np.ndarray, outline: shapely.Polygon) -> None:
        """Exclude the plants of a keyframe that agrees closely with this frame."""
        radius_m = _DUPLICATE_WIDTHS * self._matcher.plant_m
        self.is_new[self._matcher.grid_index.find_within(border_points, radius_m)] = False
        if not self._is_restricted:
            self.exclude_outline(outline.buffer(-self._border_m, 1))

    def exclude_associated_plants(self, keyframe: Keyframe, warp: PlantWarp) -> None:
        """Exclude the plants that `keyframe` probably detected, or had well inside its view."""
        plant_m, outline = self._matcher.plant_m, make_polygon(warp.predict(keyframe.outline))
        scatter = self._add_cut_scatter(warp.scatter)
        radius_m = _PAIR_SIGMAS * scatter.max_m
        # A pair depends on its competitors, so plants on both sides of the border take part.
        earlier = warp.predict(keyframe.points)
        rows, columns = find_pairs(earlier, self._points, radius_m)
        xy = shapely.points(as_xy(self._points))
        depths_m = shapely.distance(outline.exterior, xy)
        depths_m[~contains_points(outline, self._points)] *= -1
        is_outside = (1 - np.tanh(_LOGISTIC_SLOPE / 2 * depths_m / scatter.max_m)) / 2
        unseen = MISS_PROBABILITY + (1 - MISS_PROBABILITY) * is_outside
        odds = scatter.compute_density(self._points[columns] - earlier[rows], plant_m)
        marginals = compute_marginals(rows, columns, odds / (MISS_PROBABILITY * unseen[columns]))
        self.is_new &= np.bincount(columns, marginals, len(xy)) < _MAX_DUPLICATE_PROBABILITY
        self.is_new &= depths_m < self._get_margin_m(warp.scatter)

    def _get_new_points(self) -> np.ndarray:
        return self._points[self.is_new]

    def _get_margin_m(self, scatter: Scatter) -> float:
        return max(_MARGIN_SIGMAS * scatter.max_m, self._border_m)

    def _add_cut_scatter(self, scatter: Scatter) -> Scatter:
        cut_m = _CUT_SCATTER_WIDTHS * self._matcher.plant_m
        return Scatter(
            scatter.axis, math.hypot(scatter.along_m, cut_m), math.hypot(scatter.across_m, cut_m)
        )
