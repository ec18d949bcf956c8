"""Evaluation of an ONNX model on labelled images, through the deployed detector."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Sequence

import numpy as np

from standcount.edge.crops import GENERIC_CROP
from standcount.edge.detection.detections import Detections
from standcount.edge.detection.detector import Detector
from standcount.edge.errors import StandcountError
from standcount.edge.images import read_image
from standcount.edge.model import is_weed
from standcount.training.labels import IGNORE, Dataset
from standcount.training.metrics import Matches, compute_ap50, compute_count_metrics, match_images

_MIN_SCORE = 0.03  # AP needs the low-confidence candidates too


@dataclass
class Predictions:
    """Candidates and labels for each image, with class indices into `classes`."""

    classes: tuple[str, ...]
    candidates: list[Detections]
    counted: list[np.ndarray]  # which candidates pass the model's thresholds
    labels: list[Detections]
    problems: list[str]
    has_synthetic_sizes: bool = False

    def match_labels(self) -> Matches:
        return match_images(self.candidates, self.labels, len(self.classes))


def predict_dataset(
    detector: Detector,
    dataset: Dataset,
    any_class: bool = False,
    gsd_cm: float | None = None,
    read: Callable[[Path], np.ndarray] = read_image,
) -> Predictions:
    """Run `detector` on the validation split of `dataset`, or on all images if it has none."""
    classes, model_ids, label_ids = _merge_classes(detector.classes, dataset.classes, any_class)
    result = Predictions(classes, [], [], [], dataset.problems, bool(dataset.synthetic_sizes_px))
    min_score = min(_MIN_SCORE, float(detector.thresholds.min()))
    for sample in dataset.val or dataset.train:
        with dataset.collect_errors():
            detections = detector.detect_candidates(read(sample.path), min_score, gsd_cm)
            ignored = sample.boxes.class_id == IGNORE
            detections = _exclude_regions(detections, sample.boxes[ignored])
            result.counted.append(detections.score >= detector.thresholds[detections.class_id])
            result.candidates.append(_remap_classes(detections, model_ids))
            result.labels.append(_remap_classes(sample.boxes[~ignored], label_ids))
    if not result.labels:
        raise StandcountError("data set", "no image can be read", dataset.problems[-1])
    return result


def score_predictions(predictions: Predictions) -> dict[str, Any]:
    matches, counted = predictions.match_labels(), np.concatenate(predictions.counted)
    by_class = {
        name: {**compute_count_metrics(matches, counted, i), "ap50": compute_ap50(matches, i)}
        for i, name in enumerate(predictions.classes)
    }
    precisions = [metrics["ap50"] for metrics in by_class.values() if metrics["labelled"]]
    if predictions.has_synthetic_sizes:  # overlap with a box of typical size means nothing
        precisions = []
        for metrics in by_class.values():
            metrics["ap50"] = None
    return {
        "images": len(predictions.labels),
        **compute_count_metrics(matches, counted),
        "ap50": float(np.mean(precisions)) if precisions else None,
        "by_class": by_class,
        "problems": predictions.problems,
    }


def format_metrics(metrics: dict[str, Any]) -> str:
    """Format `metrics` as a text table."""
    headings = {"labelled": "labelled", "predicted": "counted", "precision": "precision"}
    headings.update(recall="recall", centre_f1="centre F1", ap50="AP50")
    headings.update(count_error="count error", r2="R²")
    by_class = metrics["by_class"]
    rows = [("all", metrics), *(by_class.items() if len(by_class) > 1 else ())]
    lines = [" " * 14 + "".join(f"{heading:>12}" for heading in headings.values())]
    lines += [
        f"{name:<14}" + "".join(f"{_format_value(key, row[key]):>12}" for key in headings)
        for name, row in rows
    ]
    return "\n".join(lines)


def _format_value(key: str, value: float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, int):
        return str(value)
    return f"{value:.1%}" if key == "count_error" else f"{value:.3f}"


def _merge_classes(
    model: Sequence[str], labelled: Sequence[str], any_class: bool
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """Return merged class names, and the index in them of each model class and label class."""
    if any_class or not labelled or len(model) == len(labelled) == 1:
        name = "plant" if any_class else model[0]
        return (name,), np.zeros(len(model), np.int32), np.zeros(len(labelled), np.int32)
    names = Dataset(tuple(model))
    weeds = [name for name in model if is_weed(name)]
    label_ids = np.array(
        [names.register_class(weeds[0] if len(weeds) == 1 and is_weed(n) else n) for n in labelled],
        np.int32,
    )
    crop_ids = [i for i, name in enumerate(labelled) if not is_weed(name)]
    if GENERIC_CROP in model and len(crop_ids) == 1 and labelled[crop_ids[0]] not in model:
        # The labels have one crop that the model has no name for, so any crop class matches it.
        classes = (labelled[crop_ids[0]], *weeds[:1])
        model_ids, label_ids = (
            np.array([is_weed(n) for n in each], np.int32) for each in (model, labelled)
        )
        return classes, model_ids, label_ids
    if label_ids.min() >= len(model):
        cause = f"the model has only the classes {', '.join(model)}"
        remedy = "Pass --any-class to score plants regardless of class."
        raise StandcountError(f"classes {', '.join(labelled)}", cause, remedy)
    return names.classes, np.arange(len(model), dtype=np.int32), label_ids


def _remap_classes(boxes: Detections, new_ids: np.ndarray) -> Detections:
    return Detections(boxes.xywh, boxes.score, new_ids[boxes.class_id])


def _exclude_regions(detections: Detections, regions: Detections) -> Detections:
    offsets = np.abs(detections.xy[:, None] - regions.xy)
    return detections[~(offsets <= regions.xywh[:, 2:] / 2).all(2).any(1)]
