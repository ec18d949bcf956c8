"""Counting the plants that share one peak, from the network's density output."""

from __future__ import annotations

import numpy as np

from standcount.edge.detection.boxes import find_neighbour_pairs
from standcount.edge.detection.detections import Detections

_WINDOW = 0.8  # half-width, in plant sizes
_EXTRA_PLANT_MASS = 1.35
_MAX_EXTRA_PLANTS = 2
_STEP = 0.45  # between the plants of a cluster, in plant sizes


def split_clusters(
    plants: Detections, density: np.ndarray, plant_px: float, direction: complex
) -> Detections:
    """Replace each of `plants` by as many, along `direction`, as the density around it holds.

    `density` has rows of (x, y, plant count). A cell near several plants is shared between them.
    """
    if not len(plants):
        return plants
    radii = np.full(len(plants), _WINDOW * plant_px)
    i, j = find_neighbour_pairs(plants.xy, radii, density[:, :2])
    distances = np.hypot(*(plants.xy[i] - density[j, :2]).T) / plant_px
    weights = np.exp(-6 * distances**2)
    shares = density[j, 2] * weights / np.bincount(j, weights)[j]
    mass = np.bincount(i, shares, len(plants)).astype(float)
    # The density of a single plant is too high in some fields; most detections are single.
    mass = mass / max(np.percentile(mass, 40), 1)
    counts = 1 + np.ceil(mass - _EXTRA_PLANT_MASS).clip(0, _MAX_EXTRA_PLANTS).astype(int)
    source = np.repeat(np.arange(len(plants)), counts)
    rank = np.arange(len(source)) - (counts.cumsum() - counts)[source]
    offsets = (rank - (counts[source] - 1) / 2) * _STEP * plant_px * direction
    split = plants[source]
    split.xywh[:, :2] += np.c_[offsets.real, offsets.imag]
    return split
