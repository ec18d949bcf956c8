"""Conversions between MAVLink's rotations and the angles of a `Pose`.

scipy's `Rotation` is slow to import, and warns of gimbal lock when the camera faces the horizon.
"""

from __future__ import annotations

import math
from typing import Sequence, Tuple

Angles = Tuple[float, float, float]  # yaw, pitch, roll


def compute_quaternion(yaw: float, pitch: float, roll: float) -> list[float]:
    """Return the rotation as (w, x, y, z)."""
    cy, cp, cr = (math.cos(angle / 2) for angle in (yaw, pitch, roll))
    sy, sp, sr = (math.sin(angle / 2) for angle in (yaw, pitch, roll))
    return [
        cr * cp * cy + sr * sp * sy,
        sr * cp * cy - cr * sp * sy,
        cr * sp * cy + sr * cp * sy,
        cr * cp * sy - sr * sp * cy,
    ]


def compute_carrier_angles(camera: Sequence[float]) -> Angles | None:
    """Convert the quaternion of a camera that faces forward when unrotated; None if invalid."""
    w, x, y, z = camera
    w, x, y, z = w - y, x - z, y + w, z + x  # pitches up by 90 degrees, and doubles `norm`
    norm = w * w + x * x + y * y + z * z
    if not 1 < norm < 4:  # unset, or NaN
        return None
    return (
        math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z),
        math.asin(max(-1.0, min(1.0, 2 * (w * y - z * x) / norm))),
        math.atan2(2 * (w * x + y * z), w * w - x * x - y * y + z * z),
    )


def compute_camera_quaternion(yaw: float, pitch: float, roll: float) -> list[float]:
    """Return the (w, x, y, z) that `compute_carrier_angles` converts to these angles."""
    w, x, y, z = (math.sqrt(0.5) * part for part in compute_quaternion(yaw, pitch, roll))
    return [w + y, x + z, y - w, z - x]  # pitches down by 90 degrees


def compute_angle_rates(pitch: float, roll: float, body_rates: Sequence[float]) -> Angles:
    """Return the yaw, pitch and roll rates for `body_rates` about forward, right and down."""
    p, q, r = body_rates
    yaw_rate = (q * math.sin(roll) + r * math.cos(roll)) / max(math.cos(pitch), 0.01)
    return yaw_rate, q * math.cos(roll) - r * math.sin(roll), p + yaw_rate * math.sin(pitch)
