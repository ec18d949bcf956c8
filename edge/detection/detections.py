"""The detections of one image, as parallel arrays."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

import numpy as np


@dataclass(frozen=True)
class Detections:
    """Boxes in pixels of the upright image, whose top-left corner is (0, 0).

    The first pixel's centre is therefore (0.5, 0.5), which is (0, 0) in OpenCV's lens model.
    """

    xywh: np.ndarray  # float32 (n, 4): centre and size
    score: np.ndarray  # float32 (n,)
    class_id: np.ndarray  # int32 (n,): index into the model's classes

    @classmethod
    def empty(cls) -> Detections:
        return cls(np.empty((0, 4), np.float32), np.empty(0, np.float32), np.empty(0, np.int32))

    @classmethod
    def concatenate(cls, parts: Sequence[Detections]) -> Detections:
        parts = [cls.empty(), *parts]
        return cls(
            np.concatenate([part.xywh for part in parts]),
            np.concatenate([part.score for part in parts]),
            np.concatenate([part.class_id for part in parts]),
        )

    @property
    def xy(self) -> np.ndarray:
        return self.xywh[:, :2]

    @property
    def xyxy(self) -> np.ndarray:
        half_size = self.xywh[:, 2:] / 2
        return np.hstack([self.xy - half_size, self.xy + half_size])

    @property
    def size_px(self) -> np.ndarray:
        """The square root of each box's area."""
        return np.sqrt(self.xywh[:, 2] * self.xywh[:, 3])

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, index: np.ndarray | slice) -> Detections:
        return Detections(self.xywh[index], self.score[index], self.class_id[index])

    def scale_by(self, x: float, y: float) -> Detections:
        factors = np.array([x, y, x, y], np.float32)
        return Detections(self.xywh * factors, self.score, self.class_id)

    def translate_by(self, x: float, y: float) -> Detections:
        return Detections(self.xywh + np.array([x, y, 0, 0], np.float32), self.score, self.class_id)

    def by_class(self, classes: Sequence[str]) -> dict[str, int]:
        return dict(zip(classes, np.bincount(self.class_id, minlength=len(classes)).tolist()))
