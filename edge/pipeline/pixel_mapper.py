"""Mappers for frames that need no registration: unlocated images and orthomosaic windows."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

import numpy as np

from standcount.edge.pipeline.types import (
    InferenceRequest,
    InferenceResult,
    InferenceStage,
    MappingResult,
    PlantMapper,
    SourceFrame,
)
from standcount.edge.records import FrameStatus


class Geotransform(Protocol):
    def to_lat_lon(self, xy: np.ndarray) -> np.ndarray: ...
    def measure_area_m2(self, xyxy: tuple[int, int, int, int], pixel_count: int) -> float: ...


class PixelMapper(PlantMapper):
    """Counts every detection of every countable frame."""

    def map_frame(
        self, index: int, frame: SourceFrame, prefetched: InferenceResult | None
    ) -> list[MappingResult]:
        inference = prefetched or self._inference.run_request(InferenceRequest(frame, frame.gsd_cm))
        result = MappingResult(inference, gsd_cm=frame.gsd_cm)
        if inference.status == FrameStatus.COUNTED:
            result = replace(
                result,
                counted=np.arange(len(inference.detections), dtype=np.int32),
                area_m2=inference.valid_px * ((frame.gsd_cm or 0) / 100) ** 2,
            )
        result = self._locate_plants(frame, result)
        self.area_m2 += result.area_m2
        return [result]

    def _locate_plants(self, frame: SourceFrame, result: MappingResult) -> MappingResult:
        return result


class GeotransformMapper(PixelMapper):
    """Also converts a window's detections to raster pixels and to coordinates."""

    def __init__(self, inference: InferenceStage, geotransform: Geotransform) -> None:
        super().__init__(inference)
        self._geotransform = geotransform

    def _locate_plants(self, frame: SourceFrame, result: MappingResult) -> MappingResult:
        inference, geotransform = result.inference, self._geotransform
        if inference.status != FrameStatus.COUNTED or frame.core_xyxy is None:
            return replace(result, registration="georeferenced")
        detections = inference.detections.translate_by(*frame.origin_xy)
        return replace(
            result,
            inference=replace(inference, detections=detections),
            lat_lon=geotransform.to_lat_lon(detections.xy),
            coverage=[geotransform.to_lat_lon(ring) for ring in inference.outlines_xy],
            area_m2=geotransform.measure_area_m2(frame.core_xyxy, inference.valid_px),
            registration="georeferenced",
        )
