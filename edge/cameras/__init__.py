"""One interface to every frame source, live or recorded."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Callable, Iterator, Protocol

from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.errors import StandcountError

if TYPE_CHECKING:
    from standcount.edge.cameras.device import Device
    from standcount.edge.frame import Frame


class Camera(Protocol):
    is_live: bool
    size_wh: tuple[int, int]
    dropped_count: int  # number of frames captured but never yielded

    def read_frames(self) -> Iterator[Frame | None]:
        """Yield frames in time order. An idle live camera yields None four times per second."""

    def limit_exposure(self, speed_m_s: float, gsd_cm: float) -> None:
        """Cap the exposure so that motion blur stays within `max_blur_px`. Thread-safe."""

    def close(self) -> None:
        """End the iteration over frames. Thread-safe."""


def open_camera(source: str, settings: CameraSettings | None = None) -> Camera:
    """Open `aravis:`, `gentl:`, a V4L2 device, a GStreamer pipeline, a video or a frames.csv."""
    from standcount.edge.cameras.live import LiveCamera
    from standcount.edge.cameras.recorded import FrameTable, Video

    settings = settings or CameraSettings()
    if connect := _select_driver(source, settings):
        return LiveCamera(source, connect, settings)
    path = Path(source).expanduser()
    if path.is_dir() and (path / "frames.csv").is_file():
        path /= "frames.csv"
    if path.is_file():
        is_table = path.suffix.lower() in (".csv", ".tsv", ".txt")
        return FrameTable(path) if is_table else Video(path, settings.video_start_time)
    remedy = "Give aravis:, gentl:, /dev/videoN, a GStreamer pipeline, a video or a frames.csv."
    raise StandcountError(source, "camera.source is neither a file nor a camera", remedy)


def is_live_source(source: str) -> bool:
    return _select_driver(source, CameraSettings()) is not None


def _select_driver(source: str, settings: CameraSettings) -> Callable[[], Device] | None:
    from standcount.edge.cameras import aravis, gentl, opencv

    scheme, colon, address = source.partition(":")
    if colon and scheme.lower() == "aravis":
        return partial(aravis.AravisDevice, address, settings)
    if colon and scheme.lower() == "gentl":
        return partial(gentl.GenTLDevice, address, settings)
    is_device = os.path.exists(source) and Path(source).is_char_device()
    if source.isdecimal() or source.startswith(("/dev/video", "/dev/v4l/")) or is_device:
        path = f"/dev/video{source}" if source.isdecimal() else source
        return partial(opencv.V4L2Device, path, settings)
    if "!" in source and not os.path.exists(source):
        return partial(opencv.PipelineDevice, source, settings)
    return None
