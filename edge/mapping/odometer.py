"""Dead reckoning: integrates the reported velocity and detects jumps in the GNSS position."""

from __future__ import annotations

import math
from dataclasses import replace

from standcount.edge.lens import Lens
from standcount.edge.mapping.plane import LocalPlane
from standcount.edge.mapping.view import PlanePose
from standcount.edge.pose import Pose

UNKNOWN_TRAVEL_M2 = 1e4  # variance of a step with no usable velocity
_SMOOTHING_S, _MAX_ACCELERATION_S, _MAX_STEP_S = 0.1, 0.8, 1e3
_JERK_SIGMA, _VELOCITY_CHANGE_SIGMA = 0.1, 0.15  # error terms of the trapezoidal integration
_JUMP_M, _JUMP_SIGMAS = 0.4, 5
_MAX_CONSECUTIVE_JUMPS = 4  # interpolation spreads one jump over a few frames


class Odometer:
    def __init__(self, plane: LocalPlane, mount_deg: tuple[float, float, float]) -> None:
        self.plane, self._mount_deg = plane, mount_deg
        self._last: PlanePose | None = None
        self._jump_count = 0

    def resume_from(self, last: PlanePose) -> None:
        pose = replace(last.pose, velocity_ned=None)
        self._last = replace(last, restart_count=last.restart_count + 1, pose=pose)

    def integrate_pose(self, time: float, pose: Pose, lens: Lens) -> PlanePose:
        """Project `pose` onto the plane, and integrate the motion since the previous call."""
        position = complex(self.plane.to_points(pose.lat, pose.lon))
        new, last = PlanePose(time, pose, position, lens, self._mount_deg), self._last
        self._last = new
        if last is None:
            return new
        step_s, change = min(abs(time - last.time), _MAX_STEP_S), new.velocity - last.velocity
        travel = step_s * (last.velocity + new.velocity) / 2
        variance = (_JERK_SIGMA * step_s**3 + _VELOCITY_CHANGE_SIGMA * step_s * abs(change)) ** 2
        residual = position - last.position - travel
        is_jump = abs(residual) > _JUMP_M + _JUMP_SIGMAS * math.sqrt(variance)
        self._jump_count = self._jump_count + 1 if is_jump else 0
        # Some sources report an unknown velocity as zero.
        if not (last.velocity and new.velocity) or self._jump_count > _MAX_CONSECUTIVE_JUMPS:
            variance, is_jump = UNKNOWN_TRAVEL_M2, False
        elif 0 < step_s < _MAX_ACCELERATION_S:
            # The reported velocity is quantised, so its derivative is low-pass filtered.
            weight = min(step_s / _SMOOTHING_S, 1)
            new.acceleration = last.acceleration + weight * (change / step_s - last.acceleration)
        new.travel, new.travel_variance = last.travel + travel, last.travel_variance + variance
        new.jumps, new.restart_count = last.jumps + residual * is_jump, last.restart_count
        return new
