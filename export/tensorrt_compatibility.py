"""Static checks of the constraints of TensorRT 8.5's ONNX parser, which itself needs a GPU."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterator

import numpy as np
import onnx

from standcount.edge.errors import StandcountError
from standcount.export.graph import read_constants

MAX_OPSET = 17
_QDQ = ("QuantizeLinear", "DequantizeLinear")
# The operators that onnx-tensorrt supports and a convolutional detector could need.
_OPERATORS = re.compile(
    "Abs|Add|AveragePool|BatchNormalization|Cast|Clip|Concat|Constant|ConstantOfShape|Conv"
    "|ConvTranspose|DepthToSpace|DequantizeLinear|Div|Elu|Erf|Exp|Expand|Flatten|Gather|Gemm"
    "|GlobalAveragePool|GlobalMaxPool|HardSigmoid|HardSwish|Identity|LeakyRelu|Log|MatMul|Max"
    "|MaxPool|Min|Mul|Neg|PRelu|Pad|Pow|QuantizeLinear|ReduceMax|ReduceMean|ReduceSum|Relu|Reshape"
    "|Resize|Shape|Sigmoid|Slice|Softmax|Softplus|SpaceToDepth|Split|Sqrt|Squeeze|Sub|Sum|Tanh"
    "|Transpose|Unsqueeze"
)


def check_compatibility(model: onnx.ModelProto, source: Path) -> None:
    if errors := find_compatibility_errors(model):
        cause = f"TensorRT 8.5 cannot parse the model ({'; '.join(errors[:3])})"
        raise StandcountError(source, cause, "Export it again from its checkpoint.")


def find_compatibility_errors(model: onnx.ModelProto) -> list[str]:
    """Return one message for each constraint that `model` violates."""
    errors = [
        f"opset must be <= {MAX_OPSET}, got {entry.version}"
        for entry in model.opset_import
        if entry.domain in ("", "ai.onnx") and entry.version > MAX_OPSET
    ]
    checker = _NodeChecker(model)
    for node in model.graph.node:
        errors += [f"{node.op_type} {node.output[0]}: {text}" for text in checker.check_node(node)]
    return errors


class _NodeChecker:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._constants = read_constants(model)
        self._producers = {name: node for node in model.graph.node for name in node.output}
        self._uint8_inputs = {
            entry.name
            for entry in model.graph.input
            if entry.type.tensor_type.elem_type == onnx.TensorProto.UINT8
        }

    def check_node(self, node: onnx.NodeProto) -> Iterator[str]:
        if node.domain not in ("", "ai.onnx") or not _OPERATORS.fullmatch(node.op_type):
            yield "this operator is not known to parse"
        if node.op_type != "Cast" and self._uint8_inputs.intersection(node.input):
            yield "a uint8 input must be cast first"
        has_bias = node.op_type in ("Conv", "ConvTranspose", "Gemm") and len(node.input) > 2
        if has_bias and self._get_producer_type(node.input[2]) == "DequantizeLinear":
            yield "the bias is quantised, and must be float"
        if node.op_type in _QDQ:
            yield from self._check_qdq(node)
        elif any(self._get_producer_type(name) == "QuantizeLinear" for name in node.input):
            yield "a quantised input must be dequantised first"

    def _check_qdq(self, node: onnx.NodeProto) -> Iterator[str]:
        if len(node.input) != 3 or not all(node.input):
            yield "the inputs must be a tensor, a scale and a zero point"
            return
        source, scale, zero_point = node.input[0], *map(self._constants.get, node.input[1:])
        if scale is None or zero_point is None:
            yield "the scale and zero point must be constants"
            return
        if scale.dtype != np.float32 or not (np.isfinite(scale) & (scale > 0)).all():
            yield "the scale must be float32 and above zero"
        if zero_point.dtype != np.int8 or zero_point.any() or zero_point.size != scale.size:
            yield "each scale needs a signed 8-bit zero point of 0"
        if node.op_type == "DequantizeLinear":
            if self._get_producer_type(source) != "QuantizeLinear":
                yield "the node must follow a QuantizeLinear, since weights stay float"
                return
            source = self._producers[source].input[0]
        if scale.size > 1:
            axis = next((item.i for item in node.attribute if item.name == "axis"), 1)
            if source not in self._constants:
                yield "only weights may have a scale for each channel"
            elif axis != 0 or len(self._constants[source]) != scale.size:
                yield "weights need one scale for each output channel"

    def _get_producer_type(self, tensor: str) -> str:
        return self._producers[tensor].op_type if tensor in self._producers else ""
