"""The mapper for frames with poses: it registers overlapping frames and counts each plant once."""

from __future__ import annotations

import math
import statistics
import time
from collections import deque
from dataclasses import replace

import numpy as np

from standcount.edge.detection.stand_profile import MAX_ENLARGEMENT
from standcount.edge.errors import StandcountError
from standcount.edge.lens import Lens
from standcount.edge.mapping.blur import estimate_blur_px
from standcount.edge.mapping.mapper import Mapper, MappingInput
from standcount.edge.mapping.odometer import Odometer
from standcount.edge.mapping.pilot_warnings import PilotWarnings
from standcount.edge.mapping.placement import Placement
from standcount.edge.mapping.plane import LocalPlane
from standcount.edge.mapping.pose_validation import check_pose, check_view_geometry
from standcount.edge.mapping.scheduler import Candidate, Scheduler
from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.pipeline.types import (
    InferenceRequest,
    InferenceResult,
    InferenceStage,
    MappingResult,
    PlantMapper,
    SourceFrame,
    SourceKind,
)
from standcount.edge.pose import Pose
from standcount.edge.records import FrameRecord, FrameStatus

_MAX_BLUR_PLANT_WIDTHS = 0.5  # with more motion blur, the detector starts to miss plants
_BLUR_OUTLIER_RATIO = 1.3  # to the median of the recent frames
_SKIPPED = InferenceResult(FrameStatus.SKIPPED, "other frames see its ground")
_BLURRED = InferenceResult(FrameStatus.BLURRED, "it is blurred; other frames see its ground")


