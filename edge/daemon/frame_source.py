"""Joins camera frames with telemetry, and decodes them ahead of the main loop."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass, field
from typing import Callable, Iterable, Iterator

from standcount.edge.daemon.pacing import TICK_S
from standcount.edge.errors import StandcountError
from standcount.edge.frame import Frame
from standcount.edge.link.playback import Playback
from standcount.edge.link.reports import Geotag
from standcount.edge.link.series import MAX_GAP_S
from standcount.edge.link.telemetry import Telemetry
from standcount.edge.pipeline.prefetch import LiveBuffer, Prefetcher
from standcount.edge.pipeline.types import LazyImage, SourceFrame, SourceKind
from standcount.edge.pose import Pose

_POSE_TIMEOUT_S = 0.4  # for the telemetry sample that follows a frame
_LINK_TIMEOUT_S = 2.0


@dataclass
class Capture:
    """A camera frame with the vehicle's state at its exposure."""

    frame: Frame
    pose: Pose | None
    pose_error: str  # why `pose` is None
    armed: bool | None
    uptime_s: float | None  # of the autopilot
    unix_time: float | None
    timings_ms: dict[str, float] = field(default_factory=dict)  # of the prefetch stages
    trigger: str | None = None  # "single" or "interval", if the frame answers a capture command
    is_commanded: bool = False  # capture commands are active, so only triggers are geotagged

    def to_geotag(self) -> Geotag:
        return Geotag(self.frame.name, self.pose, self.uptime_s, self.unix_time)

    def to_source_frame(self) -> SourceFrame:
        return SourceFrame(
            SourceKind.CAMERA,
            self.frame.name,
            LazyImage.from_frame(self.frame),
            self.frame.time,
            self.unix_time,
            self.frame.path,
            self.frame.exposure_s,
            self.pose,
            self.pose_error,
            timings_ms=self.timings_ms,
        )


class FrameSource:
    """With a `backlog`, at most that many frames are queued, and the oldest is dropped."""

    def __init__(
        self,
        frames: Iterator[Frame | None],
        telemetry: Telemetry,
        playback: Playback | None,
        latency_s: float,
        should_decode: Callable[[Capture], bool],
        backlog: int | None,
        wait_for_pose: bool,
    ) -> None:
        self._telemetry, self._playback, self._latency_s = telemetry, playback, latency_s
        self._should_decode, self._wait_for_pose = should_decode, wait_for_pose
        self._buffer: LiveBuffer[Frame] | None = LiveBuffer(frames, backlog) if backlog else None
        source: Iterable[Frame | None] = self._buffer or frames
        captures = (self._build_capture(frame) if frame else None for frame in source)
        self._captures = Prefetcher(captures, 1)

    @property
    def dropped_count(self) -> int:
        return self._buffer.dropped_count if self._buffer else 0

    def get_capture(self) -> Capture | None:
        """Return None for a heartbeat. Raise queue.Empty on timeout, StopIteration at the end."""
        return self._captures.get_item(TICK_S)

    def close(self) -> None:
        if self._buffer:
            self._buffer.close()
        self._captures.close()

    def _build_capture(self, frame: Frame) -> Capture:
        telemetry, timestamp = self._telemetry, frame.time - self._latency_s
        if self._playback is not None:
            self._playback.advance_to(timestamp)
        elif self._wait_for_pose:
            self._wait_for_telemetry(timestamp)
        pose = telemetry.get_pose(timestamp)
        capture = Capture(
            frame,
            pose,
            "" if pose else telemetry.explain_missing_pose(timestamp),
            telemetry.is_armed_at(timestamp),
            telemetry.get_uptime(timestamp),
            telemetry.get_unix_time(timestamp),
        )
        if self._should_decode(capture):
            start_time = time.perf_counter()
            with contextlib.suppress(StandcountError):  # the job reports the error
                frame.load_bgr()
            capture.timings_ms["decode"] = 1e3 * (time.perf_counter() - start_time)
        return capture

    def _wait_for_telemetry(self, timestamp: float) -> None:
        """Wait up to `MAX_GAP_S`, or `_POSE_TIMEOUT_S` if a pose can be extrapolated."""
        telemetry, start_time = self._telemetry, min(timestamp, time.monotonic())
        while telemetry.last_received_at > timestamp - _LINK_TIMEOUT_S:
            elapsed_s = time.monotonic() - start_time
            if telemetry.has_samples_until(timestamp) or elapsed_s > MAX_GAP_S:
                return
            if elapsed_s > _POSE_TIMEOUT_S and telemetry.get_pose(timestamp):
                return
            time.sleep(0.01)
