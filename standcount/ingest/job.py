"""`count`: runs each input through the pipeline, and commits the results."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import statistics
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterable, Iterator, Sequence

from standcount.edge.backends import choose_backend
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.errors import StandcountError
from standcount.edge.output_directory import OutputDirectory
from standcount.edge.pipeline.counting_pipeline import build_pipeline
from standcount.edge.pipeline.types import RecordSink, SourceFrame
from standcount.edge.records import FlightHeader, FrameRecord, FrameStatus
from standcount.ingest.cameras import find_duplicate_views, find_unusable_photos
from standcount.ingest.frame_sources import build_photo_frame, build_posed_frame, read_video_frames
from standcount.ingest.inference_runner import InferenceRunner
from standcount.ingest.inputs import Inputs, collect_inputs
from standcount.ingest.journal import Journal
from standcount.ingest.label_export import LabelWriter
from standcount.ingest.pairing import PhotoGroup, find_video_log, group_photos
from standcount.ingest.photo_overlap import find_overlapping_pair
from standcount.ingest.result import RESULT_PATTERNS, CountResult, SourceSummary, build_result
from standcount.ingest.settings import CountSettings
from standcount.ingest.sinks import TableSink, open_flight_log
from standcount.ingest.writer import ResultWriter

if TYPE_CHECKING:
    from standcount.edge.lens import Lens
    from standcount.edge.mapping.settings import MappingSettings
    from standcount.ingest.cluster import Cluster
    from standcount.ingest.mosaic import Mosaic
    from standcount.ingest.pose_resolver import PoseResolver
    from standcount.ingest.posed_photos import PosedPhoto

_SMALL_JOB_PX = 60_000_000  # below this, OpenVINO's start-up costs more time than it saves


def count_sources(
    paths: Sequence[Path], out: Path, settings: CountSettings, labels: LabelWriter | None = None
) -> CountResult:
    inputs = collect_inputs(paths, settings)
    if not (
        inputs.has_images or inputs.named_logs or inputs.discovered_logs or len(inputs.errors) > 1
    ):
        empty = StandcountError(paths[0], "the path contains nothing to count", "Check the path.")
        raise next(iter(inputs.errors.values()), empty)
    with contextlib.ExitStack() as stack:
        detector = cluster = None
        if inputs.has_images:
            detector = stack.enter_context(Detector(_select_backend(settings.detector, inputs)))
        output = stack.enter_context(OutputDirectory(out, "count", RESULT_PATTERNS, paths))
        classes = detector.classes if detector else ()
        writer = ResultWriter(output.staging, classes, settings.annotate, labels)
        stack.callback(writer.close)
        output.check_names(writer.result_names)
        journal = Journal(output.state_directory / "journal")
        stack.callback(journal.close)
        if detector and settings.scheduler:
            from standcount.ingest.cluster import Cluster

            cluster = stack.enter_context(contextlib.closing(Cluster(settings.scheduler, detector)))
        _report_unreadable_inputs(inputs, writer)
        if detector is None:
            _count_ground_station_logs(inputs, writer)
        else:
            _CountJob(inputs, settings, writer, detector, journal, cluster).count_inputs()
        writer.finish_files()
        result = build_result(
            out, writer.summaries, writer.row_count, journal.hit_count, writer.notes, writer.errors
        )
        if result.written:
            summary_text = json.dumps(result.to_dict(), indent=1) + "\n"
            (output.staging / RESULT_PATTERNS[0]).write_text(summary_text)
            output.commit()
            if not result.problems:
                journal.delete()
    return result


@dataclasses.dataclass
class _CountJob:
    inputs: Inputs
    settings: CountSettings
    writer: ResultWriter
    detector: Detector
    journal: Journal
    cluster: Cluster | None

    @cached_property
    def _pose_resolver(self) -> PoseResolver:
        from standcount.ingest.pose_resolver import PoseResolver

        return PoseResolver(self.inputs, self.settings)

    def count_inputs(self) -> None:
        self._omit_files()
        for group in group_photos(self.inputs, self.settings.separate):
            self._count_photo_group(group)
        for path in self.inputs.videos:
            with _report_rejection(self.writer, path):
                self._count_video(path)
        if self.inputs.rasters:
            self._count_rasters()

    def _omit_files(self) -> None:
        """Give a row to each image that is not inferred, and remove it from the inputs."""
        inputs, model = self.inputs, self.detector.info
        omitted = {path: (FrameStatus.SKIPPED, reason) for path, reason in inputs.skipped.items()}
        filters = [(FrameStatus.UNCOUNTABLE, find_unusable_photos)]
        filters += [] if self.settings.separate else [(FrameStatus.SKIPPED, find_duplicate_views)]
        for status, find_reasons in filters:
            for index, reason in find_reasons(inputs.photos, model).items():
                omitted[inputs.photos[index].path] = status, reason
            inputs.photos = [photo for photo in inputs.photos if photo.path not in omitted]
        self.writer.write_omitted_files(
            [FrameRecord(0, inputs.names[path], 0.0, *omitted[path]) for path in omitted]
        )

    def _run_pipeline(
        self,
        summary: SourceSummary,
        frames: Iterable[SourceFrame],
        table_sink: RecordSink,
        max_image_px: int | None = None,
        lens: Lens | None = None,
        settings: MappingSettings | None = None,
        mosaic: Mosaic | None = None,
    ) -> None:
        """Count one source. With `max_image_px`, its requests are prefetched and journalled."""
        runner = InferenceRunner(self.detector, self.journal, self.cluster, max_image_px or 0)
        with contextlib.closing(runner), contextlib.ExitStack() as stack:
            sinks = [table_sink]
            if lens or mosaic:
                header = self._build_header(summary.source, lens, settings)
                sinks.append(stack.enter_context(open_flight_log(self.writer, summary, header)))
            depth = 0 if max_image_px is None else runner.prefetch_depth
            pipeline = build_pipeline(runner, sinks, lens, settings, mosaic, depth)
            summary.area_m2 = pipeline.process_source(frames).area_m2

    def _build_header(
        self, source: str, lens: Lens | None, settings: MappingSettings | None
    ) -> FlightHeader:
        detector = self.detector
        sections: dict[str, Any] = {"detector": detector.settings, "mapping": settings}
        config = {name: dataclasses.asdict(each) for name, each in sections.items() if each}
        lens_values = lens.to_dict() if lens else None
        return FlightHeader(source, detector.classes, detector.info.to_dict(), lens_values, config)

    def _count_photo_group(self, group: PhotoGroup) -> None:
        flights = []
        try:
            if group.log_path:
                flights = [self._pose_resolver.resolve_from_log(group.photos, group.log_path)]
            elif group.is_geotagged:
                flights = self._pose_resolver.resolve_from_tags(group.photos)
        except StandcountError as error:
            self._count_separate_photos(group, error)
            return
        for posed_photos in flights:
            self._count_posed_photos(posed_photos)
        if not flights:
            self._count_separate_photos(group, group.pose_error)

    def _count_posed_photos(self, posed_photos: Sequence[PosedPhoto]) -> None:
        """Infer whole photos, so that a cluster or a resumed run gives identical plants."""
        names, first_path = self.inputs.names, posed_photos[0].photo.path
        lens = next((posed.lens for posed in posed_photos if posed.pose and posed.lens), None)
        if lens is None:
            cause = f"no photo of this flight has a pose ({posed_photos[0].pose_error})"
            self.writer.report_error(StandcountError(first_path, cause, "Check the photos' tags."))
        name = f"photos from {names[first_path]}"
        summary = self.writer.add_source("photos", name, len(posed_photos))
        summary.is_overlapping = lens is None
        frames = (build_posed_frame(posed, names[posed.photo.path]) for posed in posed_photos)
        max_image_px = max(math.prod(posed.photo.size_wh) for posed in posed_photos)
        settings = dataclasses.replace(self._pose_resolver.mapping, schedule=False)
        sink = TableSink(self.writer, summary)
        self._run_pipeline(summary, frames, sink, max_image_px, lens, settings)

    def _count_separate_photos(self, group: PhotoGroup, pose_error: StandcountError | None) -> None:
        photos, writer = group.photos, self.writer
        scales_cm = [
            self._get_gsd_cm(each.size_wh, each.height_m) or each.gsd_cm for each in photos
        ]
        summary = writer.add_source("pictures", "pictures", len(photos))
        frames = (
            build_photo_frame(photo, self.inputs.names[photo.path], gsd_cm, writer.exports_images)
            for photo, gsd_cm in zip(photos, scales_cm)
        )
        max_image_px = max(math.prod(photo.size_wh) for photo in photos)
        self._run_pipeline(summary, frames, TableSink(writer, summary), max_image_px)
        if not all(scales_cm):
            summary.area_m2 = None
            if self.settings.height_m:
                writer.notes.append("--height gives no scale without a focal length: add --lens.")
        if not (pose_error or self.settings.separate) and (pair := find_overlapping_pair(photos)):
            cause = f"the photo overlaps {pair[1].path.name}, and neither has a position"
            remedy = "Give a log or a geotag table with --log, or add them up with --separate."
            pose_error = StandcountError(pair[0].path, cause, remedy)
        summary.is_overlapping = pose_error is not None and len(photos) > 1
        if pose_error and (summary.is_overlapping or group.log_path):
            writer.report_error(pose_error)
        elif pose_error:
            writer.notes.append(f"The photo is not on a map. {pose_error}")
        elif summary.by_status[FrameStatus.COUNTED] > 1 and not self.settings.separate:
            writer.notes.append("Pictures with no position are added up, as if none overlap.")

    def _get_gsd_cm(self, size_wh: tuple[int, int], height_m: float | None) -> float | None:
        settings = self.settings
        if settings.gsd_cm or not (settings.lens or settings.config):
            return settings.gsd_cm
        return self._pose_resolver.compute_gsd_cm(size_wh, height_m)

    def _count_video(self, path: Path) -> None:
        name, writer = self.inputs.names[path], self.writer
        log_path = None if self.settings.separate else find_video_log(self.inputs, path)
        located = None
        try:
            located = log_path and self._pose_resolver.resolve_video(path, log_path)
        except StandcountError as error:
            if self.inputs.named_logs or error.subject == str(path):
                raise
            writer.report_error(error)  # a log that the user did not name is optional
        if not located:
            self._count_video_frames(path, name)
            return
        (video, locate, lens), settings = located, self._pose_resolver.mapping
        if writer.exports_images:  # a partly inferred image would show undetected plants
            settings = dataclasses.replace(settings, schedule=False)
        summary = writer.add_source("video", name, video.frame_count)
        frames = read_video_frames(video, summary, locate=locate)
        self._run_pipeline(summary, frames, TableSink(writer, summary), None, lens, settings)

    def _count_video_frames(self, path: Path, name: str) -> None:
        """Count each frame. The overlap of the frames is unknown, so there is no total."""
        from standcount.edge.cameras.recorded import Video

        video = Video(path)
        gsd_cm = self._get_gsd_cm(video.size_wh, self.settings.height_m)
        summary = self.writer.add_source("video", name, video.frame_count)
        summary.is_overlapping, sink = True, TableSink(self.writer, summary)
        self._run_pipeline(summary, read_video_frames(video, summary, gsd_cm), sink)
        if sink.plant_counts:
            summary.extra_values["plants_per_frame"] = median = statistics.median(sink.plant_counts)
            self.writer.notes.append(
                f"{name}: a median of {median:g} plants a frame. Frames overlap, so there is no"
                " total; give the flight's --log to count each plant once."
            )

    def _count_rasters(self) -> None:
        from standcount.ingest.mosaic import build_mosaics
        from standcount.ingest.raster import Raster

        rasters = []
        for path in self.inputs.rasters:
            with _report_rejection(self.writer, path):
                rasters.append(Raster(path))
        if rasters and self.settings.gsd_cm:
            name = rasters[0].path.name
            self.writer.notes.append(f"{name} gives its own scale, so --gsd is not used.")
        for mosaic in build_mosaics(rasters):
            self._count_orthomosaic(mosaic)

    def _count_orthomosaic(self, mosaic: Mosaic) -> None:
        from standcount.ingest.orthomosaic import OrthomosaicSink, read_window_frames
        from standcount.ingest.windows import WINDOW_PX, plan_windows

        names, writer = self.inputs.names, self.writer
        name = names[mosaic.rasters[0].path]
        if len(mosaic.tiles) > 1:
            name = f"{len(mosaic.tiles)} tiles from {name}"
        windows = plan_windows(mosaic, self.detector.info)
        summary = writer.add_source("orthomosaic", name, len(windows))
        frames = read_window_frames(windows, names, mosaic.time, writer.exports_images)
        sink = OrthomosaicSink(writer, summary, mosaic)
        self._run_pipeline(summary, frames, sink, WINDOW_PX**2, mosaic=mosaic)
        sink.write_summary(windows[0].gsd_cm)


def _count_ground_station_logs(inputs: Inputs, writer: ResultWriter) -> None:
    for path in [*inputs.named_logs, *inputs.discovered_logs]:
        from standcount.ingest.ground_station import write_received_flights

        with _report_rejection(writer, path):
            write_received_flights(path, writer)


def _report_unreadable_inputs(inputs: Inputs, writer: ResultWriter) -> None:
    if inputs.errors:
        summary = writer.add_source("unreadable", "files that could not be read")
    for path, error in inputs.errors.items():
        writer.report_error(error)
        writer.write_frame(summary, _build_error_record(inputs.names[path], error))


@contextlib.contextmanager
def _report_rejection(writer: ResultWriter, path: Path) -> Iterator[None]:
    """Report an error that precedes the first frame of `path`. A later error ends the job."""
    source_count = len(writer.summaries)
    try:
        yield
    except StandcountError as error:
        if len(writer.summaries) > source_count:
            raise
        writer.report_error(error)
        writer.write_image_row(_build_error_record(path.name, error), None)


def _build_error_record(name: str, error: StandcountError) -> FrameRecord:
    return FrameRecord(0, name, 0.0, FrameStatus.UNREADABLE, error.cause)


def _select_backend(settings: DetectorSettings, inputs: Inputs) -> DetectorSettings:
    uses_openvino = settings.backend == "auto" and choose_backend("auto") == "openvino"
    if uses_openvino and inputs.estimate_pixel_count() < _SMALL_JOB_PX:
        return dataclasses.replace(settings, backend="onnxruntime")
    return settings