class RegistrationMapper(PlantMapper):
    def __init__(
        self, inference: InferenceStage, lens: Lens, settings: MappingSettings | None = None
    ) -> None:
        super().__init__(inference)
        self._lens, self._model = lens, inference.detector.info
        self._settings = settings = settings or MappingSettings()
        self._max_gsd_cm = MAX_ENLARGEMENT * (self._model.gsd_cm or math.inf)
        self._is_scheduled = settings.schedule and not settings.spot_sampling
        self._mapper = Mapper(settings)
        self._scheduler = Scheduler(settings, self._mapper)
        self._warnings = PilotWarnings(settings.spot_sampling)
        self._odometer: Odometer | None = None
        self._results: dict[int, MappingResult] = {}  # by frame index; provisional until popped
        self._pending: Candidate | None = None  # inferred if the next frame cannot replace it
        self._latest: Candidate | None = None  # follows `_pending`, below the motion threshold
        self._index = self._last_inferred_index = self._inference_stride = 0
        self._default_result = _SKIPPED  # of a frame that is not inferred
        self._blur_history_px: deque[float] = deque(maxlen=15)
        self._gsd_cm_per_m: float | None = None  # of height, corrected by the last counted frame

    def plan_request(self, frame: SourceFrame) -> InferenceRequest | None:
        if self._is_scheduled:
            return None
        if frame.kind is SourceKind.PHOTO:  # the stated scale makes the result cacheable
            return InferenceRequest(frame, frame.gsd_cm)
        if self._gsd_cm_per_m and frame.pose is not None and frame.pose.height_m > 0:
            return InferenceRequest(frame, self._gsd_cm_per_m * frame.pose.height_m)
        return None

    def map_frame(
        self, index: int, frame: SourceFrame, prefetched: InferenceResult | None
    ) -> list[MappingResult]:
        self._index = index
        candidate = self._screen_frame(index, frame, prefetched)
        if candidate is None:
            return self.flush_results()
        self._results[index] = MappingResult(self._default_result, frame.pose)
        if not self._is_scheduled:
            self._process_candidate(candidate, prefetched)
        elif self._scheduler.exceeds_motion_threshold(candidate.plane_pose):
            self._schedule_candidate(candidate)
        else:
            self._latest = candidate
        return self._pop_results()

    def flush_results(self) -> list[MappingResult]:
        if self._latest is not None:
            self._schedule_candidate(self._latest)
        pending, self._pending = self._pending, None
        if pending is not None and self._scheduler.has_new_ground(pending):
            self._process_candidate(pending)
        return self._pop_results()

    def restore_record(self, record: FrameRecord) -> None:
        self._index = record.index
        if not record.placement:
            return
        placement = Placement.from_record(record)
        if placement is None:
            cause = "the logged placement is incomplete"
            raise StandcountError(f"frame {record.index}", cause, "Start a new flight.")
        self._mapper.restore_record(record, placement)
        self._odometer = Odometer(placement.plane, self._settings.mount_deg)
        self._odometer.resume_from(placement.view.telemetry)
        self.area_m2 = self._mapper.area_m2

    def should_decode_frame(self, pose: Pose | None) -> bool:
        is_airborne = pose is not None and pose.height_m >= self._settings.min_height_m
        stride = max(self._inference_stride, self._index - self._last_inferred_index)
        return is_airborne and (not self._is_scheduled or stride <= 2)

    def pop_warnings(self) -> list[str]:
        return self._warnings.pop_messages()

    def _screen_frame(
        self, index: int, frame: SourceFrame, prefetched: InferenceResult | None
    ) -> Candidate | None:
        """Return the frame as a candidate, or store the result that rejects it and return None."""
        pose, settings = frame.pose, self._settings
        is_photo = frame.kind is SourceKind.PHOTO
        if is_photo and prefetched and prefetched.status == FrameStatus.UNREADABLE:
            self._results[index] = MappingResult(prefetched)
            return None
        reason = (pose is None and frame.pose_error) or check_pose(pose)
        if pose is None or reason:
            rejection = InferenceResult(FrameStatus.NO_POSE, reason)
            if prefetched and prefetched.status == FrameStatus.COUNTED:
                rejection = replace(rejection, detections=prefetched.detections)
            self._results[index] = MappingResult(rejection)
            return None
        if self._odometer is None:
            self._odometer = Odometer(LocalPlane(pose.lat, pose.lon), settings.mount_deg)
        plane_pose = self._odometer.integrate_pose(frame.time, pose, frame.lens or self._lens)
        reason = check_view_geometry(plane_pose, settings)
        is_tilted = bool(reason) and pose.height_m >= settings.min_height_m
        self._warnings.check_tilt(frame.time, is_tilted)
        if not reason:
            return Candidate(index, frame, plane_pose)
        self._results[index] = MappingResult(InferenceResult(FrameStatus.UNCOUNTABLE, reason), pose)
        return None

    def _schedule_candidate(self, candidate: Candidate) -> None:
        pending, self._pending, self._latest = self._pending, candidate, None
        if pending is not None and self._scheduler.is_required(pending, candidate):
            is_replaceable = not self._scheduler.is_isolated(candidate)
            self._process_candidate(pending, is_replaceable=is_replaceable)
        if self._scheduler.is_isolated(candidate):
            self._pending = None
            self._process_candidate(candidate)

    def _process_candidate(
        self,
        candidate: Candidate,
        prefetched: InferenceResult | None = None,
        is_replaceable: bool = False,
    ) -> None:
        index, pose, start_time = candidate.index, candidate.frame.pose, time.perf_counter()
        try:
            bgr = candidate.frame.image.load().bgr
            lens = candidate.plane_pose.lens.resize_to((bgr.shape[1], bgr.shape[0]))
        except StandcountError as error:
            failure = InferenceResult(FrameStatus.UNREADABLE, str(error))
            self._results[index] = MappingResult(failure, pose)
            return
        decode_ms = 1e3 * (time.perf_counter() - start_time)
        candidate = replace(candidate, plane_pose=replace(candidate.plane_pose, lens=lens))
        result = self._map_candidate(candidate, bgr, prefetched, is_replaceable)
        detect_ms = result.inference.detect_ms
        map_ms = 1e3 * (time.perf_counter() - start_time) - decode_ms
        map_ms -= 0 if result.inference is prefetched else detect_ms
        timings_ms = {"decode": decode_ms, "detect": detect_ms, "map": map_ms}
        self._results[index] = replace(result, pose=pose, timings_ms=timings_ms)
        self._inference_stride, self._last_inferred_index = index - self._last_inferred_index, index

    def _map_candidate(
        self,
        candidate: Candidate,
        bgr: np.ndarray,
        prefetched: InferenceResult | None,
        is_replaceable: bool,
    ) -> MappingResult:
        assert self._odometer is not None
        frame, mapper, previous = candidate.frame, self._mapper, self._mapper.last_keyframe
        estimate = mapper.predict_state(candidate.plane_pose)
        gsd_cm, blur = (
            100 * estimate.view.gsd_m,
            estimate_blur_px(bgr, estimate.view, frame.exposure_s),
        )
        plant_px = self._model.plant_px / self._model.compute_scale_factor(gsd_cm)
        is_blurred = blur > _MAX_BLUR_PLANT_WIDTHS * plant_px
        median_blur = statistics.median(self._blur_history_px or [math.inf])
        is_replaced = is_replaceable and is_blurred and blur > _BLUR_OUTLIER_RATIO * median_blur
        omission = mapper.plan_omission(estimate.view) if self._is_scheduled else None
        regions = [list(box) for box in omission.inferred_xyxy] if omission else None

        def infer_regions(regions_xyxy: list[list[int]] | None = None) -> InferenceResult:
            return self._inference.run_request(InferenceRequest(frame, gsd_cm, regions_xyxy))

        if prefetched and prefetched.status == FrameStatus.COUNTED and gsd_cm <= self._max_gsd_cm:
            inference = prefetched
        else:  # the corrected scale can change whether a prefetched frame is countable
            inference = infer_regions([] if is_replaced else regions)
        is_countable = inference.status == FrameStatus.COUNTED
        ratio = self._max_gsd_cm / gsd_cm
        max_height_m = ratio * estimate.view.height_m if ratio < 1 else None
        self._warnings.check_countability(frame.time, inference.reason, max_height_m)
        # After two uncountable frames, those that are not inferred are assumed to be uncountable.
        is_repeated = not is_countable and previous is not None and not previous.has_coverage
        self._default_result = inference if is_repeated else _SKIPPED
        if is_countable:
            self._warnings.check_blur(frame.time, is_blurred, blur)
            self._blur_history_px.append(blur)
            if is_replaced:
                return MappingResult(_BLURRED, gsd_cm=gsd_cm, blur_px=blur)

        is_photo = frame.kind is SourceKind.PHOTO
        source = MappingInput(candidate.index, frame.name, is_photo, bgr, estimate, infer_regions)
        result = mapper.map_detections(source, self._odometer.plane, inference, omission)
        self.area_m2 = mapper.area_m2
        if self._is_scheduled:
            self._scheduler.update_coverage(candidate.index, is_countable, self._pending)
        if is_countable:
            self._warnings.check_coverage(frame.time, result.registration, previous, mapper)
        return replace(result, gsd_cm=result.gsd_cm or gsd_cm, blur_px=blur)

    def _pop_results(self) -> list[MappingResult]:
        undecided = self._pending or self._latest
        end_index = undecided.index if undecided else math.inf
        results = [self._results.pop(i) for i in sorted(self._results) if i < end_index]
        for result in results:
            self._gsd_cm_per_m = None
            if result.inference.status == FrameStatus.COUNTED and result.gsd_cm and result.pose:
                self._gsd_cm_per_m = result.gsd_cm / result.pose.height_m
        return results
