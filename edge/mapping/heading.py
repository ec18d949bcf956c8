"""Detection and correction of a missing or grossly wrong yaw, from the image motion."""

from __future__ import annotations

import cmath
import math
from dataclasses import replace

from standcount.edge.mapping.filter.kalman_filter import KalmanFilter
from standcount.edge.mapping.filter.tie_points import TiePoints
from standcount.edge.mapping.keyframe import Keyframe
from standcount.edge.mapping.plane import Similarity, wrap_radians
from standcount.edge.mapping.pose_graph import GEOTAG_UNCERTAINTY_M
from standcount.edge.mapping.view import PlanePose, View

_GROSS_ERROR_RAD = math.radians(25)  # the Kalman filter corrects smaller errors
_DECISION_THRESHOLD, _MAX_CHI2 = 3.0, 1e6  # of the sequential test; a frame adds at most 1
_MIN_STEP_RATIO, _MAX_STEP_RATIO = 0.4, 2.5  # image displacement / GNSS displacement
_GEOTAG_NOISE_M, _GNSS_NOISE_M, _AUTOPILOT_NOISE_M = 0.6, 0.25, 0.05
_GEOTAG_TILT_NOISE_RAD, _AUTOPILOT_TILT_NOISE_RAD = 0.02, 0.005


class Heading:
    def __init__(self, is_confirmed: bool = False) -> None:
        self.is_confirmed = is_confirmed  # the image motion has agreed with the GNSS direction
        self._mount_score = 0.0  # positive if the error is in the mount, negative if in the compass

    def correct_from_previous(
        self, previous: KalmanFilter, current: KalmanFilter, transform: Similarity, ties: TiePoints
    ) -> KalmanFilter:
        """Correct the yaw of `current`, and update it with its tie points to `previous`."""
        earlier, later = self._estimate_corrections(previous.view, current.view, transform)
        pose = current.view.telemetry
        is_wrong = (
            abs(wrap_radians(pose.yaw_offset + later)) > _GROSS_ERROR_RAD and pose.pose.yaw_known
        )
        if (
            is_wrong
            and abs(wrap_radians(previous.view.telemetry.yaw_offset + earlier)) < _GROSS_ERROR_RAD
        ):
            self._mount_score = -_DECISION_THRESHOLD  # a mount cannot rotate between two frames
        is_ambiguous = is_wrong and abs(self._mount_score) < _DECISION_THRESHOLD
        if not (earlier or later or is_ambiguous):
            return current.update_state(ties, previous)[0]

        def fit_hypothesis(is_on_mount: bool) -> tuple[KalmanFilter, float]:
            start = previous.correct_yaw(earlier, is_on_mount)
            predicted = start.predict_state(current.correct_yaw(later, is_on_mount).view.telemetry)
            return predicted.update_state(ties, start)

        if not is_ambiguous:
            return fit_hypothesis(pose.is_mount_offset)[0]
        # The hypotheses agree in level flight, but predict different image motion under a tilt.
        (compass, compass_chi2), (mount, mount_chi2) = fit_hypothesis(False), fit_hypothesis(True)
        difference = min(compass_chi2, _MAX_CHI2) - min(mount_chi2, _MAX_CHI2)
        self._mount_score += max(-1.0, min(difference, 1.0))
        return mount if self._mount_score >= 0 else compass

    def correct_from_keyframe(
        self, earlier: Keyframe, current: KalmanFilter, transform: Similarity
    ) -> KalmanFilter:
        """Correct the yaw of `current`, which is registered to `earlier` but not to the last frame.

        GNSS drift since `earlier` changes the direction of the displacement. So `current` inherits
        a confirmed yaw, and an unconfirmed one is tested only on a baseline longer than the drift.
        """
        view, self.is_confirmed = current.view, earlier.is_heading_confirmed
        if self.is_confirmed:
            angle = round_yaw_error(-cmath.phase(transform.factor), view)
        else:
            is_rtk = view.telemetry.pose.rtk and earlier.view.telemetry.pose.rtk
            drift_m = 0.0 if is_rtk else GEOTAG_UNCERTAINTY_M
            _, angle = self._estimate_corrections(earlier.view, view, transform, drift_m)
        return current.correct_yaw(angle, view.telemetry.is_mount_offset)

    def _estimate_corrections(
        self, earlier: View, later: View, transform: Similarity, drift_m: float = 0.0
    ) -> tuple[float, float]:
        """Return the angle to add to each yaw. `transform` maps `earlier`'s plane to `later`'s.

        It gives the relative yaw; the direction of the image motion gives the absolute yaw.
        """
        reported = later.position - earlier.position
        observed = transform.inverse()(later.position) - earlier.position
        angle, has_moved = 0.0, abs(reported) > _compute_min_baseline_m(earlier, later) + drift_m
        if has_moved and _MIN_STEP_RATIO < abs(observed) / abs(reported) < _MAX_STEP_RATIO:
            error = cmath.phase(reported / observed)
            is_consistent = abs(error) < 2 * _GROSS_ERROR_RAD
            if not self.is_confirmed and not (is_consistent and earlier.telemetry.pose.yaw_known):
                angle, is_consistent = round_yaw_error(error, earlier), True
            self.is_confirmed = (
                is_consistent  # a confirmed yaw changes only after two disagreements
            )
        return angle, round_yaw_error(wrap_radians(angle - cmath.phase(transform.factor)), later)


def propagate_yaw(pose: PlanePose, previous: View) -> PlanePose:
    """Copy the yaw correction of `previous` to `pose`, or its yaw if `pose` has none."""
    if not pose.pose.yaw_known:
        return replace(pose, yaw_offset=wrap_radians(previous.yaw - pose.pose.yaw))
    if not (previous.telemetry.yaw_offset and previous.telemetry.pose.yaw_known):
        return pose
    return replace(
        pose,
        yaw_offset=previous.telemetry.yaw_offset,
        is_mount_offset=previous.telemetry.is_mount_offset,
    )


def _compute_min_baseline_m(earlier: View, later: View) -> float:
    """Return the shortest displacement whose direction exceeds the telemetry noise."""
    previous, pose, height_m = earlier.telemetry.pose, later.telemetry.pose, later.height_m
    tilt_noise_m = _GEOTAG_TILT_NOISE_RAD * height_m
    # The noise depends on the telemetry, not on the source kind: a pose with no velocity is a
    # geotag or a subtitle. With no recorded yaw, even a noisy estimate is useful.
    if pose.velocity_ned is None:
        return (
            _GEOTAG_NOISE_M if pose.yaw_known and not pose.rtk else _GNSS_NOISE_M
        ) + tilt_noise_m
    # With a rotated camera, tilt is compensated about the wrong axis and appears as displacement.
    tilt = abs(pose.pitch - previous.pitch) + abs(pose.roll - previous.roll)
    noise_m = _AUTOPILOT_NOISE_M + (_AUTOPILOT_TILT_NOISE_RAD + 2 * tilt) * height_m
    return min(noise_m, _GNSS_NOISE_M + tilt_noise_m)


def round_yaw_error(angle: float, view: View) -> float:
    """Round `angle` to a nearby multiple of 90 degrees, the usual error of a recorded yaw."""
    rounded = round(angle / (math.pi / 2)) * math.pi / 2
    is_near = abs(angle - rounded) < _GROSS_ERROR_RAD
    return rounded if view.telemetry.pose.yaw_known and is_near else angle
