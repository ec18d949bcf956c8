import importlib.util
import sys

import numpy as np
import onnx
import pytest

from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.images import write_image
from standcount.export.models import export_model
from standcount.simulation.field import render_field
from tests.doubles.model import render_dots

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("openvino"), reason="OpenVINO is an extra"
)


def detect_plants(model_path, backend, bgr):
    with Detector(DetectorSettings(str(model_path), backend, threads=1)) as detector:
        return detector.detect(bgr)


def test_int8_scores_on_openvino_match_onnxruntime(tmp_path):
    bgr, model_path = render_field(640, 640).bgr, tmp_path / "int8.onnx"
    write_image(tmp_path / "images/field.png", bgr)
    export_model(None, "int8", model_path, tmp_path / "images")
    expected = detect_plants(model_path, "onnxruntime", bgr).score.sum()
    actual = detect_plants(model_path, "openvino", bgr).score.sum()
    assert actual == pytest.approx(expected, rel=0.02)


def test_openvino_backend_disables_faulty_int8_kernels(model, image_directory, monkeypatch):
    int8_path, faulty_path = model.with_name("int8.onnx"), model.with_name("faulty.onnx")
    export_model(model, "int8", int8_path, image_directory)
    faulty_model = onnx.load(str(model))
    bias = next(item for item in faulty_model.graph.initializer if item.name == "logit.bias")
    bias.CopyFrom(onnx.numpy_helper.from_array(np.float32([-100]), bias.name))
    onnx.save(faulty_model, str(faulty_path))
    bgr, centres = render_dots()
    # The back end makes the first import of OpenVINO, which keeps its telemetry off.
    assert len(detect_plants(faulty_path, "openvino", bgr)) == 0

    class FaultyCore(sys.modules["openvino"].Core):
        """Compiles the model that detects nothing, unless INT8 kernels are disabled."""

        def __init__(self):
            super().__init__()
            self._settings = {}

        def set_property(self, device, settings):
            self._settings.update(settings)
            super().set_property(device, settings)

        def compile_model(self, graph, device, settings=None):
            if {**self._settings, **(settings or {})}.get("LP_TRANSFORMS_MODE") != "NO":
                shape = graph.input().get_partial_shape()
                graph = self.read_model(faulty_path)
                graph.reshape(shape)
            return super().compile_model(graph, device, settings)

    monkeypatch.setattr(sys.modules["openvino"], "Core", FaultyCore)
    assert len(detect_plants(int8_path, "openvino", bgr)) == len(centres)
