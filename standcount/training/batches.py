"""Batches of augmented crops and their targets, sampled in bounded memory."""

from __future__ import annotations

from typing import Callable, NamedTuple, Protocol, Sequence

import numpy as np
import torch
from torch import Tensor

from standcount.edge.cameras.pixels import convert_to_bgr
from standcount.edge.detection.colour_balance import measure_soil_colour
from standcount.simulation.strip import BAYER, sample_bayer_mosaic
from standcount.training import augment
from standcount.training.augment import LabelledImage
from standcount.training.camera_response import vary_camera_response
from standcount.training.settings import TrainSettings
from standcount.training.targets import build_targets

Loader = Callable[[], LabelledImage]
_POOL_PIXELS = 600_000_000
_CAMERA_VARIATION = 0.5  # a data set usually comes from the camera that the model will serve


class Batch(NamedTuple):
    images: Tensor
    heat: Tensor
    heat_weight: Tensor
    box: Tensor
    box_weight: Tensor
    class_id: Tensor
    density: Tensor

    def to(self, device: torch.device) -> Batch:
        return Batch(*(tensor.to(device) for tensor in self))


class BatchSource(Protocol):
    def sample_batch(self) -> Batch: ...


class Batches:
    """Caches up to `_POOL_PIXELS` of images, and cycles the others through the cache."""

    def __init__(
        self,
        loaders: Sequence[Loader],
        settings: TrainSettings,
        scale_spread: float = augment.SCALE_SPREAD,
    ) -> None:
        self._settings, self._loaders, self._scale_spread = settings, loaders, scale_spread
        self._rng = np.random.default_rng(settings.seed)
        self._order = self._rng.permutation(len(loaders))
        self._load_count, self._pixels_to_load = 0, 0.0
        self._pool: list[tuple[LabelledImage, np.ndarray]] = []  # each with its soil colour
        cached_pixels = 0
        while self._load_count < len(loaders) and cached_pixels < _POOL_PIXELS:
            self._pool.append(self._load_next_image())
            cached_pixels += self._pool[-1][0].bgr.size // 3
        self._areas = np.array([image.bgr.size for image, _ in self._pool], float)

    def sample_batch(self) -> Batch:
        settings = self._settings
        self._rotate_pool()
        crops, soil_colours = zip(*(self._augment_crop() for _ in range(settings.batch)))
        targets = [build_targets(crop.boxes, settings.crop_px) for crop in crops]
        arrays = [soil_colours, [crop.bgr for crop in crops], *zip(*targets)]
        soil_bgr, images, *maps = (torch.from_numpy(np.stack(array)) for array in arrays)
        return Batch(vary_camera_response(images, soil_bgr, _CAMERA_VARIATION, self._rng), *maps)

    def _load_next_image(self) -> tuple[LabelledImage, np.ndarray]:
        self._load_count += 1
        image = self._loaders[self._order[(self._load_count - 1) % len(self._order)]]()
        return image, measure_soil_colour(image.bgr)

    def _rotate_pool(self) -> None:
        """Load one pixel for every 16 that are sampled, so that loading never dominates."""
        if len(self._pool) == len(self._loaders):
            return
        self._pixels_to_load += self._settings.batch * self._settings.crop_px**2 / 16
        while self._pixels_to_load > 0:
            slot = self._load_count % len(self._pool)
            self._pool[slot] = self._load_next_image()
            self._areas[slot] = self._pool[slot][0].bgr.size
            self._pixels_to_load -= self._areas[slot] / 3

    def _sample_crop(self) -> tuple[LabelledImage, np.ndarray]:
        cumulative = self._areas.cumsum()
        image, soil_bgr = self._pool[cumulative.searchsorted(self._rng.uniform(0, cumulative[-1]))]
        return augment.sample_crop(
            image, self._settings.crop_px, self._rng, self._scale_spread
        ), soil_bgr

    def _augment_crop(self) -> tuple[LabelledImage, np.ndarray]:
        rng, settings = self._rng, self._settings
        crop, soil_bgr = self._sample_crop()
        if rng.random() < settings.mosaic:
            crop = augment.apply_mosaic([crop, *(self._sample_crop()[0] for _ in range(3))], rng)
        if rng.random() < settings.mixup:
            crop = augment.apply_mixup(crop, self._sample_crop()[0], rng)
        bgr = augment.apply_random_blur(crop.bgr, rng)
        if settings.bayer and rng.random() < settings.bayer:
            bgr = convert_to_bgr(sample_bayer_mosaic(bgr), BAYER)
        if settings.paper_augmentations:
            bgr = augment.apply_paper_augmentation(bgr, rng)
        return LabelledImage(bgr, crop.boxes), soil_bgr
