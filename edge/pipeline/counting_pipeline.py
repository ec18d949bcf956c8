"""The frame loop that the daemon, `count` and `bench` share."""

from __future__ import annotations

from collections import Counter, deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, Callable, Iterable, Sequence

from standcount.edge.pipeline.pixel_mapper import Geotransform, GeotransformMapper, PixelMapper
from standcount.edge.pipeline.types import (
    InferenceResult,
    InferenceStage,
    MappingResult,
    PlantMapper,
    RecordSink,
    SourceFrame,
)
from standcount.edge.records import FrameRecord

if TYPE_CHECKING:
    from standcount.edge.lens import Lens
    from standcount.edge.mapping.settings import MappingSettings


@dataclass(frozen=True)
class Totals:
    frames: int
    plants: int
    by_class: dict[str, int]
    area_m2: float  # at the latest scale estimate, so not exactly the sum over the records
    by_status: dict[str, int]


class CountingPipeline:
    """Writes one record per frame to each sink, in frame order. The caller pushes the frames.

    Up to `prefetch_depth` frames are inferred in the background while an earlier one is mapped.
    """

    def __init__(
        self,
        inference: InferenceStage,
        mapper: PlantMapper,
        sinks: Sequence[RecordSink],
        prefetch_depth: int = 0,
    ) -> None:
        self.mapper = mapper
        self._inference, self._sinks, self._prefetch_depth = inference, sinks, prefetch_depth
        self._unmapped: deque[tuple[SourceFrame, Callable[[], InferenceResult] | None]] = deque()
        self._unrecorded: deque[tuple[int, SourceFrame]] = deque()
        self._next_index = 0
        self._by_class = Counter(dict.fromkeys(inference.detector.classes, 0))
        self._by_status: Counter[str] = Counter()
        self._totals = Totals(0, 0, dict(self._by_class), 0.0, {})

    def process_frame(self, frame: SourceFrame) -> None:
        request = self.mapper.plan_request(frame) if self._prefetch_depth else None
        self._unmapped.append((frame, self._inference.submit_request(request) if request else None))
        self._map_frames(self._prefetch_depth if request else 0)

    def flush_frames(self) -> None:
        """Write the records of all pending frames. More frames may follow."""
        self._map_frames(0)
        self._write_records(self.mapper.flush_results())

    def process_source(self, frames: Iterable[SourceFrame]) -> Totals:
        for frame in frames:
            self.process_frame(frame)
        self.flush_frames()
        return self.get_totals()

    def resume_flight(self, records: Iterable[FrameRecord]) -> None:
        """Continue after the logged `records`, whose ground is not counted again."""
        for record in records:
            self._next_index = record.index + 1
            self.mapper.restore_record(record)
            self._update_totals(record)

    def get_totals(self) -> Totals:
        """Return the totals of the records written so far. Thread-safe."""
        return self._totals

    def _map_frames(self, remaining_count: int) -> None:
        while len(self._unmapped) > remaining_count:
            frame, wait_for_result = self._unmapped.popleft()
            index, self._next_index = self._next_index, self._next_index + 1
            self._unrecorded.append((index, frame))
            prefetched = wait_for_result() if wait_for_result else None
            self._write_records(self.mapper.map_frame(index, frame, prefetched))

    def _write_records(self, results: list[MappingResult]) -> None:
        for result in results:
            index, frame = self._unrecorded.popleft()
            record = _build_record(index, frame, result)
            self._update_totals(record)
            for sink in self._sinks:
                sink.write_record(frame, record, result.inference)

    def _update_totals(self, record: FrameRecord) -> None:
        self._by_status[str(record.status)] += 1
        if len(record.counted):
            self._by_class.update(record.plants.by_class(self._inference.detector.classes))
        self._totals = Totals(
            self._totals.frames + 1,
            self._totals.plants + len(record.counted),
            dict(self._by_class),
            self.mapper.area_m2,
            dict(self._by_status),
        )


def build_pipeline(
    inference: InferenceStage,
    sinks: Sequence[RecordSink],
    lens: Lens | None = None,
    settings: MappingSettings | None = None,
    geotransform: Geotransform | None = None,
    prefetch_depth: int = 0,
) -> CountingPipeline:
    """Map by registration if `lens` is given, by `geotransform` if that is, and else not at all."""
    mapper: PlantMapper
    if lens is not None:
        from standcount.edge.pipeline.registration_mapper import RegistrationMapper

        mapper = RegistrationMapper(inference, lens, settings)
    elif geotransform is not None:
        mapper = GeotransformMapper(inference, geotransform)
    else:
        mapper = PixelMapper(inference)
    return CountingPipeline(inference, mapper, sinks, prefetch_depth)


def _build_record(index: int, frame: SourceFrame, result: MappingResult) -> FrameRecord:
    values = {**vars(result), "timings_ms": {**result.timings_ms, **frame.timings_ms}}
    inference = values.pop("inference")
    return FrameRecord(
        index,
        frame.name,
        frame.time,
        inference.status,
        inference.reason,
        unix_time=frame.unix_time,
        path=frame.path,
        detections=inference.detections,
        inferred_xyxy=inference.regions_xyxy,
        count_error=inference.count_error,
        green_cover=inference.green_cover,
        profile=inference.profile.to_dict() if inference.profile else {},
        **values,
    )
