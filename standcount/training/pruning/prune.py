"""Repeated pruning sweeps to a target size, with recovery training between them."""

from __future__ import annotations

import dataclasses
import logging

import torch

from standcount.edge.errors import StandcountError
from standcount.training.batches import BatchSource
from standcount.training.checkpoint import Checkpoint
from standcount.training.loop import fit_network, select_device
from standcount.training.pruning.channels import Channels
from standcount.training.pruning.gamma import select_by_gamma
from standcount.training.pruning.pagcp import select_by_pagcp
from standcount.training.pruning.settings import MEASURES, PruneSettings
from standcount.training.settings import TrainSettings

log = logging.getLogger(__name__)

_RANKING_BATCHES = 4
_RECOVERY_FRACTION = 0.1  # of the fine-tuning budget, after a sweep that missed the target
_MAX_RECOVERIES = 3


def remove_channels(
    checkpoint: Checkpoint, batches: BatchSource, training: TrainSettings, settings: PruneSettings
) -> TrainSettings:
    """Prune `checkpoint` by `settings.ratio`, and return the remaining fine-tuning budget."""
    channels = _trace_channels(checkpoint)
    original = _compute_sizes(channels)
    target_size = (1 - settings.ratio) * original[settings.measure]
    _check_reachable(channels, target_size, settings)
    sweeps = recoveries = 0
    while True:
        if settings.method == "bn":
            keep = select_by_gamma(channels, target_size, settings)
        else:
            samples = [batches.sample_batch().to(select_device()) for _ in range(_RANKING_BATCHES)]
            keep = select_by_pagcp(channels, target_size, samples, settings, training.loss)
        channels.apply_selection(keep)
        checkpoint.progress, sweeps = {}, sweeps + 1
        size = channels.compute_size(keep, settings.measure)
        fraction = 1 - size / original[settings.measure]
        log.info("Sweep %d: %.0f%% of the %s removed", sweeps, 100 * fraction, settings.measure)
        if size <= target_size:
            break
        if not keep.all() and recoveries < _MAX_RECOVERIES:
            fit_network(checkpoint, batches, _scale_budget(training, _RECOVERY_FRACTION))
            checkpoint.progress, recoveries = {}, recoveries + 1
        settings = dataclasses.replace(
            settings,
            layer_tolerance=2 * settings.layer_tolerance,
            total_tolerance=2 * settings.total_tolerance,
        )
        channels = _trace_channels(checkpoint)
    final = _compute_sizes(_trace_channels(checkpoint))
    removed = {f"{name}_removed": round(1 - final[name] / original[name], 4) for name in MEASURES}
    record = {"method": settings.method, "sweeps": sweeps, "recoveries": recoveries, **removed}
    checkpoint.info.provenance["pruning"] = record
    return get_fine_tuning_settings(checkpoint, training)


def get_fine_tuning_settings(pruned: Checkpoint, training: TrainSettings) -> TrainSettings:
    """Return `training` less the budget that the recoveries between sweeps used."""
    recoveries = pruned.info.provenance["pruning"]["recoveries"]
    return _scale_budget(training, 1 - recoveries * _RECOVERY_FRACTION)


def _trace_channels(checkpoint: Checkpoint) -> Channels:
    checkpoint.network.to(select_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    return Channels(checkpoint.network)


def _compute_sizes(channels: Channels) -> dict[str, float]:
    return {measure: channels.compute_size(channels.select_all(), measure) for measure in MEASURES}


def _check_reachable(channels: Channels, target_size: float, settings: PruneSettings) -> None:
    keep = channels.select_all()
    full_size = channels.compute_size(keep, settings.measure)
    for group in channels.groups:
        keep[group[settings.multiple :]] = False
    min_size = channels.compute_size(keep, settings.measure)
    if min_size > target_size:
        limit = f"{int(100 * (1 - min_size / full_size))}% of this model's {settings.measure}"
        cause = f"in multiples of {settings.multiple} channels, at most {limit} can be removed"
        raise StandcountError(f"--ratio {settings.ratio}", cause, "Lower --ratio or --multiple.")


def _scale_budget(training: TrainSettings, fraction: float) -> TrainSettings:
    steps = training.steps and max(round(training.steps * fraction), 1)
    return dataclasses.replace(training, steps=steps, minutes=training.minutes * fraction)
