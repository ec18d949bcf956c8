"""The flight in progress: its job, its log and its health notes."""

from __future__ import annotations

import logging
import math
import time
from pathlib import Path
from typing import Any, Iterator

from standcount.edge import watchdog
from standcount.edge.daemon import resume
from standcount.edge.daemon.counting_job import CountingJob
from standcount.edge.daemon.frame_source import Capture
from standcount.edge.daemon.guidance_job import GuidanceJob
from standcount.edge.daemon.job import Job
from standcount.edge.daemon.resources import Resources
from standcount.edge.flightlog import FlightWriter, stream_records
from standcount.edge.health import read_health
from standcount.edge.records import FrameRecord

_NOTE_PERIOD_S = 1.0
_HEALTH_PERIOD_S = 5.0
_WARNING_INTERVAL_S = 30.0

log = logging.getLogger(__name__)


class ActiveFlight:
    def __init__(
        self,
        resources: Resources,
        first_capture: Capture,
        dropped_count: int,
        unfinished: resume.UnfinishedFlight | None,
    ) -> None:
        """`dropped_count` is the number of frames that the daemon dropped before this flight."""
        self._resources = resources
        self._log_options = resources.config.log, resources.is_live
        self._dropped_offset, self._dropped_count = -dropped_count, 0
        self._clock_offset_s = 0.0  # from frame times to the clock of the flight's start
        self._logged_until = -math.inf
        self._warning_times: dict[str, float] = {}
        self._health: dict[str, Any] = {}
        self._health_time = -math.inf
        self._frame_count = 0

        job = None if unfinished is None else self._resume_job(unfinished, first_capture)
        if job is None:
            self.writer = FlightWriter.create(resources.out, resources.header, *self._log_options)
            log.info("Logging to %s", self.writer.directory)
        self.job = job or self._create_job()

        self._time = first_capture.frame.time + self._clock_offset_s
        bytes_sent = resources.link.get_counters()["link_bytes_sent"]
        self._last_note = self._time, self._frame_count, bytes_sent
        self._clocks = resume.read_clocks(first_capture, resources)
        start = {"host_boot": resume.read_boot_id(), "recording": resources.recording}
        self.writer.write_note("start", time=self._time, **start, **self._clocks)

    def should_decode_frame(self, capture: Capture) -> bool:
        return capture.frame.time > self._logged_until and self.job.should_decode_frame(capture)

    def stamp_capture(self, capture: Capture) -> bool:
        """Set the frame's name and time in this flight. Return False if it is already logged."""
        self._clocks = resume.read_clocks(capture, self._resources)
        if self._resources.camera.is_live:  # the camera's frame numbers restart with the daemon
            capture.frame.name = f"{self._frame_count:06d}"
        self._time = capture.frame.time = capture.frame.time + self._clock_offset_s
        return capture.frame.time > self._logged_until

    def process_capture(self, capture: Capture) -> None:
        self._frame_count += 1
        self.job.process_capture(capture)

    def update_status(self, dropped_count: int, idle_s: float = 0.0) -> None:
        """`idle_s` is the time since the last frame."""
        self._dropped_count, now = dropped_count + self._dropped_offset, self._time + idle_s
        for text in (*self.job.pop_warnings(), self.writer.disk_warning):
            if text:
                self.send_warning(text, idle_s)
        if abs(now - self._last_note[0]) >= _NOTE_PERIOD_S:
            self._write_health_note(idle_s)

    def send_warning(self, text: str, idle_s: float) -> None:
        now = self._time + idle_s
        times = self._warning_times.items()
        self._warning_times = {key: t for key, t in times if abs(now - t) < _WARNING_INTERVAL_S}
        if text in self._warning_times:
            return
        self._warning_times[text] = now
        log.warning("%s", text)
        self._resources.link.send_status_text(text)
        self.writer.write_note("warning", time=now, text=text)

    def get_totals(self) -> dict[str, Any]:
        return {**self.job.get_totals(), "frames_dropped": self._dropped_count}

    def close(self, reason: str, timeout_s: float | None) -> None:
        self._write_health_note(0.0)
        self.writer.close(reason, timeout_s, **self.get_totals())

    def _create_job(self) -> Job:
        resources = self._resources
        if resources.config.guidance.enabled:
            return GuidanceJob(resources.create_guide(), self.writer)
        job = CountingJob(resources)
        job.writer = self.writer
        return job

    def _resume_job(self, unfinished: resume.UnfinishedFlight, capture: Capture) -> Job | None:
        resources, (directory, last) = self._resources, unfinished
        elapsed_s = unfinished.get_elapsed_s(capture, resources)
        is_same_replay = not resources.is_live and resources.recording == last.get("recording")
        if elapsed_s is None and not is_same_replay:
            return None
        log.info("Resuming %s", directory)
        job = CountingJob(resources)
        try:
            job.pipeline.resume_flight(self._read_logged_records(directory))
            dropped_count = int(last.get("frames_dropped", 0))
            captures = int(last.get("captures", 0))
            self.writer = job.writer = FlightWriter.reopen(directory, *self._log_options)
        except Exception as error:  # a damaged log must not crash every restart
            log.warning("Cannot resume %s (%s); starting a new flight", directory, error)
            self._frame_count, self._logged_until = 0, -math.inf
            return None
        if elapsed_s is not None:
            self._clock_offset_s = last["time"] + elapsed_s - capture.frame.time
        self._dropped_offset += dropped_count
        resources.link.camera.capture_count = captures
        return job

    def _read_logged_records(self, directory: Path) -> Iterator[FrameRecord]:
        for record in stream_records(directory):
            self._frame_count = record.index + 1
            if not self._resources.is_live:  # a replay starts again from its first frame
                self._logged_until = record.time
            if record.index % 200 == 0:  # reading a long flight can exceed the watchdog timeout
                watchdog.notify_watchdog()
                self._resources.link.record_progress(None)
            yield record

    def _write_health_note(self, idle_s: float) -> None:
        resources, now = self._resources, self._time + idle_s
        if time.monotonic() - self._health_time >= _HEALTH_PERIOD_S:
            self._health_time, health = time.monotonic(), read_health()
            self._health = health.to_dict()
            for text in health.list_warnings():
                self.send_warning(text, idle_s)
        resources.link.camera.storage_mib = self.writer.storage_mib
        counters, totals = resources.link.get_counters(), self.job.get_totals()
        last_time, last_frame_count, last_bytes_sent = self._last_note
        self._last_note = now, self._frame_count, counters["link_bytes_sent"]
        span_s = max(now - last_time, _NOTE_PERIOD_S)
        link_age_s = now - self._clock_offset_s - resources.telemetry.last_received_at
        self.writer.write_note(
            "health",
            time=now,
            fps=round((self._frame_count - last_frame_count) / span_s, 2),
            frames_dropped=self._dropped_count,
            plants=totals.get("plants"),
            area_m2=totals.get("area_m2"),
            captures=resources.link.camera.capture_count,
            capture_interval_s=resources.link.camera.triggers.interval_s,
            link_age_s=round(max(link_age_s, 0), 2) if math.isfinite(link_age_s) else None,
            link_bytes_per_s=round((counters["link_bytes_sent"] - last_bytes_sent) / span_s),
            link_bad_packets=counters["link_bad_packets"],
            **self._health,
            **{name: value and value + idle_s for name, value in self._clocks.items()},
        )
