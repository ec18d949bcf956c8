"""A training run, from labelled images to a deployable ONNX model."""

from __future__ import annotations

import dataclasses
import logging
import os
import tempfile
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Callable, Iterator

import cv2
import numpy as np
import torch
from torch import nn

from standcount.edge.crops import GENERIC_CROP
from standcount.edge.detection.appearance import measure_appearance
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.errors import StandcountError, check_type, convert_path
from standcount.edge.files import write_atomically
from standcount.edge.images import read_image
from standcount.edge.model import ModelInfo, is_weed
from standcount.training import data
from standcount.training.augment import ADAPTIVE_SCALE_SPREAD, SCALE_SPREAD
from standcount.training.batches import Batches, Loader
from standcount.training.checkpoint import (
    Checkpoint,
    load_checkpoint,
    save_checkpoint,
    serialise_onnx,
)
from standcount.training.evaluation import predict_dataset, score_predictions
from standcount.training.labels import Dataset, read_dataset
from standcount.training.loop import Objective, fit_network
from standcount.training.metrics import find_best_threshold, match_images
from standcount.training.network import count_parameters
from standcount.training.presets import build_network
from standcount.training.run_directory import (
    CHECKPOINT_FILE,
    MODEL_FILE,
    RunDirectory,
    open_run_directory,
)
from standcount.training.settings import TrainSettings
from standcount.training.weed_labels import add_weed_labels

log = logging.getLogger(__name__)

DEFAULT_THRESHOLD = 0.4
_REPORT_KEYS = ("images", "by_class", "problems")
_COVER_MARGIN, _MAX_COVER = 0.1, 0.9  # beyond the training images; a closed canopy never counts


@dataclasses.dataclass
class Run:
    """A checkpoint and its data. `prune` and `distill` modify it before it is finished."""

    checkpoint: Checkpoint
    dataset: Dataset
    batches: Batches
    has_validation: bool  # False if the validation images are the training images
    settings: TrainSettings
    directory: RunDirectory
    close: Callable[[], None]  # unlocks `directory` and restores the thread counts

    def fit_model(self, objective: Objective | None = None) -> None:
        path = self.directory.partial_checkpoint
        fit_network(self.checkpoint, self.batches, self.settings, path, objective)

    def finish_run(self) -> dict[str, Any]:
        """Tune the thresholds on the validation split, and commit the model and checkpoint."""
        checkpoint = self.checkpoint
        save_checkpoint(self.directory.partial_checkpoint, checkpoint)
        untuned = checkpoint.info
        metrics = tune_thresholds(checkpoint, self.dataset)
        if not self.has_validation and untuned.adapts_scale:
            checkpoint.info = untuned  # scores on the training images are too high
        keys = "centre_f1", "ap50", "count_error"
        if not self.has_validation:  # the error on the training images would mislead
            for row in (metrics, *metrics["by_class"].values()):
                row.update(dict.fromkeys(row.keys() - {"labelled", "predicted", *_REPORT_KEYS}))
        recorded = {key: metrics[key] for key in keys if metrics[key] is not None}
        weeds = [row for name, row in metrics["by_class"].items() if is_weed(name)]
        if any(row["labelled"] for row in weeds) and self.has_validation:
            true_positives = sum(row["labelled"] * (row["recall"] or 0) for row in weeds)
            for key, denominator in (("weed_recall", "labelled"), ("weed_precision", "predicted")):
                if total := sum(row[denominator] for row in weeds):
                    recorded[key] = true_positives / total
        checkpoint.info = dataclasses.replace(checkpoint.info, metrics=recorded)
        return {**commit_model(checkpoint, self.directory), **metrics}


def train(
    data_path: str | os.PathLike[str],
    out: str | os.PathLike[str],
    settings: TrainSettings | None = None,
) -> dict[str, Any]:
    """Write `model.onnx` and `checkpoint.pt` to `out`, and return the validation metrics."""
    check_type("settings", settings, TrainSettings, type(None))
    data_path, out = convert_path("data_path", data_path), convert_path("out", out)
    with closing(start_run(data_path, out, settings or TrainSettings())) as run:
        run.fit_model()
        return run.finish_run()


