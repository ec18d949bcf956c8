"""Box geometry: neighbour search and overlap metrics."""

from __future__ import annotations

import numpy as np


def find_neighbour_pairs(
    centres: np.ndarray, radii: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return index pairs (i, j) with `points[j]` within `radii[i]` of `centres[i]` on both axes.

    Points are sorted into horizontal bands, so the cost is proportional to the output. This runs
    on every frame, and importing scipy's KD-tree takes longer than a small job.
    """
    if not len(centres) or not len(points):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    centres, points, radii = (np.asarray(a, np.float64) for a in (centres, points, radii))
    band_px = max(2 * float(radii.mean()), 1.0)
    left, span = points[:, 0].min(), float(np.ptp(points[:, 0])) + 1
    keys = np.floor(points[:, 1] / band_px) * (span + 1) + points[:, 0] - left
    order = np.argsort(keys)
    keys = keys[order]
    first, last = (np.floor((centres[:, 1] + s * radii) / band_px).astype(np.intp) for s in (-1, 1))
    query, bands = _expand_ranges(first, last + 1)
    low, high = ((centres[:, 0] + s * (radii + 1e-3) - left).clip(0, span)[query] for s in (-1, 1))
    base = bands * (span + 1)
    starts, stops = keys.searchsorted(base + low), keys.searchsorted(base + high, "right")
    ranges, index = _expand_ranges(starts, stops)
    i, j = query[ranges], order[index]
    dx, dy = (np.abs(centres[i, axis] - points[j, axis]) for axis in (0, 1))
    is_near = np.maximum(dx, dy) <= radii[i]
    return i[is_near], j[is_near]


def compute_iou(a_xywh: np.ndarray, b_xywh: np.ndarray) -> np.ndarray:
    """Return the intersection over union of `a_xywh` and `b_xywh`, row by row."""
    distance = np.abs(a_xywh[:, :2] - b_xywh[:, :2])
    a_size, b_size = a_xywh[:, 2:], b_xywh[:, 2:]
    sides = np.minimum((a_size + b_size) / 2 - distance, np.minimum(a_size, b_size)).clip(0)
    intersection = sides.prod(1)
    return intersection / np.maximum(a_size.prod(1) + b_size.prod(1) - intersection, 1e-9)


def compute_diou(a_xywh: np.ndarray, b_xywh: np.ndarray) -> np.ndarray:
    """Return IoU minus the squared centre distance over the enclosing box's squared diagonal."""
    distance = np.abs(a_xywh[:, :2] - b_xywh[:, :2])
    a_size, b_size = a_xywh[:, 2:], b_xywh[:, 2:]
    enclosing = np.maximum((a_size + b_size) / 2 + distance, np.maximum(a_size, b_size))
    return compute_iou(a_xywh, b_xywh) - (distance**2).sum(1) / np.maximum(
        (enclosing**2).sum(1), 1e-9
    )


def _expand_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every pair (k, value) with value in range(starts[k], stops[k])."""
    lengths = stops - starts
    indices = np.repeat(np.arange(len(starts)), lengths)
    return indices, np.arange(len(indices)) + (starts - lengths.cumsum() + lengths)[indices]
