"""The values that pass between the stages of the pipeline, and the stages' interfaces."""

from __future__ import annotations

import enum
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Callable, Protocol, Sequence

import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.errors import StandcountError
from standcount.edge.frame import Frame
from standcount.edge.pose import Pose
from standcount.edge.records import FrameRecord, FrameStatus

if TYPE_CHECKING:
    from standcount.edge.detection.detector import Detector
    from standcount.edge.detection.stand_profile import StandProfile
    from standcount.edge.lens import Lens


class SourceKind(enum.Enum):
    CAMERA = enum.auto()  # the daemon's camera, or a replay of it
    VIDEO = enum.auto()
    PHOTO = enum.auto()
    ORTHOMOSAIC = enum.auto()


@dataclass(frozen=True)
class SourceImage:
    bgr: np.ndarray
    valid_px: int | None = None  # pixels of the frame's core that show ground; None for all
    valid_mask: np.ndarray | None = None  # uint8, zero for nodata; None if every pixel is valid
    outlines_xy: Sequence[np.ndarray] = ()  # rings around `valid_px`, in raster pixels


class LazyImage:
    """Calls `reader` on first use and caches the image. Pickling keeps only `reader`."""

    def __init__(self, reader: Callable[[], SourceImage]) -> None:
        self.reader = reader
        self._future: Future[SourceImage] | None = None
        self._image: SourceImage | None = None

    @classmethod
    def from_frame(cls, frame: Frame) -> LazyImage:
        return cls(lambda: SourceImage(frame.load_bgr()))

    def prefetch(self, executor: Executor) -> None:
        self._future = self._future or executor.submit(self.reader)

    def load(self) -> SourceImage:
        """Return the image, or raise the reader's StandcountError."""
        self._image = self._image or (self._future.result() if self._future else self.reader())
        return self._image

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return LazyImage, (self.reader,)


@dataclass(frozen=True)
class SourceFrame:
    kind: SourceKind
    name: str
    image: LazyImage = field(repr=False)
    time: float = 0.0
    unix_time: float | None = None
    path: str | None = None
    exposure_s: float | None = None
    pose: Pose | None = None
    pose_error: str = ""  # why `pose` is None
    lens: Lens | None = None  # overrides the flight's lens
    gsd_cm: float | None = None  # as the source states it, before any correction
    origin_xy: tuple[int, int] = (0, 0)  # of the image in its raster
    core_xyxy: tuple[int, int, int, int] | None = None  # the raster pixels that the frame owns
    pixel_aspect: float = 1.0  # a pixel's ground width over its ground height
    retain_image: bool = True  # False if neither the mapper nor a sink reads the pixels
    timings_ms: dict[str, float] = field(default_factory=dict)  # of stages that the source ran


@dataclass(frozen=True)
class InferenceRequest:
    frame: SourceFrame
    gsd_cm: float | None
    regions_xyxy: list[list[int]] | None = None  # None: the whole image; empty: only the check
    prior: StandProfile | None = None  # of the flight; the inference stage sets it


@dataclass(frozen=True)
class InferenceResult:
    status: FrameStatus
    reason: str = ""
    detections: Detections = field(default_factory=Detections.empty)
    regions_xyxy: list[list[int]] | None = None
    valid_px: int = 0
    outlines_xy: Sequence[np.ndarray] = ()
    remedy: str = ""  # for an unreadable frame
    detect_ms: float = 0.0
    count_error: float | None = None
    green_cover: np.ndarray | None = None
    profile: StandProfile | None = None

    @classmethod
    def from_error(cls, error: StandcountError) -> InferenceResult:
        return cls(FrameStatus.UNREADABLE, error.cause, remedy=error.remedy)


@dataclass(frozen=True)
class MappingResult:
    """The final result for one frame. `FrameRecord` documents the fields after `inference`."""

    inference: InferenceResult
    pose: Pose | None = None
    counted: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    lat_lon: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    coverage: list[np.ndarray] = field(default_factory=list)
    area_m2: float = 0.0
    gsd_cm: float | None = None
    blur_px: float | None = None
    registration: str = ""
    registration_error_m: float | None = None
    placement: dict[str, np.ndarray] = field(default_factory=dict)
    timings_ms: dict[str, float] = field(default_factory=dict)


class InferenceStage(Protocol):
    """Runs the countability check and then the detector. An instance serves one flight."""

    detector: Detector

    def run_request(self, request: InferenceRequest) -> InferenceResult:
        """Run `request` on the calling thread."""

    def submit_request(self, request: InferenceRequest) -> Callable[[], InferenceResult]:
        """Start `request` in the background, and return a function that waits for its result."""

    def close(self) -> None: ...


class PlantMapper:
    """Base class of the mappers, which select the frames to infer and locate their plants."""

    def __init__(self, inference: InferenceStage) -> None:
        self._inference = inference
        self.area_m2 = 0.0

    def plan_request(self, frame: SourceFrame) -> InferenceRequest | None:
        """Return a request that can start before the earlier frames are mapped, if any can."""
        return InferenceRequest(frame, frame.gsd_cm)

    def map_frame(
        self, index: int, frame: SourceFrame, prefetched: InferenceResult | None
    ) -> list[MappingResult]:
        """Accept the next frame, and return the results that are now final, in frame order."""
        raise NotImplementedError

    def flush_results(self) -> list[MappingResult]:
        """Return the results of the frames that wait for a later frame."""
        return []

    def restore_record(self, record: FrameRecord) -> None:
        """Restore the state that followed the logged `record`."""
        self.area_m2 += record.area_m2

    def should_decode_frame(self, pose: Pose | None) -> bool:
        """Predict whether the next frame's pixels are needed. Thread-safe."""
        return True

    def pop_warnings(self) -> list[str]:
        """Return and clear the pilot's messages, each of at most 50 characters."""
        return []


class RecordSink(Protocol):
    def write_record(
        self, frame: SourceFrame, record: FrameRecord, inference: InferenceResult
    ) -> None: ...
