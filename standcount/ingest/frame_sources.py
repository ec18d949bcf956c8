"""Source frames from image files and videos."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Iterator

import numpy as np

from standcount.edge.frame import Frame
from standcount.edge.images import read_image
from standcount.edge.pipeline.prefetch import Prefetcher
from standcount.edge.pipeline.types import LazyImage, SourceFrame, SourceImage, SourceKind
from standcount.ingest.nodata import compute_border_mask
from standcount.ingest.result import SourceSummary

if TYPE_CHECKING:
    from standcount.edge.cameras.recorded import Video
    from standcount.ingest.photos import Photo
    from standcount.ingest.posed_photos import Locator, PosedPhoto

_VIDEO_PREFETCH_DEPTH = 2


@dataclass(frozen=True)
class ImageFile:
    """A picklable image reader."""

    path: Path
    measure_area: bool = False

    def __call__(self) -> SourceImage:
        return _build_image(read_image(self.path), self.measure_area)


def build_photo_frame(
    photo: Photo, name: str, gsd_cm: float | None, retain_image: bool
) -> SourceFrame:
    image = LazyImage(ImageFile(photo.path, measure_area=bool(gsd_cm)))
    return SourceFrame(
        SourceKind.PHOTO,
        name,
        image,
        path=str(photo.path),
        gsd_cm=gsd_cm,
        retain_image=retain_image,
    )


def build_posed_frame(posed: PosedPhoto, name: str) -> SourceFrame:
    return SourceFrame(
        SourceKind.PHOTO,
        name,
        LazyImage(ImageFile(posed.photo.path)),
        posed.time,
        posed.unix_time,
        str(posed.photo.path),
        posed.photo.exposure_s,
        posed.pose,
        posed.pose_error,
        posed.lens,
        posed.gsd_cm,
    )


def read_video_frames(
    video: Video, summary: SourceSummary, gsd_cm: float | None = None, locate: Locator | None = None
) -> Iterator[SourceFrame]:
    """Decode `video` on a worker thread. `locate` gives the pose at a frame's time."""
    with contextlib.closing(Prefetcher(video.read_frames(), _VIDEO_PREFETCH_DEPTH)) as prefetcher:
        for frame in iter(prefetcher.get_item, None):
            pose, pose_error, unix_time = locate(frame.time) if locate else (None, "", None)
            yield SourceFrame(
                SourceKind.VIDEO,
                f"{summary.name}#{frame.name.rpartition('#')[2]}",
                LazyImage(partial(_decode_frame, frame, bool(gsd_cm))),
                frame.time,
                unix_time,
                frame.path,
                frame.exposure_s,
                pose,
                pose_error,
                gsd_cm=gsd_cm,
            )
    summary.frames_dropped = video.dropped_count


def _decode_frame(frame: Frame, measure_area: bool) -> SourceImage:
    return _build_image(frame.load_bgr(), measure_area)


def _build_image(bgr: np.ndarray, measure_area: bool) -> SourceImage:
    """With `measure_area`, exclude the blank border of a plot that was clipped from a mosaic."""
    mask = compute_border_mask(bgr) if measure_area else None
    return SourceImage(bgr, None if mask is None else int(np.count_nonzero(mask)))
