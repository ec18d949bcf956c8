"""Decides when a flight starts and ends, and whether it resumes an interrupted one."""

from __future__ import annotations

import time

from standcount.edge.daemon import resume
from standcount.edge.daemon.frame_source import Capture
from standcount.edge.daemon.resources import Resources

_AUTOPILOT_TIMEOUT_S = 3.0  # for the autopilot's clock, which a restart needs to find its flight


class FlightBoundaries:
    def __init__(self, resources: Resources) -> None:
        self._resources, self._triggers = resources, resources.link.camera.triggers
        config = resources.config
        self._start_mode = config.flight.start or ("always" if config.guidance.enabled else "armed")
        self._unfinished = None
        if config.flight.resume_within_s and not config.guidance.enabled:
            self._unfinished = resume.find_unfinished_flight(resources.out, resources.header)
        self._was_armed = self._series_stopped = False
        self._first_capture_time: float | None = None

    @property
    def is_paused(self) -> bool:
        """Whether the capture commands have stopped. Thread-safe."""
        return self._start_mode == "capture" and not self._triggers.is_running

    def assign_trigger(self, capture: Capture) -> None:
        """Match `capture` with the capture commands. Call this once per frame, in order."""
        triggers, timestamp = self._triggers, capture.frame.time
        self._first_capture_time = self._first_capture_time or time.monotonic()
        self._restart_series(capture)
        was_running = triggers.is_running
        capture.trigger = triggers.match_frame(timestamp)
        capture.is_commanded = capture.trigger is not None or triggers.is_commanded(timestamp)
        self._series_stopped = was_running and not (triggers.is_running or capture.trigger)

    def should_process(self, capture: Capture) -> bool:
        if self._start_mode == "capture":
            return capture.trigger is not None or self._triggers.is_running
        if self._start_mode == "armed":  # a recording with no heartbeat is assumed to be a flight
            return not self._resources.is_link_live if capture.armed is None else capture.armed
        has_timed_out = time.monotonic() > (self._first_capture_time or 0) + _AUTOPILOT_TIMEOUT_S
        is_clock_missing = self._resources.is_link_live and capture.uptime_s is None
        return has_timed_out or not is_clock_missing or self._unfinished is None

    def has_landed(self, armed: bool | None) -> bool:
        """A survey stops capturing between its lines, so in the air only disarming ends it."""
        disarmed, self._was_armed = self._was_armed and armed is False, bool(armed)
        stopped, self._series_stopped = self._series_stopped, False
        if self._start_mode == "capture":
            return disarmed or (stopped and not armed)
        landed = self._start_mode == "armed" and armed is False
        if landed and self._resources.is_live:  # the interrupted flight has ended too
            self._unfinished = None
        return landed

    def pop_unfinished_flight(self) -> resume.UnfinishedFlight | None:
        unfinished, self._unfinished = self._unfinished, None
        return unfinished

    def _restart_series(self, capture: Capture) -> None:
        """Restore interval capture after a restart; the autopilot sends its command once."""
        unfinished = self._unfinished
        if unfinished is None or not capture.armed or self._triggers.interval_s is not None:
            return
        interval_s = unfinished.last_values.get("capture_interval_s")
        if isinstance(interval_s, float) and unfinished.get_elapsed_s(capture, self._resources):
            self._triggers.start_schedule(capture.frame.time, interval_s, 0)
