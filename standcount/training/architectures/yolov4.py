"""The weed paper's networks: YOLOv4 with Meta-ACON and A_CBAM, and YOLOv4-Tiny."""

from __future__ import annotations

from functools import partial
from typing import Sequence

import torch
from torch import Tensor, nn

from standcount.training.architectures.attention import CBAM, MetaACON
from standcount.training.architectures.parts import (
    CrossStage,
    Gather,
    PyramidPooling,
    Residual,
    Stages,
    round_channels,
)
from standcount.training.blocks import ConvBN

# The paper's names: convolution, batch normalisation, and Mish, LeakyReLU or (CBA) Meta-ACON.
_CBM = partial(ConvBN, activation=nn.Mish)
_CBL = partial(ConvBN, activation=partial(nn.LeakyReLU, 0.1))


def build_darknet_backbone(widths: Sequence[int]) -> Stages:
    """Build CSPDarknet53 from its `widths` at strides 1 to 32."""
    stages: list[list[nn.Module]] = []
    for inputs, outputs, depth in zip(widths, widths[1:], (1, 2, 8, 8, 4)):
        half = round_channels(outputs / 2)
        hidden = half if stages else outputs
        blocks = [Residual(_CBM(hidden, half), _CBM(half, hidden, 3)) for _ in range(depth)]
        cross = CrossStage(outputs, hidden, outputs, [*blocks, _CBM(hidden, hidden)], nn.Mish)
        stages.append([_CBM(inputs, outputs, 3, 2), cross])
    return Stages([_CBM(3, widths[0], 3), *stages[0], *stages[1], *stages[2]], *stages[3:])


def _build_cba(inputs: int, outputs: int, stride: int, kernel: int = 1, step: int = 1) -> nn.Module:
    return ConvBN(inputs, outputs, kernel, step, activation=partial(MetaACON, outputs, stride))


def _build_stack(inputs: int, outputs: int, stride: int, layers: int = 5) -> nn.Module:
    """Build alternating 1x1 layers and 3x3 layers of twice the width."""
    modules = [_build_cba(inputs, outputs, stride)]
    while len(modules) < layers:
        modules.append(_build_cba(outputs, 2 * outputs, stride, 3))
        modules.append(_build_cba(2 * outputs, outputs, stride))
    return nn.Sequential(*modules)


def _build_upsampler(inputs: int, outputs: int, stride: int) -> nn.Module:
    attention = CBAM(outputs, stride // 2, acon=True)
    upsample = nn.Upsample(scale_factor=2)
    return nn.Sequential(_build_cba(inputs, outputs, stride), upsample, attention)


class AconPathAggregation(nn.Module):
    """SPP and PANet, with A_CBAM on the backbone's three maps and after each upsampling."""

    def __init__(self, inputs: Sequence[int], outputs: int) -> None:
        super().__init__()
        fine, middle, coarse = widths = [round_channels(count / 2) for count in inputs]
        self.from_fine = nn.Sequential(
            CBAM(inputs[0], 8, acon=True), _build_cba(inputs[0], fine, 8)
        )
        self.from_middle = nn.Sequential(
            CBAM(inputs[1], 16, acon=True), _build_cba(inputs[1], middle, 16)
        )
        self.from_coarse = nn.Sequential(
            CBAM(inputs[2], 32, acon=True),
            _build_stack(inputs[2], coarse, 32, 3),
            PyramidPooling(),
            _build_stack(4 * coarse, coarse, 32, 3),
        )
        self.coarse_up = _build_upsampler(coarse, middle, 32)
        self.middle_in = _build_stack(2 * middle, middle, 16)
        self.middle_up = _build_upsampler(middle, fine, 16)
        self.fine = _build_stack(2 * fine, fine, 8)
        self.fine_down = _build_cba(fine, middle, 16, 3, 2)
        self.middle_out = _build_stack(2 * middle, middle, 16)
        self.middle_down = _build_cba(middle, coarse, 32, 3, 2)
        self.coarse = _build_stack(2 * coarse, coarse, 32)
        self.gather = Gather(widths, outputs)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        coarse = self.from_coarse(maps[2])
        middle = self.middle_in(torch.cat([self.from_middle(maps[1]), self.coarse_up(coarse)], 1))
        fine = self.fine(torch.cat([self.from_fine(maps[0]), self.middle_up(middle)], 1))
        middle = self.middle_out(torch.cat([self.fine_down(fine), middle], 1))
        coarse = self.coarse(torch.cat([self.middle_down(middle), coarse], 1))
        return self.gather([fine, middle, coarse])


class _TinyBlock(nn.Module):
    """Doubles the channels. The first layer is two half-width layers, so pruning sees no slice."""

    def __init__(self, inputs: int, half: int) -> None:
        super().__init__()
        self.around, self.through = _CBL(inputs, half, 3), _CBL(inputs, half, 3)
        self.first, self.second = _CBL(half, half, 3), _CBL(half, half, 3)
        self.join = _CBL(2 * half, 2 * half)

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return all channels, and separately the joined ones, which the pyramid reads."""
        through = self.through(x)
        first = self.first(through)
        joined = self.join(torch.cat([self.second(first), first], 1))
        return torch.cat([self.around(x), through, joined], 1), joined


class TinyBackbone(nn.Module):
    """CSPDarknet53-Tiny. Its maps have 4, 8 and 16 times the channels of `stem`."""

    def __init__(self, stem: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(_CBL(3, stem, 3, 2), _CBL(stem, 2 * stem, 3, 2))
        self.blocks = nn.ModuleList(_TinyBlock(2 * n * stem, n * stem) for n in (1, 2, 4))
        self.pool, self.coarse = nn.MaxPool2d(2), _CBL(16 * stem, 16 * stem, 3)

    def forward(self, planes: Tensor) -> list[Tensor]:
        x, maps = self.stem(planes), []
        for block in self.blocks:
            x, joined = block(x)
            x = self.pool(x)
            maps.append(joined)
        return [*maps[1:], self.coarse(x)]


class TinyPyramid(nn.Module):
    """YOLOv4-Tiny's top-down pyramid, extended by one level to the head's stride."""

    def __init__(self, stem: int, outputs: int) -> None:
        super().__init__()
        up = nn.Upsample(scale_factor=2)
        self.coarse = nn.Sequential(_CBL(16 * stem, 8 * stem), _CBL(8 * stem, 4 * stem), up)
        self.middle = nn.Sequential(_CBL(12 * stem, 8 * stem, 3), _CBL(8 * stem, 2 * stem), up)
        self.fine = _CBL(6 * stem, outputs)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        fine, middle, coarse = maps
        middle = self.middle(torch.cat([self.coarse(coarse), middle], 1))
        return self.fine(torch.cat([middle, fine], 1))
