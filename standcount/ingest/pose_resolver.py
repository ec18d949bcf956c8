"""Resolving the poses and lens of photos and videos from a log, subtitles or tags."""

from __future__ import annotations

import dataclasses
import logging
from functools import partial
from pathlib import Path
from typing import Sequence

import numpy as np

from standcount.edge.cameras.recorded import Video
from standcount.edge.config import load_config
from standcount.edge.errors import StandcountError
from standcount.edge.lens import Lens
from standcount.edge.link.telemetry import Telemetry
from standcount.ingest.inputs import SUBTITLES_SUFFIX, Inputs
from standcount.ingest.logs import AutopilotLog
from standcount.ingest.photo_lens import NO_FOCAL_LENGTH, convert_35mm_focal, create_lens
from standcount.ingest.photos import Photo
from standcount.ingest.posed_photos import (
    Locator,
    PosedPhoto,
    build_logged_flight,
    build_tagged_flights,
    lookup_log_pose,
)
from standcount.ingest.settings import CountSettings
from standcount.ingest.shutters import align_timestamps
from standcount.ingest.subtitles import Subtitles
from standcount.ingest.video_sync import GroundTrack, find_start

log = logging.getLogger(__name__)

LENS_FILE = "camera.yaml"
_START_UNCERTAINTY_S = 5.0
_MAX_SEARCH_S = 2 * 3600
_SEPARATE_REMEDY = "If no two images show the same plant, pass --separate."
_HEIGHT_REMEDY = "Give --height, in metres above the ground."
_TAGS_REMEDY = "Correct the tags, or give the positions in a table with --log."
_LENS_REMEDY = "Give --lens, or --gsd with --height."


