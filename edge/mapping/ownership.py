"""The region that a frame owns (its footprint minus earlier footprints), and the plants in it."""

from __future__ import annotations

from typing import Callable

import numpy as np
import shapely

from standcount.edge.detection.detections import Detections
from standcount.edge.mapping.keyframe import Keyframe, RelativePose
from standcount.edge.mapping.plane import Similarity, make_polygon
from standcount.edge.mapping.plant_alignment import PlantAligner
from standcount.edge.mapping.plant_selection import PlantSelection
from standcount.edge.mapping.pose_graph import EDGE_UNCERTAINTY_M, GEOTAG_UNCERTAINTY_M, PoseGraph
from standcount.edge.mapping.regions import Omission
from standcount.edge.mapping.registration.feature_matcher import Features, match_features
from standcount.edge.mapping.registration.hough_voting import SearchRange
from standcount.edge.mapping.registration.point_matcher import PointMatcher
from standcount.edge.mapping.registration.warp import Match
from standcount.edge.mapping.view import View

_MAX_ATTEMPTS, _MAX_SLOW_ATTEMPTS = 6, 3  # registrations to keyframes, for each frame
# Fractions of the footprint. For a smaller overlap, the pose from the pose graph is used.
_MIN_OVERLAP, _MIN_PRECISE_OVERLAP = 3e-4, 0.015
_PRECISE_M, _IMPRECISE_M = 2.5 * EDGE_UNCERTAINTY_M, 0.5  # pose uncertainties
_WIDE_SEARCH, _RETRY_ANGLE_DEG, _KEYFRAME_ANGLE_DEG = SearchRange(4.0, 5.0, 3), 12.0, 2.0
_NARROW_M, _NARROW_PER_HEIGHT = 0.1, 0.015  # terms of the first search radius
_RETRY_M, _RETRY_PER_STEP, _RETRY_PER_HEIGHT = 0.5, 0.3, 0.04  # terms of the second
_DRIFT_M, _DRIFT_PER_STEP, _DRIFT_M_S = 0.1, 0.1, 0.2  # uncertainty of an unregistered step
_MAX_SHIFT_M, _MAX_SHIFT_PER_HEIGHT = 1.5, 0.1  # between a match and the pose graph
_MAX_DISPLACEMENT_M = 0.25  # of a plant from its position on a keyframe's plane
_MAX_PLANAR_DISTORTION_M = 0.006  # above it, a similarity misplaces the borders of a keyframe
_STEP_SIGMA = 0.02  # error of a predicted step besides that of the scale, as a fraction of it
_RADIUS_MARGIN, _MIN_PLANT_PX = 1.1, 10
_MAX_PRECISE_ERROR_WIDTHS, _MAX_RIGID_SCATTER_WIDTHS = 0.25, 0.22  # in plant widths


