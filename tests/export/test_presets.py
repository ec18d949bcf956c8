"""Every preset converts to FP16 and INT8 within TensorRT's constraints."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from standcount.calibration.int8 import measure_ranges
from standcount.edge.backends.onnxruntime import open_session
from standcount.export.graph import convert_to_fp16, fold_constants
from standcount.export.qdq import find_quantisable_layers, insert_qdq
from standcount.export.tensorrt_compatibility import find_compatibility_errors
from tests.doubles.command import run_standcount
from tests.doubles.model import INFO, render_dots
from tests.doubles.onnx_parser import find_parser_errors

torch = pytest.importorskip("torch")

from standcount.training.checkpoint import Checkpoint, save_checkpoint, serialise_onnx  # noqa: E402
from standcount.training.presets import PRESETS, build_network  # noqa: E402

TILE = render_dots(160, 96)[0]


def build_untrained_checkpoint(preset):
    torch.manual_seed(0)
    network = build_network(preset, 1, 0.125).eval()
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):  # so that the output depends on the image
            torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    return Checkpoint(network, preset, 0.125, INFO)


def infer_boxes(model):
    session = open_session(Path("model"), model.SerializeToString())
    return session.run(["box"], {"image": TILE[None]})[0]


@pytest.mark.parametrize("preset", PRESETS)
def test_preset_converts_to_fp16_and_int8(preset):
    original = onnx.load_from_string(serialise_onnx(build_untrained_checkpoint(preset)))
    expected, model = infer_boxes(original), fold_constants(original)
    layers = find_quantisable_layers(model)
    assert len(layers) == sum(node.op_type == "Conv" for node in model.graph.node) - 1
    int8 = insert_qdq(model, measure_ranges(model, list(layers.values()), [TILE]), layers)
    for converted, tolerance in ((convert_to_fp16(model), 0.02), (int8, 0.2)):
        onnx.checker.check_model(converted, full_check=True)
        assert find_compatibility_errors(converted) == []
        assert not list(find_parser_errors(converted.SerializeToString()))
        assert np.linalg.norm(infer_boxes(converted) - expected) < tolerance * np.linalg.norm(
            expected
        )


def test_checkpoint_is_exported_to_its_directory(tmp_path):
    checkpoint = build_untrained_checkpoint("lean")
    torch.nn.init.zeros_(checkpoint.network.head.heat.weight)  # no detections keeps the test fast
    save_checkpoint(tmp_path / "checkpoint.pt", checkpoint)
    assert run_standcount("export", tmp_path).exit_code == 0
    actual = infer_boxes(onnx.load(str(tmp_path / "model-fp32.onnx")))
    expected = checkpoint.network(torch.from_numpy(TILE)[None])[1].detach().numpy()
    assert actual == pytest.approx(expected, abs=1e-3)
