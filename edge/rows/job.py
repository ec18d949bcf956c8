"""Runs guidance over images, a video or a camera."""

from __future__ import annotations

import os
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Generator

from standcount.edge.errors import StandcountError
from standcount.edge.frame import Frame
from standcount.edge.images import IMAGE_SUFFIXES, find_files, read_image
from standcount.edge.rows.guidance import Guidance, Guide
from standcount.edge.rows.overlay import draw_overlay, open_overlay_video, write_overlay_image
from standcount.edge.rows.settings import GuidanceSettings

if TYPE_CHECKING:
    from standcount.edge.cameras.settings import CameraSettings
    from standcount.edge.detection.detector import Detector
    from standcount.edge.rows.guidance import LensSource

    Result = tuple[Guidance, StandcountError | None]

_DEFAULT_FRAME_RATE = 30.0


def follow_rows(
    source: str,
    detector: Detector | None,
    settings: GuidanceSettings | None = None,
    lens: LensSource = None,
    camera: CameraSettings | None = None,
    overlay_directory: Path | None = None,
) -> Generator[Result, None, None]:
    """Yield the guidance for each frame of `source`, with the error if the frame is unreadable."""
    path, guide = Path(source).expanduser(), Guide(detector, settings, lens)
    if os.path.isdir(path) or path.suffix.lower() in IMAGE_SUFFIXES:
        return _process_images(path, guide, overlay_directory)
    return _process_camera(source, camera, guide, overlay_directory)


def _process_images(path: Path, guide: Guide, output: Path | None) -> Generator[Result, None, None]:
    files = [file for file in find_files([path]) if not file.name.endswith(".rows.jpg")]
    if not files:
        raise StandcountError(path, "no images were found", "Give images, a video or a camera.")
    directory = path if path.is_dir() else path.parent
    for file in files:
        frame = Frame(file.relative_to(directory).as_posix(), 0.0, partial(read_image, file))
        guidance, error = _process_frame(guide, frame, None)
        if output and not error:
            overlay = draw_overlay(frame.load_bgr(), guidance)
            write_overlay_image(output / f"{frame.name}.rows.jpg", overlay)
        yield guidance, error


def _process_camera(
    source: str, settings: CameraSettings | None, guide: Guide, output: Path | None
) -> Generator[Result, None, None]:
    from standcount.edge.cameras import open_camera

    with ExitStack() as stack:
        camera, write_frame = stack.enter_context(closing(open_camera(source, settings))), None
        if output:
            path = output / f"{'camera' if camera.is_live else Path(source).stem}.rows.mp4"
            frame_rate = getattr(camera, "frame_rate", _DEFAULT_FRAME_RATE)
            write_frame = stack.enter_context(open_overlay_video(path, frame_rate, camera.size_wh))
        for frame in camera.read_frames():
            if frame is None:  # a camera timeout must invalidate the previous line
                yield Guidance(""), None
                continue
            guidance, error = _process_frame(guide, frame, frame.time)
            if write_frame and not error:
                write_frame(draw_overlay(frame.load_bgr(), guidance))
            yield guidance, error


def _process_frame(guide: Guide, frame: Frame, time_s: float | None) -> Result:
    try:
        frame.load_bgr()
    except StandcountError as error:
        return Guidance(frame.name), error
    return guide.find(frame.load_bgr(), time_s, frame.name), None
