"""Aligns frame times with the telemetry's clock when only one of the two is a recording."""

from __future__ import annotations

import logging
import threading
import time
from typing import Generator, Iterable, Iterator

from standcount.edge.frame import Frame
from standcount.edge.link.playback import Playback
from standcount.edge.link.telemetry import Telemetry

TICK_S = 0.2
_GNSS_TIME_TIMEOUT_S = 2.5
_MAX_PAUSE_S = 60.0  # a longer gap is a clock step, or time on the ground
_MAX_CLOCK_DIFFERENCE_S = 86_400.0

log = logging.getLogger(__name__)


def pace_recording(frames: Iterable[Frame | None], stop: threading.Event) -> Iterator[Frame | None]:
    """Yield every frame at the recording's frame rate."""
    due_time, previous_time = time.monotonic(), None
    for frame in filter(None, frames):
        pause_s = 0.0 if previous_time is None else frame.time - previous_time
        due_time, previous_time = due_time + (pause_s if pause_s < _MAX_PAUSE_S else 0), frame.time
        yield from _wait_until(due_time, stop)
        yield frame


def align_to_live_link(
    frames: Iterable[Frame | None], telemetry: Telemetry, wait: bool, stop: threading.Event
) -> Iterator[Frame | None]:
    """Yield recorded `frames` on the clock of live `telemetry`, such as a simulator's.

    If the autopilot's UTC matches the recording's, each frame keeps its time. Otherwise the
    recording starts now. With `wait`, it starts after the autopilot's first heartbeat.
    """
    offset_s = None
    for frame in filter(None, frames):
        if offset_s is None:
            offset_s = yield from _find_clock_offset(frame.time, telemetry, wait, stop)
        frame.time += offset_s
        if frame.time > time.monotonic() - 1:  # a live camera would drop an older frame
            yield from _wait_until(frame.time, stop)
            yield frame


def align_to_playback(frames: Iterable[Frame | None], playback: Playback) -> Iterator[Frame | None]:
    """Yield live `frames` on the clock of `playback`, from its start until its end."""
    offset_s = None
    for frame in frames:
        if frame is not None:
            if offset_s is None:
                offset_s = (playback.start_time or 0.0) - frame.time
            frame.time += offset_s
            if playback.has_ended_before(frame.time):
                return
        yield frame


def _find_clock_offset(
    first_time: float, telemetry: Telemetry, wait: bool, stop: threading.Event
) -> Generator[None, None, float]:
    if wait:
        log.info("Waiting for an autopilot")
    deadline = time.monotonic() + _GNSS_TIME_TIMEOUT_S
    while True:
        now = time.monotonic()
        unix_time = telemetry.get_unix_time(now)
        if unix_time is not None and abs(unix_time - first_time) < _MAX_CLOCK_DIFFERENCE_S:
            return now - unix_time
        if wait and telemetry.component_id is None:
            deadline = now + _GNSS_TIME_TIMEOUT_S
        if unix_time is not None or now > deadline or stop.is_set():
            return now - first_time
        time.sleep(0.05)
        yield None


def _wait_until(due_time: float, stop: threading.Event) -> Iterator[None]:
    while (remaining_s := due_time - time.monotonic()) > 0 and not stop.is_set():
        time.sleep(min(remaining_s, TICK_S))
        if remaining_s > TICK_S:
            yield None
