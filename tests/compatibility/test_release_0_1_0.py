"""Release 0.1.0 (commit 536bf96) wrote the files in `0.1.0/`, from painted fields.

Never regenerate them. The expected values are what that release read from them. Only the
recording's path and the host's boot ID in the log's notes were replaced.
"""

from pathlib import Path

import numpy as np
import pytest
import torch

import standcount
from standcount.edge.lens import Lens
from standcount.training.checkpoint import load_checkpoint
from tests.compatibility.api_examples import check_examples

FILES = Path(__file__).parent / "0.1.0"


def test_flight_opens_whole():
    flight = standcount.open_flight(FILES / "flight")
    assert (flight.clean_end, flight.warnings, flight.release) == (True, [], None)
    assert (flight.header.source, flight.header.classes) == ("daemon", ("soybean", "maize", "weed"))
    assert (len(flight.notes), len(flight.snapshots)) == (8, 3)
    assert [record.status for record in flight.records] == ["counted"] * 11
    assert sum(len(record.detections) for record in flight.records) == 1937
    assert sum(len(record.counted) for record in flight.records) == 939
    first = flight.records[0]
    assert (first.name, first.pose.lat, first.pose.height_m) == ("00000.jpg", 41.9999998, 3.661)
    assert first.lat_lon[0].tolist() == [42.00001424011548, -93.7000187251548]


def test_flight_review_gives_released_totals(tmp_path):
    summary = standcount.review_flight(FILES / "flight", tmp_path / "report")
    assert summary["plants"] == 939
    assert summary["area_m2"] == pytest.approx(31.533, rel=0.01)


def test_model_gives_released_detections():
    settings = standcount.DetectorSettings(model=str(FILES / "model.onnx"), backend="onnxruntime")
    with standcount.Detector(settings) as detector:
        plants = detector.detect(standcount.read_image(FILES / "field.jpg"), gsd_cm=0.4)
    assert (detector.classes, detector.info.thresholds) == (("soybean",), (0.465,))
    assert len(plants) == 36
    assert np.abs(plants.xywh - (144.583, 7.0, 9.68, 8.633)).max(axis=1).min() < 0.05


def test_checkpoint_opens_whole():
    checkpoint = load_checkpoint(FILES / "checkpoint.pt")
    assert (checkpoint.preset, checkpoint.width) == ("lean", 0.25)
    assert (checkpoint.info.classes, checkpoint.info.thresholds) == (("soybean",), (0.465,))
    stored = torch.load(FILES / "checkpoint.pt", weights_only=True)["weights"]
    torch.testing.assert_close(dict(checkpoint.network.state_dict()), stored, rtol=0, atol=0)


def test_lens_opens_whole():
    lens = Lens.load(FILES / "camera.yaml")
    assert lens.size_wh == (768, 576)
    np.testing.assert_allclose(
        lens.matrix, [[830.27027, 0, 383.5], [0, 830.27027, 287.5], [0, 0, 1]]
    )
    assert lens.distortion.tolist() == [-0.06, 0.01, 0, 0, 0]


def test_released_api_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_examples((FILES / "api.md").read_text("utf-8"))
