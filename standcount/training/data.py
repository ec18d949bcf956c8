"""Validation split, image scale and image loading for a labelled data set."""

from __future__ import annotations

import dataclasses
import logging
from functools import partial

import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.detection.resampling import resize_image
from standcount.edge.detection.row_context import measure_row_pattern
from standcount.edge.detection.stand_profile import choose_scale
from standcount.edge.errors import StandcountError
from standcount.edge.images import read_image
from standcount.edge.model import ModelInfo
from standcount.simulation.field import Canvas
from standcount.simulation.ground import render_ground
from standcount.simulation.plants import LEAF_BGR, STAGE_COUNT, sample_sprite
from standcount.training.augment import LabelledImage
from standcount.training.batches import Loader
from standcount.training.labels import IGNORE, Dataset, Sample

log = logging.getLogger(__name__)

_MAX_PLANT_PX = 48  # larger plants are downscaled: the network is designed for small ones
_BACKGROUND_FRACTION = 0.05
_EMPTY_SIDE_PX = 256
_VALIDATION_FRACTION = 0.15
_MIN_IMAGES_TO_SPLIT = 4
_WEEDS_PER_BACKGROUND = 8


def split_validation(dataset: Dataset, seed: int) -> Dataset:
    """Split off validation images for threshold tuning, unless `dataset` has both splits."""
    if dataset.val and dataset.train:
        return dataset
    samples = dataset.train or dataset.val
    if len(samples) < _MIN_IMAGES_TO_SPLIT:
        log.warning("Too few images for a validation split, so the model's error is not measured.")
        return dataclasses.replace(dataset, train=samples, val=samples)
    val_count = max(int(_VALIDATION_FRACTION * len(samples)), 1)
    shuffled = [samples[i] for i in np.random.default_rng(seed).permutation(len(samples))]
    return dataclasses.replace(dataset, train=shuffled[val_count:], val=shuffled[:val_count])


def compute_median_plant_px(dataset: Dataset) -> float:
    boxes = Detections.concatenate([sample.boxes for sample in dataset.train])
    plants = boxes[boxes.class_id != IGNORE]
    if not len(plants):
        raise StandcountError("data set", "no plant is labelled", "Label some plants.")
    return float(np.median(plants.size_px))


def measure_spacing(dataset: Dataset, plant_px: float) -> float:
    """Return the median distance between labelled plants in units of `plant_px`, or infinity."""
    patterns = (measure_row_pattern(sample.boxes.xy, plant_px) for sample in dataset.train)
    return float(np.median([each.spacing_px for each in patterns if each] or np.inf)) / plant_px


def choose_image_scale(plant_px: float, parent: ModelInfo | None) -> float:
    if parent and parent.adapts_scale:
        return choose_scale(parent, plant_px, None)
    return 1.0 if plant_px <= _MAX_PLANT_PX else round(32 / plant_px, 3)


def load_labelled_image(sample: Sample, scale: float) -> LabelledImage:
    bgr = read_image(sample.path)
    resized = resize_image(bgr, scale) if scale != 1 else bgr
    scale_xy = resized.shape[1] / bgr.shape[1], resized.shape[0] / bgr.shape[0]
    return LabelledImage(resized, sample.boxes.scale_by(*scale_xy))


def build_background_loaders(labelled_pixels: float, weed_id: int | None) -> list[Loader]:
    """Return loaders of synthetic soil and straw, as negatives beyond the labelled field.

    With `weed_id`, they also hold weeds, so that a model does not forget that class.
    """
    count = int(np.clip(_BACKGROUND_FRACTION * labelled_pixels / _EMPTY_SIDE_PX**2, 1, 200))
    return [partial(_render_background, seed, weed_id) for seed in range(count)]


def _render_background(seed: int, weed_id: int | None) -> LabelledImage:
    rng = np.random.default_rng(seed)
    canvas = Canvas(render_ground(_EMPTY_SIDE_PX, _EMPTY_SIDE_PX, 0.4, rng))
    for _ in range(0 if weed_id is None else _WEEDS_PER_BACKGROUND):
        sprite = sample_sprite("weed", int(rng.integers(STAGE_COUNT)), rng)
        xy, colour = rng.uniform(0, _EMPTY_SIDE_PX, 2), LEAF_BGR * rng.uniform(0.8, 1.1, 3)
        canvas.draw_plant(sprite, "weed", xy.tolist(), rng.uniform(12, 32), seed, colour.tolist())
    weeds = canvas.get_labels()
    weeds.class_id[:] = weed_id or 0
    return LabelledImage(canvas.bgr, weeds)
