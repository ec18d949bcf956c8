"""The daemon's guidance job: it reports a weeder's navigation line."""

from __future__ import annotations

import logging
import math
import time
from typing import TYPE_CHECKING, Any

from standcount.edge.daemon.frame_source import Capture
from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import FlightWriter
from standcount.edge.link import reports

if TYPE_CHECKING:
    from standcount.edge.rows.guidance import Guide

_LINE_TIMEOUT_S = 0.5

log = logging.getLogger(__name__)


class GuidanceJob:
    """Advisory only: no message that it sends can steer the vehicle."""

    def __init__(self, guide: Guide, writer: FlightWriter) -> None:
        self._guide, self._writer = guide, writer
        self._frame_count = self._line_count = 0
        self._warnings: list[str] = []
        self._latest_report = (-math.inf, reports.NO_LINE)

    def should_decode_frame(self, capture: Capture) -> bool:
        return True

    def process_capture(self, capture: Capture) -> None:
        self._frame_count += 1
        frame = capture.frame
        position = (
            {} if capture.pose is None else {"lat": capture.pose.lat, "lon": capture.pose.lon}
        )
        try:
            frame.load_bgr()
        except StandcountError as error:
            log.warning("%s", error)
            self._latest_report = (-math.inf, reports.NO_LINE)
            self._writer.write_note(
                "guidance", image=frame.name, time=frame.time, line=None, **position
            )
            return
        guidance = self._guide.process_frame(frame)
        report = reports.build_row_report(
            guidance.offset_cm, guidance.offset_rows, guidance.heading_deg, guidance.confidence
        )
        self._latest_report = time.monotonic(), report
        self._line_count += guidance.line is not None
        if guidance.curve_warning:
            self._warnings.append("Rows curve ahead")
        values = {**guidance.to_dict(), "image": frame.name, "time": frame.time, **position}
        self._writer.write_note("guidance", **values)

    def flush_frames(self) -> None:
        """Do nothing, as no frame is ever pending."""

    def pop_warnings(self) -> list[str]:
        warnings, self._warnings = self._warnings, []
        return warnings

    def get_report(self) -> reports.Report:
        report_time, report = self._latest_report
        return report if time.monotonic() - report_time < _LINE_TIMEOUT_S else reports.NO_LINE

    def get_totals(self) -> dict[str, Any]:
        return {"frames": self._frame_count, "lines": self._line_count}
