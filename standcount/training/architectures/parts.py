"""Modules that several architectures share."""

from __future__ import annotations

import math
from typing import Sequence

import torch
from torch import Tensor, nn

from standcount.training.blocks import Activation, ConvBN, WeightedSum


def round_channels(channels: float) -> int:
    return math.ceil(channels / 16) * 16


class Stages(nn.Module):
    """A backbone of three sequential stages, which end at strides 8, 16 and 32."""

    def __init__(self, *stages: Sequence[nn.Module]) -> None:
        super().__init__()
        self.fine, self.middle, self.coarse = (nn.Sequential(*stage) for stage in stages)

    def forward(self, planes: Tensor) -> list[Tensor]:
        fine = self.fine(planes)
        middle = self.middle(fine)
        return [fine, middle, self.coarse(middle)]


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class CrossStage(nn.Module):
    """CSP block: one branch passes through `blocks`, and the other bypasses them."""

    def __init__(
        self,
        inputs: int,
        hidden: int,
        outputs: int,
        blocks: Sequence[nn.Module],
        activation: Activation,
    ) -> None:
        super().__init__()
        self.through = nn.Sequential(ConvBN(inputs, hidden, activation=activation), *blocks)
        self.around = ConvBN(inputs, hidden, activation=activation)
        self.join = ConvBN(2 * hidden, outputs, activation=activation)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([self.through(x), self.around(x)], 1))


class PyramidPooling(nn.Module):
    """SPP's 5, 9 and 13 cell maxima, computed as SPPF does: one 5-cell pool three times."""

    def __init__(self) -> None:
        super().__init__()
        self.pool = nn.MaxPool2d(5, 1, 2)

    def forward(self, x: Tensor) -> Tensor:
        maps = [x]
        for _ in range(3):
            maps.append(self.pool(maps[-1]))
        return torch.cat(maps, 1)


class Gather(nn.Module):
    """Sums the three feature maps at stride 8, in place of YOLO's one head per stride."""

    def __init__(self, widths: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.fine, self.middle, self.coarse = (ConvBN(width, outputs) for width in widths)
        self.up_two, self.up_four = nn.Upsample(scale_factor=2), nn.Upsample(scale_factor=4)
        self.sum = WeightedSum(3)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        fine, middle, coarse = maps
        return self.sum(
            [self.fine(fine), self.up_two(self.middle(middle)), self.up_four(self.coarse(coarse))]
        )
