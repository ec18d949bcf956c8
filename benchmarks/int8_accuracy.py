"""FP16 and INT8 against fp32 on a data set's validation split, on each CPU back end.

INT8 is calibrated on the training split only. It must keep centre F1 within 0.005 and the count
within 1%; otherwise the exit status is 1.
"""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from pathlib import Path

from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.export.models import PRECISIONS, export_model
from standcount.training.evaluation import predict_dataset, score_predictions
from standcount.training.labels import read_dataset

MAX_F1_CHANGE, MAX_COUNT_CHANGE = 0.005, 0.01


def compare_precisions(reports, data_path, backend, any_class):
    dataset, scores = read_dataset(data_path), {}
    for precision, report in reports.items():
        with Detector(DetectorSettings(report["model"], backend)) as detector:
            scores[precision] = score_predictions(predict_dataset(detector, dataset, any_class))
    baseline = scores["fp32"]
    return {
        precision: {
            "centre_f1": round(metrics["centre_f1"], 4),
            "f1_change": round(metrics["centre_f1"] - baseline["centre_f1"], 4),
            "counted": metrics["predicted"],
            "count_change": round(metrics["predicted"] / baseline["predicted"] - 1, 4),
        }
        for precision, metrics in scores.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "model", type=Path, help="an fp32 model, a checkpoint or a training directory"
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--backends", nargs="+", default=["onnxruntime", "openvino"])
    parser.add_argument("--any-class", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        reports = {
            precision: export_model(
                args.model, precision, Path(directory), args.data if precision == "int8" else None
            )
            for precision in PRECISIONS
        }
        results = {
            name: compare_precisions(reports, args.data, name, args.any_class)
            for name in args.backends
        }
    layers = {key: reports["int8"][key] for key in ("int8_layers", "float_layers")}
    print(json.dumps({**layers, **results}, indent=1))
    return any(
        abs(result["int8"]["f1_change"]) > MAX_F1_CHANGE
        or abs(result["int8"]["count_change"]) > MAX_COUNT_CHANGE
        for result in results.values()
    )


if __name__ == "__main__":
    sys.exit(main())
