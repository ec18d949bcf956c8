import shutil

import numpy as np
import pytest

from standcount.edge.images import read_image
from standcount.simulation.field import render_field
from standcount.training.checkpoint import load_checkpoint
from standcount.training.gradcam import compute_grad_cam


@pytest.fixture(scope="module")
def field():
    return render_field(900, 130, seed=20, weeds_per_m2=0)  # two tiles, and off their grid


@pytest.mark.parametrize(("layer", "pooled"), [("fine", False), ("neck", False), ("head", True)])
def test_grad_cam_highlights_plants_in_every_tile(layer, pooled, field, run_path):
    cam = compute_grad_cam(load_checkpoint(run_path), field.bgr, layer, pooled=pooled)
    assert cam.shape == field.bgr.shape[:2]
    assert (cam.min(), cam.max()) == (pytest.approx(0, abs=0.1), 1)
    x, y = field.plants.xy.astype(int).T
    for side in (x < 450, x >= 450):
        assert cam[y[side], x[side]].mean() > 2 * cam.mean()


def test_grad_cam_is_zero_without_detections(run_path):
    assert not compute_grad_cam(
        load_checkpoint(run_path), np.full((64, 64, 3), 110, np.uint8)
    ).any()


@pytest.mark.parametrize("layer", ["middle", "coarse"])
def test_explain_skips_corrupt_image(layer, dataset_path, run_path, run_command, tmp_path):
    for directory in ("north", "south"):
        (tmp_path / directory).mkdir()
        shutil.copy(dataset_path / "images/val/6.png", tmp_path / directory)
    (tmp_path / "north/cut.jpg").write_bytes(b"\xff\xd8")
    flags = "--model", run_path / "model.onnx", "--layer", layer, "--class=SOYBEAN", "--gsd=0.6"
    for _ in range(2):  # the second run must not read the first run's overlays
        result = run_command(
            "explain", tmp_path, "--out", tmp_path / "out", *flags, should_fail=True
        )
    assert len(list((tmp_path / "out/earlier/1").iterdir())) == 2
    assert len(result["problems"]) == 1
    assert "cut.jpg" in result["problems"][0]
    shapes = {path.name: read_image(path).shape for path in (tmp_path / "out").glob("*.jpg")}
    assert shapes == dict.fromkeys(["6-gradcam.jpg", "6-2-gradcam.jpg"], (192, 192, 3))


def test_explain_reports_unknown_class_and_missing_checkpoint(
    dataset_path, run_path, run_command, tmp_path
):
    arguments = "explain", dataset_path / "images/val", "--out", tmp_path / "out", "--model"
    assert "Use soybean, weed" in run_command(
        *arguments, run_path, "--class=rice", should_fail=True
    )
    model_copy = shutil.copy(run_path / "model.onnx", tmp_path)
    assert "checkpoint is not in the same directory" in run_command(
        *arguments, model_copy, should_fail=True
    )
    assert not (tmp_path / "out").exists()
