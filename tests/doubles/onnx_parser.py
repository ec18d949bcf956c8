"""The checks of the TensorRT double's ONNX parser, independent of the product's own checks.

They work from ONNX's type inference and the operators that TensorRT 8.5 does not support.
"""

import onnx
from onnx import TensorProto, numpy_helper

MAX_OPSET = 17
UNSUPPORTED_OPERATORS = {
    "BitShift",
    "ConvInteger",
    "DynamicQuantizeLinear",
    "MatMulInteger",
    "QLinearConv",
    "QLinearMatMul",
}
SOLE_CONSUMERS = {TensorProto.UINT8: "Cast", TensorProto.INT8: "DequantizeLinear"}


def find_parser_errors(content):
    """Yield a message for each reason to reject the serialised model `content`."""
    try:
        model = onnx.load_from_string(content)
        onnx.checker.check_model(model)
        graph = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True).graph
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        yield str(error)
        return
    if any(item.domain or item.version > MAX_OPSET for item in model.opset_import):
        yield "unsupported operator set"
    types = {x.name: x.type.tensor_type.elem_type for x in (*graph.input, *graph.value_info)}
    weights = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    producers = {name: node for node in graph.node for name in node.output}
    for node in graph.node:
        if node.op_type in UNSUPPORTED_OPERATORS:
            yield f"no importer for {node.op_type}"
        for name in node.input:
            if SOLE_CONSUMERS.get(types.get(name), node.op_type) != node.op_type:
                yield f"{node.op_type} does not accept the 8-bit tensor {name}"
        bias = producers.get(node.input[2]) if node.op_type == "Conv" and node.input[2:] else None
        if bias is not None and bias.op_type == "DequantizeLinear":
            yield f"the bias of {node.output[0]} is quantised"
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            yield from _find_qdq_errors(node, weights, producers)


def _find_qdq_errors(node, weights, producers):
    if len(node.input) != 3 or not set(node.input[1:]) <= set(weights):
        yield f"{node.name} needs a constant scale and zero point"
        return
    scale, zero_point = weights[node.input[1]], weights[node.input[2]]
    if scale.min() <= 0 or zero_point.dtype.name != "int8" or zero_point.any():
        yield f"{node.name} is not symmetric int8 quantisation"
    if scale.size > 1:
        quantiser = node if node.op_type == "QuantizeLinear" else producers.get(node.input[0], node)
        axes = [attribute.i for attribute in node.attribute if attribute.name == "axis"]
        if quantiser.input[0] not in weights or axes != [0]:
            yield f"{node.name} has per-channel scales outside the weights' output axis"
