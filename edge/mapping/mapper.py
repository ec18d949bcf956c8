"""Registers each inferred frame to the earlier keyframes, and selects its new plants."""

from __future__ import annotations

import contextlib
import copy
import logging
from dataclasses import replace
from typing import Callable, NamedTuple

import cv2
import numpy as np
import shapely

from standcount.edge.detection.detections import Detections
from standcount.edge.mapping.filter.kalman_filter import KalmanFilter
from standcount.edge.mapping.filter.noise_model import build_prior
from standcount.edge.mapping.filter.tie_points import TiePoints
from standcount.edge.mapping.heading import Heading, propagate_yaw
from standcount.edge.mapping.keyframe import Keyframe, RelativePose
from standcount.edge.mapping.keyframe_store import KeyframeStore
from standcount.edge.mapping.ownership import Ownership
from standcount.edge.mapping.placement import Placement
from standcount.edge.mapping.plane import LocalPlane, Similarity, make_polygon
from standcount.edge.mapping.pose_graph import GEOTAG_UNCERTAINTY_M, PoseGraph
from standcount.edge.mapping.regions import Omission, plan_omission
from standcount.edge.mapping.registration.feature_matcher import Features
from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.mapping.view import HEIGHT, PlanePose, View
from standcount.edge.pipeline.types import InferenceResult, MappingResult
from standcount.edge.records import FrameRecord, FrameStatus

_SPARSE_PLANT_COUNT = 100
_NEIGHBOUR_COUNT = 4  # links that a keyframe keeps to earlier ones
_COVERAGE_RADII = 1.7  # frame radii within which coverage is computed for the scheduler
_DEGENERATE_FIT_ERRORS = (
    *(np.linalg.LinAlgError, shapely.errors.GEOSException, cv2.error),
    *(ZeroDivisionError, OverflowError),  # from a similarity whose scale is zero or huge
)

log = logging.getLogger(__name__)


class MappingInput(NamedTuple):
    frame_index: int
    name: str
    is_photo: bool
    bgr: np.ndarray
    estimate: KalmanFilter  # from `Mapper.predict_state`
    infer_whole_image: Callable[[], InferenceResult]


