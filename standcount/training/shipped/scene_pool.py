"""Batches from a pool of scenes on the training device, which worker processes keep refreshing."""

from __future__ import annotations

from typing import Callable

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from standcount.edge.backends import count_usable_cores
from standcount.edge.detection.colour_balance import measure_soil_colour
from standcount.edge.detection.tiling import PADDING_BGR
from standcount.training.augment import LabelledImage
from standcount.training.batches import Batch
from standcount.training.camera_response import vary_camera_response
from standcount.training.targets import build_targets

_USES_PER_SCENE = 12
_POOL_BATCHES = 120
_INITIAL_BATCHES = 6
_SEEDS_PER_RUN = 10_000_000


class _SceneDataset(Dataset):
    def __init__(self, render_scene: Callable[[int], LabelledImage]) -> None:
        self._render_scene = render_scene

    def __getitem__(self, seed: int) -> tuple[np.ndarray, ...]:
        bgr, boxes = self._render_scene(seed)
        targets = build_targets(boxes, len(bgr))
        # Otherwise scenes with hundreds of small plants would dominate the loss.
        weight = (40 / (len(boxes) + 15)) ** 0.5
        targets.heat_weight[:] *= weight
        targets.box_weight[:] *= weight
        is_ground = (bgr != PADDING_BGR[0]).any(2).view(np.uint8)
        return measure_soil_colour(bgr, is_ground), bgr, *targets


class ScenePool:
    """Each scene is drawn several times, with another symmetry and camera response each time."""

    def __init__(
        self,
        render_scene: Callable[[int], LabelledImage],
        batch_size: int,
        seed: int,
        device: torch.device,
    ) -> None:
        self._batch_size, self._device = batch_size, device
        self._rng = np.random.default_rng(seed)
        worker_count = max(count_usable_cores() - 2, 0)
        loader = DataLoader(
            _SceneDataset(render_scene),
            batch_size=max(batch_size // _USES_PER_SCENE, 1),
            sampler=range(seed * _SEEDS_PER_RUN, (seed + 1) * _SEEDS_PER_RUN),
            num_workers=worker_count,
            prefetch_factor=8 if worker_count else None,
            pin_memory=device.type == "cuda",
        )
        self._new_scenes = iter(loader)
        self._capacity = _POOL_BATCHES * _USES_PER_SCENE * (loader.batch_size or 1)
        self._pool: list[Tensor] = []
        self._loaded_count = 0
        while self._loaded_count < _INITIAL_BATCHES * batch_size:
            self._refresh()

    def sample_batch(self) -> Batch:
        self._refresh()
        chosen = self._rng.integers(min(self._loaded_count, self._capacity), size=self._batch_size)
        indices = torch.from_numpy(chosen).to(self._device)
        soil_bgr, images, *targets = (stored[indices] for stored in self._pool)
        batch = Batch(vary_camera_response(images, soil_bgr, 1.0, self._rng), *targets)
        return _apply_symmetry(batch, *(self._rng.random(3) < 0.5))

    def _refresh(self) -> None:
        fields = next(self._new_scenes)
        self._pool = self._pool or [
            each.new_empty((self._capacity, *each.shape[1:]), device=self._device)
            for each in fields
        ]
        start = self._loaded_count % self._capacity
        for stored, new in zip(self._pool, fields):
            stored[start : start + len(new)].copy_(new, non_blocking=True)
        self._loaded_count += len(fields[0])


def _apply_symmetry(batch: Batch, flip_x: bool, flip_y: bool, transpose: bool) -> Batch:
    maps = [batch.images.permute(0, 3, 1, 2), *batch[1:]]
    for offset_channel, dimension, is_flipped in ((0, -1, flip_x), (1, -2, flip_y)):
        if is_flipped:
            maps = [each.flip(dimension) for each in maps]
            Batch(*maps).box[:, offset_channel].neg_()
    batch = Batch(*(each.transpose(-1, -2) if transpose else each for each in maps))
    box = torch.stack([batch.box[:, i] for i in (1, 0, 3, 2)], 1) if transpose else batch.box
    return batch._replace(images=batch.images.permute(0, 2, 3, 1).contiguous(), box=box)
