"""The frame source and the table sink for an orthomosaic, which is read one window at a time."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from pathlib import Path
from typing import Iterator, Mapping, Sequence, cast

from standcount.edge.errors import StandcountError
from standcount.edge.pipeline.types import InferenceResult, LazyImage, SourceFrame, SourceKind
from standcount.edge.records import FrameRecord, FrameStatus
from standcount.ingest.mosaic import Mosaic
from standcount.ingest.result import SourceSummary
from standcount.ingest.sinks import get_retained_image
from standcount.ingest.windows import Window
from standcount.ingest.writer import ResultWriter

_SNAPSHOT_WINDOW_COUNT = 24
_MAX_LISTED_REASONS = 3


def read_window_frames(
    windows: Sequence[Window],
    names: Mapping[Path, str],
    capture_time: float | None,
    retain_all_images: bool,
) -> Iterator[SourceFrame]:
    # A cluster and the journal return no pixels, so snapshots come from a fixed few windows.
    stride = 1 if retain_all_images else -(-len(windows) // _SNAPSHOT_WINDOW_COUNT)
    for index, window in enumerate(windows):
        yield SourceFrame(
            SourceKind.ORTHOMOSAIC,
            names[window.path],
            LazyImage(window),
            capture_time + 1e-3 * index if capture_time else float(index),
            gsd_cm=window.gsd_cm,
            origin_xy=window.xyxy[:2],
            core_xyxy=window.core_xyxy,
            pixel_aspect=window.pixel_aspect,
            retain_image=index % stride == 0,
        )


@dataclasses.dataclass
class _FileTotals:
    status: FrameStatus = FrameStatus.SKIPPED
    area_m2: float = 0.0
    by_class: Counter[str] = dataclasses.field(default_factory=Counter)
    uncounted_m2: dict[str, float] = dataclasses.field(default_factory=lambda: defaultdict(float))
    error: StandcountError | None = None


class OrthomosaicSink:
    """Writes each window's detections in the pixels of its file, and a row for each file."""

    def __init__(self, writer: ResultWriter, summary: SourceSummary, mosaic: Mosaic) -> None:
        self._writer, self._summary, self._mosaic = writer, summary, mosaic
        self._totals: dict[str, _FileTotals] = defaultdict(_FileTotals)  # by file name

    def write_record(
        self, frame: SourceFrame, record: FrameRecord, inference: InferenceResult
    ) -> None:
        window, totals = cast(Window, frame.image.reader), self._totals[frame.name]
        if record.status == FrameStatus.SKIPPED:  # the window has no valid pixel
            self._summary.expected_frames -= 1
            return
        (x, y), (left, top, right, bottom) = frame.origin_xy, window.core_xyxy
        pixel_count = inference.valid_px
        if record.status == FrameStatus.UNREADABLE:
            totals.error = StandcountError(window.path, record.reason, inference.remedy)
            pixel_count = (right - left) * (bottom - top)
        if record.is_counted or totals.status == FrameStatus.SKIPPED:
            totals.status = record.status
        if record.is_counted:
            totals.area_m2 += record.area_m2
            totals.by_class.update(record.plants.by_class(self._writer.classes))
        else:
            area_m2 = self._mosaic.measure_area_m2(window.core_xyxy, pixel_count)
            totals.uncounted_m2[record.reason] += area_m2
        tile_x, tile_y = window.tile.xyxy[:2]
        in_file = record.detections.translate_by(-tile_x, -tile_y)
        self._writer.write_plants(self._summary, dataclasses.replace(record, detections=in_file))
        if (bgr := get_retained_image(frame, record)) is not None:
            core = bgr[top - y : bottom - y, left - x : right - x]
            name = f"{record.name}#{left - tile_x}_{top - tile_y}"
            self._writer.export_image(
                name, core, record.detections.translate_by(-left, -top), record
            )

    def write_summary(self, gsd_cm: float) -> None:
        uncounted_m2 = sum(sum(each.uncounted_m2.values()) for each in self._totals.values())
        self._summary.extra_values = {"gsd_cm": gsd_cm, "uncounted_m2": uncounted_m2}
        if not self._summary.by_status:
            path = self._mosaic.rasters[0].path
            totals = next(iter(self._totals.values()))
            totals.error = StandcountError(path, "every pixel is nodata", "Export it again.")
            totals.status = FrameStatus.UNREADABLE
        for name, totals in self._totals.items():
            if totals.error:
                self._writer.report_error(totals.error)
            reasons = Counter(totals.uncounted_m2).most_common(_MAX_LISTED_REASONS)
            record = FrameRecord(
                0,
                name,
                0.0,
                totals.status,
                "; ".join(f"{area:.1f} m2 not counted: {reason}" for reason, area in reasons),
                area_m2=totals.area_m2,
                gsd_cm=gsd_cm,
                registration="georeferenced",
            )
            self._writer.write_image_row(record, totals.by_class if record.is_counted else None)
