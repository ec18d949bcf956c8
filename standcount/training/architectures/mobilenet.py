"""The navigation paper's backbone: MobileNetV3-Large, with CBAM where it had squeeze-excitation."""

from __future__ import annotations

from torch import nn

from standcount.training.architectures.attention import CBAM
from standcount.training.architectures.parts import Residual, Stages, round_channels
from standcount.training.blocks import ConvBN

# By stride, each block's kernel, expanded channels and output channels.
_BLOCKS = {
    2: [(3, 16, 16)],
    4: [(3, 64, 24), (3, 72, 24)],
    8: [(5, 72, 40), (5, 120, 40), (5, 120, 40)],
    16: [(3, 240, 80), (3, 200, 80), (3, 184, 80), (3, 184, 80), (3, 480, 112), (3, 672, 112)],
    32: [(5, 672, 160), (5, 960, 160), (5, 960, 160)],
}


def build_mobilenet_backbone(width: float) -> tuple[Stages, list[int]]:
    """Return the backbone and the channel counts of its three feature maps."""
    channels = round_channels(16 * width)
    stages: dict[int, list[nn.Module]] = {stride: [] for stride in _BLOCKS}
    stages[2].append(ConvBN(3, channels, 3, 2, activation=nn.Hardswish))
    widths = []
    for stride, blocks in _BLOCKS.items():
        for kernel, *base_widths in blocks:
            hidden, outputs = (round_channels(count * width) for count in base_widths)
            step = 1 if stages[stride] else 2
            stages[stride].append(_build_block(channels, hidden, outputs, kernel, step, stride))
            channels = outputs
        widths.append(channels)
    return Stages(stages[2] + stages[4] + stages[8], stages[16], stages[32]), widths[2:]


def _build_block(
    inputs: int, hidden: int, outputs: int, kernel: int, step: int, stride: int
) -> nn.Module:
    activation = nn.Hardswish if stride >= 16 else nn.ReLU
    container = Residual if step == 1 and inputs == outputs else nn.Sequential
    return container(
        ConvBN(inputs, hidden, activation=activation) if hidden != inputs else nn.Identity(),
        ConvBN(hidden, hidden, kernel, step, groups=hidden, activation=activation),
        CBAM(hidden, stride) if stride >= 8 else nn.Identity(),
        ConvBN(hidden, outputs, activation=nn.Identity),
    )
