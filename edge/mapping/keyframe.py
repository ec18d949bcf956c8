"""The data kept from a mapped frame, so that later frames can be registered to it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.mapping.plane import Similarity
from standcount.edge.mapping.registration.feature_matcher import Features
from standcount.edge.mapping.view import View


class RelativePose(NamedTuple):
    """The transform from one frame's ground plane to another's."""

    similarity: Similarity
    uncertainty_m: float


@dataclass
class Keyframe:
    """Coordinates are on the keyframe's own ground plane: the map as estimated at that frame."""

    index: int
    view: View
    has_coverage: bool
    outline: np.ndarray
    offsets: np.ndarray  # of the plants from the camera position, complex64
    border_points: np.ndarray  # the plants that touch the image border
    neighbours: dict[int, RelativePose]  # poses of earlier keyframes on this plane, by frame index
    is_heading_confirmed: bool = False  # the yaw has been checked against the direction of travel
    scale_sigma: float = 1.0  # relative standard deviation of the view's height
    is_scattered: bool = False  # see `Ownership.is_scattered`
    features: Features | None = None

    @classmethod
    def from_detections(
        cls,
        index: int,
        view: View,
        detections: Detections | None,
        neighbours: dict[int, RelativePose],
    ) -> Keyframe:
        """Project `detections`, which is None for an uncountable frame, through `view`."""
        plants, lens = detections or Detections.empty(), view.telemetry.lens
        points = view.to_ground(lens.unproject_pixels(plants.xy))
        offsets = (points - view.position).astype(np.complex64)
        (x, y, width, height), size = plants.xywh.T, lens.size_wh
        is_cut = (np.minimum(x, size[0] - x) < width) | (np.minimum(y, size[1] - y) < height)
        border = points[is_cut]
        return cls(
            index, view, detections is not None, view.get_outline(), offsets, border, neighbours
        )

    @property
    def points(self) -> np.ndarray:
        return self.offsets.astype(complex) + self.view.position

    @cached_property
    def radius_m(self) -> float:
        return self.view.height_m * self.view.telemetry.lens.half_diagonal
