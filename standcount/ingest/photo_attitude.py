"""The camera's attitude from the XMP of DJI, Autel, Skydio, Parrot, Sentera and senseFly."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

from standcount.edge.link.attitude import Angles, compute_carrier_angles, compute_quaternion
from standcount.ingest.tags import Tags

_AXES = ("Yaw", "Pitch", "Roll")
# In these tags, a pitch of -90 degrees is nadir.
_GIMBAL_TEMPLATES = (
    "drone:Gimbal{}Degree",  # DJI and Autel
    "drone:Camera{}Degree",  # Parrot
    "drone:CameraOrientationNED/{}",  # Skydio
)
_SENSEFLY_TAGS = ("sensefly:Heading", "sensefly:PitchAngle", "sensefly:RollAngle")
_AUTEL_MODEL = re.compile(r"X[A-Z]\d{3}")  # the Make of some is "Camera"
# Pix4D defines a Camera:Pitch of 0 as nadir, but some Autel cameras write -90. A value below these
# limits would face backwards in Pix4D's convention, so it is a gimbal angle.
_MIN_PIX4D_PITCH_DEG, _MIN_AUTEL_PIX4D_PITCH_DEG = -55, -5


class Attitude(NamedTuple):
    angles: Angles = (0.0, 0.0, 0.0)  # in the convention of `Pose`
    yaw_known: bool = False
    gimballed: bool = False


def read_attitude(tags: Tags) -> Attitude:
    """Return the tagged attitude. Without one, registration must find the yaw of a nadir view."""
    airframe = _read_angles(tags, "drone:Flight{}Degree")
    for template in _GIMBAL_TEMPLATES:
        yaw, pitch, roll = _read_angles(tags, template)
        if (yaw, pitch, roll) == (0, 0, 0) and any(airframe):  # the Mini 2 writes only zeros
            return _build_attitude(airframe[0], -90, 0, is_gimbal=True)
        if pitch is not None:
            return _build_attitude(airframe[0] if yaw is None else yaw, pitch, roll, is_gimbal=True)
    yaw, pitch, roll = _read_angles(tags, "camera:{}")
    if pitch is None:
        yaw, pitch, roll = map(tags.get_number, _SENSEFLY_TAGS)
        return _build_attitude(yaw, pitch, roll, is_gimbal=False)
    if roll and "sensefly" in tags.make:  # as OpenDroneMap reads it
        roll = -roll
    is_autel = "autel" in tags.make or _AUTEL_MODEL.match(tags.get_text("Model"))
    min_pitch = _MIN_AUTEL_PIX4D_PITCH_DEG if is_autel else _MIN_PIX4D_PITCH_DEG
    return _build_attitude(yaw, pitch, roll, is_gimbal=-180 < pitch < min_pitch)


def _read_angles(tags: Tags, template: str) -> list[float | None]:
    return [tags.get_number(template.format(axis)) for axis in _AXES]


def _build_attitude(
    yaw_deg: float | None, pitch_deg: float | None, roll_deg: float | None, is_gimbal: bool
) -> Attitude:
    yaw, pitch, roll = (math.radians(angle or 0) for angle in (yaw_deg, pitch_deg, roll_deg))
    carrier = compute_carrier_angles(compute_quaternion(yaw, pitch, roll)) if is_gimbal else None
    return Attitude(carrier or (yaw, pitch, roll), yaw_deg is not None, is_gimbal)
