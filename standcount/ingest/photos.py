"""A photo's camera, pose, timestamp and lens, from its EXIF and XMP tags."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

import numpy as np

from standcount.edge.geodesy import compute_metres_per_degree, wrap_degrees
from standcount.edge.lens import Lens
from standcount.edge.pose import Pose
from standcount.ingest.photo_attitude import read_attitude
from standcount.ingest.photo_lens import NO_FOCAL_LENGTH, UnknownLensError, read_lens
from standcount.ingest.tags import PARSE_ERROR_KEY, Tags

NO_POSITION = "the photo has no GPS position"
_QUARTER_TURNS = {3: 2, 6: 1, 8: 3}  # by EXIF orientation: clockwise, from stored to upright
_MIRRORED_ORIENTATIONS = (2, 4, 5, 7)
_MAX_TILT = math.radians(35)
_DJI_RTK_FIXED = 50
_MAX_RTK_ERROR_M = 0.1
_DECIMAL_POSITION_TAGS = (
    (("table:latitude",), ("table:longitude",)),  # from a geotag table
    (("drone:GpsLatitude",), ("drone:GpsLongitude", "drone:GpsLongtitude")),
    (("drone:Latitude",), ("drone:Longitude", "drone:Longtitude")),
    (("sensefly:Latitude",), ("sensefly:Longitude",)),
)
_HEIGHT_TAGS = (
    "table:height_agl",
    "drone:RelativeAltitude",
    "sensefly:Height",
    "camera:AboveGroundAltitude",
)


class Camera(NamedTuple):
    """Identifies one sensor and lens. A payload can have several under one `body`."""

    body: tuple[str, ...]  # make, model and serial number
    sensor: tuple[object, ...]


@dataclass(frozen=True)
class Photo:
    """`size_wh`, `lens` and `pose` describe the image as stored, before any EXIF rotation."""

    path: Path
    size_wh: tuple[int, int]
    quarter_turns: int
    camera: Camera
    band: str  # what the image shows instead of red, green and blue; else empty
    time: float | None  # the camera's clock, read as UTC unless the photo names its zone
    unix_time: float | None  # set only if the tags determine UTC
    exposure_s: float | None
    lens: Lens | None
    lens_error: str  # why there is no lens
    position: tuple[float, float] | None
    height_m: float | None
    pose: Pose | None
    pose_error: str  # why there is no pose

    @property
    def gsd_cm(self) -> float | None:
        """The side of the centre pixel's ground area. An oblique view has no single scale."""
        cos_tilt = math.cos(self.pose.pitch) * math.cos(self.pose.roll) if self.pose else 1.0
        if not (self.height_m and self.lens) or cos_tilt < math.cos(_MAX_TILT):
            return None
        return 100 * self.height_m / self.lens.focal_px / cos_tilt**1.5

    @property
    def has_geotag(self) -> bool:
        """Whether the photo has a position, even an incomplete one."""
        return not self.pose_error.startswith(NO_POSITION)


def parse_photo(path: Path, tags: Tags, height_m: float | None = None) -> Photo:
    """Build a Photo from `tags`. `height_m`, above the ground, overrides the tagged height."""
    (position, position_error), attitude = _read_position(tags), read_attitude(tags)
    height = tags.get_number(*_HEIGHT_TAGS) if height_m is None else height_m
    orientation = int(tags.get_number("Orientation") or 1)
    pose, pose_error = None, ""
    if position is None:
        pose_error = position_error
    elif height is None:
        pose_error = "the photo has no height above the ground (GPS altitude is not one)"
    elif height <= 0:
        pose_error = f"height above take-off must be > 0, got {height:g} m"
    elif orientation in _MIRRORED_ORIENTATIONS:
        pose_error = f"EXIF Orientation {orientation} mirrors the photo"
    else:
        error_m = tags.get_number("table:horizontal_accuracy", "camera:GPSXYAccuracy") or 0
        pose = Pose(
            *position,
            height,
            *attitude.angles,
            height_source="relative" if height_m is None else "given",
            altitude_m=_read_altitude_m(tags),
            rtk=tags.get_number("drone:RtkFlag") == _DJI_RTK_FIXED
            or 0 < error_m < _MAX_RTK_ERROR_M,
            gimballed=attitude.gimballed,
            yaw_known=attitude.yaw_known,
        )
    if pose_error and PARSE_ERROR_KEY in tags.values:
        pose_error += f", and {tags.get_text(PARSE_ERROR_KEY)}"
    try:
        lens, lens_error = read_lens(tags), NO_FOCAL_LENGTH
    except UnknownLensError as error:
        lens, lens_error = None, str(error)
    time, unix_time = _read_timestamps(tags)
    return Photo(
        path,
        tags.size_wh,
        _QUARTER_TURNS.get(orientation, 0),
        _identify_camera(tags),
        _describe_band(tags),
        time,
        unix_time,
        tags.get_number("ExposureTime"),
        lens,
        "" if lens else lens_error,
        position,
        height if height is not None and height > 0 else None,
        pose,
        pose_error,
    )


