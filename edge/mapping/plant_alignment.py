"""Aligns a keyframe's plants with this frame's, where height and sway displace them."""

from __future__ import annotations

import math

import numpy as np
import shapely

from standcount.edge.mapping.keyframe import Keyframe, RelativePose
from standcount.edge.mapping.plant_selection import PlantWarp
from standcount.edge.mapping.registration.association import Scatter
from standcount.edge.mapping.registration.soft_matcher import ShiftPrior, SoftMatch, SoftMatcher
from standcount.edge.mapping.registration.warp import Match
from standcount.edge.mapping.view import View

# In plant widths. A rigid match drops its outliers, so its residuals understate a large scatter.
_MAX_RIGID_RESIDUAL, _MAX_RIGID_PARALLAX, _MAX_RIGID_SCATTER = 0.12, 0.06, 0.16
_PLANT_HEIGHT_M, _PLANT_HEIGHT_SIGMA_M, _MEASURED_HEIGHT_SIGMA_M = 0.15, 0.15, 0.06
_MATCH_SIGMA_M, _POSE_SIGMA_M = 0.02, 0.05  # errors of the predicted position of the plants
# Of a registration against the next best shift. A wide search can miss the true shift.
_MIN_LOG_ODDS, _LOG_ODDS_PER_M = 0.5, 30.0


class PlantAligner:
    """Holds a warp for each registered keyframe whose plants disagree with this frame's."""

    def __init__(
        self, view: View, points: np.ndarray, region: shapely.Geometry, plant_m: float
    ) -> None:
        self.warps: dict[int, PlantWarp] = {}
        self._view, self._plant_m = view, plant_m
        self._matcher = SoftMatcher(points, region, plant_m, view.height_m)
        self._registrations: dict[int, SoftMatch] = {}
        self._plant_height_m: float | None = None  # above the plane that texture registers

    def register_plants(self, keyframe: Keyframe, prior: RelativePose) -> Match | None:
        """Return a registration near `prior`, if one is much more probable than all others."""
        soft = self._match_from_pose(keyframe, prior)
        if soft is None or soft.log_odds < _MIN_LOG_ODDS + _LOG_ODDS_PER_M * prior.uncertainty_m:
            return None
        self._registrations[keyframe.index] = soft
        return soft.match

    def align_from_match(self, keyframe: Keyframe, match: Match) -> None:
        soft = self._registrations.get(keyframe.index)
        baseline = match.similarity(keyframe.view.position) - self._view.position
        if match.method == "texture":
            soft = self._match_above_ground(keyframe, match, baseline)
        elif soft is None:
            soft = self._refit_rigid_match(keyframe, match, _get_direction(baseline))
        min_scatter_m = _MAX_RIGID_SCATTER * self._plant_m if match.method == "plants" else 0.0
        if soft is not None and soft.scatter.max_m > min_scatter_m:
            self.warps[keyframe.index] = PlantWarp(soft.match, soft.scatter)

    def estimate_warp(
        self, keyframe: Keyframe, match: Match | None, pose: RelativePose
    ) -> PlantWarp:
        """Return a warp for a keyframe that has none, from the scatter of those in `warps`."""
        soft = None if match else self._match_from_pose(keyframe, pose)
        if soft is not None:
            return PlantWarp(soft.match, soft.scatter)
        predict, parallax = match or pose.similarity, self._build_pose_prior(keyframe, pose).mean
        scatter_m = max(warp.scatter.max_m for warp in self.warps.values())
        scatter = Scatter(1, *[math.hypot(scatter_m, _POSE_SIGMA_M)] * 2)
        return PlantWarp(lambda points: predict(points) + parallax, scatter)

    def _refit_rigid_match(
        self, keyframe: Keyframe, match: Match, axis: complex
    ) -> SoftMatch | None:
        """Return None if the residuals show neither sway nor parallax along `axis`."""
        residuals = (match.later - match(match.earlier)) / (axis * self._plant_m)
        degrees_of_freedom = max(len(residuals) - 5, 1)
        along, across = (
            part @ part / degrees_of_freedom for part in (residuals.real, residuals.imag)
        )
        if along < _MAX_RIGID_RESIDUAL**2 and along - across < _MAX_RIGID_PARALLAX**2:
            return None
        prior = ShiftPrior(0j, Scatter(axis, _MATCH_SIGMA_M, _MATCH_SIGMA_M))
        return self._matcher.match_points(keyframe.points, match, prior)

    def _match_from_pose(self, keyframe: Keyframe, pose: RelativePose) -> SoftMatch | None:
        prior = self._build_pose_prior(keyframe, pose)
        return self._matcher.match_points(keyframe.points, pose.similarity, prior)

    def _build_pose_prior(self, keyframe: Keyframe, pose: RelativePose) -> ShiftPrior:
        baseline = pose.similarity(keyframe.view.position) - self._view.position
        parallax = baseline * (self._plant_height_m or 0.0) / self._view.height_m
        sigma_m = _POSE_SIGMA_M + pose.uncertainty_m
        return ShiftPrior(parallax, Scatter(_get_direction(baseline), sigma_m, sigma_m))

    def _match_above_ground(
        self, keyframe: Keyframe, match: Match, baseline: complex
    ) -> SoftMatch | None:
        """Search along `baseline` for the parallax between the plants and the ground."""
        height_m, sigma_m = _PLANT_HEIGHT_M, _PLANT_HEIGHT_SIGMA_M
        if self._plant_height_m is not None:
            height_m, sigma_m = self._plant_height_m, _MEASURED_HEIGHT_SIGMA_M
        gradient = baseline / self._view.height_m  # parallax per metre of plant height
        along_m = math.hypot(abs(gradient) * sigma_m, _MATCH_SIGMA_M)
        scatter = Scatter(_get_direction(baseline), along_m, _MATCH_SIGMA_M)
        soft = self._matcher.match_points(
            keyframe.points, match, ShiftPrior(gradient * height_m, scatter)
        )
        if soft is None:
            return None
        parallax = complex((soft.match.later - match(soft.match.earlier)).mean())
        if self._plant_height_m is None and along_m > 1.25 * _MATCH_SIGMA_M:
            self._plant_height_m = (parallax / gradient).real
        return soft


def _get_direction(baseline: complex) -> complex:
    return baseline / abs(baseline) if baseline else 1 + 0j
