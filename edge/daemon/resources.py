"""The resources that all flights share: the camera, the detector, the link and the telemetry."""

from __future__ import annotations

import contextlib
import importlib
import math
import os
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Iterator

import numpy as np

from standcount.edge.cameras import Camera, open_camera
from standcount.edge.config import Config
from standcount.edge.daemon import pacing
from standcount.edge.detection.detector import Detector
from standcount.edge.errors import StandcountError
from standcount.edge.frame import Frame
from standcount.edge.link.camera import RECORDED_MESSAGES, Optics
from standcount.edge.link.dialect import Message
from standcount.edge.link.link import Link
from standcount.edge.link.playback import Playback
from standcount.edge.link.settings import DEFAULT_ADDRESS
from standcount.edge.link.telemetry import MESSAGES, Telemetry
from standcount.edge.link.tlog import read_tlog
from standcount.edge.link.transports import is_recording
from standcount.edge.records import FlightHeader

if TYPE_CHECKING:
    from standcount.edge.rows.guidance import Guide

_MIN_UNIX_TIME = 1e8  # a frame time below this counts from the start of a video


class Resources:
    """Opens what `config` names. `camera` and `detector` override it; `detector` is not closed."""

    def __init__(
        self, config: Config, camera: Camera | None = None, detector: Detector | None = None
    ) -> None:
        self.config, self.out = config, Path(config.log.out)
        _check_writable(self.out)
        with contextlib.ExitStack() as exit_stack:
            self.camera = camera or open_camera(_get_camera_source(config), config.camera)
            exit_stack.callback(self.camera.close)
            self.lens = config.open_lens(self.camera.size_wh)
            if self.lens is None and not config.guidance.enabled:
                remedy = "Give --lens FILE, or focal_mm and pixel_um under [lens] in the config."
                raise StandcountError("lens", "neither lens.file nor lens.focal_mm is set", remedy)
            self._open_link()
            exit_stack.callback(self.link.close)
            self.detector = detector or exit_stack.enter_context(
                contextlib.closing(Detector(config.detector))
            )
            self._exit_stack = exit_stack.pop_all()
        self.header = FlightHeader(
            "guidance" if config.guidance.enabled else "daemon",
            tuple(self.detector.classes),
            {**self.detector.info.to_dict(), "backend": self.detector.backend.name},
            None if self.lens is None else self.lens.to_dict(),
            config.to_dict(),
        )

    def read_frames(self, realtime: bool, stop: threading.Event) -> Iterator[Frame | None]:
        """Return the camera's frames, on the telemetry's clock."""
        frames = self.camera.read_frames()
        if self.camera.is_live:
            return pacing.align_to_playback(frames, self.playback) if self.playback else frames
        if self.is_link_live:
            wait = not self.config.guidance.enabled
            return pacing.align_to_live_link(frames, self.telemetry, wait, stop)
        frames = map(self._check_clock, frames)
        return pacing.pace_recording(frames, stop) if realtime else frames

    def create_guide(self) -> Guide:
        from standcount.edge.rows.guidance import Guide

        return Guide(self.detector, self.config.guidance, self.lens)

    def warm_up(self) -> None:
        """Run the slow imports and the back end's first inference before take-off."""
        if self.config.guidance.enabled:
            self.create_guide()
            return
        importlib.import_module("standcount.edge.pipeline.registration_mapper")
        if self.is_live:
            self.detector.detect(np.zeros((*self.camera.size_wh[::-1], 3), np.uint8))

    def close(self) -> None:
        self._exit_stack.close()

    def _open_link(self) -> None:
        config, address = self.config, self.config.link.mavlink
        if address is None and self.camera.is_live:
            address = DEFAULT_ADDRESS
        if address is None and not config.guidance.enabled:
            remedy = "Give its telemetry log with --mavlink, or use `standcount count`."
            raise StandcountError(config.camera.source, "a recording contains no poses", remedy)
        tlog = Path(address) if address is not None and is_recording(address) else None
        self.is_link_live = address is not None and tlog is None
        self.is_live = self.camera.is_live or self.is_link_live
        self.recording = (
            None if self.is_live else _compute_fingerprint(config.camera.source, address)
        )

        gimbal, budget = config.mapping.gimbal, config.link.budget_bytes_s
        self.telemetry = Telemetry(config.link.system_id, gimbal, config.link.rangefinder)
        optics = Optics(
            self.camera.size_wh, config.lens.focal_mm or math.nan, config.lens.pixel_um or math.nan
        )
        # Three values take 90 bytes. Guidance uses the whole budget; counting shares it.
        period_s = (
            max(130 / (budget - 40), 0.1) if config.guidance.enabled else max(300 / budget, 1)
        )
        live_address = address if self.is_link_live else None
        self.link = Link(config.link, self.telemetry, live_address, optics, gimbal, period_s)
        self.playback = None
        if tlog is not None:
            messages = read_tlog(tlog, MESSAGES | RECORDED_MESSAGES)
            self.playback = Playback(messages, self.telemetry, self._replay_message)

    def _replay_message(self, message: Message, timestamp: float) -> None:
        self.link.relay.add_message(message, timestamp)
        if self.config.flight.start == "capture":
            self.link.replay_message(message, timestamp)

    def _check_clock(self, frame: Frame | None) -> Frame | None:
        start = None if self.playback is None else self.playback.start_time
        if frame and frame.path is None and start and frame.time < _MIN_UNIX_TIME < start:
            if self.config.guidance.enabled:  # guidance needs no pose
                return frame
            raise StandcountError(
                self.config.camera.source,
                "camera.video_start_time is not set for this video",
                f"Give that unix time with --video-start; the telemetry log begins at {start:.2f}.",
            )
        return frame


def _get_camera_source(config: Config) -> str:
    if config.camera.source is None:
        remedy = "Give --camera, or `source` under [camera] in the config."
        raise StandcountError("camera", "camera.source is not set", remedy)
    return config.camera.source


def _check_writable(out: Path) -> None:
    """Reject an unwritable `out`. A full disk is accepted, as counting continues without a log."""
    nearest = next(path for path in (out, *out.resolve().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        cause = f"{nearest} is not a writable directory"
        raise StandcountError(out, cause, "Give another with --out.")


def _compute_fingerprint(*files: str | None) -> str:
    """Identify the recording in `files` by path, size and modification time."""
    paths = [Path(file).resolve() for file in files if file is not None and os.path.exists(file)]
    return ";".join(f"{path}:{path.stat().st_size}:{path.stat().st_mtime_ns}" for path in paths)
