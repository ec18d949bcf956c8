"""One sweep of PAGCP: prune each layer while no task's loss increase exceeds its tolerance."""

from __future__ import annotations

from typing import Sequence

import numpy as np
import torch
from scipy.optimize import brentq
from torch import Tensor

from standcount.training.batches import Batch
from standcount.training.loop import create_autocast
from standcount.training.loss import compute_task_losses
from standcount.training.network import Network
from standcount.training.pruning.channels import Channels, list_narrower_widths
from standcount.training.pruning.settings import PruneSettings

_RETAINED_FRACTION = 0.8  # the fraction of a sweep's cuts to retain, by largest saving
_MIN_TASK_FRACTION = 0.05  # without a floor, a near-zero task loss rejects every cut


def select_by_pagcp(
    channels: Channels, target: float, batches: Sequence[Batch], settings: PruneSettings, loss: str
) -> np.ndarray:
    """Select units, possibly above `target`. All `batches` rank; the first tests each cut."""
    # Batch statistics absorb a removed channel's mean, as the first steps of fine-tuning will.
    channels.network.train()
    saliency, keep = _compute_saliency(channels, batches, loss), channels.select_all()

    def exclude_units(units: np.ndarray) -> np.ndarray:
        selection = keep.copy()
        selection[units] = False
        return selection

    def get_size(selection: np.ndarray) -> float:
        return channels.compute_size(selection, settings.measure)

    @torch.no_grad()
    def evaluate_selection(selection: np.ndarray) -> Tensor:
        channels.apply_selection(selection)
        return _compute_losses(channels.network, batches[0], loss)

    groups = [group for group in channels.groups if len(group) > settings.multiple]
    # Start with the group that costs the most FLOPs.
    groups.sort(key=lambda group: channels.compute_size(exclude_units(group), "flops"))
    before, cuts = evaluate_selection(keep), []
    for group, tolerance in zip(groups, compute_tolerances(len(groups), settings)):
        ranked = group[np.argsort(-saliency[group], kind="stable")]
        widths = list(list_narrower_widths(len(group), settings.multiple))
        sizes = (get_size(exclude_units(ranked[width:])) for width in widths)
        sufficient = (i + 1 for i, size in enumerate(sizes) if size <= target)
        widths = widths[: next(sufficient, None)]
        scale = before.clamp(min=_MIN_TASK_FRACTION * before.sum())
        cut, after = ranked[:0], before
        while widths:  # bisection: the loss rises as the layer narrows
            middle = len(widths) // 2
            losses = evaluate_selection(exclude_units(ranked[widths[middle] :]))
            if ((losses - before) / scale).max() <= tolerance:
                cut, after, widths = ranked[widths[middle] :], losses, widths[middle + 1 :]
            else:
                widths = widths[:middle]
        if len(cut):
            cuts.append((get_size(keep) - get_size(exclude_units(cut)), cut))
        keep, before = exclude_units(cut), after
        if get_size(keep) <= target:
            return keep
    cuts.sort(key=lambda saving_and_cut: -saving_and_cut[0])
    for _, cut in cuts[round(_RETAINED_FRACTION * len(cuts)) :]:
        keep[cut] = True
    return keep


def compute_tolerances(layer_count: int, settings: PruneSettings) -> np.ndarray:
    """Return a geometric series from `layer_tolerance` that compounds to `total_tolerance`."""
    first, total = min(settings.layer_tolerance, settings.total_tolerance), settings.total_tolerance
    if layer_count < 2:
        return np.full(layer_count, first)

    def build_series(factor: float) -> np.ndarray:
        return first * factor ** np.arange(layer_count)

    max_factor = (2 * total / first) ** (1 / (layer_count - 1))
    factor = brentq(lambda f: np.log1p(build_series(f)).sum() - np.log1p(total), 0, max_factor)
    return build_series(factor)


def _compute_losses(network: Network, batch: Batch, loss: str) -> Tensor:
    with create_autocast(batch.images.device):
        heat, box = network(batch.images)
    return compute_task_losses(heat, box, batch, loss)


def _compute_saliency(channels: Channels, batches: Sequence[Batch], loss: str) -> np.ndarray:
    """Return the first-order estimate of the loss change from removing each unit."""
    network, saliency = channels.network, np.zeros(channels.unit_count)
    for batch in batches:
        _compute_losses(network, batch, loss).sum().backward()
        for name, dim, units in channels.axes:
            if dim == 1:
                weight = network.get_parameter(name)
                change = (weight.detach() * weight.grad).sum((2, 3))  # type: ignore[operator]
                np.add.at(saliency, units, change.square().sum(0).cpu().numpy())
        network.zero_grad()
    return saliency
