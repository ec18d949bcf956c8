"""Train a wide model and prune it, or start from a pruned one; then fine-tune and evaluate it."""

from __future__ import annotations

import dataclasses
from functools import partial
from pathlib import Path
from typing import Any

from standcount.edge.model import ModelInfo
from standcount.training.checkpoint import Checkpoint, save_checkpoint
from standcount.training.evaluation import predict_dataset, score_predictions
from standcount.training.labels import Dataset
from standcount.training.loop import fit_network, select_device
from standcount.training.pruning.prune import remove_channels
from standcount.training.pruning.settings import PruneSettings
from standcount.training.run import (
    commit_model,
    configure_runtime,
    create_initial_checkpoint,
    open_temporary_detector,
)
from standcount.training.run_directory import CHECKPOINT_FILE, open_run_directory
from standcount.training.settings import TrainSettings
from standcount.training.shipped.material import CLASSES, Material, load_material
from standcount.training.shipped.scene_pool import ScenePool
from standcount.training.shipped.scenes import render_scene

SETTINGS = TrainSettings(steps=15_000, preset="lean-deep", batch=12, learning_rate=3e-3)
_PRUNING = PruneSettings(ratio=0.35)
_WIDE_LEARNING_RATE = 6e-3
_THRESHOLDS = (0.38, 0.37, 0.35, 0.38)


def train_shipped(root: Path, out: Path, settings: TrainSettings) -> dict[str, Any]:
    """Write the model to `out`. Without `settings.start_from`, `out/wide` holds the first stage."""
    with open_run_directory(out, settings.resume) as directory:
        configure_runtime(settings)
        material = load_material(root)
        info = ModelInfo(
            CLASSES, _THRESHOLDS, plant_px=30, gsd_cm=0.4, balances_colour=True, adapts_scale=True
        )
        info.provenance["data"] = "synthetic fields, growingsoy, potato-weed, ROSE, cotton-flights"
        if settings.start_from or directory.find_latest_checkpoint().exists():
            checkpoint = create_initial_checkpoint(info, directory, settings)
            checkpoint.network.head.add_density_output()
        else:
            checkpoint = _train_and_prune(info, material, out / "wide", settings)
        scenes = _create_scene_pool(material, checkpoint, settings, stage=2)
        fit_network(checkpoint, scenes, settings, directory.partial_checkpoint)
        record_accuracy(checkpoint, material)
        return {**commit_model(checkpoint, directory), **checkpoint.info.metrics}


def _train_and_prune(
    info: ModelInfo, material: Material, out: Path, settings: TrainSettings
) -> Checkpoint:
    with open_run_directory(out, settings.resume) as directory:
        checkpoint = create_initial_checkpoint(info, directory, settings)
        checkpoint.network.head.add_density_output()
        scenes = _create_scene_pool(material, checkpoint, settings, stage=1)
        wide = dataclasses.replace(settings, learning_rate=_WIDE_LEARNING_RATE)
        fit_network(checkpoint, scenes, wide, directory.partial_checkpoint)
        save_checkpoint(directory.staging / CHECKPOINT_FILE, checkpoint)
        directory.commit()
    remove_channels(checkpoint, scenes, settings, _PRUNING)
    return checkpoint


def _create_scene_pool(
    material: Material, checkpoint: Checkpoint, settings: TrainSettings, stage: int
) -> ScenePool:
    """Each seed, stage and resumed run has its own scenes."""
    seed = 10 * (settings.seed + checkpoint.progress.get("step", 0)) + stage
    return ScenePool(partial(render_scene, material), settings.batch, seed, select_device())


def record_accuracy(checkpoint: Checkpoint, material: Material) -> None:
    with open_temporary_detector(checkpoint) as detector:
        predictions = predict_dataset(detector, Dataset(CLASSES, val=material.validation))
    weed = score_predictions(predictions)["by_class"]["weed"]
    metrics = {f"weed_{key}": weed[key] for key in ("recall", "precision")}
    checkpoint.info = dataclasses.replace(checkpoint.info, metrics=metrics)
