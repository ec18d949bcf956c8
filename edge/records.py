"""The records of a flight. The pipeline builds them, the log stores them, review reads them."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.pose import Pose

GREEN_COVER_SHAPE = (24, 32)


class FrameStatus(str, enum.Enum):
    """Each member prints, compares and serialises as its value. Only COUNTED covers ground."""

    COUNTED = "counted"
    SKIPPED = "skipped"  # no new ground
    BLURRED = "blurred"
    NO_POSE = "no_pose"
    UNCOUNTABLE = "uncountable"
    UNREADABLE = "unreadable"

    def __str__(self) -> str:
        return self.value


@dataclass
class FlightHeader:
    source: str  # "daemon", "photos", "video", "orthomosaic" or "ground station"
    classes: tuple[str, ...]
    model: dict[str, Any]  # ModelInfo.to_dict(): hash, thresholds, measured accuracy
    lens: dict[str, Any] | None  # Lens.to_dict()
    config: dict[str, Any]  # by section, as in the TOML file; never contains a signing key


@dataclass(frozen=True)
class FrameRecord:
    index: int
    name: str
    time: float  # Frame.time
    status: FrameStatus
    reason: str = ""  # why the frame was not counted, in words for the user
    pose: Pose | None = None
    unix_time: float | None = None
    path: str | None = None  # Frame.path
    detections: Detections = field(default_factory=Detections.empty)  # all that were inferred
    inferred_xyxy: list[list[int]] | None = None  # inferred regions; None for the whole image
    # Indices of the detections that are new plants, and their (lat, lon) in the same order.
    counted: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    lat_lon: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    # Rings of (lat, lon). Their union over a flight is the flight's coverage.
    coverage: list[np.ndarray] = field(default_factory=list)
    area_m2: float = 0.0  # the ground that this frame owns
    gsd_cm: float | None = None
    blur_px: float | None = None
    count_error: float | None = None  # 95% half-width as a fraction; shared by a flight's frames
    green_cover: np.ndarray | None = None  # uint8 grid over the image; 255 is all green
    profile: dict[str, Any] = field(default_factory=dict)  # the detector's StandProfile
    registration: str = ""  # "plants", "texture", "telemetry" or "georeferenced"
    registration_error_m: float | None = None
    # Placement.to_arrays(): the state for resuming and refining the flight.
    placement: dict[str, np.ndarray] = field(default_factory=dict)
    timings_ms: dict[str, float] = field(default_factory=dict)

    @property
    def is_counted(self) -> bool:
        return self.status == FrameStatus.COUNTED

    @property
    def plants(self) -> Detections:
        return self.detections[self.counted]
