import json

import cv2
import numpy as np
import pytest
import torch

from standcount.cli import main
from standcount.edge.detection.decoding import decode_peaks, find_peaks
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.detection.tiling import plan_tiles
from standcount.edge.images import write_image
from standcount.edge.model import SHIPPED_MODEL, read_model_info
from standcount.simulation.field import render_field
from standcount.training.augment import LabelledImage, apply_mixup, apply_mosaic, sample_crop
from standcount.training.checkpoint import load_checkpoint
from standcount.training.labels import write_yolo_labels
from standcount.training.labels.dataset import build_labels
from standcount.training.targets import build_targets

FAST_FLAGS = ["--crop-px", "64", "--batch", "8", "--json"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("painted")
    for seed, split in enumerate(["train"] * 4 + ["val"] * 2):
        field = render_field(256, 256, seed=seed % 4, emergence=0.9 - seed / 50, weeds_per_m2=0)
        write_image(root / f"images/{split}/{seed}.png", field.bgr)
        write_yolo_labels(root / f"labels/{split}/{seed}.txt", field.plants, (256, 256))
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [soybean]")
    return root


def run_train(capsys, data, out, *flags):
    assert main(["train", str(data), "--out", str(out), *FAST_FLAGS, *flags]) == 0
    return json.loads(capsys.readouterr().out)


def test_train_from_scratch_writes_accurate_model(capsys, data, tmp_path):
    result = run_train(capsys, data, tmp_path, "--steps", "120", "--gsd", "0.4")
    assert result["centre_f1"] > 0.8
    info = read_model_info(tmp_path / "model.onnx")
    assert (info.classes, info.gsd_cm, list(info.thresholds)) == (
        ("soybean",),
        0.4,
        result["thresholds"],
    )


def test_train_is_reproducible_and_resumes_without_overwriting(capsys, data, tmp_path):
    for name in "ab":
        result = run_train(capsys, data, tmp_path / name, "--steps", "3", "--from", "default")
    assert result["centre_f1"] > 0.8
    assert (tmp_path / "a/model.onnx").read_bytes() == (tmp_path / "b/model.onnx").read_bytes()
    assert main(["train", str(data), "--out", str(tmp_path / "a")]) == 1
    assert "--resume" in capsys.readouterr().err
    assert run_train(capsys, data, tmp_path / "a", "--steps", "5", "--resume")["steps"] == 5


def test_shipped_checkpoint_matches_shipped_model():
    bgr = render_field(160, 96).bgr
    with Detector(DetectorSettings(backend="onnxruntime")) as detector, torch.no_grad():
        ((heat, box),) = detector.backend.infer([bgr])
        checkpoint = load_checkpoint("default")
        logits, values = checkpoint.network(torch.from_numpy(bgr[None]))
    np.testing.assert_allclose(heat, logits[0].sigmoid(), atol=1e-3)
    np.testing.assert_allclose(box, values[0], atol=1e-2)
    assert checkpoint.info.thresholds == read_model_info(SHIPPED_MODEL).thresholds


@pytest.mark.parametrize("seed", range(10))
def test_targets_decode_to_their_labels(seed):
    rng = np.random.default_rng(seed)
    xywh = np.c_[rng.normal([[34, 34], [64, 64], [94, 100]], 3), rng.uniform(8, 30, (3, 2))]
    targets = build_targets(build_labels(xywh, [0] * 3), 128)
    box = np.concatenate([targets.box, targets.box_weight[None]])
    peaks = find_peaks(targets.heat[None], box, 0.9, plan_tiles((128, 128))[0])
    np.testing.assert_allclose(decode_peaks(peaks)[0], xywh, atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_augmentation_keeps_labels_aligned_with_pixels(seed):
    rng, bgr = np.random.default_rng(seed), np.zeros((101, 121, 3), np.uint8)
    cv2.circle(bgr, (60, 50), 6, (0, 255, 0), -1)
    image = LabelledImage(bgr, build_labels([[60.5, 50.5, 13, 13]], [0]))
    crops = [sample_crop(image, 192, rng) for _ in range(4)]
    rows, columns = np.nonzero(crops[0].bgr[..., 1] > 128)
    assert crops[0].boxes.xy[0] == pytest.approx((columns.mean() + 0.5, rows.mean() + 0.5), abs=0.4)
    for mixed in (apply_mosaic(crops, rng), apply_mixup(*crops[:2], rng)):
        x, y = mixed.boxes.xy.astype(int).T
        assert (mixed.bgr[y, x, 1] > 70).all()
