"""The default backbone and neck: reduced GhostNetV2, ECA and BiFPN."""

from __future__ import annotations

from typing import Sequence

from torch import Tensor, nn

from standcount.training.architectures.parts import Stages
from standcount.training.blocks import ECA, ConvBN, DFCAttention, GhostBottleneck, WeightedSum


def build_lean_backbone(widths: Sequence[int], fine_layers: int) -> Stages:
    """Use plain convolutions down to stride 8, where memory bandwidth limits, then Ghost blocks."""
    stem, fine, middle, coarse = widths
    return Stages(
        [
            ConvBN(3, stem, 4, 4),
            ConvBN(stem, fine, 3, 2),
            *(ConvBN(fine, fine, 3) for _ in range(fine_layers)),
        ],
        [
            ConvBN(fine, middle, 3, 2),
            GhostBottleneck(middle, 2 * middle, DFCAttention(middle, 2 * middle)),
        ],
        [
            ConvBN(middle, coarse, 3, 2),
            GhostBottleneck(coarse, 2 * coarse, DFCAttention(coarse, 2 * coarse, halve=False)),
            ECA(coarse),
        ],
    )


class Fusion(nn.Module):
    def __init__(self, inputs: int, channels: int, outputs: int) -> None:
        super().__init__()
        self.sum = WeightedSum(inputs)
        self.conv = ConvBN(channels, outputs, 3)

    def forward(self, *maps: Tensor) -> Tensor:
        return self.conv(self.sum(maps))


class LeanBiFPN(nn.Module):
    """Weighted bottom-up and then top-down fusion, which ends at the stride-8 head."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        fine, middle, coarse = widths
        self.from_middle, self.from_coarse = ConvBN(middle, fine), ConvBN(coarse, fine)
        self.down, self.up = nn.MaxPool2d(2), nn.Upsample(scale_factor=2)
        self.middle_in = WeightedSum(2)
        self.coarse = Fusion(2, fine, fine)
        self.middle_out = Fusion(2, fine, fine)
        self.fine = Fusion(2, fine, fine)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        fine, middle, coarse = maps
        middle = self.middle_in([self.from_middle(middle), self.down(fine)])
        coarse = self.coarse(self.from_coarse(coarse), self.down(middle))
        middle = self.middle_out(middle, self.up(coarse))
        return self.fine(fine, self.up(middle))
