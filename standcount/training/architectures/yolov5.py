"""YOLOv5s, and the soybean paper's changes to it: GhostNetV2, ECA and BiFPN."""

from __future__ import annotations

from typing import Sequence

import torch
from torch import Tensor, nn

from standcount.training.architectures.parts import (
    CrossStage,
    Gather,
    PyramidPooling,
    Residual,
    Stages,
    round_channels,
)
from standcount.training.blocks import (
    ECA,
    ConvBN,
    DFCAttention,
    GhostBottleneck,
    GhostModule,
    WeightedConcat,
)


class PlainLayers:
    """The layer factory of YOLOv5; each subclass overrides some layer types."""

    def build_pointwise(self, inputs: int, outputs: int) -> nn.Module:
        return ConvBN(inputs, outputs, activation=nn.SiLU)

    def build_downsampler(self, inputs: int, outputs: int) -> nn.Module:
        return self.build_spatial(inputs, outputs, 2)

    def build_spatial(self, inputs: int, outputs: int, stride: int = 1) -> nn.Module:
        return ConvBN(inputs, outputs, 3, stride, activation=nn.SiLU)

    def build_bottleneck(self, channels: int, stride: int, shortcut: bool) -> nn.Module:
        container = Residual if shortcut else nn.Sequential
        pointwise = self.build_pointwise(channels, channels)
        return container(pointwise, self.build_spatial(channels, channels))

    def build_c3(
        self, inputs: int, outputs: int, stride: int, depth: int = 1, shortcut: bool = False
    ) -> nn.Module:
        hidden = round_channels(outputs / 2)
        blocks = [self.build_bottleneck(hidden, stride, shortcut) for _ in range(depth)]
        return CrossStage(inputs, hidden, outputs, blocks, nn.SiLU)

    def build_sppf(self, inputs: int, outputs: int) -> nn.Module:
        hidden = round_channels(inputs / 2)
        return nn.Sequential(
            ConvBN(inputs, hidden, activation=nn.SiLU),
            PyramidPooling(),
            ConvBN(4 * hidden, outputs, activation=nn.SiLU),
        )


class GhostLayers(PlainLayers):
    def build_pointwise(self, inputs: int, outputs: int) -> nn.Module:
        return GhostModule(inputs, outputs, nn.SiLU, cheap_kernel=5)

    def build_downsampler(self, inputs: int, outputs: int) -> nn.Module:
        return GhostModule(inputs, outputs, nn.SiLU, kernel=3, stride=2, cheap_kernel=5)

    def build_bottleneck(self, channels: int, stride: int, shortcut: bool) -> nn.Module:
        hidden = 2 * round_channels(channels / 4)
        attention = DFCAttention(channels, hidden, halve=stride < 32)
        return GhostBottleneck(channels, hidden, attention, nn.SiLU)


class SeparableLayers(PlainLayers):
    def build_spatial(self, inputs: int, outputs: int, stride: int = 1) -> nn.Module:
        depthwise = ConvBN(inputs, inputs, 3, stride, groups=inputs, activation=nn.SiLU)
        return nn.Sequential(depthwise, self.build_pointwise(inputs, outputs))


def build_yolov5_backbone(widths: Sequence[int], layers: PlainLayers) -> Stages:
    stem, quarter, fine, middle, coarse = widths

    def build_stage(inputs: int, outputs: int, stride: int, depth: int) -> list[nn.Module]:
        downsampler = layers.build_downsampler(inputs, outputs)
        return [downsampler, layers.build_c3(outputs, outputs, stride, depth, True)]

    first = ConvBN(3, stem, 6, 2, activation=nn.SiLU)
    return Stages(
        [first, *build_stage(stem, quarter, 4, 1), *build_stage(quarter, fine, 8, 2)],
        build_stage(fine, middle, 16, 3),
        [*build_stage(middle, coarse, 32, 1), layers.build_sppf(coarse, coarse)],
    )


class _Concat(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()

    def forward(self, maps: list[Tensor]) -> Tensor:
        return torch.cat(maps, 1)


class PathAggregation(nn.Module):
    """PANet. As a BiFPN its joins are weighted, and stride 16 gains a skip from the backbone."""

    def __init__(
        self,
        inputs: Sequence[int],
        widths: Sequence[int],
        outputs: int,
        layers: PlainLayers,
        eca: bool = False,
        bifpn: bool = False,
    ) -> None:
        super().__init__()
        fine, middle, coarse = widths
        join = WeightedConcat if bifpn else _Concat
        self.bifpn, self.up = bifpn, nn.Upsample(scale_factor=2)
        self.attention = nn.ModuleList(ECA(n, 5) if eca else nn.Identity() for n in inputs)
        self.joins = nn.ModuleList(join(count) for count in (2, 2, 2 + bifpn, 2))
        self.from_coarse = layers.build_pointwise(inputs[2], middle)
        self.middle_in = layers.build_c3(middle + inputs[1], middle, 16)
        self.from_middle = layers.build_pointwise(middle, fine)
        self.fine = layers.build_c3(fine + inputs[0], fine, 8)
        self.fine_down = layers.build_downsampler(fine, fine)
        self.middle_out = layers.build_c3(2 * fine + bifpn * inputs[1], middle, 16)
        self.middle_down = layers.build_downsampler(middle, middle)
        self.coarse = layers.build_c3(2 * middle, coarse, 32)
        self.gather = Gather(widths, outputs)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        fine, skip, coarse = (attention(tensor) for attention, tensor in zip(self.attention, maps))
        coarse = self.from_coarse(coarse)
        middle = self.from_middle(self.middle_in(self.joins[0]([self.up(coarse), skip])))
        fine = self.fine(self.joins[1]([self.up(middle), fine]))
        middle = self.middle_out(
            self.joins[2]([self.fine_down(fine), middle, skip][: 2 + self.bifpn])
        )
        coarse = self.coarse(self.joins[3]([self.middle_down(middle), coarse]))
        return self.gather([fine, middle, coarse])
