"""The daemon's main loop: frame dispatch, idle handling and shutdown."""

from __future__ import annotations

import logging
import math
import queue
import threading
import time
import traceback
from typing import Any

from standcount.edge import watchdog
from standcount.edge.daemon import resume
from standcount.edge.daemon.active_flight import ActiveFlight
from standcount.edge.daemon.flight_boundaries import FlightBoundaries
from standcount.edge.daemon.frame_source import Capture, FrameSource
from standcount.edge.daemon.resources import Resources
from standcount.edge.daemon.totals import RunTotals
from standcount.edge.errors import StandcountError
from standcount.edge.link import reports
from standcount.edge.link.dialect import mavlink
from standcount.edge.link.send_queue import Priority

_COUNTING_BACKLOG = 6  # frames; at 29 a second, enough to span one inference
_FLUSH_TIMEOUT_S = 0.45  # after which pending frames are flushed
_CAMERA_TIMEOUT_S = 2.0
_LINK_TIMEOUT_S = 3.0
_WATCHDOG_PERIOD_S = 0.25
_LANDED_TIMEOUT_S, _EXIT_TIMEOUT_S = 2.5, 1.2  # for closing a live flight's log

log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, resources: Resources, stop: threading.Event, realtime: bool = False) -> None:
        self._resources, self._stop, self._realtime = resources, stop, realtime
        self._is_guiding = resources.config.guidance.enabled
        self._boundaries = FlightBoundaries(resources)
        self._flight: ActiveFlight | None = None
        self._last_report: reports.Report | None = None
        self._totals = RunTotals(resources.header.classes)
        self._uptime_s: float | None = None
        self._watchdog_time = -math.inf
        self._last_frame_time = time.monotonic()
        self._pose_error = ""  # why the last frame had no pose

    def run(self) -> dict[str, Any]:
        """Run until the input ends or `stop` is set, and return the totals of all flights."""
        resources = self._resources
        resources.warm_up()
        resources.link.start(self._get_report)
        backlog = 1 if self._is_guiding else _COUNTING_BACKLOG
        self._source = FrameSource(
            resources.read_frames(self._realtime, self._stop),
            resources.telemetry,
            resources.playback,
            resources.config.mapping.latency_s,
            self._should_decode_frame,
            backlog if resources.is_live else None,
            wait_for_pose=resources.is_link_live and not self._is_guiding,
        )
        try:
            watchdog.notify_ready()
            log.info("Ready")
            self._last_frame_time = time.monotonic()
            while not self._stop.is_set() and self._run_iteration():
                pass
            watchdog.notify_stopping()
            self._end_flight("stopped" if self._stop.is_set() else "finished")
            self._flush_send_queue()
        except Exception as error:
            self._handle_fault(error)
        finally:
            resources.camera.close()
            self._source.close()
        return self._totals.to_dict()

    def _run_iteration(self) -> bool:
        if self._resources.link.error is not None:
            raise self._resources.link.error
        try:
            capture = self._source.get_capture()
        except queue.Empty:  # no heartbeat from the source, so the watchdog is not notified
            self._handle_idle()
            return True
        except StopIteration:
            return False
        if capture is None:
            self._handle_idle()
        else:
            self._handle_capture(capture)
        self._resources.link.record_progress(self._uptime_s)
        if time.monotonic() - self._watchdog_time >= _WATCHDOG_PERIOD_S:
            self._watchdog_time = time.monotonic()
            watchdog.notify_watchdog()
        return True

    def _handle_capture(self, capture: Capture) -> None:
        resources, boundaries, timestamp = self._resources, self._boundaries, capture.frame.time
        self._uptime_s, self._pose_error = capture.uptime_s, capture.pose_error
        resources.link.relay.frame_time = timestamp
        if not resources.is_live and capture.unix_time is None and resources.playback is not None:
            capture.unix_time = timestamp
        pose = capture.pose
        if pose and pose.velocity_ned and resources.lens:
            gsd_cm = 100 * max(pose.height_m, 1) / resources.lens.focal_px
            resources.camera.limit_exposure(math.hypot(*pose.velocity_ned[:2]), gsd_cm)

        boundaries.assign_trigger(capture)
        if boundaries.has_landed(capture.armed):
            self._end_flight("landed")
        should_process = boundaries.should_process(capture)
        if should_process and self._flight is None:
            self._start_flight(capture)
        flight = self._flight
        is_new = flight is not None and flight.stamp_capture(capture)
        if capture.trigger is not None:
            resources.link.send_geotag(capture.to_geotag(), timestamp)
        if flight is None:
            self._totals.frames_outside_flights += 1
        elif is_new:
            if should_process:
                flight.process_capture(capture)
            if not should_process or boundaries.is_paused:
                flight.job.flush_frames()
            self._update_status(flight, 0.0)
        self._last_frame_time = time.monotonic()

    def _handle_idle(self) -> None:
        resources, now = self._resources, time.monotonic()
        if not resources.is_live:  # a replay must not depend on the speed of this computer
            return
        idle_s = now - self._last_frame_time
        if resources.is_link_live:
            for _ in range(resources.link.camera.triggers.expire_triggers(now)):
                resources.link.send_geotag(reports.Geotag("", None, self._uptime_s, None))
        flight = self._flight
        if flight is None:
            return
        if idle_s > _FLUSH_TIMEOUT_S:
            flight.job.flush_frames()
        self._update_status(flight, idle_s)
        is_camera_lost = idle_s > _CAMERA_TIMEOUT_S and resources.is_link_live
        if is_camera_lost and self._boundaries.has_landed(resources.telemetry.is_armed_at(now)):
            self._end_flight("landed")

    def _update_status(self, flight: ActiveFlight, idle_s: float) -> None:
        resources = self._resources
        flight.update_status(self._get_dropped_count(), idle_s)
        if self._has_camera_timed_out(idle_s):
            flight.send_warning("Camera gives no pictures: not counting", idle_s)
        link_age_s = time.monotonic() - resources.telemetry.last_received_at
        if resources.is_link_live and _LINK_TIMEOUT_S < link_age_s < math.inf:
            flight.send_warning("Autopilot link lost: ground is left unseen", idle_s)

    def _has_camera_timed_out(self, idle_s: float) -> bool:
        frame_s = 1 / (self._resources.config.camera.frame_rate or math.inf)
        return self._resources.camera.is_live and idle_s > max(_CAMERA_TIMEOUT_S, 2 * frame_s)

    def _get_dropped_count(self) -> int:
        return self._source.dropped_count + self._resources.camera.dropped_count

    def _start_flight(self, capture: Capture) -> None:
        unfinished = self._boundaries.pop_unfinished_flight()
        self._flight = ActiveFlight(self._resources, capture, self._get_dropped_count(), unfinished)
        watchdog.notify_status(f"Logging to {self._flight.writer.directory}")

    def _end_flight(self, reason: str) -> None:
        flight = self._flight
        if flight is None:
            return
        if reason != "fault":
            flight.job.flush_frames()
            flight.update_status(self._get_dropped_count())
        self._last_report = None if self._is_guiding else flight.job.get_report()
        self._flight = None
        self._resources.link.send_report()
        timeout_s = _EXIT_TIMEOUT_S if reason in resume.INTERRUPTION_REASONS else _LANDED_TIMEOUT_S
        log_error = None
        try:
            flight.close(reason, timeout_s if self._resources.is_live else None)
        except StandcountError as error:
            log.error("%s", error)
            self._resources.link.send_status_text("The flight's log is not fully saved")
            log_error = str(error)
        self._totals.add_flight(flight.writer.directory, flight.get_totals(), log_error)
        watchdog.notify_status("Waiting for a flight")

    def _flush_send_queue(self) -> None:
        """Send the geotags that a replay has queued beyond the link's budget, then the total."""
        link = self._resources.link
        if not self._resources.is_live and link.count_pending_geotags() and not self._stop.is_set():
            log.info("Sending %d geotags within the radio budget", link.count_pending_geotags())
            link.drain_queue(Priority.GEOTAG, self._stop.is_set)
            link.send_report()
        deadline = time.monotonic() + (0.3 if self._stop.is_set() else 3.0)
        link.drain_queue(None, lambda: time.monotonic() > deadline)

    def _handle_fault(self, error: Exception) -> None:
        """Save the log and raise. systemd then starts a new daemon, which resumes the flight."""
        link = self._resources.link
        if not isinstance(error, StandcountError):
            log.error("Unexpected error", exc_info=error)
        link.send_status_text("Standcount failed: not counting", mavlink.MAV_SEVERITY_CRITICAL)
        if self._flight is not None:
            self._flight.writer.write_note("fault", traceback=traceback.format_exc())
        self._end_flight("fault")
        deadline = time.monotonic() + 1.1
        link.drain_queue(Priority.WARNING, lambda: time.monotonic() > deadline)
        if isinstance(error, StandcountError):
            raise error
        location = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{location.name} raised {type(error).__name__}: {error}"
        remedy = "The log is kept. Restart the daemon to resume the flight."
        raise StandcountError("daemon", cause, remedy) from error

    def _should_decode_frame(self, capture: Capture) -> bool:
        flight = None if self._boundaries.is_paused else self._flight
        return flight is not None and flight.should_decode_frame(capture)

    def _get_report(self) -> reports.Report | None:
        flight = self._flight
        if flight is not None:
            return flight.job.get_report()
        if self._is_guiding:
            return reports.NO_LINE
        report = self._last_report or reports.Report({}, "Standcount: ready")
        if self._has_camera_timed_out(time.monotonic() - self._last_frame_time):
            return report._replace(text="Standcount not ready: no pictures")
        if self._pose_error and self._last_report is None:
            return report._replace(text=f"Standcount not ready: {self._pose_error}")
        return report