def start_run(data_path: Path, out: Path, settings: TrainSettings) -> Run:
    """Lock `out`, and load the data set and the initial weights. The caller closes the run."""
    with ExitStack() as stack:
        directory = stack.enter_context(open_run_directory(out, settings.resume))
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        configure_runtime(settings)
        dataset = data.split_validation(read_dataset(data_path), settings.seed)
        has_validation = dataset.val is not dataset.train
        source = directory.find_latest_checkpoint() if settings.resume else settings.start_from
        parent = load_checkpoint(source) if source else None
        plant_px = data.compute_median_plant_px(dataset)
        if parent:
            with open_temporary_detector(parent) as detector:
                dataset = add_weed_labels(dataset, detector)
        loaders, info = _inspect_dataset(
            dataset, plant_px, parent.info if parent else None, settings.gsd_cm
        )
        info.provenance["data"] = data_path.resolve().name
        checkpoint = create_initial_checkpoint(info, directory, settings)
        # Offset the seed so that a continued run does not repeat the earlier crops.
        parent_steps = checkpoint.info.provenance.get("from", {}).get("steps", 0)
        seed = settings.seed + parent_steps + checkpoint.progress.get("step", 0)
        spread = ADAPTIVE_SCALE_SPREAD if info.adapts_scale else SCALE_SPREAD
        batches = Batches(loaders, dataclasses.replace(settings, seed=seed), scale_spread=spread)
        return Run(
            checkpoint, dataset, batches, has_validation, settings, directory, stack.pop_all().close
        )


def configure_runtime(settings: TrainSettings) -> None:
    torch.manual_seed(settings.seed)
    cv2.setNumThreads(1)  # crops are small, and OpenCV's threads would contend with torch's
    if settings.threads:
        torch.set_num_threads(settings.threads)


def create_initial_checkpoint(
    info: ModelInfo, directory: RunDirectory, settings: TrainSettings
) -> Checkpoint:
    if settings.resume:
        checkpoint = load_checkpoint(directory.find_latest_checkpoint())
        if checkpoint.info.classes != info.classes:
            cause = f"the checkpoint has the classes {', '.join(checkpoint.info.classes)}"
            remedy = "Resume with the same data, or use --from."
            raise StandcountError(directory.path, cause, remedy)
        return checkpoint
    if settings.start_from is None:
        network = build_network(settings.preset, len(info.classes), settings.width)
        return Checkpoint(network, settings.preset, settings.width, info)
    parent = load_checkpoint(settings.start_from)
    _transfer_classes(parent.network.head.box, parent.info.classes, info.classes)
    # A model that measures plant size resizes any image to the same plant size, so its ground
    # resolution still holds; another model's holds only on the same data.
    is_same_data = parent.info.provenance.get("data") == info.provenance["data"]
    if (is_same_data or info.adapts_scale) and not info.gsd_cm:
        info = dataclasses.replace(info, gsd_cm=parent.info.gsd_cm)
    info.provenance["from"] = parent.info.provenance
    return Checkpoint(parent.network, parent.preset, parent.width, info)


@contextmanager
def open_temporary_detector(checkpoint: Checkpoint) -> Iterator[Detector]:
    """Yield a Detector for a temporary ONNX export of `checkpoint`."""
    with tempfile.TemporaryDirectory() as directory:
        model_path = Path(directory, MODEL_FILE)
        model_path.write_bytes(serialise_onnx(checkpoint))
        settings = DetectorSettings(str(model_path), "onnxruntime", threads=torch.get_num_threads())
        with Detector(settings) as detector:
            yield detector


def tune_thresholds(checkpoint: Checkpoint, dataset: Dataset) -> dict[str, Any]:
    with open_temporary_detector(checkpoint) as detector:
        predictions = predict_dataset(detector, dataset)
        dataset_copy = dataclasses.replace(dataset, problems=[])
        degraded = predict_dataset(detector, dataset_copy, read=_read_degraded)
    candidates = predictions.candidates + degraded.candidates
    labels = predictions.labels + degraded.labels
    matches = match_images(candidates, labels, len(predictions.classes))
    thresholds = [
        find_best_threshold(matches, i, DEFAULT_THRESHOLD) for i in range(len(detector.classes))
    ]
    checkpoint.info = dataclasses.replace(checkpoint.info, thresholds=tuple(thresholds))
    limits = np.array(thresholds, np.float32)
    predictions.counted = [
        boxes.score >= limits[boxes.class_id] for boxes in predictions.candidates
    ]
    return score_predictions(predictions)


