"""The stand of one flight, which keeps the detector's preprocessing and decoding stable."""

from __future__ import annotations

import numpy as np

from standcount.edge.detection.stand_profile import Stand, StandProfile
from standcount.edge.pipeline.types import InferenceResult, SourceFrame, SourceKind
from standcount.edge.records import FrameStatus

_POOLED_FRAMES = 3
_MIN_PLANTS = 12
_EAGER_FRAMES = 8
_RETRY_INTERVAL = 8  # in frames, once the first frames have shown too few plants


class StandTracker:
    """Pools the first frames that show a stand, and then holds their medians for the flight."""

    def __init__(self) -> None:
        self._samples: list[tuple[float, ...]] = []
        self._frame_count = 0

    def should_sample_frame(self, frame: SourceFrame) -> bool:
        """Count `frame`, and return whether its result is needed before the next one starts."""
        if len(self._samples) >= _POOLED_FRAMES or _get_distance(frame) is None:
            return False
        self._frame_count += 1
        return self._frame_count <= _EAGER_FRAMES or self._frame_count % _RETRY_INTERVAL == 0

    def add_sample(self, frame: SourceFrame, result: InferenceResult) -> None:
        profile, distance = result.profile, _get_distance(frame)
        if result.status == FrameStatus.COUNTED and profile and profile.stand and distance:
            plant_px, spacing_px, *others = profile.stand
            if profile.stand.plant_count >= _MIN_PLANTS:
                sizes = plant_px * distance, spacing_px * distance
                self._samples.append((*sizes, *others, *profile.soil_bgr))

    def get_prior(self, frame: SourceFrame) -> StandProfile | None:
        """Return the flight's profile in pixels of `frame`, once enough frames are pooled."""
        distance = _get_distance(frame)
        if len(self._samples) < _POOLED_FRAMES or distance is None:
            return None
        size, spacing, score, count, generic, *soil_bgr = np.median(self._samples, 0).tolist()
        stand = Stand(size / distance, spacing / distance, score, int(count), generic)
        return StandProfile(tuple(soil_bgr), 1.0, stand)


def _get_distance(frame: SourceFrame) -> float | None:
    """Return a value to which a pixel's ground size is proportional; None for unrelated images.

    The reported height serves, because a correction of its scale leaves the pixels unchanged.
    """
    if frame.pose is not None and frame.pose.height_m > 0:
        return frame.pose.height_m
    return 1.0 if frame.kind in (SourceKind.VIDEO, SourceKind.ORTHOMOSAIC) else None
