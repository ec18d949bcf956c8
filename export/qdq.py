"""Insertion and removal of Q/DQ (QuantizeLinear, DequantizeLinear) pairs for TensorRT."""

from __future__ import annotations

from copy import deepcopy
from typing import Any, Collection, Mapping

import numpy as np
import onnx
from onnx import helper

from standcount.calibration.int8 import INT8_STEPS, ActivationRange
from standcount.export.graph import read_constants, rebuild_model


def find_quantisable_layers(model: onnx.ModelProto) -> dict[str, str]:
    """Map the output name of each quantisable convolution to its input name.

    The first is excluded: its weights hold the colour basis, whose terms almost cancel.
    """
    values = read_constants(model)
    layers = [n for n in model.graph.node if n.op_type == "Conv" and n.input[1] in values]
    return {node.output[0]: node.input[0] for node in layers[1:]}


def insert_qdq(
    model: onnx.ModelProto, ranges: Mapping[str, ActivationRange], layers: Collection[str]
) -> onnx.ModelProto:
    """Insert Q/DQ pairs before `layers`, never after, so that TensorRT can fuse their outputs."""
    values, nodes = read_constants(model), []
    for node in deepcopy(model).graph.node:
        name = node.output[0]
        if name in layers:
            input_range, weights = ranges[node.input[0]], values[node.input[1]]
            scales = np.maximum(np.abs(weights).max((1, 2, 3)), 1e-8) / INT8_STEPS
            # Stored rounded, so that the corrected bias stays valid if the pairs are removed.
            steps = scales[:, None, None, None]
            rounded = values[f"{name}/rounded"] = np.rint(weights / steps) * steps
            bias = values[node.input[2]] if len(node.input) > 2 and node.input[2] else 0
            shift = _compute_mean_shift(rounded - weights, input_range.channel_means)
            values[f"{name}/bias"] = np.asarray(bias - shift, np.float32)
            input_scale = input_range.limit / INT8_STEPS
            nodes += _make_pair(node.input[0], f"{name}/input", input_scale, values)
            nodes += _make_pair(f"{name}/rounded", f"{name}/weights", scales, values)
            node.input[:] = [f"{name}/input", f"{name}/weights", f"{name}/bias"]
        nodes.append(node)
    return rebuild_model(model, nodes, values)


def remove_qdq(model: onnx.ModelProto) -> onnx.ModelProto:
    sources: dict[str, str] = {}
    nodes = []
    for node in deepcopy(model).graph.node:
        node.input[:] = [sources.get(name, name) for name in node.input]
        if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
            sources[node.output[0]] = node.input[0]
        else:
            nodes.append(node)
    return rebuild_model(model, nodes, read_constants(model))


def _make_pair(
    source: str, name: str, scale: np.ndarray | float, values: dict[str, np.ndarray]
) -> list[onnx.NodeProto]:
    values[f"{name}/scale"] = np.asarray(scale, np.float32)
    values[f"{name}/zero"] = np.zeros(np.shape(scale), np.int8)
    operands, int8_name = [f"{name}/scale", f"{name}/zero"], f"{name}/int8"
    axis: dict[str, Any] = {"axis": 0} if np.ndim(scale) else {}
    return [
        helper.make_node("QuantizeLinear", [source, *operands], [int8_name], f"{name}/Q", **axis),
        helper.make_node("DequantizeLinear", [int8_name, *operands], [name], f"{name}/DQ", **axis),
    ]


def _compute_mean_shift(weight_error: np.ndarray, channel_means: np.ndarray) -> np.ndarray:
    """Return the shift of each output channel's mean that `weight_error` causes."""
    means = channel_means.reshape(-1, weight_error.shape[1])  # one row per group
    means = np.repeat(means, len(weight_error) // len(means), axis=0)
    return (weight_error.sum((2, 3)) * means).sum(1)