def _read_degraded(path: Path) -> np.ndarray:
    """Read `path` with blur and JPEG compression, which lower scores as in video frames."""
    encoded = cv2.imencode(".jpg", cv2.blur(read_image(path), (2, 2)))[1]
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR)


def commit_model(checkpoint: Checkpoint, directory: RunDirectory) -> dict[str, Any]:
    summary = {
        "preset": checkpoint.preset,
        "parameters": count_parameters(checkpoint.network),
        "steps": checkpoint.progress.get("step", 0),
    }
    checkpoint.info.provenance.update(summary)
    save_checkpoint(directory.staging / CHECKPOINT_FILE, checkpoint)
    write_atomically(directory.staging / MODEL_FILE, serialise_onnx(checkpoint))
    directory.commit()
    model_path = str(directory.path / MODEL_FILE)
    return {"model": model_path, **summary, "thresholds": checkpoint.info.thresholds}


def _inspect_dataset(
    dataset: Dataset, plant_px: float, parent: ModelInfo | None, gsd_cm: float | None
) -> tuple[list[Loader], ModelInfo]:
    """Return loaders for the training images that decode, and the metadata that they imply."""
    scale = data.choose_image_scale(plant_px, parent)
    loaders: list[Loader] = []
    stats, pixel_count, reported_count = [], 0, len(dataset.problems)
    for sample in dataset.train:
        with dataset.collect_errors():
            bgr = data.load_labelled_image(sample, scale).bgr
            stats.append(measure_appearance(bgr))
            pixel_count += bgr.size // 3
            loaders.append(partial(data.load_labelled_image, sample, scale))
    for error in dataset.problems[reported_count:]:
        log.warning("Left out: %s", error)
    if not loaders:
        raise StandcountError("data set", "no image can be read", "Copy the images again.")
    weed_id = next((i for i, name in enumerate(dataset.classes) if parent and is_weed(name)), None)
    cover = max(entry.green_fraction for entry in stats) + _COVER_MARGIN
    return loaders + data.build_background_loaders(pixel_count, weed_id), ModelInfo(
        classes=dataset.classes,
        thresholds=(DEFAULT_THRESHOLD,) * len(dataset.classes),
        plant_px=round(plant_px * scale, 1),
        gsd_cm=gsd_cm and gsd_cm / scale,
        image_scale=scale,
        balances_colour=True,
        provenance={"images": len(dataset.train)},
        max_cover=round(float(np.clip(cover, ModelInfo.max_cover, _MAX_COVER)), 2),
        min_spacing=min(ModelInfo.min_spacing, data.measure_spacing(dataset, plant_px) * 0.7),
        adapts_scale=bool(parent and parent.adapts_scale),
        needs_colour=all(entry.has_colour and entry.infrared_fraction < 0.3 for entry in stats),
    )


def _transfer_classes(layer: nn.Conv2d, old: tuple[str, ...], new: tuple[str, ...]) -> None:
    """Resize the box `layer` to the `new` classes, starting from their counterparts in `old`."""
    assert layer.bias is not None
    weed, generic = (
        next((n for n in old if test(n)), None) for test in (is_weed, GENERIC_CROP.__eq__)
    )
    sources = [name if name in old else weed if is_weed(name) else generic for name in new]
    rows = [0, 1, 2, 3, *(4 + old.index(name) if name else -1 for name in sources)]
    is_retained = torch.tensor(rows) >= 0
    layer.weight = nn.Parameter(layer.weight[rows].detach() * is_retained[:, None, None, None])
    layer.bias = nn.Parameter(layer.bias[rows].detach() * is_retained)
    layer.out_channels = len(rows)
