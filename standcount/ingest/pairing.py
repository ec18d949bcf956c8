"""Grouping photos by flight, and matching photos and videos to logs."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from standcount.edge.errors import StandcountError
from standcount.ingest.cameras import split_concurrent_cameras
from standcount.ingest.inputs import SUBTITLES_SUFFIX, Inputs
from standcount.ingest.photos import Photo


@dataclass(frozen=True)
class PhotoGroup:
    photos: list[Photo]
    log_path: Path | None = None
    is_geotagged: bool = False
    pose_error: StandcountError | None = None  # why photos that may overlap have no poses


def group_photos(inputs: Inputs, separate: bool) -> list[PhotoGroup]:
    if separate:
        return [PhotoGroup(inputs.photos)] if inputs.photos else []
    by_table: dict[Path | None, list[Photo]] = defaultdict(list)
    for photo in inputs.photos:
        by_table[inputs.times.get(photo.path, (None,))[0]].append(photo)
    unlisted = by_table.pop(None, [])
    groups = [
        _create_group(photos, _find_logs(inputs, table), table)
        for table, photos in by_table.items()
        if table
    ]
    if unlisted and inputs.named_logs and not groups and not inputs.videos:
        return [_create_group(unlisted, inputs.named_logs, unlisted[0].path)]
    # A photo taken before the first GNSS fix still belongs to its camera's flight.
    cameras = {photo.camera for photo in unlisted if photo.has_geotag}
    tagged = [photo for photo in unlisted if photo.camera in cameras]
    untagged = [photo for photo in unlisted if photo.camera not in cameras]
    if tagged:
        groups += [PhotoGroup(each, is_geotagged=True) for each in split_concurrent_cameras(tagged)]
    if untagged:
        path = untagged[0].path
        logs = [] if groups or inputs.videos else _find_logs(inputs, path)
        groups.append(_create_group(untagged, logs, path) if logs else PhotoGroup(untagged))
    return groups


def find_video_log(inputs: Inputs, video: Path) -> Path | None:
    sidecars = (
        video.with_suffix(suffix) for suffix in (SUBTITLES_SUFFIX.upper(), SUBTITLES_SUFFIX)
    )
    subtitles = [] if inputs.named_logs else [path for path in sidecars if path.is_file()]
    logs = subtitles[:1] or _find_logs(inputs, video)
    if len(logs) > 1:
        raise _create_log_error(video, logs)
    return logs[0] if logs else None


def _find_logs(inputs: Inputs, file: Path) -> list[Path]:
    """Return the named logs, or else the logs in the nearest ancestor directory of `file`."""
    if len(inputs.named_logs) == 1:
        return inputs.named_logs
    logs = inputs.named_logs or inputs.discovered_logs
    nearest = ([log for log in logs if log.parent == directory] for directory in file.parents)
    return next(filter(None, nearest), inputs.named_logs)


def _create_group(photos: list[Photo], logs: list[Path], subject: Path) -> PhotoGroup:
    if len(logs) == 1:
        return PhotoGroup(photos, logs[0])
    if not logs and any(photo.has_geotag for photo in photos):
        return PhotoGroup(photos, is_geotagged=True)
    return PhotoGroup(photos, pose_error=_create_log_error(subject, logs))


def _create_log_error(subject: Path, logs: list[Path]) -> StandcountError:
    cause = f"{len(logs)} logs match this input" if logs else "no log gives poses for this input"
    remedy = "Name one with --log. If no two images show the same plant, pass --separate."
    return StandcountError(subject, cause, remedy)
