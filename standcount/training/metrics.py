"""Matching of detections to labels, and the metrics computed from the matches."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

import numpy as np

from standcount.edge.detection.boxes import compute_iou, find_neighbour_pairs
from standcount.edge.detection.detections import Detections


class Matches(NamedTuple):
    """Every candidate of a data set, and whether it matches a label of its class.

    Matching is greedy by descending score, so one pass is valid for every threshold.
    """

    image: np.ndarray
    class_id: np.ndarray
    score: np.ndarray
    is_centre_match: np.ndarray
    is_iou_match: np.ndarray
    labelled: np.ndarray  # (images, classes)


def match_centres(
    detections: Detections, labels: Detections, same_class: bool = True
) -> np.ndarray:
    """Return each detection's label index or -1; the match radius is half of sqrt(label area)."""
    radius = labels.size_px / 2
    label, candidate = find_neighbour_pairs(labels.xy, radius, detections.xy)
    distance = np.linalg.norm(labels.xy[label] - detections.xy[candidate], axis=1)
    allowed = distance <= radius[label]
    if same_class:
        allowed &= labels.class_id[label] == detections.class_id[candidate]
    return _assign_greedily(detections.score, candidate[allowed], label[allowed], distance[allowed])


def match_overlaps(detections: Detections, labels: Detections) -> np.ndarray:
    """Return each detection's label index or -1, at an IoU of 0.5 as in COCO."""
    label, candidate = find_neighbour_pairs(
        labels.xy, labels.xywh[:, 2:].max(1) / 2 + 1, detections.xy
    )
    overlap = compute_iou(
        labels.xywh[label].astype(float), detections.xywh[candidate].astype(float)
    )
    allowed = (overlap >= 0.5) & (labels.class_id[label] == detections.class_id[candidate])
    return _assign_greedily(detections.score, candidate[allowed], label[allowed], -overlap[allowed])


def _assign_greedily(
    score: np.ndarray, candidate: np.ndarray, label: np.ndarray, cost: np.ndarray
) -> np.ndarray:
    order = np.lexsort((cost, candidate, -score[candidate]))
    assigned, used_labels = np.full(len(score), -1), set()
    for candidate_index, label_index in zip(candidate[order].tolist(), label[order].tolist()):
        if assigned[candidate_index] < 0 and label_index not in used_labels:
            assigned[candidate_index] = label_index
            used_labels.add(label_index)
    return assigned


def match_images(
    detections: Sequence[Detections], labels: Sequence[Detections], class_count: int
) -> Matches:
    joined = Detections.concatenate(detections)
    return Matches(
        np.repeat(np.arange(len(detections)), [len(boxes) for boxes in detections]),
        joined.class_id,
        joined.score,
        np.concatenate([match_centres(*pair) >= 0 for pair in zip(detections, labels)]),
        np.concatenate([match_overlaps(*pair) >= 0 for pair in zip(detections, labels)]),
        np.array([np.bincount(boxes.class_id, minlength=class_count) for boxes in labels]),
    )


def compute_precision_recall(matches: Matches, class_id: int) -> tuple[np.ndarray, np.ndarray]:
    in_class = matches.class_id == class_id
    order = np.argsort(-matches.score[in_class], kind="stable")
    true_positives = matches.is_iou_match[in_class][order].cumsum()
    precision = true_positives / np.arange(1, len(order) + 1)
    return precision, true_positives / max(matches.labelled[:, class_id].sum(), 1)


def compute_ap50(matches: Matches, class_id: int) -> float:
    """Return COCO's 101-point AP at IoU 0.5, with no limit on detections per image."""
    precision, recall = compute_precision_recall(matches, class_id)
    envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
    return float(envelope[np.searchsorted(recall, np.linspace(0, 1, 101))].mean())


def compute_count_metrics(
    matches: Matches, counted: np.ndarray, class_id: int | None = None
) -> dict[str, Any]:
    """Return the metrics of the `counted` candidates, for `class_id` or for all classes."""
    labelled = matches.labelled.sum(1)
    if class_id is not None:
        counted, labelled = counted & (matches.class_id == class_id), matches.labelled[:, class_id]
    predicted = np.bincount(matches.image[counted], minlength=len(labelled))
    true_positives = int(matches.is_centre_match[counted].sum())
    predicted_sum, labelled_sum = predicted.sum(), labelled.sum()
    errors, variance = predicted - labelled, float(labelled.var())
    return {
        "labelled": int(labelled_sum),
        "predicted": int(predicted_sum),
        "precision": _divide(true_positives, predicted_sum),
        "recall": _divide(true_positives, labelled_sum),
        "centre_f1": _divide(2 * true_positives, predicted_sum + labelled_sum),
        "count_error": _divide(np.abs(errors).sum(), labelled_sum),
        "count_bias": _divide(errors.sum(), labelled_sum),
        "count_mae": float(np.abs(errors).mean()),
        "r2": 1 - float((errors**2).mean()) / variance if variance else None,
    }


def find_best_threshold(matches: Matches, class_id: int, default: float) -> float:
    """Return the threshold that maximises F1 less count error and bias, or `default`."""
    if not matches.labelled[:, class_id].any():
        return default
    thresholds = np.arange(0.06, 0.9, 0.005)
    objective = []
    for threshold in thresholds:
        row = compute_count_metrics(matches, matches.score >= threshold, class_id)
        objective.append(row["centre_f1"] - (row["count_error"] + abs(row["count_bias"])) / 2)
    # Smooth the objective: on a small data set, a narrow maximum does not generalise.
    smoothed = np.convolve(np.pad(objective, 2, "edge"), np.ones(5), "valid")
    return round(float(np.median(thresholds[smoothed >= smoothed.max() - 1e-9])), 3)


def _divide(numerator: float, denominator: float) -> float | None:
    return float(numerator / denominator) if denominator else None
