"""Selects the fewest frames that cover all the ground and overlap enough to register.

Whether a frame is required depends on the next frame, so one frame is always pending.
"""

from __future__ import annotations

from dataclasses import dataclass

import shapely

from standcount.edge.mapping.mapper import Mapper
from standcount.edge.mapping.plane import make_polygon, wrap_radians
from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.mapping.view import PlanePose
from standcount.edge.pipeline.types import SourceFrame

_MOTION_THRESHOLD = 0.04  # frame radii that a corner must move before a frame is evaluated
_EVALUATION_TIMEOUT_S = 0.5
_MIN_REGISTRATION_OVERLAP = 0.1
_MIN_NEW_GROUND_FRACTION = 5e-4


@dataclass
class Candidate:
    index: int
    frame: SourceFrame
    plane_pose: PlanePose
    footprint: shapely.Polygon | None = None  # on the last keyframe's plane


class Scheduler:
    def __init__(self, settings: MappingSettings, mapper: Mapper) -> None:
        self._settings, self._mapper = settings, mapper
        self._last_evaluated: PlanePose | None = None
        self._lost_m2 = 0.0  # covered only by frames skipped since the last inference
        self._uncountable_streak = 0
        self._last_footprint = self._coverage = shapely.Polygon()

    def exceeds_motion_threshold(self, plane_pose: PlanePose) -> bool:
        """Compare `plane_pose` with the last one that passed, without polygon operations."""
        last = self._last_evaluated
        if last is not None and 0 <= plane_pose.time - last.time < _EVALUATION_TIMEOUT_S:
            pose, radius = plane_pose.pose, plane_pose.lens.half_diagonal
            tilt = abs(pose.pitch - last.pose.pitch) + abs(pose.roll - last.pose.roll)
            climb_m = abs(pose.height_m - last.pose.height_m)
            shift_m = abs(plane_pose.position - last.position) + climb_m * radius
            rotation = abs(wrap_radians(pose.yaw - last.pose.yaw))
            if (shift_m / pose.height_m + tilt) / radius + rotation < _MOTION_THRESHOLD:
                return False
        self._last_evaluated = plane_pose
        return True

    def is_isolated(self, candidate: Candidate) -> bool:
        """Return whether `candidate` overlaps the last keyframe too little to be replaced."""
        return self._measure_overlap(candidate) < _MIN_REGISTRATION_OVERLAP

    def is_required(self, pending: Candidate, following: Candidate) -> bool:
        footprint, last = self._get_footprint(pending), self._mapper.last_keyframe
        self._lost_m2 += (footprint - self._get_footprint(following) - self._coverage).area
        if self._uncountable_streak and last:  # retry periodically, even in a hover
            elapsed_s = pending.plane_pose.time - last.view.telemetry.time
            if not 0 <= elapsed_s < _EVALUATION_TIMEOUT_S:
                return True
        return (
            self._lost_m2 > self._settings.edge_loss * footprint.area
            or self._measure_overlap(following) < self._settings.min_overlap
        )

    def has_new_ground(self, candidate: Candidate) -> bool:
        footprint = self._get_footprint(candidate)
        return (footprint - self._coverage).area > _MIN_NEW_GROUND_FRACTION * footprint.area

    def update_coverage(self, index: int, is_counted: bool, pending: Candidate | None) -> None:
        """Account for mapped frame `index`, and invalidate the footprint of `pending`."""
        last = self._mapper.last_keyframe
        self._uncountable_streak = 0 if is_counted else self._uncountable_streak + 1
        if last is None or last.index != index:
            return
        self._last_footprint, self._coverage = make_polygon(last.outline), self._mapper.coverage
        self._lost_m2 = 0.0
        if self._uncountable_streak > 2:  # overlapping frames would be uncountable too
            self._coverage |= self._last_footprint
        if pending is not None:
            pending.footprint = None

    def _measure_overlap(self, candidate: Candidate) -> float:
        footprint, last = self._get_footprint(candidate), self._last_footprint
        return (footprint & last).area / max(footprint.area, last.area)

    def _get_footprint(self, candidate: Candidate) -> shapely.Polygon:
        if candidate.footprint is None:
            candidate.footprint = make_polygon(
                self._mapper.predict_view(candidate.plane_pose).get_outline()
            )
        return candidate.footprint
