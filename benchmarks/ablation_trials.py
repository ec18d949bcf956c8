"""The models that the ablation trains, and what the papers report for them."""

from __future__ import annotations

import dataclasses
from functools import partial
from pathlib import Path
from typing import Any, Callable, NamedTuple

from standcount.training.batches import Batches
from standcount.training.data import load_labelled_image
from standcount.training.distillation import distill_model
from standcount.training.pruning.job import prune_model
from standcount.training.pruning.prune import remove_channels
from standcount.training.pruning.settings import FINE_TUNING, PruneSettings
from standcount.training.run import start_run, train
from standcount.training.settings import TrainSettings

PRUNED_FRACTION = 0.63  # the fraction that the soybean paper's pruning removed
UPSCALE_FACTOR = 2  # the paper's M5 takes 1280 px input, and its M4 640 px

Method = Callable[[Path, Path, TrainSettings], "dict[str, Any]"]


class Trial(NamedTuple):
    label: str
    overrides: dict[str, Any]  # applied to the base settings
    method: Method = train
    prerequisite: str | None = None  # the trial that provides the initial model or the teacher
    paper: str = ""


def _make_pruning_method(method: str) -> Method:
    return partial(prune_model, settings=PruneSettings(method, PRUNED_FRACTION))


def _prune_and_upscale(
    data_path: Path, output_directory: Path, settings: TrainSettings
) -> dict[str, Any]:
    run = start_run(data_path, output_directory, settings)
    pruning = PruneSettings(ratio=PRUNED_FRACTION)
    run.settings = remove_channels(run.checkpoint, run.batches, settings, pruning)
    info = run.checkpoint.info
    scale = UPSCALE_FACTOR * info.image_scale
    run.checkpoint.info = dataclasses.replace(
        info,
        image_scale=scale,
        plant_px=UPSCALE_FACTOR * info.plant_px,
        gsd_cm=info.gsd_cm and info.gsd_cm / UPSCALE_FACTOR,
    )
    loaders = [partial(load_labelled_image, sample, scale) for sample in run.dataset.train]
    run.batches = Batches(loaders, settings)
    run.fit_model()
    return run.finish_run()


def _distil_model(
    data_path: Path, output_directory: Path, settings: TrainSettings
) -> dict[str, Any]:
    return distill_model(
        data_path,
        output_directory,
        settings.start_from,
        dataclasses.replace(settings, start_from=None),
    )


TRIALS = {
    "m0": Trial("M0: YOLOv5s", {"preset": "m0"}, paper="0.862, 7.01 M, 68.0 FPS"),
    "m1": Trial("M1: + GhostNetV2", {"preset": "m1"}, paper="0.892, 3.79 M, 70.4 FPS"),
    "m2": Trial("M2: + ECA", {"preset": "m2"}, paper="0.905, 3.79 M, 68.5 FPS"),
    "m3": Trial("M3: + BiFPN", {"preset": "m3"}, paper="0.916, 3.86 M, 68.0 FPS"),
    "m3-longer": Trial("M3, fine-tuned unpruned", FINE_TUNING, prerequisite="m3"),
    "m4": Trial(
        "M4: M3 after PAGCP",
        FINE_TUNING,
        _make_pruning_method("pagcp"),
        "m3",
        "0.908, 1.43 M, 85.0 FPS",
    ),
    "m4-bn": Trial("M3 after BN-γ pruning", FINE_TUNING, _make_pruning_method("bn"), "m3"),
    "m5": Trial(
        "M5: M4 at twice the size", FINE_TUNING, _prune_and_upscale, "m3", "0.921, 1.43 M, 63.7 FPS"
    ),
    "m4-preset": Trial("Preset `m4`, from scratch", {"preset": "m4"}),
    "yolov5-m3": Trial("YOLOv5-M3", {"preset": "yolov5-m3"}, paper="0.922, 3.21 M, 39 FPS"),
    "yolov4": Trial(
        "Improved YOLOv4, width 0.25", {"preset": "yolov4", "width": 0.25}, paper="0.869"
    ),
    "yolov4-tiny": Trial("YOLOv4-Tiny", {"preset": "yolov4-tiny"}, paper="0.732"),
    "lean": Trial("Lean", {}),
    "lean-seed-1": Trial("Lean, seed 1", {"seed": 1}),
    "lean-seed-2": Trial("Lean, seed 2", {"seed": 2}),
    "lean-deep": Trial("Lean-deep", {"preset": "lean-deep"}),
    "lean-wide": Trial("Lean-wide", {"preset": "lean-wide"}),
    "distilled": Trial("Lean, distilled from M4", {}, _distil_model, "m4", "−0.001, 41% smaller"),
    "focal": Trial("Lean, focal loss", {"loss": "focal"}),
    "mosaic": Trial("Lean, Mosaic on half", {"mosaic": 0.5}),
    "mixup": Trial("Lean, Mixup on half", {"mixup": 0.5}),
    "offline": Trial("Lean, the papers' augmentations", {"paper_augmentations": True}),
}