class PoseResolver:
    def __init__(self, inputs: Inputs, settings: CountSettings) -> None:
        self._inputs, self._settings = inputs, settings
        self._config = load_config(settings.config)
        self.mapping = self._config.mapping
        self._lens = Lens.load(settings.lens) if settings.lens else None

    def resolve_from_tags(self, photos: Sequence[Photo]) -> list[list[PosedPhoto]]:
        heights = [photo.height_m for photo in photos if photo.height_m]
        height_m = float(np.median(heights)) if heights else None
        photos = [self._assign_lens(photo, self._lens, height_m) for photo in photos]
        if not any(photo.pose and photo.lens for photo in photos):
            first = max(photos, key=lambda photo: (bool(photo.position), photo.has_geotag))
            cause, remedy = first.pose_error or first.lens_error, _LENS_REMEDY
            if first.pose_error:
                lacks_height = first.position and not first.height_m
                remedy = _HEIGHT_REMEDY if lacks_height else _TAGS_REMEDY
            raise StandcountError(first.path, cause, f"{remedy} {_SEPARATE_REMEDY}")
        return build_tagged_flights(photos, self.mapping)

    def compute_gsd_cm(self, size_wh: tuple[int, int], height_m: float | None) -> float | None:
        """Return the GSD at `height_m` with the configured lens, for an image without a pose."""
        lens = self._select_lens(size_wh, self._lens, None)
        return 100 * height_m / lens.focal_px if lens and height_m else None

    def resolve_from_log(self, photos: Sequence[Photo], log_path: Path) -> list[PosedPhoto]:
        flight_log = AutopilotLog(log_path)
        lens = self._find_lens(log_path)
        photos = [self._assign_lens(photo, lens, self._settings.height_m) for photo in photos]
        for photo in photos:
            if photo.lens is None:
                raise StandcountError(photo.path, photo.lens_error, _LENS_REMEDY)
        timed = self._assign_timestamps(photos, flight_log)
        frames = build_logged_flight(timed, self._create_locator(flight_log), self.mapping)
        if not any(frame.pose for frame in frames):
            cause = f"the log gives no pose for any photo ({frames[0].pose_error})"
            raise StandcountError(log_path, cause, "Check the log, and --start or --time-offset.")
        return frames

    def resolve_video(self, path: Path, log_path: Path) -> tuple[Video, Locator, Lens]:
        if log_path.suffix.lower() == SUBTITLES_SUFFIX:
            return self._open_subtitled_video(path, log_path)
        flight_log = AutopilotLog(log_path)
        video = Video(path)
        lens = self._select_lens(video.size_wh, self._find_lens(log_path), self._settings.height_m)
        if lens is None:
            raise StandcountError(path, NO_FOCAL_LENGTH, _LENS_REMEDY)
        start = self._find_start(path, video, lens, flight_log)
        log.info(
            "%s begins %.2f s into %s.", path.name, start - flight_log.start_time, log_path.name
        )
        return Video(path, start), self._create_locator(flight_log), lens

    def _find_start(self, path: Path, video: Video, lens: Lens, flight_log: AutopilotLog) -> float:
        """Estimate the video's start from its motion, near the configured start if there is one."""
        start_s = self._settings.start_s
        start_s = self._config.camera.video_start_time if start_s is None else start_s
        (first, last), duration_s = flight_log.time_range, video.frame_count / video.frame_rate
        prior, earliest, latest = None, first - duration_s / 2, last
        if start_s is not None and len(self._inputs.videos) == 1:
            prior = flight_log.resolve_timestamp(start_s)
            if prior > last or (duration_s and prior + duration_s < first):
                log_s = last - flight_log.start_time
                cause = f"the video starts outside the log, which lasts {log_s:.0f} s"
                raise StandcountError(path, cause, "Check --start, or leave it out.")
            earliest, latest = prior - _START_UNCERTAINTY_S, prior + _START_UNCERTAINTY_S
            first, last = max(first, earliest), min(last, latest + (duration_s or np.inf))
        limit = first + _MAX_SEARCH_S
        track = GroundTrack(self._create_locator(flight_log), first, min(last, limit))
        start = find_start(
            video.read_frames(), lens.focal_px, track, (earliest, min(latest, limit))
        )
        if (start := start or prior) is None:
            cause = f"the video's motion fits no part of {flight_log.path.name} clearly"
            remedy = "Give one video, and --start: the first frame's time in the log, in seconds."
            raise StandcountError(path, cause, remedy)
        return start

    def _open_subtitled_video(self, path: Path, srt_path: Path) -> tuple[Video, Locator, Lens]:
        video, subtitles = Video(path), Subtitles(srt_path, self._settings.height_m)
        focal = convert_35mm_focal(subtitles.focal_35mm or 0, video.size_wh)
        lens = self._select_lens(video.size_wh, self._lens, self._settings.height_m)
        lens = lens or create_lens(video.size_wh, (focal, focal))
        if lens is None:
            raise StandcountError(srt_path, NO_FOCAL_LENGTH, _LENS_REMEDY)
        if not subtitles.has_gimbal:
            log.warning("%s has no gimbal angles: assuming a nadir camera.", srt_path)
        return video, subtitles.lookup_pose, lens

    def _create_locator(self, flight_log: AutopilotLog) -> Locator:
        link = self._config.link
        system_id = link.system_id if flight_log.path.suffix.lower() == ".tlog" else None
        playback = flight_log.create_playback(
            Telemetry(system_id, self.mapping.gimbal, link.rangefinder),
            # A config with a fixed camera overrides an FPV gimbal in the log.
            use_logged_gimbal=self.mapping.gimbal or not self._settings.config,
        )
        return partial(lookup_log_pose, playback, self.mapping.latency_s, self._settings.height_m)

    def _assign_timestamps(
        self, photos: Sequence[Photo], flight_log: AutopilotLog
    ) -> list[tuple[float, Photo]]:
        table_times = self._inputs.times
        has_table = all(photo.path in table_times for photo in photos)
        times = [table_times[photo.path][1] if has_table else photo.time for photo in photos]
        if None in times:
            if len(photos) == len(flight_log.trigger_times):  # pair them in file name order
                return list(zip(flight_log.trigger_times.tolist(), photos))
            remedy = "List each image's time in a frames.csv (image, unix_time)."
            raise StandcountError(photos[times.index(None)].path, "no timestamp", remedy)
        order = np.argsort(np.array(times, float), kind="stable")
        camera_times, offset_s = np.array(times, float)[order], self._settings.time_offset_s
        if self._settings.start_s is not None:
            offset_s = flight_log.resolve_timestamp(self._settings.start_s) - camera_times[0]
        if has_table:
            timestamps = camera_times + (offset_s or 0)
        else:
            timestamps = align_timestamps(camera_times, flight_log, offset_s)
            offset_s = float(np.median(timestamps - camera_times))
            log.info("The log's clock is %+.2f s from the camera's.", offset_s)
        return [(time, photos[index]) for time, index in zip(timestamps.tolist(), order)]

    def _find_lens(self, log_path: Path) -> Lens | None:
        lens_path = log_path.with_name(LENS_FILE)
        if self._lens or self._settings.config or not lens_path.is_file():
            return self._lens
        log.info("Using the lens in %s", lens_path)
        return Lens.load(lens_path)

    def _select_lens(
        self, size_wh: tuple[int, int], override: Lens | None, height_m: float | None
    ) -> Lens | None:
        if override is not None:
            return override.resize_to(size_wh)
        gsd_cm = self._settings.gsd_cm
        if gsd_cm and height_m:
            return create_lens(size_wh, (100 * height_m / gsd_cm,) * 2)
        return self._config.open_lens(size_wh)

    def _assign_lens(self, photo: Photo, override: Lens | None, height_m: float | None) -> Photo:
        lens = self._select_lens(photo.size_wh, override, height_m)
        return dataclasses.replace(photo, lens=lens or photo.lens)
