"""Channel dependency analysis and channel removal.

Each output channel of a convolution gets an ID, which is propagated through the network.
Channels that meet in a sum or a product are tied into one *unit*. A Ghost module that feeds a
residual sum ties two channels of the same layer, so the analysis is per channel, not per layer.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.cluster.hierarchy import DisjointSet
from torch import Tensor, fx, nn

from standcount.training.blocks import WeightedConcat, WeightedSum
from standcount.training.checkpoint import load_weights
from standcount.training.network import Network

_TRACED_PX = 64


class Axis(NamedTuple):
    """One dimension of a stored tensor, and the unit of each index along it."""

    tensor: str
    dim: int
    units: np.ndarray


class Channels:
    """The units of a network. A selection is a boolean array that is true for the units to keep."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.weights = {name: value.clone() for name, value in network.state_dict().items()}
        trace = _Trace(network)
        roots = [trace.ties[channel] for channel in range(len(trace.producers))]
        unit_of = np.unique(roots, return_inverse=True)[1]
        self.unit_count = int(unit_of.max()) + 1
        self.axes = [Axis(name, dim, unit_of[ids]) for (name, dim), ids in trace.axes.items()]
        self._weight_costs = {
            "parameters": {name: 1.0 for name, _ in network.named_parameters()},
            "flops": trace.flops_per_weight,
        }
        producers: list[set[str | None]] = [set() for _ in range(self.unit_count)]
        for unit, producer in zip(unit_of, trace.producers):
            producers[unit].add(producer)
        groups = defaultdict(list)
        for unit, layers in enumerate(producers):
            if None not in layers:
                groups[frozenset(layers)].append(unit)
        # Group units by their producers, so that a multiple of each group aligns every layer.
        self.groups = [np.array(units) for units in groups.values()]

    def select_all(self) -> np.ndarray:
        return np.ones(self.unit_count, bool)

    def compute_size(self, keep: np.ndarray, measure: str) -> float:
        """Return the parameter count, or the FLOPs per input pixel, of the selection `keep`."""
        costs = self._weight_costs[measure]
        sizes = {name: self.weights[name].numel() * cost for name, cost in costs.items()}
        for name, _, units in self.axes:
            if name in sizes:
                sizes[name] *= np.count_nonzero(keep[units]) / len(units)
        return float(sum(sizes.values()))

    def apply_selection(self, keep: np.ndarray) -> None:
        """Slice the network to the selection `keep`. A later, wider selection restores weights."""
        weights = dict(self.weights)
        for name, dim, units in self.axes:
            if not keep[units].all():
                indices = torch.from_numpy(np.flatnonzero(keep[units])).to(weights[name].device)
                weights[name] = weights[name].index_select(dim, indices)
        load_weights(self.network, weights)


def list_narrower_widths(width: int, multiple: int) -> range:
    """Return the multiples of `multiple` below `width`, in descending order."""
    return range((width - 1) // multiple * multiple, 0, -multiple)


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        is_atomic = isinstance(module, WeightedSum) or hasattr(module, "per_channel_tensors")
        return is_atomic or super().is_leaf_module(module, name)


class _Trace(fx.Interpreter):
    """Runs the network once, and propagates channel IDs alongside the tensors."""

    def __init__(self, network: Network) -> None:
        tracer = _Tracer()
        tracer.traced_func_name = "forward_planes"
        super().__init__(network, graph=tracer.trace(network))
        self.ties = DisjointSet()
        self.producers: list[str | None] = []  # by channel ID; None if not prunable
        self.axes: dict[tuple[str, int], list[int]] = {}
        self.flops_per_weight: dict[str, float] = {}
        self._outputs = (network.head.heat, network.head.box)
        self._ids: dict[fx.Node, list[int]] = {}
        was_training = network.training
        with torch.no_grad():
            network.eval()
            self.run(network.colour_basis.new_zeros(1, 3, _TRACED_PX, _TRACED_PX))
        network.train(was_training)

    def run_node(self, node: fx.Node) -> Any:
        result = super().run_node(node)
        if isinstance(result, Tensor):
            self._ids[node] = self._propagate_ids(node, result)
        return result

    def _propagate_ids(self, node: fx.Node, result: Tensor) -> list[int]:
        inputs = [self._ids[source] for source in node.all_input_nodes]
        name, width = str(node.target), result.shape[1]
        layer = self.fetch_attr(name) if node.op == "call_module" else None
        if node.target is torch.cat or isinstance(layer, WeightedConcat):
            return [channel for ids in inputs for channel in ids]
        if isinstance(layer, nn.Conv2d):
            flops = 2 * result[0, 0].numel() / _TRACED_PX**2
            self.flops_per_weight[f"{name}.weight"] = flops
            if layer.groups == 1:
                return self._trace_convolution(name, layer, inputs[0])
        same_width = [ids for ids in inputs if len(ids) == width]
        ids = self._tie_channels(same_width) or self._allocate_ids(width, None)
        if layer is not None:
            self._record_layer(name, layer, ids)
        return ids

    def _trace_convolution(self, name: str, layer: nn.Conv2d, inputs: list[int]) -> list[int]:
        outputs = self._allocate_ids(layer.out_channels, None if layer in self._outputs else name)
        self._record_axis(f"{name}.weight", 1, inputs)
        self._record_layer(name, layer, outputs)
        return outputs

    def _record_layer(self, name: str, layer: nn.Module, ids: list[int]) -> None:
        if isinstance(layer, (nn.Conv2d, nn.BatchNorm2d)):
            tensors = [key for key, value in layer.state_dict().items() if value.dim()]
        else:
            tensors = getattr(layer, "per_channel_tensors", [])
        for key in tensors:
            self._record_axis(f"{name}.{key}", 0, ids)

    def _record_axis(self, tensor: str, dim: int, ids: list[int]) -> None:
        """Record `ids` for an axis. A layer that is called twice ties both sets of IDs."""
        self._tie_channels([self.axes.setdefault((tensor, dim), ids), ids])

    def _allocate_ids(self, count: int, producer: str | None) -> list[int]:
        ids = list(range(len(self.producers), len(self.producers) + count))
        self.producers += [producer] * count
        for channel in ids:
            self.ties.add(channel)
        return ids

    def _tie_channels(self, id_lists: list[list[int]]) -> list[int]:
        for other in id_lists[1:]:
            for pair in zip(id_lists[0], other):
                self.ties.merge(*pair)
        return id_lists[0] if id_lists else []
