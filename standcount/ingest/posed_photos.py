"""Photos with a timestamp, pose and lens, from their tags or a log, grouped into flights."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from typing import Callable, NamedTuple, Sequence

import numpy as np

from standcount.edge.lens import Lens
from standcount.edge.link.playback import Playback
from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.mapping.view import build_rotation
from standcount.edge.pose import Pose
from standcount.ingest.photos import Photo, measure_distance_m

# Photos of one day form one flight, across battery changes. Plants differ on another day.
_MAX_GAP_S = 6 * 3600
_MAX_GAP_M = 5000


class PoseLookup(NamedTuple):
    pose: Pose | None
    pose_error: str = ""  # why there is no pose
    unix_time: float | None = None


Locator = Callable[[float], PoseLookup]  # timestamps must not decrease between calls


@dataclass(frozen=True)
class PosedPhoto:
    """`lens` and `pose` describe the upright image."""

    photo: Photo
    time: float
    unix_time: float | None
    lens: Lens | None
    pose: Pose | None
    pose_error: str  # why there is no pose

    @property
    def gsd_cm(self) -> float | None:
        return 100 * self.pose.height_m / self.lens.focal_px if self.pose and self.lens else None


def build_tagged_flights(
    photos: Sequence[Photo], settings: MappingSettings
) -> list[list[PosedPhoto]]:
    flights: list[list[PosedPhoto]] = []
    previous: Photo | None = None
    for index, photo in enumerate(sorted(photos, key=lambda photo: photo.time or math.inf)):
        if not flights or (photo.pose and previous and _is_new_flight(previous, photo)):
            flights.append([])
        previous = photo if photo.pose else previous
        previous_time = flights[-1][-1].time if flights[-1] else -math.inf
        # Keep timestamps increasing: they can have one-second resolution, or be absent.
        time = max(previous_time + (1e-3 if photo.time else 1), photo.time or index)
        pose_error = photo.pose_error or photo.lens_error
        lookup = PoseLookup(photo.pose, pose_error, photo.unix_time)
        flights[-1].append(_apply_orientation(photo, time, lookup, settings))
    return flights


def build_logged_flight(
    timed: Sequence[tuple[float, Photo]], locate: Locator, settings: MappingSettings
) -> list[PosedPhoto]:
    ordered = sorted(timed, key=lambda pair: pair[0])
    return [_apply_orientation(photo, time, locate(time), settings) for time, photo in ordered]


def lookup_log_pose(
    playback: Playback, latency_s: float, height_m: float | None, time: float
) -> PoseLookup:
    pose = playback.get_pose(time - latency_s)
    pose_error = "" if pose else playback.telemetry.explain_missing_pose(time - latency_s)
    if pose and height_m:
        pose = dataclasses.replace(pose, height_m=height_m, height_source="given")
    return PoseLookup(pose, pose_error, playback.telemetry.get_unix_time(time))


def _is_new_flight(first: Photo, second: Photo) -> bool:
    gap_s = second.time - first.time if first.time and second.time else 0
    return gap_s > _MAX_GAP_S or measure_distance_m(first, second) > _MAX_GAP_M


def _apply_orientation(
    photo: Photo, time: float, lookup: PoseLookup, settings: MappingSettings
) -> PosedPhoto:
    """Apply the EXIF orientation, which is arbitrary for a nadir camera, to the lens and pose."""
    lens, (pose, pose_error, unix_time) = photo.lens, lookup
    if lens is None or pose is None:
        return PosedPhoto(photo, time, unix_time, lens, None, pose_error)
    for _ in range(photo.quarter_turns):
        lens, pose = _rotate_lens(lens), _rotate_pose(pose, settings)
    return PosedPhoto(photo, time, unix_time, lens, pose, "")


def _rotate_lens(lens: Lens) -> Lens:
    """Return `lens` for the image rotated 90° clockwise."""
    (fx, _, cx), (_, fy, cy) = lens.matrix[:2]
    width, height = lens.size_wh
    terms = np.append(lens.distortion, np.zeros(12))[:12]
    terms[[2, 3, 8, 9, 10, 11]] = terms[[3, 2, 10, 11, 8, 9]] * (1, -1, -1, -1, 1, 1)
    matrix = np.array([[fy, 0, height - 1 - cy], [0, fx, cx], [0, 0, 1]])
    return Lens((height, width), matrix, terms[: max(len(lens.distortion), 4)])


def _rotate_pose(pose: Pose, settings: MappingSettings) -> Pose:
    """Return `pose` for the image rotated 90° clockwise, so that its left edge is the top."""
    mount = build_rotation(*np.radians(settings.mount_deg))
    quarter_turn = mount @ build_rotation(-math.pi / 2, 0, 0) @ mount.T
    matrix = build_rotation(pose.yaw, pose.pitch, pose.roll) @ quarter_turn
    rates = pose.rates_ypr
    return dataclasses.replace(
        pose,
        yaw=math.atan2(matrix[1, 0], matrix[0, 0]),
        pitch=math.asin(np.clip(-matrix[2, 0], -1, 1)),
        roll=math.atan2(matrix[2, 1], matrix[2, 2]),
        rates_ypr=rates and (rates[0], rates[2], -rates[1]),
    )