def measure_distance_m(first: Photo, second: Photo) -> float:
    assert first.position and second.position
    offset = wrap_degrees(np.subtract(second.position, first.position))
    return math.hypot(*offset * compute_metres_per_degree(first.position[0]))


def _identify_camera(tags: Tags) -> Camera:
    body = tuple(map(tags.get_text, ("Make", "Model", "BodySerialNumber")))
    names = map(tags.get_text, ("drone:ImageSource", "camera:BandName", "camera:RigCameraIndex"))
    return Camera(body, (*names, tags.get_number("FocalLength"), *sorted(tags.size_wh)))


def _describe_band(tags: Tags) -> str:
    names = tags.get_text("camera:BandName")
    if names and not re.search("rgb|red.*green.*blue|blue.*green.*red", names.lower()):
        return names[:40]
    if tags.get_text("drone:ImageSource").lower() == "infraredcamera":
        return "thermal"
    return "a single band" if tags.is_monochrome else ""


def _read_position(tags: Tags) -> tuple[tuple[float, float] | None, str]:
    """Return the latitude and longitude, or None and the cause."""
    for lat_names, lon_names in _DECIMAL_POSITION_TAGS:  # first, as EXIF rounds an RTK position
        if position := _check_position(tags.get_number(*lat_names), tags.get_number(*lon_names)):
            return position, ""
    position = _check_position(*(_read_degrees(tags, name) for name in ("Latitude", "Longitude")))
    if position is None or tags.get_text("GPSStatus") == "V":  # void: the fix was lost
        return None, NO_POSITION
    signed, missing = [], []
    for degrees, name, letters in zip(position, ("Latitude", "Longitude"), ("NS", "EW")):
        letter = tags.get_text(f"GPS{name}Ref")[:1].upper()
        signed.append(-abs(degrees) if letter == letters[1] else degrees)
        if letter not in tuple(letters) and degrees > 0:
            missing.append(f"GPS{name}Ref ({letters[0]} or {letters[1]})")
    if missing:
        return None, f"the hemisphere is unknown: the photo has no {' and no '.join(missing)}"
    return (signed[0], signed[1]), ""


def _check_position(lat: float | None, lon: float | None) -> tuple[float, float] | None:
    if lat is None or lon is None or not (lat or lon):
        return None
    return (lat, lon) if abs(lat) <= 90 and abs(lon) <= 180 else None


def _read_degrees(tags: Tags, coordinate: str) -> float | None:
    parts = tags.get_numbers(f"GPS{coordinate}")[:3]
    magnitude = sum(abs(part) / 60**index for index, part in enumerate(parts))
    return (-magnitude if min(parts) < 0 else magnitude) if parts else None


def _read_altitude_m(tags: Tags) -> float | None:
    altitude = tags.get_number("GPSAltitude")
    if altitude is not None and tags.get_number("GPSAltitudeRef") in (1, ord("1")):
        return -altitude
    return tags.get_number("sensefly:AltitudeAMSL", "GPSAltitude", "drone:AbsoluteAltitude")


def _read_timestamps(tags: Tags) -> tuple[float | None, float | None]:
    text = tags.get_text("DateTimeOriginal") or tags.get_text("DateTimeDigitized")
    zone = tags.get_text("OffsetTimeOriginal")
    zoned_time = parse_time(text + zone, "%Y:%m:%d %H:%M:%S%z")
    time = zoned_time or parse_time(text, "%Y:%m:%d %H:%M:%S")
    fraction = tags.get_text("SubsecTimeOriginal")
    if time is not None and fraction.isascii() and fraction.isdigit():
        time += float(f"0.{fraction}")
    day = parse_time(tags.get_text("GPSDateStamp"), "%Y:%m:%d")
    clock = tags.get_numbers("GPSTimeStamp")
    utc = parse_time(tags.get_text("sensefly:UTCTime")[:19], "%Y-%m-%dT%H:%M:%S")
    if utc is None and day is not None and len(clock) == 3 and max(map(abs, clock)) <= 60:
        utc = day + 3600 * clock[0] + 60 * clock[1] + clock[2]
    return time or utc, utc or (time if zoned_time else None)


def parse_time(text: str, time_format: str) -> float | None:
    if not text:  # strptime's first call takes milliseconds
        return None
    try:
        parsed = datetime.strptime(text, time_format)
    except ValueError:
        return None
    return parsed.replace(tzinfo=parsed.tzinfo or timezone.utc).timestamp()
