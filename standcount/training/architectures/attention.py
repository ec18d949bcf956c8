"""CBAM and Meta-ACON, with a fixed pooling window in place of the papers' global pooling."""

from __future__ import annotations

from functools import partial

import torch
from torch import Tensor, nn

from standcount.edge.detection.tiling import GRID_PX
from standcount.training.architectures.parts import round_channels

_REDUCTION = 16


def _build_pool(pool: type[nn.AvgPool2d] | type[nn.MaxPool2d], stride: int) -> nn.Module:
    """Pool over 3x3 cells of the grid that all tiles are aligned to."""
    return nn.Sequential(_build_resampler(pool, stride), pool(3, 1, 1))


def _build_upsampler(stride: int) -> nn.Module:
    return _build_resampler(partial(nn.Upsample, None), stride)


def _build_resampler(layer: type[nn.Module] | partial[nn.Upsample], stride: int) -> nn.Module:
    return layer(GRID_PX // stride) if stride < GRID_PX else nn.Identity()


class ChannelScale(nn.Module):
    per_channel_tensors = ("scale",)

    def __init__(self, channels: int, initial: float) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.full((channels, 1, 1), initial))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.scale.to(x.dtype)


class MetaACON(nn.Module):
    """(p1 - p2) x sigmoid(beta (p1 - p2) x) + p2 x, with beta computed from the local window."""

    def __init__(self, channels: int, stride: int) -> None:
        super().__init__()
        hidden = round_channels(channels / _REDUCTION)
        self.gap, self.floor = ChannelScale(channels, 1.0), ChannelScale(channels, 0.0)
        self.beta = nn.Sequential(
            _build_pool(nn.AvgPool2d, stride),
            nn.Conv2d(channels, hidden, 1),
            nn.Conv2d(hidden, channels, 1),
            nn.Sigmoid(),
            _build_upsampler(stride),
        )

    def forward(self, x: Tensor) -> Tensor:
        gap = self.gap(x)
        return gap * (self.beta(x) * gap).sigmoid() + self.floor(x)


class CBAM(nn.Module):
    """Channel attention, then spatial. With `acon` it is the weed paper's A_CBAM."""

    def __init__(self, channels: int, stride: int, acon: bool = False) -> None:
        super().__init__()
        hidden = round_channels(channels / _REDUCTION)
        self.mean, self.peak = _build_pool(nn.AvgPool2d, stride), _build_pool(nn.MaxPool2d, stride)
        self.perceptron = nn.Sequential(
            nn.Conv2d(channels, hidden, 1),
            MetaACON(hidden, GRID_PX) if acon else nn.ReLU(),
            nn.Conv2d(hidden, channels, 1),
        )
        self.spread = _build_upsampler(stride)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3)

    def forward(self, x: Tensor) -> Tensor:
        gate = self.perceptron(self.mean(x)) + self.perceptron(self.peak(x))
        x = x * self.spread(gate.sigmoid())
        summary = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
        return x * self.spatial(summary).sigmoid()
