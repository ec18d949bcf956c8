import numpy as np
import pytest

from standcount import Detector, DetectorSettings, TrainSettings, train
from standcount.edge.images import write_image
from standcount.edge.model import SHIPPED_MODEL, read_model_info
from standcount.simulation.field import render_field
from standcount.training.labels import write_yolo_labels


def test_adapted_model_keeps_guards_and_states_no_training_error(tmp_path):
    field = render_field(384, 384, 0.3, plant_spacing_cm=10, weeds_per_m2=0)
    write_image(tmp_path / "data/images/train/a.png", field.bgr)
    (tmp_path / "data/labels/train").mkdir(parents=True)
    (tmp_path / "data/data.yaml").write_text("train: images/train\nnames: [beet]\n")
    write_yolo_labels(tmp_path / "data/labels/train/a.txt", field.plants, (384, 384))
    settings = TrainSettings(start_from="default", steps=10, batch=4)
    result = train(tmp_path / "data", tmp_path / "model", settings)
    assert result["count_error"] is None

    with Detector(DetectorSettings(result["model"], "onnxruntime")) as detector:
        assert detector.classes == ("beet", "weed")
        assert detector.info.metrics == {}
        assert detector.info.gsd_cm == read_model_info(SHIPPED_MODEL).gsd_cm
        assert detector.info.max_cover < 1
        closer = render_field(768, 768, 0.12, seed=1, plant_spacing_cm=10, weeds_per_m2=0)
        assert len(detector.detect(closer.bgr)) == pytest.approx(len(closer.plants), rel=0.15)
        weedy = render_field(512, 512, 0.3, seed=2, weeds_per_m2=8)
        assert np.sum(detector.detect(weedy.bgr).class_id == 1) >= 5
