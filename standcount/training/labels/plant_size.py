"""The typical plant size, which turns point labels into boxes."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Sequence

import numpy as np

from standcount.edge.errors import StandcountError
from standcount.edge.images import read_image
from standcount.training.labels.dataset import IGNORE, Dataset

_MAX_IMAGES, _MAX_POINTS = 8, 100
_RADII_PX = np.geomspace(1, 256, 41)
_DIRECTIONS = np.exp(2j * np.pi * np.arange(16) / 16)
_MIN_RING_FRACTION = 0.1  # of a ring's samples that are nearest to their own point
_MIN_CONTRAST = 0.03  # in excess green, between the points and the ground
_EDGE_LEVEL = 0.2  # the fraction of that contrast at the edge of a plant's box
_SIZE_PER_SPACING = 0.7
_MIN_SIZE_PX, _DEFAULT_SIZE_PX = 6.0, 25.0


def assign_point_sizes(dataset: Dataset) -> None:
    """Give each point of `dataset`, which is a box without a size, its class's typical size."""
    samples = [s for s in (*dataset.train, *dataset.val) if (s.boxes.xywh[:, 2] == 0).any()]
    for class_id in {int(i) for sample in samples for i in np.unique(sample.boxes.class_id)}:
        masks = [(s.boxes.class_id == class_id) & (s.boxes.xywh[:, 2] == 0) for s in samples]
        points = [(s.path, s.boxes.xywh[m, :2]) for s, m in zip(samples, masks) if m.any()]
        if not points:
            continue
        size_px = _estimate_size(sorted(points, key=lambda item: -len(item[1]))[:_MAX_IMAGES])
        for sample, mask in zip(samples, masks):
            sample.boxes.xywh[mask, 2:] = size_px
        if class_id != IGNORE:
            dataset.synthetic_sizes_px[dataset.classes[class_id]] = size_px


def _estimate_size(points: Sequence[tuple[Path, np.ndarray]]) -> float:
    """Return the size from the vegetation in the images, or else from the points' spacing."""
    sizes_px, spacings_px = [], []
    for path, xy in points:
        spacings_px += _measure_spacings(xy)
        with contextlib.suppress(StandcountError):  # the caller reports it when it reads the image
            if size_px := _measure_plant_size(read_image(path), xy):
                sizes_px.append(size_px)
    estimates_px = sizes_px or [_SIZE_PER_SPACING * spacing for spacing in spacings_px]
    return max(float(np.median(estimates_px or [_DEFAULT_SIZE_PX])), _MIN_SIZE_PX)


def _measure_plant_size(bgr: np.ndarray, xy: np.ndarray) -> float | None:
    """Return the diameter in pixels at which vegetation around `xy` fades into the ground.

    Return None if the points are not greener than the ground.
    """
    from scipy.spatial import KDTree

    indices = np.arange(0, len(xy), -(-len(xy) // _MAX_POINTS))
    # The axes are point, direction and radius.
    positions = (xy[indices] @ (1, 1j))[:, None, None] + np.outer(_DIRECTIONS, _RADII_PX)
    samples_xy = np.stack([positions.real, positions.imag], -1)
    is_valid = KDTree(xy).query(samples_xy)[1] == indices[:, None, None]
    is_valid &= ((samples_xy >= 0) & (samples_xy < bgr.shape[1::-1])).all(-1)
    columns, rows = np.moveaxis(np.where(is_valid[..., None], samples_xy, 0).astype(int), -1, 0)
    blue, green, red = np.moveaxis(bgr[rows, columns].astype(np.float32), -1, 0)
    excess_green = (2 * green - red - blue) / (blue + green + red + 30)  # 30 damps dark noise
    has_samples = is_valid.mean((0, 1)) >= _MIN_RING_FRACTION
    if not has_samples[0]:
        return None
    radii_px = _RADII_PX[has_samples]
    profile = (excess_green * is_valid).sum((0, 1))[has_samples] / is_valid.sum((0, 1))[has_samples]
    peak = int(profile.argmax())
    radii_px, profile = radii_px[peak:], np.minimum.accumulate(profile[peak:])
    contrast = profile[0] - profile[-1]
    if contrast < _MIN_CONTRAST:
        return None
    return 2 * float(np.interp(-(profile[-1] + _EDGE_LEVEL * contrast), -profile, radii_px))


def _measure_spacings(xy: np.ndarray) -> list[float]:
    from scipy.spatial import KDTree

    return KDTree(xy).query(xy, [2])[0].ravel().tolist() if len(xy) > 1 else []
