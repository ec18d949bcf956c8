"""Photometric augmentation: the response of a random camera, then the colour balance."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from standcount.edge.detection.colour_balance import SOIL_BGR

_LINEAR_LIGHT_FRACTION = 0.1
_LINEAR_LIGHT_GAMMA = 2.2
_MILD_FRACTION = 0.4


def vary_camera_response(
    images: Tensor, soil_bgr: Tensor, strength: float, rng: np.random.Generator
) -> Tensor:
    """Return uint8 `images` (batch, height, width, 3) as other cameras would have recorded them.

    `soil_bgr` (batch, 3) passes through the same response, and then sets the balancing gains.
    `strength` scales the variation; 1 covers raw and badly exposed frames.
    """
    count = len(images)
    spread = strength * np.where(rng.random((count, 1, 1)) < _MILD_FRACTION, 0.4, 1)

    def sample_factor(sigma: float, channels: int = 1) -> np.ndarray:
        return np.exp(rng.normal(0, sigma, (count, 1, channels)).clip(-2.2 * sigma) * spread)

    saturation, contrast = sample_factor(0.3), sample_factor(0.27)
    crosstalk = rng.normal(0, 0.04, (count, 3, 3)) * spread
    mixing = np.eye(3) * saturation + (1 - saturation) / 3 + crosstalk - crosstalk.mean(1)[:, None]
    is_linear = rng.random((count, 1, 1)) < _LINEAR_LIGHT_FRACTION * strength
    gamma = np.where(is_linear, _LINEAR_LIGHT_GAMMA, sample_factor(0.22))
    contrast = np.where(is_linear, 1, contrast.clip(0.42, 1.4))
    # Underexposure coarsens the quantisation; overexposure clips.
    exposure = (
        sample_factor(0.3) * sample_factor(0.1, 3) * rng.choice((0.3, 1, 1, 1), (count, 1, 1))
    )
    # The soil's measured colour depends on what else is in the frame.
    target = SOIL_BGR * sample_factor(0.2) * sample_factor(0.03, 3)
    parameters = np.concatenate(np.broadcast_arrays(gamma, contrast, exposure, target), 1)
    packed = np.concatenate([mixing * contrast, parameters.transpose(0, 2, 1)], 2)
    matrix, gammas, contrasts, exposures, targets = (
        torch.from_numpy(packed).float().to(images.device).split([3, 1, 1, 1, 1], 2)
    )
    soil = soil_bgr[:, :, None].clamp(min=1)
    level = soil.mean(1, keepdim=True)

    def record(planes: Tensor) -> Tensor:
        relative = torch.baddbmm(soil * (1 - contrasts) / level, matrix / level, planes)
        relative = relative.clamp_(min=1e-3).log_().mul_(gammas).exp_()
        return relative.mul_(100 * exposures).clamp_(max=255)

    gains = targets / record(soil).clamp(min=4)
    balanced = record(images.view(count, -1, 3).float().mT).round_().mul_(gains).add_(0.5)
    return balanced.clamp_(max=255).to(torch.uint8).mT.reshape(images.shape).contiguous()
