"""The `eval` command: metrics, confusion matrix and result files."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.output_directory import OutputDirectory
from standcount.training.evaluation import Predictions, predict_dataset, score_predictions
from standcount.training.labels import read_dataset
from standcount.training.metrics import match_centres

_RESULT_FILES = ("eval.json", "pr-curve.png", "confusion-matrix.png", "count-scatter.png")


def write_evaluation(
    out: Path, settings: DetectorSettings, data: Path, any_class: bool, gsd_cm: float | None
) -> dict[str, Any]:
    """Evaluate the model on `data`, and write `eval.json` and the plots to `out`."""
    from standcount.training.plots import write_plots  # matplotlib is slow to import

    with OutputDirectory(out, "eval", _RESULT_FILES) as directory:
        directory.check_names(_RESULT_FILES)
        metrics, predictions = evaluate_dataset(settings, data, any_class, gsd_cm)
        (directory.staging / "eval.json").write_text(json.dumps(metrics, indent=1), "utf-8")
        names = write_plots(predictions, metrics, directory.staging)
        directory.commit()
    return {**metrics, "plots": [str(out / name) for name in names]}


def evaluate_dataset(
    settings: DetectorSettings, data: Path, any_class: bool = False, gsd_cm: float | None = None
) -> tuple[dict[str, Any], Predictions]:
    dataset = read_dataset(data)
    with Detector(settings) as detector:
        predictions = predict_dataset(detector, dataset, any_class, gsd_cm)
    metrics = {
        **score_predictions(predictions),
        "confusion": {
            "classes": [*predictions.classes, "ground"],
            "counts": compute_confusion_matrix(predictions).tolist(),
        },
        "counts": {
            "labelled": [len(labels) for labels in predictions.labels],
            "predicted": [int(counted.sum()) for counted in predictions.counted],
        },
    }
    return metrics, predictions


def compute_confusion_matrix(predictions: Predictions) -> np.ndarray:
    """Count labels (rows) against detections (columns); the last index is the background."""
    background = len(predictions.classes)
    counts = np.zeros((background + 1, background + 1), int)
    images = zip(predictions.candidates, predictions.counted, predictions.labels)
    for candidates, counted, labels in images:
        detections = candidates[counted]
        match = match_centres(detections, labels, same_class=False)
        np.add.at(counts, (np.append(labels.class_id, background)[match], detections.class_id), 1)
        np.add.at(counts[:, background], np.delete(labels.class_id, match[match >= 0]), 1)
    return counts
