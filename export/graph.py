"""ONNX graph utilities: constant folding, rebuilding and FP16 conversion."""

from __future__ import annotations

import tempfile
from copy import deepcopy
from pathlib import Path
from typing import Iterable

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from standcount.edge.backends.onnxruntime import onnxruntime
from standcount.edge.errors import StandcountError
from standcount.edge.model import METADATA_KEY, ModelInfo

_FLOAT32_ONLY_INPUTS = {"Resize": (1, 2)}  # roi and scales


def fold_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """Fold the constants of `model`, so that each convolution's weights are an initialiser."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    with tempfile.TemporaryDirectory() as directory:
        options.optimized_model_filepath = str(Path(directory, "folded.onnx"))
        content = _move_cast_first(model).SerializeToString()
        onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        graph = onnx.load(options.optimized_model_filepath).graph
    result = deepcopy(model)  # onnxruntime's output imports operator sets that TensorRT lacks
    result.graph.CopyFrom(graph)
    del result.graph.value_info[:]
    return result


def _move_cast_first(model: onnx.ModelProto) -> onnx.ModelProto:
    """Make Shape nodes read the cast input, because TensorRT allows only Cast on uint8."""
    image, nodes = model.graph.input[0].name, list(deepcopy(model).graph.node)
    casts = [node for node in nodes if node.op_type == "Cast" and node.input[0] == image]
    for node in nodes:
        if casts and node.op_type == "Shape" and node.input[0] == image:
            node.input[0] = casts[0].output[0]
    return rebuild_model(
        model, sorted(nodes, key=lambda node: node not in casts), read_constants(model)
    )


def read_constants(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    values = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            values[node.output[0]] = node.attribute[0].t
    return {name: numpy_helper.to_array(tensor) for name, tensor in values.items()}


def rebuild_model(
    model: onnx.ModelProto, nodes: Iterable[onnx.NodeProto], values: dict[str, np.ndarray]
) -> onnx.ModelProto:
    """Return a copy of `model` with `nodes`, and the `values` that they use as initialisers."""
    result = deepcopy(model)
    graph = result.graph
    del graph.node[:], graph.initializer[:], graph.value_info[:]
    graph.node.extend(node for node in nodes if node.output[0] not in values)
    used_names = {name for node in graph.node for name in node.input}
    graph.initializer.extend(
        numpy_helper.from_array(values[n], n) for n in values if n in used_names
    )
    return result


def serialise_model(model: onnx.ModelProto, info: ModelInfo) -> bytes:
    result = deepcopy(model)
    helper.set_model_props(result, {METADATA_KEY: info.to_json()})
    return bytes(result.SerializeToString())


def convert_to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Convert `model` to FP16, keeping its uint8 input and float32 outputs."""
    values, nodes = read_constants(model), list(deepcopy(model).graph.node)
    outputs = [output.name for output in model.graph.output]
    for node in nodes:
        for index, name in enumerate(node.input):
            needs_float32 = index in _FLOAT32_ONLY_INPUTS.get(node.op_type, ())
            if name in outputs:
                node.input[index] = f"{name}/half"
            elif name in values and values[name].dtype == np.float32 and not needs_float32:
                values[f"{name}/half"] = _cast_to_half(name, values[name])
                node.input[index] = f"{name}/half"
        for attribute in node.attribute:
            if (node.op_type, attribute.name, attribute.i) == ("Cast", "to", TensorProto.FLOAT):
                attribute.i = TensorProto.FLOAT16
        node.output[:] = [f"{name}/half" if name in outputs else name for name in node.output]
    nodes += [helper.make_node("Cast", [f"{n}/half"], [n], to=TensorProto.FLOAT) for n in outputs]
    return rebuild_model(model, nodes, values)


def _cast_to_half(name: str, value: np.ndarray) -> np.ndarray:
    if np.abs(value).max(initial=0) > np.finfo(np.float16).max:
        raise StandcountError(name, "a weight exceeds the FP16 range", "Use --precision fp32.")
    return value.astype(np.float16)
