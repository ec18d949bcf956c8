"""The daemon's counting job: it feeds the pipeline, and is its sink for the log and MAVLink."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import math
from collections import deque
from typing import Any

from standcount.edge.daemon.frame_source import Capture
from standcount.edge.daemon.resources import Resources
from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import FlightWriter
from standcount.edge.link import reports
from standcount.edge.model import is_weed
from standcount.edge.pipeline.counting_pipeline import build_pipeline
from standcount.edge.pipeline.inference import LocalInference
from standcount.edge.pipeline.types import InferenceResult, SourceFrame
from standcount.edge.records import FrameRecord, FrameStatus

_LIVE_GEOTAG_BACKLOG = 3
_REPLAY_GEOTAG_BACKLOG = 200

log = logging.getLogger(__name__)


class CountingJob:
    writer: FlightWriter  # set before the first frame

    def __init__(self, resources: Resources) -> None:
        self._link, self._is_live = resources.link, resources.is_live
        settings = resources.config.mapping
        inference, depth = LocalInference(resources.detector), 0 if settings.schedule else 1
        self.pipeline = build_pipeline(inference, [self], resources.lens, settings, None, depth)
        self._pending: deque[Capture] = deque()  # those with no record yet
        self._warnings: list[str] = []
        self._pose_lost_time: float | None = None
        self._last_geotag_time = -math.inf

    def should_decode_frame(self, capture: Capture) -> bool:
        return self.pipeline.mapper.should_decode_frame(capture.pose)

    def process_capture(self, capture: Capture) -> None:
        self._check_pose(capture)
        self._pending.append(capture)
        self.pipeline.process_frame(capture.to_source_frame())

    def flush_frames(self) -> None:
        self.pipeline.flush_frames()

    def pop_warnings(self) -> list[str]:
        warnings, self._warnings = self._warnings, []
        return [*warnings, *self.pipeline.mapper.pop_warnings()]

    def get_report(self) -> reports.Report:
        totals = self.pipeline.get_totals()
        weed_count = sum(count for name, count in totals.by_class.items() if is_weed(name))
        return reports.build_count_report(totals.plants, weed_count, totals.area_m2)

    def get_totals(self) -> dict[str, Any]:
        return dataclasses.asdict(self.pipeline.get_totals())

    def write_record(
        self, frame: SourceFrame, record: FrameRecord, inference: InferenceResult
    ) -> None:
        capture, bgr = self._pending.popleft(), None
        is_single = capture.trigger == "single"
        if is_single or record.is_counted:
            with contextlib.suppress(StandcountError):
                bgr = frame.image.load().bgr
        self.writer.write_record(record, bgr, keep_full_frame=is_single)
        if record.status == FrameStatus.UNREADABLE:
            log.warning("%s", record.reason)
        if not capture.is_commanded and self._should_geotag(record):
            self._last_geotag_time = record.time
            self._link.send_geotag(capture.to_geotag())

    def _check_pose(self, capture: Capture) -> None:
        if capture.pose is not None:
            self._pose_lost_time = None
        elif self._pose_lost_time is None:
            self._pose_lost_time = capture.frame.time
        elif capture.frame.time - self._pose_lost_time >= 1:
            self._warnings.append(f"Not counting: {capture.pose_error}")

    def _should_geotag(self, record: FrameRecord) -> bool:
        """Geotags are numbered after this filter, so a gap in the numbers is a lost packet."""
        if record.pose is None or record.status == FrameStatus.UNREADABLE:
            return False
        max_backlog = _LIVE_GEOTAG_BACKLOG if self._is_live else _REPLAY_GEOTAG_BACKLOG
        if self._link.count_pending_geotags() >= max_backlog:
            return False
        if record.is_counted or (record.path is not None and not self._is_live):
            return True
        is_due = abs(record.time - self._last_geotag_time) >= 1
        return is_due and record.status == FrameStatus.UNCOUNTABLE
