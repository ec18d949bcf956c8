"""The camera's position and orientation at a frame's timestamp."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Pose:
    """Angles are radians, applied yaw, pitch, roll in north-east-down axes.

    They describe the camera's carrier: with all three at zero (and no mount angles) the camera
    looks straight down and the image top points north. For a fixed camera they are the
    airframe's; a gimbal's or a photo's nadir pitch of -90 degrees is converted to this form.
    """

    lat: float
    lon: float
    height_m: float  # above the ground, according to `height_source`
    yaw: float
    pitch: float
    roll: float
    height_source: str = "relative"  # "rangefinder", "relative" (to take-off) or "given"
    altitude_m: float | None = None  # above sea level; never used as a height
    velocity_ned: tuple[float, float, float] | None = None  # m/s
    rates_ypr: tuple[float, float, float] | None = None  # rad/s
    rtk: bool = False
    gimballed: bool = False
    yaw_known: bool = True  # plain EXIF has no heading
