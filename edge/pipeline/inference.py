"""The one place that decides whether a frame is countable, and that calls the detector."""

from __future__ import annotations

import math
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Callable

import cv2
import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.errors import StandcountError
from standcount.edge.pipeline.stand_tracker import StandTracker
from standcount.edge.pipeline.types import InferenceRequest, InferenceResult, SourceImage
from standcount.edge.records import FrameStatus

if TYPE_CHECKING:
    from standcount.edge.detection.detector import Analysis, Detector

_MAX_PIXEL_ASPECT = 1.15  # pixels less square than this are resampled


class LocalInference:
    """The `InferenceStage` that runs `detector` in this process."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self._executor = ThreadPoolExecutor(1, "inference")
        self._lock = threading.Lock()  # a back end serves one caller at a time
        self._tracker = StandTracker()

    def submit_request(self, request: InferenceRequest) -> Callable[[], InferenceResult]:
        return self._dispatch_request(request, self._start_request)

    def run_request(self, request: InferenceRequest) -> InferenceResult:
        return self._dispatch_request(request, lambda each: partial(self._infer_frame, each))()

    def close(self) -> None:
        """Wait for the submitted requests. The detector stays open."""
        self._executor.shutdown()

    def _dispatch_request(
        self,
        request: InferenceRequest,
        start: Callable[[InferenceRequest], Callable[[], InferenceResult]],
    ) -> Callable[[], InferenceResult]:
        """Wait for the frames that measure the stand, so that no result depends on timing."""
        frame = request.frame
        wait = start(replace(request, prior=request.prior or self._tracker.get_prior(frame)))
        if not self._tracker.should_sample_frame(frame):
            return wait
        result = wait()
        self._tracker.add_sample(frame, result)
        return lambda: result

    def _start_request(self, request: InferenceRequest) -> Callable[[], InferenceResult]:
        return self._executor.submit(self._infer_frame, request).result

    def _infer_frame(self, request: InferenceRequest) -> InferenceResult:
        try:
            image = request.frame.image.load()
        except StandcountError as error:
            return InferenceResult.from_error(error)
        valid_px = math.prod(image.bgr.shape[:2]) if image.valid_px is None else image.valid_px
        if not valid_px and image.valid_mask is not None:
            return InferenceResult(FrameStatus.SKIPPED, "every pixel is nodata")
        with self._lock:
            start_time = time.perf_counter()
            analysis = self._analyse_core(request, image)
            detect_ms = 1e3 * (time.perf_counter() - start_time)
        # The detections of a rejected frame with a known scale could be taken for a count.
        is_discarded = analysis.reason and request.gsd_cm
        return InferenceResult(
            FrameStatus.UNCOUNTABLE if analysis.reason else FrameStatus.COUNTED,
            analysis.reason or "",
            Detections.empty() if is_discarded else analysis.detections,
            None if is_discarded else request.regions_xyxy,
            valid_px,
            image.outlines_xy,
            detect_ms=detect_ms,
            count_error=analysis.count_error,
            green_cover=analysis.green_cover,
            profile=analysis.profile,
        )

    def _analyse_core(self, request: InferenceRequest, image: SourceImage) -> Analysis:
        """Keep the detections on the valid pixels of the frame's core, in image pixels."""
        frame, mask, gsd_cm, prior = request.frame, image.valid_mask, request.gsd_cm, request.prior
        if frame.core_xyxy is None:
            return self.detector.analyse_image(image.bgr, gsd_cm, request.regions_xyxy, mask, prior)
        region = core = np.subtract(frame.core_xyxy, frame.origin_xy * 2)
        if mask is not None:
            x, y, width, height = cv2.boundingRect(mask[core[1] : core[3], core[0] : core[2]])
            region = np.tile(core[:2], 2) + np.array([x, y, x + width, y + height])
        bgr, zoomed_mask, zoom = image.bgr, mask, 1.0
        if not 1 / _MAX_PIXEL_ASPECT < frame.pixel_aspect < _MAX_PIXEL_ASPECT:
            zoom = math.sqrt(frame.pixel_aspect)
            bgr = cv2.resize(bgr, None, fx=zoom, fy=1 / zoom)
            zoomed_mask = None if mask is None else cv2.resize(mask, bgr.shape[1::-1])
        regions = [(region * np.tile([zoom, 1 / zoom], 2)).tolist()]
        analysis = self.detector.analyse_image(bgr, gsd_cm, regions, zoomed_mask, prior)
        detections = analysis.detections.scale_by(1 / zoom, zoom)
        is_in_core = (detections.xy >= core[:2]) & (detections.xy < core[2:])
        detections = detections[np.flatnonzero(is_in_core.all(axis=1))]
        if mask is not None:
            columns, rows = detections.xy.astype(int).T
            detections = detections[mask[rows, columns] > 0]
        return analysis._replace(detections=detections)