class Ownership:
    def __init__(
        self,
        view: View,
        detections: Detections,
        omission: Omission | None,
        pose_graph: PoseGraph,
        get_features: Callable[[Keyframe | None], Features | None],
    ) -> None:
        """`get_features` returns the features of a keyframe, or of this frame for None."""
        self.view, self.pose_graph, self._get_features = view, pose_graph, get_features
        self.footprint = self.region = make_polygon(view.get_outline())
        self._area_m2 = self.footprint.area
        self.matches: dict[int, Match] = {}
        inferred = self.footprint - omission.region if omission else self.footprint
        plant_px = float(detections.xywh[:, 2:].mean()) if len(detections) else 0.0
        points = view.to_ground(view.telemetry.lens.unproject_pixels(detections.xy))
        plant_m = max(plant_px, _MIN_PLANT_PX) * view.gsd_m
        self._matcher = PointMatcher(points, inferred, plant_m, view.height_m)
        self._radius_m = view.height_m * view.telemetry.lens.half_diagonal
        self._aligner = PlantAligner(view, points, inferred, plant_m)
        self._subtracted: dict[int, shapely.Polygon] = {}  # outlines, by frame index
        self._has_failed_registration, self._is_ground_planar = False, True
        self._slow_attempts = _MAX_SLOW_ATTEMPTS
        self._narrow_search = SearchRange(_NARROW_M + _NARROW_PER_HEIGHT * view.height_m)

    @property
    def is_precise(self) -> bool:
        """Whether a thin strip of overlap would have been enough to register this frame."""
        return not (self._aligner.warps or self._has_failed_registration)

    @property
    def is_scattered(self) -> bool:
        """Whether sway displaces the plants too far for `PointMatcher` to register them."""
        limit_m = _MAX_RIGID_SCATTER_WIDTHS * self._matcher.plant_m
        return any(warp.scatter.across_m > limit_m for warp in self._aligner.warps.values())

    def register_to_previous(self, previous: Keyframe, is_exhaustive: bool) -> bool:
        """Register to the `previous` frame. Return False if that fails despite possible overlap."""
        view, step_m = self.view, abs(self.view.position - previous.view.position)
        match, can_overlap = None, step_m < _RADIUS_MARGIN * (self._radius_m + previous.radius_m)
        if can_overlap:
            # Until the filter converges, the height error scales the step in the image.
            radius_m = _RETRY_M + _RETRY_PER_STEP * step_m + _RETRY_PER_HEIGHT * view.height_m
            searches = [self._narrow_search, SearchRange(radius_m, _RETRY_ANGLE_DEG, 2)]
            if not previous.is_scattered:
                match = self._match_plants(previous, searches + [_WIDE_SEARCH] * is_exhaustive)
                if match is None and is_exhaustive:
                    half_turn = Similarity(-1 + 0j, 2 * view.position)
                    match = self._matcher.match_points(previous.points, half_turn, searches[-1])
            if match is None and is_exhaustive:
                match = self._match_features(previous)
                uncertainty_m = (_STEP_SIGMA + previous.scale_sigma) * step_m
                match = match or self._match_scattered_plants(previous, uncertainty_m)
        if match is None:
            step_s = abs(view.telemetry.time - previous.view.telemetry.time)
            drift_m = _DRIFT_M + _DRIFT_PER_STEP * step_m + _DRIFT_M_S * step_s
            self.pose_graph.transform_poses(Similarity(), drift_m)
            return not can_overlap
        self.pose_graph.transform_poses(match.similarity, EDGE_UNCERTAINTY_M)
        self._add_match(previous, match)
        self._is_ground_planar = match.compute_distortion_m() < _MAX_PLANAR_DISTORTION_M
        return True

    def subtract_keyframes(self, previous: Keyframe | None, should_register: bool) -> None:
        """Subtract the keyframes' footprints, largest overlap first to save registrations."""
        graph = self.pose_graph
        if previous is not None and previous.index in self.matches:
            self._subtract_footprint(previous)
        attempts = _MAX_ATTEMPTS * should_register
        for index in self._rank_keyframes():
            keyframe, outline = graph.keyframes[index], graph.compute_outline(index)
            uncertainty_m = graph.poses[index].uncertainty_m
            is_imprecise = uncertainty_m > _IMPRECISE_M
            overlap = (self.region & outline).area / self._area_m2
            if not (is_imprecise or overlap):
                continue
            is_precise = uncertainty_m <= _PRECISE_M and self._is_ground_planar
            min_overlap = _MIN_PRECISE_OVERLAP if is_precise else _MIN_OVERLAP
            if attempts and (is_imprecise or overlap > min_overlap):
                attempts -= 1
                if self._register_keyframe(keyframe, is_imprecise) and is_imprecise:
                    # The loop closure moved every linked keyframe, so the ranking is stale.
                    self._subtract_footprint(keyframe)
                    return self.subtract_keyframes(None, should_register)
            self._subtract_footprint(keyframe, outline)

    def find_new_plants(self) -> np.ndarray:
        """Return the indices of the detections to count.

        Near a registered border, a detection is new unless the keyframe has it too.
        """
        if self.region.is_empty or not len(self._matcher.points):
            return np.empty(0, np.int32)
        graph, selection = self.pose_graph, PlantSelection(self._matcher)
        if not self._aligner.warps:
            selection.restrict_to_region(self.region)
            for index, outline in self._subtracted.items():
                self._exclude_plants(selection, graph.keyframes[index], outline)
        else:  # a displaced plant can be new outside the region, or known to any other keyframe
            outlines = dict(self._subtracted)
            nearby = graph.find_outlines(self.view.position, self._radius_m)
            outlines.update((i, outline) for i, outline in zip(*nearby) if i not in outlines)
            for index, outline in outlines.items():
                keyframe = graph.keyframes[index]
                if keyframe.has_coverage and selection.has_plants_near(
                    outline, _MAX_DISPLACEMENT_M
                ):
                    self._exclude_plants(selection, keyframe, outline)
        return np.flatnonzero(selection.is_new).astype(np.int32)

    def _exclude_plants(
        self, selection: PlantSelection, keyframe: Keyframe, outline: shapely.Polygon
    ) -> None:
        match, pose = self.matches.get(keyframe.index), self.pose_graph.poses[keyframe.index]
        warp = self._aligner.warps.get(keyframe.index)
        is_unaligned = match.method == "texture" if match else pose.uncertainty_m <= _IMPRECISE_M
        if warp is None and self._aligner.warps and is_unaligned:
            warp = self._aligner.estimate_warp(keyframe, match, pose)
        max_error_m = _MAX_PRECISE_ERROR_WIDTHS * self._matcher.plant_m
        if warp is not None:
            selection.exclude_associated_plants(keyframe, warp)
        elif match.error_m > max_error_m if match else pose.uncertainty_m > _PRECISE_M:
            selection.exclude_outline(outline)
        else:
            border_points = (match or pose.similarity)(keyframe.border_points)
            selection.exclude_border_plants(border_points, outline)

    def _rank_keyframes(self) -> list[int]:
        """Return the indices of the unmatched keyframes that can overlap, largest overlap first."""
        indices, shapes = self.pose_graph.find_outlines(self.view.position, self._radius_m)
        unmatched = np.array([index not in self.matches for index in indices], bool)
        uncertainties_m = np.array(
            [self.pose_graph.poses[index].uncertainty_m for index in indices]
        )
        shapely.prepare(self.region)
        overlapping = unmatched & shapely.intersects(self.region, shapes)
        areas = np.zeros(len(indices))
        areas[overlapping] = shapely.area(shapely.intersection(self.region, shapes[overlapping]))
        order = [i for i in np.argsort(-areas, kind="stable") if overlapping[i]]
        # A keyframe with an imprecise pose can overlap although its outline does not.
        imprecise = np.flatnonzero(unmatched & ~overlapping & (uncertainties_m > _IMPRECISE_M))
        if len(imprecise):
            buffered = self.footprint.buffer(GEOTAG_UNCERTAINTY_M / 2, 2)
            areas = shapely.area(shapely.intersection(buffered, shapes[imprecise]))
            order += [imprecise[i] for i in np.argsort(-areas)[:2] if areas[i]]
        return indices[order].tolist()

    def _register_keyframe(self, keyframe: Keyframe, is_imprecise: bool) -> bool:
        prior, uncertainty_m = self.pose_graph.poses[keyframe.index]
        radius_m = 2 * (self._narrow_search.radius_m + min(uncertainty_m, _IMPRECISE_M))
        searches = [self._narrow_search, SearchRange(radius_m, _KEYFRAME_ANGLE_DEG, 2)]
        match = None if self.is_scattered else self._match_plants(keyframe, searches)
        if match is None and self._slow_attempts:
            self._slow_attempts -= 1
            if is_imprecise and not self.is_scattered:
                match = self._match_plants(keyframe, [_WIDE_SEARCH])
            match = match or self._match_features(keyframe)
        match = match or self._match_scattered_plants(keyframe, min(uncertainty_m, _IMPRECISE_M))
        if match is None:
            self._has_failed_registration |= is_imprecise
            return False
        shift_m = abs(match.similarity(match.centre) - prior(match.centre))
        if is_imprecise:
            self.pose_graph.transform_poses(
                prior.inverse().compose_with(match.similarity), 0, _IMPRECISE_M
            )
        elif shift_m > _MAX_SHIFT_M + _MAX_SHIFT_PER_HEIGHT * self.view.height_m:
            return False  # a false match to similar ground
        self._add_match(keyframe, match)
        return True

    def _match_plants(self, keyframe: Keyframe, searches: list[SearchRange]) -> Match | None:
        points, prior = keyframe.points, self.pose_graph.poses[keyframe.index].similarity
        matches = (self._matcher.match_points(points, prior, search) for search in searches)
        return next((match for match in matches if match is not None), None)

    def _match_scattered_plants(self, keyframe: Keyframe, uncertainty_m: float) -> Match | None:
        prior = self.pose_graph.poses[keyframe.index].similarity
        return self._aligner.register_plants(keyframe, RelativePose(prior, uncertainty_m))

    def _match_features(self, keyframe: Keyframe) -> Match | None:
        earlier = self._get_features(keyframe)
        later = earlier and self._get_features(None)
        if earlier is None or later is None:
            return None
        return match_features(
            earlier, keyframe.view, later, self.view, keyframe.is_heading_confirmed
        )

    def _add_match(self, keyframe: Keyframe, match: Match) -> None:
        self.matches[keyframe.index] = match
        self._aligner.align_from_match(keyframe, match)
        self.pose_graph.set_pose(keyframe.index, match.similarity)

    def _subtract_footprint(self, keyframe: Keyframe, prior: shapely.Polygon | None = None) -> None:
        """`prior` is the outline to subtract if `keyframe` has no match."""
        if not keyframe.has_coverage:
            return
        match = self.matches.get(keyframe.index)
        outline = prior if match is None else make_polygon(match(keyframe.outline))
        self.region -= outline
        self._subtracted[keyframe.index] = outline
