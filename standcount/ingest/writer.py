"""Writes detections.csv, images.csv and the exported images incrementally."""

from __future__ import annotations

import csv
import io
import logging
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path, PurePosixPath
from typing import Any, Sequence

import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.detection.drawing import annotate_image
from standcount.edge.errors import StandcountError
from standcount.edge.images import write_image
from standcount.edge.records import FrameRecord, FrameStatus
from standcount.edge.tables import escape_formula
from standcount.ingest.label_export import LabelWriter, export_labelled_image
from standcount.ingest.result import RESULT_PATTERNS, SourceSummary

log = logging.getLogger(__name__)

_DETECTIONS_HEADER = "image,x,y,width,height,class,score,lat,lon\n"
_METADATA_HEADER = "gsd_cm,area_m2,lat,lon,registration,registration_error_m,reason"
_PROGRESS_INTERVAL_S = 10.0
_MAX_LISTED_ERRORS = 1000


class ResultWriter:
    def __init__(
        self, directory: Path, classes: Sequence[str], annotated: bool, labels: LabelWriter | None
    ) -> None:
        self.directory, self.classes = directory, classes
        self.exports_images = annotated or labels is not None
        self.result_names = [*RESULT_PATTERNS[:3], *["annotated"] * annotated]
        self.result_names += ["to-correct"] * (labels is not None)
        self._annotated, self._labels = annotated, labels
        self.summaries: list[SourceSummary] = []
        self.row_count = 0
        self.notes: list[str] = []
        self.errors: list[str] = []
        self._uncounted_counts: Counter[str] = Counter()
        self._first_uncounted: dict[str, str] = {}
        self._files = [
            (directory / name).open("w", newline="", encoding="utf-8", errors="surrogateescape")
            for name in ("detections.csv", "images.csv")
        ]
        self._files[0].write(_DETECTIONS_HEADER)
        self._images = csv.writer(self._files[1], lineterminator="\n")
        count_columns = ["plants", *map(escape_formula, classes)]
        self._images.writerow(["image", "status", *count_columns, *_METADATA_HEADER.split(",")])
        self._class_cells = np.array([_format_cell(name) for name in classes], object)
        self._export_executor = ThreadPoolExecutor(1, "annotate")
        self._export_future: Future[None] | None = None
        self._progress_time = time.monotonic()

    def add_source(self, source: str, name: str, expected_frames: int = 0) -> SourceSummary:
        self.summaries.append(SourceSummary(source, name, expected_frames))
        return self.summaries[-1]

    def write_frame(self, summary: SourceSummary, record: FrameRecord) -> None:
        """Write the rows of `record` in both tables."""
        self.write_plants(summary, record)
        counts = record.plants.by_class(self.classes) if record.is_counted else None
        self.write_image_row(record, counts)

    def write_omitted_files(self, records: Sequence[FrameRecord]) -> None:
        """Write the rows of files that were not inferred, and a note about the skipped ones."""
        if not records:
            return
        summary = self.add_source("omitted", "files that were left out")
        for record in records:
            self.write_frame(summary, record)
        if skipped := [record for record in records if record.status == FrameStatus.SKIPPED]:
            first = skipped[0]
            self.notes.append(f"{len(skipped):,} skipped, such as {first.name}: {first.reason}.")

    def write_plants(self, summary: SourceSummary, record: FrameRecord) -> None:
        # The detections of an uncounted frame are listed, but are in no total.
        plants = record.plants if record.is_counted else record.detections
        summary.by_status[str(record.status)] += 1
        if record.is_counted:
            summary.has_coverage = True
            summary.plant_count += len(plants)
            summary.by_class.update(plants.by_class(self.classes))
        elif record.status != FrameStatus.SKIPPED:
            summary.excluded_count += len(plants)
            self._uncounted_counts[record.status] += 1
            self._first_uncounted.setdefault(record.status, f"{record.name}: {record.reason}")
        self._write_detections(record.name, plants, record.lat_lon)
        if time.monotonic() - self._progress_time > _PROGRESS_INTERVAL_S:
            self._progress_time = time.monotonic()
            frame_count = sum(summary.by_status.values())
            total = summary.expected_frames
            log.info("%s: %d of %s done", summary.name, frame_count, total or "?")

    def write_image_row(self, record: FrameRecord, counts: dict[str, int] | None) -> None:
        """If `counts` is None, leave the count cells empty, as uncounted ground is not bare."""
        cells: list[Any] = [None] * (1 + len(self.classes))
        if counts is not None:
            cells = [sum(counts.values()), *(counts.get(name, 0) for name in self.classes)]
        pose = record.pose
        self._images.writerow(
            [
                escape_formula(record.name),
                record.status,
                *cells,
                _round_optional(record.gsd_cm, 4),
                _round_optional(record.area_m2 or None, 3),
                *((round(pose.lat, 8), round(pose.lon, 8)) if pose else (None, None)),
                record.registration,
                _round_optional(record.registration_error_m, 4),
                escape_formula(record.reason),
            ]
        )

    def export_image(
        self, name: str, bgr: np.ndarray, detections: Detections, record: FrameRecord
    ) -> None:
        """Write the annotated copy and the labels of `bgr` in the background, if requested."""
        if self.exports_images:
            caption = "" if record.is_counted else f"Not counted: {record.reason}"
            self._wait_for_export()
            self._export_future = self._export_executor.submit(
                self._write_exports, name, bgr, detections, caption
            )

    def report_error(self, error: StandcountError) -> None:
        log.error("standcount: %s", error)
        if len(self.errors) < _MAX_LISTED_ERRORS:
            self.errors.append(str(error))

    def finish_files(self) -> None:
        self._wait_for_export()
        for status, count in self._uncounted_counts.items():
            if status != FrameStatus.UNREADABLE:  # those are reported as errors
                first = self._first_uncounted[status].rstrip(".")
                self.notes.append(f"{count:,} {status.replace('_', ' ')}, such as {first}.")
        self.close()

    def close(self) -> None:
        self._export_executor.shutdown()
        for file in self._files:
            file.close()

    def _write_detections(self, name: str, plants: Detections, lat_lon: np.ndarray) -> None:
        """Format all rows in one call, as csv.writer is several times slower."""
        has_coordinates = len(lat_lon) == len(plants)
        table = np.empty((len(plants), 8 if has_coordinates else 6), object)
        table[:, :4], table[:, 5] = plants.xywh, plants.score
        table[:, 4] = self._class_cells[plants.class_id]
        if has_coordinates:
            table[:, 6:] = lat_lon
        row = _format_cell(name).replace("%", "%%") + ",%.2f,%.2f,%.1f,%.1f,%s,%.3f"
        row += ",%.8f,%.8f\n" if has_coordinates else ",,\n"
        self._files[0].write(row * len(plants) % tuple(table.ravel().tolist()))
        self.row_count += len(plants)

    def _wait_for_export(self) -> None:
        if self._export_future is not None:
            self._export_future.result()

    def _write_exports(
        self, name: str, bgr: np.ndarray, detections: Detections, caption: str
    ) -> None:
        # A frames.csv can name any path, and the copy must stay inside the output directory.
        name = "/".join(each for each in PurePosixPath(name).parts if each.strip("/."))
        if self._annotated:
            file = name if name.lower().endswith((".jpg", ".jpeg")) else f"{name}.jpg"
            image = annotate_image(bgr, detections, self.classes, caption)
            write_image(self.directory / "annotated" / file, image)
        if self._labels is not None and (len(detections) or not caption):
            directory = self.directory / "to-correct"
            export_labelled_image(directory, name, bgr, detections, self.classes, self._labels)


def _format_cell(text: str) -> str:
    line = io.StringIO()
    csv.writer(line).writerow([escape_formula(text)])
    return line.getvalue()[:-2]


def _round_optional(value: float | None, digits: int) -> float | None:
    return None if value is None else round(value, digits)
