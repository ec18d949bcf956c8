"""The network: a backbone, a neck, and the head that all architectures share."""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from standcount.edge.model import BOX_STRIDE, HEAT_STRIDE
from standcount.training.blocks import ConvBN

# From BGR to brightness, green against magenta, and blue against red. Colour is a small part of
# an image's variance but the main feature of a plant, so it is amplified.
_COLOUR_BASIS = torch.tensor([[1 / 3, 1 / 3, 1 / 3], [-2.0, 4.0, -2.0], [1.5, 0.0, -1.5]]) / 128
_UPSCALE = BOX_STRIDE // HEAT_STRIDE
_PRIOR = 0.02


class Head(nn.Module):
    """From stride-8 features: centre logits at stride 4; offset, log size and class at stride 8.

    Predicting four heat cells from each feature cell resolves plants 8 px apart at a quarter of
    the cost of a stride-4 head.
    """

    def __init__(self, inputs: int, hidden: int, class_count: int) -> None:
        super().__init__()
        self.shared = ConvBN(inputs, hidden, 3)
        self.heat = nn.Conv2d(hidden, _UPSCALE**2, 1)
        self.box = nn.Conv2d(hidden, 4 + class_count, 1)
        assert self.heat.bias is not None
        nn.init.constant_(self.heat.bias, math.log(_PRIOR / (1 - _PRIOR)))

    def add_density_output(self) -> None:
        """Add a second heat channel, which predicts the number of plants in each cell."""
        heat = self.heat
        if heat.bias is not None and heat.out_channels == _UPSCALE**2:
            heat.weight = nn.Parameter(heat.weight.detach().repeat(2, 1, 1, 1))
            heat.bias = nn.Parameter(torch.cat([heat.bias, heat.bias - 2.5]).detach())
            heat.out_channels *= 2

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        features = self.shared(features)
        return functional.pixel_shuffle(self.heat(features), _UPSCALE), self.box(features)


class Network(nn.Module):
    """`backbone` outputs maps at strides 8, 16 and 32; `neck` fuses them into one at stride 8.

    The backbone's first Conv2d must be the only layer that reads the image: export folds the
    colour basis into it.
    """

    colour_basis: Tensor

    def __init__(self, backbone: nn.Module, neck: nn.Module, head: Head) -> None:
        super().__init__()
        self.register_buffer("colour_basis", _COLOUR_BASIS.clone(), persistent=False)
        self.backbone, self.neck, self.head = backbone, neck, head

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return heat logits and box values for uint8 BGR `images` (batch, height, width, 3)."""
        with torch.autocast(images.device.type, enabled=False):
            # Group eight pixels per row: a matrix product of width 3 is several times slower.
            basis = torch.block_diag(*[self.colour_basis.T] * 8)
            colours = (images.reshape(-1, 24).float() @ basis).view(images.shape)
        return self.forward_planes(colours.permute(0, 3, 1, 2))

    def forward_planes(self, planes: Tensor) -> tuple[Tensor, Tensor]:
        return self.head(self.neck(self.backbone(planes)))


def count_parameters(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
