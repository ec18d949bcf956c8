"""The base of the deep presets, which must generalise from small crops to whole tiles."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn

from standcount.training.blocks import ConvBN
from standcount.training.network import Head, Network

_BOUND = 6.0  # standard deviations, as in ReLU6


class DeepNetwork(Network):
    def __init__(self, backbone: nn.Module, neck: nn.Module, head: Head) -> None:
        super().__init__(backbone, neck, head)
        # Batch statistics bound outliers in training only. Unclamped at inference, outliers
        # grow from layer to layer into clusters of false positives.
        for layer in [*backbone.modules(), *neck.modules()]:
            if isinstance(layer, ConvBN) and not isinstance(layer.activation, nn.Sigmoid):
                layer.activation = nn.Sequential(layer.activation, nn.Hardtanh(-_BOUND, _BOUND))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Run `images` as one stitched image, at the same cost.

        At stride 32, every cell of a single crop is near padding, unlike the interior of a tile.
        """
        count = len(images)
        rows = math.isqrt(count)
        columns = math.ceil(count / rows)
        grid = images[torch.arange(rows * columns) % count].unflatten(0, (rows, columns))
        heat, box = super().forward(grid.transpose(1, 2).flatten(2, 3).flatten(0, 1)[None])
        return _split_grid(heat, rows, columns)[:count], _split_grid(box, rows, columns)[:count]


def _split_grid(maps: Tensor, rows: int, columns: int) -> Tensor:
    grid = maps[0].unflatten(2, (columns, -1)).unflatten(1, (rows, -1))
    return grid.permute(1, 3, 0, 2, 4).flatten(0, 1)
