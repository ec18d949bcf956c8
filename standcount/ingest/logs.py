"""One interface to .tlog, .bin and .ulg logs: poses by time, and camera trigger times."""

from __future__ import annotations

import contextlib
import io
from collections import defaultdict
from pathlib import Path
from typing import Iterator

import numpy as np

from standcount.edge.errors import StandcountError
from standcount.edge.link.dialect import Message
from standcount.edge.link.playback import Playback
from standcount.edge.link.telemetry import MESSAGES, Telemetry
from standcount.edge.link.tlog import MAX_TLOG_BYTES, read_tlog
from standcount.edge.pose import Pose
from standcount.ingest.inputs import detect_log_format
from standcount.ingest.track import Track

_TRIGGER_MESSAGES = ("CAMERA_FEEDBACK", "CAMERA_TRIGGER", "CAMERA_IMAGE_CAPTURED")
_REMEDY = "Give the .tlog, .bin or .ulg of the flight that took the images."


class AutopilotLog:
    """Timestamps are the record times of a tlog, or the GNSS times of an on-board log."""

    def __init__(self, path: Path) -> None:
        self.path = path
        file_format = detect_log_format(path)
        if file_format is None:
            cause = "not an ArduPilot or PX4 log" if path.stat().st_size else "the file is empty"
            raise StandcountError(path, cause, _REMEDY)
        self._track = None if file_format == "tlog" else _read_track(path, file_format)
        triggers: dict[tuple[str, int, int], list[float]] = defaultdict(list)
        times = []
        for time, message in self.read_messages():
            if message.get_type() in _TRIGGER_MESSAGES:
                route = message.get_type(), message.get_srcSystem(), message.get_srcComponent()
                triggers[route].append(time)
            elif message.get_type() == "GLOBAL_POSITION_INT" and (message.lat or message.lon):
                times.append(time)
        if not times:
            raise StandcountError(path, "the log has no GNSS position with attitude", _REMEDY)
        self.time_range = min(times), max(times)  # first and last position timestamps
        self.start_time = next(self.read_messages())[0]
        # One exposure can be reported by all three message types, and by several senders.
        self.trigger_times = np.unique(max(triggers.values(), key=len, default=[]))

    def read_messages(self) -> Iterator[tuple[float, Message]]:
        if self._track is None:
            return read_tlog(self.path, {*MESSAGES, *_TRIGGER_MESSAGES})
        return self._track.read_messages()

    def create_playback(
        self, telemetry: Telemetry | None = None, use_logged_gimbal: bool = True
    ) -> Playback:
        """`use_logged_gimbal` puts the camera on the gimbal that an on-board log records."""
        if self._track is not None and use_logged_gimbal:
            return _TrackPlayback(self._track, telemetry or Telemetry())
        return Playback(self.read_messages(), telemetry or Telemetry())

    def resolve_timestamp(self, start_s: float) -> float:
        """Return `start_s`, a timestamp or seconds from the log's start, as a log timestamp."""
        return start_s if abs(start_s) > 1e8 else self.start_time + start_s


class _TrackPlayback(Playback):
    """PX4 logs the gimbal only at each photo, which is too seldom for `Telemetry`."""

    def __init__(self, track: Track, telemetry: Telemetry) -> None:
        super().__init__(track.read_messages(), telemetry)
        self._track = track

    def get_pose(self, timestamp: float) -> Pose | None:
        pose = super().get_pose(timestamp)
        return pose and self._track.apply_gimbal(pose, timestamp)


def _read_track(path: Path, file_format: str) -> Track:
    if path.stat().st_size > MAX_TLOG_BYTES:
        cause = f"the file is past the limit of {MAX_TLOG_BYTES >> 30} GiB for an autopilot's log"
        raise StandcountError(path, cause, "Trim the log to one flight.")
    if file_format == "ulog":
        from standcount.ingest.ulog import read_ulog as read
    else:
        from standcount.ingest.dataflash import read_dataflash as read
    library_output = io.StringIO()  # both libraries print a line for each corrupt record
    try:
        with contextlib.redirect_stdout(library_output), contextlib.redirect_stderr(library_output):
            return read(path)
    except Exception as error:  # corrupt input raises arbitrary exception types
        cause = f"the log is damaged ({type(error).__name__}: {error})"
        raise StandcountError(path, cause, "Copy the log from the autopilot again.") from error
