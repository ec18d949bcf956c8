"""Chooses among the cameras whose photos share a directory, so that no view is counted twice."""

from __future__ import annotations

import bisect
import math
import statistics
from collections import defaultdict
from typing import Sequence

from standcount.edge.detection.countability import MAX_ENLARGEMENT
from standcount.edge.model import ModelInfo
from standcount.ingest.photos import Camera, Photo, measure_distance_m

_MAX_TRIGGER_GAP_S = 1.0  # EXIF times are often whole seconds
_MAX_TRIGGER_GAP_M = 0.5
_MIN_PAIRED_FRACTION = 0.8


def find_unusable_photos(photos: Sequence[Photo], model: ModelInfo) -> dict[int, str]:
    """Return, by index in `photos`, why the tags alone show that a photo cannot be counted."""
    has_gimbal_pitch = {photo.camera for photo in photos if photo.pose and photo.pose.gimballed}
    reasons = {}
    for index, photo in enumerate(photos):
        pose = photo.pose
        if photo.band and model.needs_colour:
            reasons[index] = (
                f"it has no colour ({photo.band}), and this model needs colour pictures"
            )
        elif pose and pose.yaw_known and not pose.gimballed and photo.camera in has_gimbal_pitch:
            reasons[index] = "it faces the horizon: this camera's pitch is -90° for straight down"
    return reasons


def find_duplicate_views(photos: Sequence[Photo], model: ModelInfo) -> dict[int, str]:
    """Return, by index in `photos`, a reason for each photo that a better camera took too."""
    by_camera: dict[Camera, list[int]] = defaultdict(list)
    for index, photo in enumerate(photos):
        if photo.time and photo.position:
            by_camera[photo.camera].append(index)
    ranked = sorted(
        by_camera.values(), key=lambda indices: _rank_camera([photos[i] for i in indices], model)
    )
    reasons: dict[int, str] = {}
    kept: list[Photo] = []
    for indices in ranked:
        times = [photo.time or 0 for photo in kept]
        pairs = {index: _find_simultaneous(photos[index], kept, times) for index in indices}
        paired = {index: other for index, other in pairs.items() if other}
        if len(paired) >= _MIN_PAIRED_FRACTION * len(indices):
            for index, other in paired.items():
                reasons[index] = f"another camera took {other.path.name} at the same moment"
        kept += [photos[index] for index in indices if index not in reasons]
        kept.sort(key=lambda photo: photo.time or 0)
    return reasons


def split_concurrent_cameras(photos: Sequence[Photo]) -> list[list[Photo]]:
    """Split `photos` by camera body if their times interleave, as they are not on one track."""
    bodies = [photo.camera.body for photo in sorted(photos, key=lambda photo: photo.time or 0)]
    distinct = list(dict.fromkeys(bodies))
    if sum(a != b for a, b in zip(bodies, bodies[1:])) <= len(distinct):
        return [list(photos)]
    return [[photo for photo in photos if photo.camera.body == body] for body in distinct]


def _rank_camera(photos: Sequence[Photo], model: ModelInfo) -> tuple[float, ...]:
    """Sort first the camera with the widest view that resolves plants, else the finest one."""
    lenses = [photo.lens for photo in photos if photo.lens]
    if not lenses:
        return math.inf, -math.prod(photos[0].size_wh)
    focal_px = statistics.median(lens.focal_px for lens in lenses)
    gsd_cm = statistics.median([photo.gsd_cm for photo in photos if photo.gsd_cm] or [0])
    if 0 < gsd_cm <= MAX_ENLARGEMENT * (model.gsd_cm or math.inf):
        return 0, -round(math.prod(photos[0].size_wh) / focal_px**2, 2), -focal_px
    return 1, -focal_px


def _find_simultaneous(photo: Photo, others: list[Photo], times: list[float]) -> Photo | None:
    """Return the photo of `others`, which are sorted by `times`, with the same trigger."""
    time = photo.time or 0
    start = bisect.bisect_left(times, time - _MAX_TRIGGER_GAP_S)
    stop = bisect.bisect_right(times, time + _MAX_TRIGGER_GAP_S)
    nearby = (o for o in others[start:stop] if measure_distance_m(photo, o) <= _MAX_TRIGGER_GAP_M)
    return next(nearby, None)
