"""The centre, box and class losses that all architectures share."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from standcount.edge.detection.decoding import SIZE_UNIT_PX
from standcount.edge.model import BOX_STRIDE
from standcount.training.batches import Batch


def compute_task_losses(heat: Tensor, box: Tensor, batch: Batch, kind: str = "quality") -> Tensor:
    """Return the weighted centre, box and class losses. `kind` selects the centre loss."""
    cells = batch.box_weight > 0
    weight = batch.box_weight[cells]
    total_weight = weight.sum().clamp(min=8)
    centre_criterion = _compute_focal if kind == "focal" else _compute_quality_focal
    centre_loss = 2 * (centre_criterion(heat[:, 0].float(), batch.heat) * batch.heat_weight).sum()
    predicted = box.permute(0, 2, 3, 1)[cells].float()
    expected = batch.box.permute(0, 2, 3, 1)[cells]
    # Normalise the offset error by the plant's size.
    size_cells = expected[:, 2:].exp() * (SIZE_UNIT_PX / BOX_STRIDE)
    error = (predicted[:, :4] - expected).abs()
    box_loss = (2 * error[:, :2] / size_cells.clamp(min=1.5) + error[:, 2:]).sum(1)
    class_loss = functional.cross_entropy(predicted[:, 4:], batch.class_id[cells], reduction="none")
    if heat.shape[1] > 1:
        centre_loss = centre_loss + 0.6 * _compute_density_loss(heat[:, 1].float(), batch)
    losses = centre_loss, 0.5 * (box_loss * weight).sum(), 0.6 * (class_loss * weight).sum()
    return torch.stack(losses) / total_weight


def _compute_density_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Return the Kullback-Leibler divergence, whose minimum is an unbiased count."""
    target = batch.density
    entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    divergence = entropy + torch.xlogy(target, target) + torch.xlogy(1 - target, 1 - target)
    # The heat weights vary with plant size within an image, which would bias the sum.
    weight = (batch.heat_weight > 0) * batch.heat_weight.amax((1, 2), keepdim=True)
    return (divergence * weight).sum()


def _compute_quality_focal(logits: Tensor, target: Tensor) -> Tensor:
    entropy = functional.binary_cross_entropy_with_logits(logits, target, reduction="none")
    return entropy * (logits.sigmoid() - target).square()


def _compute_focal(logits: Tensor, target: Tensor) -> Tensor:
    """Return the focal loss, with a reduced penalty near the peaks of `target`."""
    probability = logits.sigmoid()
    positive = -functional.logsigmoid(logits) * (1 - probability).square()
    negative = -functional.logsigmoid(-logits) * probability.square() * (1 - target).pow(4)
    return torch.where(target > 0.999, positive, negative)
