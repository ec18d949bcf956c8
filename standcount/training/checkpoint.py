"""Checkpoint serialisation and ONNX export."""

from __future__ import annotations

import copy
import io
import os
import pickle
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from standcount.edge.errors import StandcountError
from standcount.edge.files import write_atomically
from standcount.edge.model import METADATA_KEY, ModelInfo
from standcount.training.blocks import freeze_layers
from standcount.training.network import Network
from standcount.training.presets import build_network
from standcount.training.run_directory import RunDirectory

SHIPPED_WEIGHTS = Path(__file__).parent / "default.pt"
FORMAT_VERSION = 1
OPSET = 17  # the newest that TensorRT 8.5 parses
_LOAD_ERRORS = (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError)
_REMEDY = "Use a checkpoint.pt that `standcount train` wrote, or 'default'."


@dataclass
class Checkpoint:
    network: Network
    preset: str
    width: float
    info: ModelInfo
    progress: dict[str, Any] = field(default_factory=dict)  # the state for --resume


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    stored = {
        "format": FORMAT_VERSION,
        "preset": checkpoint.preset,
        "width": checkpoint.width,
        "info": checkpoint.info.to_dict(),
        "weights": {name: value.cpu() for name, value in checkpoint.network.state_dict().items()},
        "progress": checkpoint.progress,
    }
    buffer = io.BytesIO()
    torch.save(stored, buffer)
    write_atomically(path, buffer.getvalue())


def load_checkpoint(source: str | os.PathLike[str]) -> Checkpoint:
    """Load `source`: a checkpoint file, a run directory, or 'default' for the shipped weights."""
    path = SHIPPED_WEIGHTS if str(source) == "default" else Path(source)
    path = RunDirectory(path).find_latest_checkpoint() if path.is_dir() else path
    if not path.is_file():
        raise StandcountError(path, "the checkpoint does not exist", _REMEDY)
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
        if stored["format"] > FORMAT_VERSION:
            raise StandcountError(path, "the format is too new", "Upgrade Standcount.")
        info = ModelInfo.from_dict(stored["info"])
        network = build_network(stored["preset"], len(info.classes), stored["width"])
        load_weights(network, stored["weights"])
    except _LOAD_ERRORS as error:
        raise StandcountError(path, "the file is damaged, or not a checkpoint", _REMEDY) from error
    return Checkpoint(network.eval(), stored["preset"], stored["width"], info, stored["progress"])


def load_weights(network: nn.Module, weights: dict[str, Tensor]) -> None:
    """Load `weights` and adopt their shapes, so that a pruned network loads into its preset."""
    for name, value in network.state_dict(keep_vars=True).items():
        value.data = weights[name].clone()
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            layer.out_channels = layer.weight.shape[0]
            layer.groups = layer.out_channels if layer.groups > 1 else 1
            layer.in_channels = layer.weight.shape[1] * layer.groups
        elif isinstance(layer, nn.BatchNorm2d):
            layer.num_features = len(layer.weight)


class _InferenceNetwork(nn.Module):
    """The inference graph: uint8 input, probability output, normalisation folded into the stem."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = copy.deepcopy(network).cpu().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        freeze_layers(self.network)
        stem = next(m for m in self.network.backbone.modules() if isinstance(m, nn.Conv2d))
        stem.weight.data = torch.einsum("okhw,kc->ochw", stem.weight, self.network.colour_basis)
        self.pixels_per_group = _group_pixels(stem)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        rows = image.float().reshape(1, image.shape[1], -1, 3 * self.pixels_per_group)
        heat, box = self.network.forward_planes(rows.permute(0, 3, 1, 2))
        return heat.sigmoid(), box


def _group_pixels(stem: nn.Conv2d) -> int:
    """Reshape a patch `stem` to read adjacent pixels as channels, and return their number.

    This matches the memory layout, so runtimes need no transpose and no channel padding.
    """
    outputs, _, height, width = stem.weight.shape
    if stem.stride != stem.kernel_size:
        return 1
    stem.weight.data = stem.weight.permute(0, 3, 1, 2).reshape(outputs, 3 * width, height, 1)
    stem.kernel_size = stem.stride = (height, 1)
    return width


def serialise_onnx(checkpoint: Checkpoint) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but the new one cannot write opset 17 directly.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            _InferenceNetwork(checkpoint.network).eval(),
            (torch.zeros(1, 64, 64, 3, dtype=torch.uint8),),
            buffer,  # type: ignore[arg-type]
            input_names=["image"],
            output_names=["heat", "box"],
            dynamic_axes={
                "image": {1: "height", 2: "width"},
                "heat": {2: "heat_height", 3: "heat_width"},
                "box": {2: "box_height", 3: "box_width"},
            },
            opset_version=OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(buffer.getvalue())
    onnx.helper.set_model_props(model, {METADATA_KEY: checkpoint.info.to_json()})
    return bytes(model.SerializeToString())
