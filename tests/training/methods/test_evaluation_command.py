import json
import shutil

import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.images import read_image
from standcount.training.evaluation import Predictions
from standcount.training.evaluation_command import compute_confusion_matrix


def build_plants(*positions_and_classes):
    x, class_id = np.transpose(positions_and_classes)
    xywh = np.float32([[position, 50, 14, 14] for position in x])
    return Detections(xywh, np.ones(len(x), np.float32), class_id.astype(np.int32))


def test_confusion_matrix_counts_misclassifications_misses_and_false_positives():
    labels = build_plants((0, 0), (100, 0), (200, 1), (300, 1))
    detections = build_plants((2, 0), (101, 1), (200, 1), (500, 0), (300, 1))
    counted = np.array([True, True, True, True, False])
    matrix = compute_confusion_matrix(
        Predictions(("soybean", "weed"), [detections], [counted], [labels], [])
    )
    assert matrix.tolist() == [[1, 1, 0], [0, 1, 1], [1, 0, 0]]


def test_eval_writes_consistent_metrics_and_three_plots(
    dataset_path, run_path, run_command, tmp_path
):
    data = shutil.copytree(dataset_path, tmp_path / "data")
    (data / "data.yaml").write_text("val: images/val\nnames: [soybean, '_$\\weed{$']")
    flags = "--model", run_path / "model.onnx", "--backend=onnxruntime", "--threads=1"
    result = run_command("eval", data, *flags, "--out", tmp_path / "out")
    assert result["images"] == 2
    assert result["by_class"]["soybean"]["centre_f1"] > 0.8
    matrix = np.array(result["confusion"]["counts"])
    assert matrix[:-1].sum() == sum(result["counts"]["labelled"]) == result["labelled"]
    assert matrix[:, :-1].sum() == sum(result["counts"]["predicted"]) == result["predicted"]
    assert json.loads((tmp_path / "out/eval.json").read_text())["ap50"] == result["ap50"]
    plots = sorted((tmp_path / "out").glob("*.png"))
    assert [path.stem for path in plots] == ["confusion-matrix", "count-scatter", "pr-curve"]
    assert all(read_image(path).std() > 10 for path in plots)


def test_eval_reports_no_ratios_without_labels(dataset_path, run_path, run_command, tmp_path):
    data = shutil.copytree(dataset_path, tmp_path / "data")
    for path in (data / "labels/val").iterdir():
        path.write_text("")
    flags = "--model", run_path / "model.onnx", "--backend=onnxruntime", "--threshold=0.999"
    result = run_command("eval", data, *flags, "--out", tmp_path / "out")
    assert (result["labelled"], result["predicted"]) == (0, 0)
    assert result["ap50"] is result["count_error"] is None
    assert len(result["plots"]) == 3
