"""The record sinks of `count`: the result tables and the flight log."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from typing import Iterator

import cv2
import numpy as np

from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import FlightWriter
from standcount.edge.geodesy import wrap_degrees
from standcount.edge.pipeline.types import InferenceResult, SourceFrame, SourceKind
from standcount.edge.records import FlightHeader, FrameRecord, FrameStatus
from standcount.ingest.result import FLIGHT_PREFIX, SourceSummary
from standcount.ingest.writer import ResultWriter


@dataclass
class TableSink:
    """Writes each image's rows, annotated copy and labels."""

    writer: ResultWriter
    summary: SourceSummary
    plant_counts: list[int] = field(default_factory=list)  # of the counted frames

    def write_record(
        self, frame: SourceFrame, record: FrameRecord, inference: InferenceResult
    ) -> None:
        if record.status == FrameStatus.UNREADABLE and inference.remedy:
            self.writer.report_error(StandcountError(frame.path, record.reason, inference.remedy))
        if record.is_counted and frame.kind is SourceKind.VIDEO:
            self.plant_counts.append(len(record.counted))
        self.writer.write_frame(self.summary, record)
        if (bgr := get_retained_image(frame, record)) is not None:
            self.writer.export_image(record.name, bgr, record.detections, record)


@dataclass
class FlightLogSink:
    flight: FlightWriter
    summary: SourceSummary

    def write_record(
        self, frame: SourceFrame, record: FrameRecord, inference: InferenceResult
    ) -> None:
        if frame.kind is SourceKind.ORTHOMOSAIC and record.status == FrameStatus.SKIPPED:
            return  # the window has no valid pixel
        self.flight.write_record(record, get_retained_image(frame, record), frame.origin_xy)
        if record.coverage:
            self.summary.extent = _compute_hull(
                np.concatenate([self.summary.extent, *record.coverage])
            )


@contextlib.contextmanager
def open_flight_log(
    writer: ResultWriter, summary: SourceSummary, header: FlightHeader
) -> Iterator[FlightLogSink]:
    flight = FlightWriter.create(writer.directory, header)
    try:
        yield FlightLogSink(flight, summary)
    except BaseException:
        flight.close("fault")
        raise
    flight.close(frames_dropped=summary.frames_dropped)
    flight_count = sum(bool(each.flight) for each in writer.summaries)
    summary.flight = f"{FLIGHT_PREFIX}{flight_count + 1:04d}"
    flight.directory.rename(writer.directory / summary.flight)


def get_retained_image(frame: SourceFrame, record: FrameRecord) -> np.ndarray | None:
    if frame.retain_image and record.status not in (FrameStatus.SKIPPED, FrameStatus.UNREADABLE):
        return frame.image.load().bgr
    return None


def _compute_hull(lat_lon: np.ndarray) -> np.ndarray:
    offsets = wrap_degrees(lat_lon - lat_lon[0])
    return lat_lon[cv2.convexHull((offsets * 1e5).astype(np.float32), returnPoints=False).ravel()]
