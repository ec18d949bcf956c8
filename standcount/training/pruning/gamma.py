"""The baseline method: remove the channels with the smallest batch normalisation scale."""

from __future__ import annotations

import numpy as np
from torch import nn

from standcount.training.pruning.channels import Channels, list_narrower_widths
from standcount.training.pruning.settings import PruneSettings


def select_by_gamma(channels: Channels, target_size: float, settings: PruneSettings) -> np.ndarray:
    gamma, candidates = _compute_mean_gamma(channels), []
    for group in channels.groups:
        ranked = group[np.argsort(-gamma[group], kind="stable")]
        for width in list_narrower_widths(len(group), settings.multiple):
            candidates.append(ranked[width : width + settings.multiple])
    keep = channels.select_all()
    for removed in sorted(candidates, key=lambda units: gamma[units].mean()):
        if channels.compute_size(keep, settings.measure) <= target_size:
            break
        keep[removed] = False
    return keep


def _compute_mean_gamma(channels: Channels) -> np.ndarray:
    """Return each unit's mean |gamma|; infinity without normalisation, so that it ranks last."""
    layers = channels.network.named_modules()
    scales = {f"{name}.weight" for name, layer in layers if isinstance(layer, nn.BatchNorm2d)}
    total, count = np.zeros((2, channels.unit_count))
    for name, _, units in channels.axes:
        if name in scales:
            np.add.at(total, units, channels.weights[name].abs().cpu().numpy())
            np.add.at(count, units, 1)
    return np.divide(total, count, out=np.full_like(total, np.inf), where=count > 0)
