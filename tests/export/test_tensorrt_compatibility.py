import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from standcount.calibration.int8 import measure_ranges
from standcount.export.graph import read_constants
from standcount.export.qdq import find_quantisable_layers, insert_qdq, remove_qdq
from standcount.export.tensorrt_compatibility import find_compatibility_errors
from tests.doubles.model import build_dot_model, render_dots
from tests.doubles.onnx_parser import find_parser_errors


@pytest.fixture
def int8_model():
    model = build_dot_model()
    layers = find_quantisable_layers(model)
    return insert_qdq(
        model, measure_ranges(model, list(layers.values()), [render_dots()[0]]), layers
    )


def set_initializer(model, name, value):
    tensor = next(item for item in model.graph.initializer if item.name == name)
    tensor.CopyFrom(numpy_helper.from_array(value, name))


def find_node(model, output):
    return next(item for item in model.graph.node if item.output[0] == output)


def set_per_channel_activations(model):
    set_initializer(model, "blur/input/scale", np.ones(2, np.float32))
    set_initializer(model, "blur/input/zero", np.zeros(2, np.int8))


VIOLATIONS = {
    "got 19": lambda model: setattr(model.opset_import[0], "version", 19),
    "not known to parse": lambda model: setattr(find_node(model, "blur"), "op_type", "QLinearConv"),
    "cast first": lambda model: find_node(model, "planes").input.__setitem__(0, "image"),
    "bias is quantised": lambda model: find_node(model, "blur").input.__setitem__(
        2, "blur/weights"
    ),
    "dequantised first": lambda model: find_node(model, "blur").input.__setitem__(
        0, "blur/input/int8"
    ),
    "a scale and a zero point": lambda model: find_node(model, "blur/input").input.pop(),
    "constants": lambda model: find_node(model, "blur/input").input.__setitem__(1, "green"),
    "above zero": lambda model: set_initializer(model, "blur/input/scale", np.array(0, np.float32)),
    "signed 8-bit": lambda model: set_initializer(model, "blur/input/zero", np.array(0, np.uint8)),
    "zero point of 0": lambda model: set_initializer(
        model, "blur/input/zero", np.array(-128, np.int8)
    ),
    "only weights": set_per_channel_activations,
    "each output channel": lambda model: setattr(
        find_node(model, "box/weights").attribute[0], "i", 1
    ),
    "must follow": lambda model: find_node(model, "box/weights").input.__setitem__(
        0, "box/rounded"
    ),
}


@pytest.mark.parametrize("message", VIOLATIONS)
def test_each_violation_is_reported(int8_model, message):
    assert find_compatibility_errors(int8_model) == []
    VIOLATIONS[message](int8_model)
    assert message in "; ".join(find_compatibility_errors(int8_model))


@pytest.mark.parametrize("message", VIOLATIONS)
def test_parser_double_rejects_each_violation(int8_model, message):
    assert not list(find_parser_errors(int8_model.SerializeToString()))
    VIOLATIONS[message](int8_model)
    assert list(find_parser_errors(int8_model.SerializeToString()))


def test_onnxruntime_default_quantisation_is_rejected(model, tmp_path):
    from onnxruntime import quantization

    class TileReader(quantization.CalibrationDataReader):
        feeds = iter([{"image": render_dots()[0][None]}])

        def get_next(self):
            return next(self.feeds, None)

    quantization.quantize_static(str(model), str(tmp_path / "int8.onnx"), TileReader())
    errors = "; ".join(find_compatibility_errors(onnx.load(str(tmp_path / "int8.onnx"))))
    assert "bias is quantised" in errors
    assert "zero point of 0" in errors


def test_remove_qdq_keeps_rounded_weights(int8_model):
    float_model = remove_qdq(int8_model)
    assert [n.op_type for n in float_model.graph.node] == [
        n.op_type for n in build_dot_model().graph.node
    ]
    steps = read_constants(float_model)[find_node(float_model, "logit").input[1]].ravel() / (
        9 / 127
    )
    assert steps == pytest.approx([127, -14])
