"""Pose checks that run before decoding. Each returns the reason for rejection, or ""."""

from __future__ import annotations

import math

import numpy as np

from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.mapping.view import CORRECTION_SIZE, PlanePose, View
from standcount.edge.pose import Pose

_MAX_LATITUDE = 89.9  # at a pole, north has no direction
_MAX_HEIGHT_M = 10_000.0
_MAX_SPEED = 1_000.0  # in m/s or rad/s
_MAX_VIEW_ANGLE_DEG = 80.0  # off nadir, at the image's corners


def check_pose(pose: Pose | None) -> str:
    if pose is None:
        return "there is no valid position or attitude for it"
    if not (abs(pose.lat) < _MAX_LATITUDE and abs(pose.lon) <= 360) or pose.lat == pose.lon == 0:
        return "its position is not valid"
    motion = sum(map(abs, (*(pose.velocity_ned or ()), *(pose.rates_ypr or ()))))
    angles = pose.yaw + pose.pitch + pose.roll
    if not (math.isfinite(angles) and abs(pose.height_m) < _MAX_HEIGHT_M and motion < _MAX_SPEED):
        return "its height, attitude or speed is not valid"
    return ""


def check_view_geometry(plane_pose: PlanePose, settings: MappingSettings) -> str:
    pose = plane_pose.pose
    if pose.height_m < settings.min_height_m:
        return f"at {pose.height_m:.1f} m it is below mapping.min_height_m"
    corner_deg = math.degrees(math.atan(plane_pose.lens.half_diagonal))
    limit_deg = min(settings.max_tilt_deg, _MAX_VIEW_ANGLE_DEG - corner_deg)
    tilt_bound_deg = math.degrees(abs(pose.pitch) + abs(pose.roll))
    if tilt_bound_deg + abs(plane_pose.mount_deg[1]) + abs(plane_pose.mount_deg[2]) > limit_deg:
        tilt_deg = View(plane_pose, np.zeros(CORRECTION_SIZE)).tilt_deg
        if tilt_deg > limit_deg:
            return f"it looks {tilt_deg:.0f}° from straight down; the limit is {limit_deg:.0f}°"
    return ""
