"""Agreement between the detections of two variants of a model, without labels."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import NamedTuple, Sequence

from standcount.edge.backends import count_usable_cores
from standcount.edge.backends.onnxruntime import OnnxRuntimeBackend
from standcount.edge.detection.boxes import find_neighbour_pairs
from standcount.edge.detection.detections import Detections
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings


class Agreement(NamedTuple):
    reference_count: int
    plant_count: int
    unmatched_count: int  # detections, on either side, without a same-class match on the other

    @property
    def count_change(self) -> float:
        return (self.plant_count - self.reference_count) / max(self.reference_count, 1)

    @property
    def f1(self) -> float:
        return 1 - self.unmatched_count / max(self.plant_count + self.reference_count, 1)

    def is_within(self, max_count_change: float, min_f1: float) -> bool:
        """Check the limits. Up to two unmatched detections pass, whatever the total."""
        is_count_close = abs(self.count_change) <= max_count_change
        return self.unmatched_count <= 2 or (is_count_close and self.f1 >= min_f1)

    def to_dict(self) -> dict[str, float]:
        return {
            "reference_plants": self.reference_count,
            "plants": self.plant_count,
            "count_change": round(self.count_change, 5),
            "agreement_f1": round(self.f1, 5),
        }

    def __str__(self) -> str:
        return (
            f"{self.plant_count} plants against {self.reference_count} ({self.count_change:+.2%}),"
            f" {self.f1:.1%} of them the same"
        )


def compare_detections(reference: Sequence[Detections], other: Sequence[Detections]) -> Agreement:
    unmatched_count = 0
    for a, b in zip(reference, other):
        i, j = find_neighbour_pairs(a.xy, a.size_px / 2, b.xy)
        same_class = a.class_id[i] == b.class_id[j]
        match_count = min(len(set(i[same_class])), len(set(j[same_class])))
        unmatched_count += len(a) + len(b) - 2 * match_count
    return Agreement(sum(map(len, reference)), sum(map(len, other)), unmatched_count)


def open_reference_detector(model: bytes) -> Detector:
    """Open the serialised `model` on onnxruntime, the reference for other back ends."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.onnx")
        path.write_bytes(model)
        return Detector(DetectorSettings(str(path)), OnnxRuntimeBackend(path, count_usable_cores()))
