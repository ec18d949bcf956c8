"""The architectures that `train --preset` can build."""

from __future__ import annotations

from typing import Callable

from standcount.edge.errors import StandcountError
from standcount.training.architectures import yolov4, yolov5
from standcount.training.architectures.deep import DeepNetwork
from standcount.training.architectures.mobilenet import build_mobilenet_backbone
from standcount.training.architectures.parts import round_channels
from standcount.training.lean import LeanBiFPN, build_lean_backbone
from standcount.training.network import Head, Network

Builder = Callable[[int, float], Network]  # takes the class count and the width multiplier

MAX_WIDTH = 4.0
_HEAD_CHANNELS = 64
_YOLOV5S = (32, 64, 128, 256, 512)  # channels at strides 2 to 32
_PRUNED_M3 = (32, 64, 128, 128, 320)  # about as many parameters as the paper's pruning left


def _define_lean(widths: tuple[int, ...], fine_layers: int) -> Builder:
    def build_preset(class_count: int, width: float) -> Network:
        scaled = [max(round(channels * width / 16), 1) * 16 for channels in widths]
        head = Head(scaled[1], scaled[1], class_count)
        return Network(build_lean_backbone(scaled, fine_layers), LeanBiFPN(scaled[1:]), head)

    return build_preset


def _scale_widths(widths: tuple[int, ...], width: float) -> list[int]:
    return [round_channels(channels * width) for channels in widths]


def _build_head(class_count: int) -> Head:
    return Head(_HEAD_CHANNELS, _HEAD_CHANNELS, class_count)


def _define_yolov5(
    widths: tuple[int, ...], layers: yolov5.PlainLayers, **neck_options: bool
) -> Builder:
    def build_preset(class_count: int, width: float) -> Network:
        scaled = _scale_widths(widths, width)
        maps = scaled[2:]
        neck = yolov5.PathAggregation(maps, maps, _HEAD_CHANNELS, layers, **neck_options)
        backbone = yolov5.build_yolov5_backbone(scaled, layers)
        return DeepNetwork(backbone, neck, _build_head(class_count))

    return build_preset


def _build_yolov5_m3(class_count: int, width: float) -> Network:
    backbone, maps = build_mobilenet_backbone(width)
    widths = _scale_widths(_YOLOV5S[2:], width)
    neck = yolov5.PathAggregation(maps, widths, _HEAD_CHANNELS, yolov5.SeparableLayers())
    return DeepNetwork(backbone, neck, _build_head(class_count))


def _build_yolov4(class_count: int, width: float) -> Network:
    widths = _scale_widths((32, 64, 128, 256, 512, 1024), width)
    neck = yolov4.AconPathAggregation(widths[3:], _HEAD_CHANNELS)
    return DeepNetwork(yolov4.build_darknet_backbone(widths), neck, _build_head(class_count))


def _build_yolov4_tiny(class_count: int, width: float) -> Network:
    stem = round_channels(32 * width)
    neck = yolov4.TinyPyramid(stem, _HEAD_CHANNELS)
    return DeepNetwork(yolov4.TinyBackbone(stem), neck, _build_head(class_count))


_GHOST = yolov5.GhostLayers()
PRESETS: dict[str, Builder] = {
    "lean": _define_lean((16, 32, 32, 64), 0),
    "lean-deep": _define_lean((16, 32, 64, 128), 0),
    "lean-wide": _define_lean((32, 48, 64, 96), 1),
    "m0": _define_yolov5(_YOLOV5S, yolov5.PlainLayers()),
    "m1": _define_yolov5(_YOLOV5S, _GHOST),
    "m2": _define_yolov5(_YOLOV5S, _GHOST, eca=True),
    "m3": _define_yolov5(_YOLOV5S, _GHOST, eca=True, bifpn=True),
    "m4": _define_yolov5(_PRUNED_M3, _GHOST, eca=True, bifpn=True),
    # M5 is M4 on 1280 px inputs, and every model here takes tiles of any size up to that.
    "m5": _define_yolov5(_PRUNED_M3, _GHOST, eca=True, bifpn=True),
    "yolov5-m3": _build_yolov5_m3,
    "yolov4": _build_yolov4,
    "yolov4-tiny": _build_yolov4_tiny,
}


def build_network(preset: str, class_count: int, width: float = 1.0) -> Network:
    if preset.lower() not in PRESETS:
        raise StandcountError(preset, "no such preset exists", f"Use {', '.join(PRESETS)}.")
    if not 0 < width <= MAX_WIDTH:
        cause = f"must be in (0, {MAX_WIDTH:g}], got {width:g}"
        raise StandcountError("width", cause, "Correct --width.")
    return PRESETS[preset.lower()](class_count, width)
