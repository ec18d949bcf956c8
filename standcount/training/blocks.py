"""The layers of the default network. No output depends on statistics of the whole tile."""

from __future__ import annotations

from typing import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

Activation = Callable[[], nn.Module]


class ConvBN(nn.Module):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int | tuple[int, int] = 1,
        stride: int = 1,
        groups: int = 1,
        activation: Activation = nn.ReLU,
    ) -> None:
        super().__init__()
        height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
        padding = (height - stride + 1) // 2, (width - stride + 1) // 2
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=False)
        self.norm = nn.BatchNorm2d(outputs, momentum=0.05)
        self.activation = activation()

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.norm(self.conv(x)))


class GhostModule(nn.Module):
    """A convolution for half of the channels, and a depthwise convolution of those for the rest."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        activation: Activation = nn.ReLU,
        kernel: int = 1,
        stride: int = 1,
        cheap_kernel: int = 3,
    ) -> None:
        super().__init__()
        half = outputs // 2
        self.primary = ConvBN(inputs, half, kernel, stride, activation=activation)
        self.cheap = ConvBN(half, half, cheap_kernel, groups=half, activation=activation)

    def forward(self, x: Tensor) -> Tensor:
        x = self.primary(x)
        return torch.cat([x, self.cheap(x)], 1)


class DFCAttention(nn.Module):
    """GhostNetV2's gate: long horizontal, then vertical, filters at half resolution."""

    def __init__(self, inputs: int, outputs: int, halve: bool = True) -> None:
        super().__init__()
        # Tiles are multiples of 32 px, so a stride-32 map may be odd and cannot be halved.
        self.layers = nn.Sequential(
            nn.AvgPool2d(2) if halve else nn.Identity(),
            ConvBN(inputs, outputs, activation=nn.Identity),
            ConvBN(outputs, outputs, (1, 5), groups=outputs, activation=nn.Identity),
            ConvBN(outputs, outputs, (5, 1), groups=outputs, activation=nn.Sigmoid),
            nn.Upsample(scale_factor=2) if halve else nn.Identity(),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


class GhostBottleneck(nn.Module):
    def __init__(
        self,
        channels: int,
        hidden: int,
        attention: nn.Module | None = None,
        activation: Activation = nn.ReLU,
    ) -> None:
        super().__init__()
        self.expand = GhostModule(channels, hidden, activation)
        self.attention = attention
        self.project = GhostModule(hidden, channels, nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.expand(x)
        if self.attention is not None:
            hidden = hidden * self.attention(x)
        return x + self.project(hidden)


class ECA(nn.Module):
    """Efficient channel attention, pooled over a sliding window instead of the whole tile."""

    per_channel_tensors = ("positions",)  # pruning slices these together with the channels
    positions: Tensor

    def __init__(self, channels: int, kernel: int = 3, window: int = 3) -> None:
        super().__init__()
        self.pool = nn.AvgPool2d(window, 1, window // 2)
        self.kernel = nn.Parameter(torch.zeros(kernel))
        # Channel indices before pruning, so that pruning preserves each channel's neighbours.
        self.register_buffer("positions", torch.arange(channels))

    def build_band_matrix(self) -> Tensor:
        """Return the 1-D convolution across channels as the weights of a 1x1 convolution."""
        taps = self.positions[None] - self.positions[:, None] + len(self.kernel) // 2
        is_valid = (taps >= 0) & (taps < len(self.kernel))
        return (self.kernel[taps * is_valid] * is_valid)[:, :, None, None]

    def forward(self, x: Tensor) -> Tensor:
        return x * functional.conv2d(self.pool(x), self.build_band_matrix()).sigmoid()

    def to_frozen(self) -> nn.Module:
        conv = nn.Conv2d(len(self.positions), len(self.positions), 1, bias=False)
        conv.weight.data = self.build_band_matrix().detach()
        return Gated(nn.Sequential(self.pool, conv, nn.Sigmoid()))


class Gated(nn.Module):
    def __init__(self, gate: nn.Module) -> None:
        super().__init__()
        self.gate = gate

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x)


class WeightedSum(nn.Module):
    """BiFPN's fast normalised fusion: learned positive weights that sum to one."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(inputs))

    def normalise_weights(self) -> Tensor:
        weights = self.weights.relu() + 1e-4
        return weights / weights.sum()

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        weights = self.normalise_weights().to(maps[0].dtype).unbind()
        return self.join_maps([tensor * weight for tensor, weight in zip(maps, weights)])

    @staticmethod
    def join_maps(maps: list[Tensor]) -> Tensor:
        return sum(maps[1:], maps[0])

    def to_frozen(self) -> nn.Module:
        return _FixedFusion(self.normalise_weights().tolist(), self.join_maps)


class WeightedConcat(WeightedSum):
    """Weighted concatenation, for feature maps whose channel counts differ."""

    @staticmethod
    def join_maps(maps: list[Tensor]) -> Tensor:
        return torch.cat(maps, 1)


class _FixedFusion(nn.Module):
    def __init__(self, weights: list[float], join_maps: Callable[[list[Tensor]], Tensor]) -> None:
        super().__init__()
        self.weights, self.join_maps = weights, join_maps

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        return self.join_maps([tensor * weight for tensor, weight in zip(maps, self.weights)])


def freeze_layers(module: nn.Module) -> None:
    """Replace layers that compute their weights with constant ones, to simplify the ONNX graph."""
    for name, child in module.named_children():
        if isinstance(child, (ECA, WeightedSum)):
            setattr(module, name, child.to_frozen())
        else:
            freeze_layers(child)
