"""Standcount against YOLO11n and YOLO26n: accuracy on DATA's val split, and time per frame.

PYTHON is the peers' interpreter, and WEIGHTS is the output of peer/train.py for DATA.
"""

from __future__ import annotations

import argparse
import itertools
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from standcount.bench import benchmark_detector
from standcount.edge.detection.detections import Detections
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.images import read_image, write_image
from standcount.training.evaluation import Predictions, predict_dataset, score_predictions
from standcount.training.labels import read_dataset
from standcount.training.metrics import find_best_threshold

FRAME_WH = (3072, 2048)
METRICS = ("centre_f1", "count_error", "ap50")


def build_mosaic_frame(data_path: Path, size_wh=FRAME_WH) -> np.ndarray:
    """Tile the equally sized validation images into one frame of `size_wh`."""
    images = itertools.cycle(read_image(sample.path) for sample in read_dataset(data_path).val)
    row_count, column_count = (-(-a // b) for a, b in zip(size_wh[::-1], next(images).shape))
    rows = [np.hstack([next(images) for _ in range(column_count)]) for _ in range(row_count)]
    return np.vstack(rows)[: size_wh[1], : size_wh[0]].copy()


def run_peer(python: Path, *arguments):
    with tempfile.TemporaryDirectory() as directory:
        result_path, script = (
            Path(directory, "out.json"),
            Path(__file__).parent / "peer" / "detect.py",
        )
        subprocess.run([python, script, *arguments, "--out", result_path], check=True, stdout=2)
        return json.loads(result_path.read_text())


def compare_accuracy(data_path: Path, models: list[str], python: Path, weights: Path) -> dict:
    """Score `models` and the peer, choosing all thresholds on the val split by the same rule."""
    dataset = read_dataset(data_path)
    outputs = run_peer(python, "predict", weights, *(sample.path for sample in dataset.val))
    rows = [np.array(boxes, np.float32).reshape(-1, 6) for boxes in outputs]
    detections = [Detections(item[:, :4], item[:, 4], item[:, 5].astype(np.int32)) for item in rows]
    peer = Predictions(
        dataset.classes, detections, [], [sample.boxes for sample in dataset.val], []
    )
    matches = peer.match_labels()
    thresholds = np.array(
        [find_best_threshold(matches, i, 0.25) for i in range(len(dataset.classes))]
    )
    peer.counted = [item.score >= thresholds[item.class_id] for item in detections]
    scores = {}
    for model in models:
        with Detector(DetectorSettings(model)) as detector:
            scores[model] = score_predictions(predict_dataset(detector, dataset))
    scores["YOLO11n"] = score_predictions(peer)
    return {name: {key: round(item[key], 4) for key in METRICS} for name, item in scores.items()}


def compare_speed(
    data_path: Path, models: list[str | None], python: Path, weights: Path
) -> list[dict]:
    frame = build_mosaic_frame(data_path)
    with tempfile.TemporaryDirectory() as directory:
        write_image(Path(directory, "frame.bmp"), frame)
        rows = run_peer(python, "time", weights, Path(directory, "frame.bmp"))
    fastest_ms = min(row["ms"] for row in rows)
    for model, backend in itertools.product(models, ("auto", "onnxruntime")):
        result = benchmark_detector(DetectorSettings(model, backend), [frame], 100, None)
        ms = result["stages"]["detect"]["p50_ms"]
        row = {"network": model or "shipped", "method": result["backend"], "ms": round(ms, 1)}
        rows.append({**row, "plants": result["plants_per_frame"]})
    return [{**row, "times_the_fastest_peer": round(fastest_ms / row["ms"], 2)} for row in rows]


def compare_with_peers(
    data_path: Path, python: Path, weights: Path, models: list[str], should_time: bool = True
) -> None:
    print(json.dumps(compare_accuracy(data_path, models, python, weights)))
    if should_time:
        for row in compare_speed(data_path, [*models, None], python, weights):
            print(json.dumps(row))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("python", type=Path, metavar="PYTHON")
    parser.add_argument("weights", type=Path, metavar="WEIGHTS")
    parser.add_argument("--model", nargs="+", default=[], help="Standcount models trained on DATA")
    parser.add_argument("--accuracy-only", action="store_true")
    args = parser.parse_args()
    compare_with_peers(args.data, args.python, args.weights, args.model, not args.accuracy_only)


if __name__ == "__main__":
    main()