class Mapper:
    def __init__(self, settings: MappingSettings) -> None:
        self._settings = settings
        self._keyframes = KeyframeStore()
        self._estimate: KalmanFilter | None = None
        self._heading = Heading()
        self._can_omit_regions = False
        self._last_bgr: np.ndarray | None = None
        self.last_keyframe: Keyframe | None = None
        # These three are on the last keyframe's plane.
        self._relative_poses: dict[int, RelativePose] = {}
        self._pose_graph = PoseGraph({}, {})
        self._coverage: shapely.Geometry | None = None

    @property
    def area_m2(self) -> float:
        return self._estimate.area_m2 if self._estimate else 0.0

    @property
    def coverage(self) -> shapely.Geometry:
        """The counted ground around the last keyframe, on its plane."""
        if self._coverage is None:
            graph, last, polygons = self._pose_graph, self.last_keyframe, []
            if last is not None:
                nearby = graph.find_outlines(last.view.position, _COVERAGE_RADII * last.radius_m)
                polygons = [shape for i, shape in zip(*nearby) if graph.keyframes[i].has_coverage]
                polygons += [make_polygon(last.outline)] * last.has_coverage
            self._coverage = shapely.union_all(polygons)
        return self._coverage

    def predict_view(self, plane_pose: PlanePose) -> View:
        """Approximate the view on the last keyframe's plane, without running the filter."""
        if self._estimate is None:
            return View(plane_pose, build_prior(plane_pose, self._settings)[0])
        last = self._estimate.view
        position = plane_pose.position - (plane_pose.jumps - last.telemetry.jumps)
        return View(replace(propagate_yaw(plane_pose, last), position=position), last.correction)

    def predict_state(self, plane_pose: PlanePose) -> KalmanFilter:
        if self._estimate is None:
            return KalmanFilter.from_prior(self._settings, plane_pose)
        return self._estimate.predict_state(propagate_yaw(plane_pose, self._estimate.view))

    def plan_omission(self, view: View) -> Omission | None:
        """Return a region of `view` that needs no inference because it is already counted."""
        with contextlib.suppress(*_DEGENERATE_FIT_ERRORS):
            if self._can_omit_regions:
                return plan_omission(view, make_polygon(view.get_outline()) - self.coverage)
        return None

    def map_detections(
        self,
        source: MappingInput,
        plane: LocalPlane,
        inference: InferenceResult,
        omission: Omission | None,
    ) -> MappingResult:
        """Register the frame and add its keyframe. An uncountable frame owns no ground."""
        if inference.status != FrameStatus.COUNTED:
            omission = None
        use_registration = self._settings.register
        while True:
            try:
                result = self._fit_frame(source, plane, inference, omission, use_registration)
                if result is not None:
                    return result
            except _DEGENERATE_FIT_ERRORS as error:
                if not (use_registration or omission):
                    raise
                log.warning("Registering %s failed; using telemetry: %r", source.name, error)
                use_registration = False
            if omission is not None:
                omission, whole = None, source.infer_whole_image()
                inference = replace(whole, detect_ms=whole.detect_ms + inference.detect_ms)

    def restore_record(self, record: FrameRecord, placement: Placement) -> None:
        view = placement.view
        state = view.correction, placement.sigma
        self._estimate = KalmanFilter.from_prior(
            self._settings, view.telemetry, state, placement.total_area_m2
        )
        self._heading = Heading(placement.is_heading_confirmed)
        self._relative_poses = dict(placement.neighbours)
        detections = record.detections if record.is_counted else None
        self._add_keyframe(_build_keyframe(record.index, detections, placement), record.area_m2)
        self._keyframes.find_nearby(view.position, 0)  # moves distant keyframes to disk

    def _fit_frame(
        self,
        source: MappingInput,
        plane: LocalPlane,
        inference: InferenceResult,
        omission: Omission | None,
        use_registration: bool,
    ) -> MappingResult | None:
        """Return None if `omission` excludes a required region. State changes only on success."""
        view, last = source.estimate.view, self.last_keyframe
        is_countable = inference.status == FrameStatus.COUNTED
        textures = _TextureCache(source, last, self._last_bgr)
        ownership = Ownership(
            view, inference.detections, omission, self._build_graph(view), textures
        )
        if (
            use_registration
            and last
            and not ownership.register_to_previous(last, not omission)
            and omission
        ):
            return None
        ownership.subtract_keyframes(last, use_registration)
        if omission and ownership.region.intersects(omission.region):
            return None
        graph, matches = ownership.pose_graph, ownership.matches
        best = max(matches.values(), key=lambda match: match.method == "plants", default=None)
        result = MappingResult(
            inference,
            registration=best.method if best else "telemetry",
            registration_error_m=best.error_m if best else None,
        )
        # One black or overexposed frame must not break the chain between its neighbours.
        is_unusable = not (is_countable or best) and last and last.has_coverage
        if is_unusable and last and ownership.footprint.intersects(make_polygon(last.outline)):
            return result

        ties = {
            index: TiePoints.from_matches(
                (graph.keyframes[index].view, view), (match.earlier, match.later), match.error_m
            )
            for index, match in matches.items()
        }
        heading, ray = copy.copy(self._heading), np.zeros(2)
        estimate = self._correct_estimate(source.estimate, heading, ownership, ties)
        if is_countable and ownership.region.area:
            ray = view.to_rays(np.array([complex(*ownership.region.centroid.coords[0])]))[0]
            area_m2 = (
                ownership.region.area * estimate.view.get_area_scale(ray) / view.get_area_scale(ray)
            )
            result = replace(result, area_m2=area_m2, counted=ownership.find_new_plants())
            estimate = estimate.add_area(area_m2, ray)
        placement = Placement(
            plane,
            estimate.view,
            estimate.sigma,
            heading.is_confirmed,
            ray,
            estimate.area_m2,
            ties,
            {},
        )
        detections = inference.detections if is_countable else None
        keyframe = _build_keyframe(source.frame_index, detections, placement)
        keyframe.is_scattered = ownership.is_scattered
        graph.transform_poses(Similarity.fit(view.get_outline(), keyframe.outline))
        relative_poses = graph.get_linked_poses()
        nearest = sorted(relative_poses.items(), key=lambda item: item[1].uncertainty_m)
        keyframe.neighbours.update(nearest[:_NEIGHBOUR_COUNT])
        # Later passes register by texture where plants are too few.
        is_sparse_photo = source.is_photo and len(inference.detections) < _SPARSE_PLANT_COUNT
        has_texture_match = any(match.method == "texture" for match in matches.values())
        if use_registration and (is_sparse_photo or has_texture_match):
            keyframe.features = textures(None)
        result = replace(result, placement=placement.to_arrays(), gsd_cm=100 * estimate.view.gsd_m)
        if is_countable:
            lat_lon = plane.to_lat_lon(keyframe.points[result.counted])
            result = replace(result, lat_lon=lat_lon, coverage=[plane.to_lat_lon(keyframe.outline)])

        self._estimate, self._heading, self._last_bgr = estimate, heading, source.bgr
        self._relative_poses, self._pose_graph, self._coverage = relative_poses, graph, None
        self._can_omit_regions = result.registration == "plants" and ownership.is_precise
        self._add_keyframe(keyframe, result.area_m2)
        return result

    def _build_graph(self, view: View) -> PoseGraph:
        frame_radius_m = view.height_m * view.telemetry.lens.half_diagonal
        radius_m = max(_COVERAGE_RADII * frame_radius_m, frame_radius_m + GEOTAG_UNCERTAINTY_M)
        nearby = self._keyframes.find_nearby(view.position, radius_m)
        if self.last_keyframe is not None:
            nearby[self.last_keyframe.index] = self.last_keyframe
        return PoseGraph(nearby, self._relative_poses)

    def _correct_estimate(
        self,
        estimate: KalmanFilter,
        heading: Heading,
        ownership: Ownership,
        ties: dict[int, TiePoints],
    ) -> KalmanFilter:
        previous, last = self._estimate, self.last_keyframe
        if previous is not None and last is not None and last.index in ties:
            similarity = ownership.matches[last.index].similarity
            return heading.correct_from_previous(previous, estimate, similarity, ties[last.index])
        matched = [ownership.pose_graph.keyframes[index] for index in ownership.matches]
        if not matched:
            heading.is_confirmed = False
            return estimate
        earlier = max(matched, key=lambda keyframe: keyframe.is_heading_confirmed)
        similarity = ownership.matches[earlier.index].similarity
        return heading.correct_from_keyframe(earlier, estimate, similarity)

    def _add_keyframe(self, keyframe: Keyframe, area_m2: float) -> None:
        self.last_keyframe = keyframe
        self._relative_poses[keyframe.index] = RelativePose(Similarity(), 0.0)
        if area_m2 or (keyframe.features and not keyframe.has_coverage):
            self._keyframes.add_keyframe(keyframe)


class _TextureCache:
    """Extracts features on demand, because extraction costs more than the rest of mapping."""

    def __init__(
        self, source: MappingInput, last: Keyframe | None, last_bgr: np.ndarray | None
    ) -> None:
        self._source, self._last, self._last_bgr = source, last, last_bgr
        self._texture: Features | None = None

    def __call__(self, keyframe: Keyframe | None) -> Features | None:
        """Return the texture of `keyframe`, or of the current frame if `keyframe` is None."""
        source = self._source
        if keyframe is None:
            view = source.estimate.view
            self._texture = self._texture or Features.from_image(source.bgr, view, source.is_photo)
            return self._texture
        if keyframe.features is None and keyframe is self._last and self._last_bgr is not None:
            keyframe.features = Features.from_image(self._last_bgr, keyframe.view, source.is_photo)
        return keyframe.features


def _build_keyframe(index: int, detections: Detections | None, placement: Placement) -> Keyframe:
    keyframe = Keyframe.from_detections(index, placement.view, detections, placement.neighbours)
    keyframe.is_heading_confirmed = placement.is_heading_confirmed
    keyframe.scale_sigma = float(placement.sigma[HEIGHT]) / placement.view.height_m
    return keyframe
