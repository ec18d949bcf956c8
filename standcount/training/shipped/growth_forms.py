"""Leaf geometry for six growth forms. Each call samples a new species and `count` plants of it."""

from __future__ import annotations

import math
from typing import Callable, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_GOLDEN_ANGLE = 2.4


class Leaves(NamedTuple):
    """Fields broadcast to (plant, leaf). Lengths are in plant radii; points are complex."""

    base: ArrayLike
    azimuth: ArrayLike
    length: ArrayLike  # 0 for a leaf that this plant lacks
    width: ArrayLike
    bend: ArrayLike  # change of azimuth from base to tip
    base_height: ArrayLike
    arch: ArrayLike  # height of the midrib's middle above its base
    widest_at: ArrayLike  # fraction of the length
    taper: ArrayLike  # 0.4 is round; 1 is pointed
    youth: ArrayLike  # 0 for the oldest leaf, 1 for the newest


def _sample_leaf_counts(count: int, typical: float, rng: np.random.Generator) -> np.ndarray:
    return np.maximum(np.round(typical * rng.normal(1, 0.14, (count, 1))), 1)


def _sample_rotations(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.uniform(0, 2 * math.pi, (count, 1))


def grow_blades(count: int, maturity: float, rng: np.random.Generator) -> Leaves:
    """Maize and sorghum: arched blades on alternate sides of a whorl, often swept by wind."""
    leaf_counts = _sample_leaf_counts(count, 2 + 6 * maturity, rng)
    order = np.arange(leaf_counts.max())
    shape = count, len(order)
    youth = (order + 0.5) / leaf_counts
    length = (0.35 + 0.75 * np.sin(np.pi * youth.clip(0, 1) ** 1.5)) * rng.uniform(0.6, 1.15, shape)
    azimuth = _sample_rotations(count, rng) + math.pi * order
    azimuth = azimuth + rng.normal(0, rng.uniform(0.25, 0.8), shape)
    wind = rng.uniform(0, 2 * math.pi) + rng.normal(0, 0.4, (count, 1))
    sweep = np.sin(wind - azimuth) * max(rng.uniform(-0.7, 1.0), 0)
    width = rng.uniform(0.1, 0.27) * (1.35 - 0.5 * maturity)
    return Leaves(
        base=0j,
        azimuth=azimuth + 0.6 * sweep,
        length=length * (order < leaf_counts),
        width=width * (0.55 + 0.55 * length) * rng.uniform(0.65, 1.2, shape),
        bend=sweep + rng.normal(0, rng.uniform(0.15, 0.7), shape),
        base_height=0.15 + 0.6 * youth,
        arch=rng.uniform(0.1, 0.4, shape),
        widest_at=rng.uniform(0.3, 0.55),
        taper=rng.uniform(0.45, 0.8),
        youth=youth,
    )


def grow_tufts(count: int, maturity: float, rng: np.random.Generator) -> Leaves:
    """Rice hills, onions and grass weeds: many thin blades from one crown."""
    leaf_counts = _sample_leaf_counts(count, 4 + 26 * maturity * rng.uniform(0.3, 1), rng)
    order = np.arange(leaf_counts.max())
    shape = count, len(order)
    return Leaves(
        base=rng.normal(0, 0.06, shape) + 1j * rng.normal(0, 0.06, shape),
        azimuth=rng.uniform(0, 2 * math.pi, shape),
        length=rng.uniform(0.35, 1.15, shape) * (order < leaf_counts),
        width=rng.uniform(0.04, 0.13) * rng.uniform(0.7, 1.3, shape),
        bend=rng.normal(0, rng.uniform(0.2, 0.8), shape),
        base_height=rng.uniform(0.05, 0.4, shape),
        arch=rng.uniform(0.1, 0.6, shape),
        widest_at=0.35,
        taper=0.5,
        youth=rng.random(shape),
    )


def grow_opposite_pairs(count: int, maturity: float, rng: np.random.Generator) -> Leaves:
    """Cotton, sunflower and young legumes: each pair of leaves is at right angles to the last."""
    pair_counts = _sample_leaf_counts(count, 1 + 3 * maturity, rng)
    order = np.arange(2 * pair_counts.max())
    shape = count, len(order)
    youth = (order // 2 + 0.5) / pair_counts
    largest_at = rng.uniform(0.1, 0.8)
    extent = (1 - rng.uniform(0.6, 1.2) * np.abs(youth - largest_at)).clip(0.2)
    extent = extent / extent.max(1, keepdims=True) * rng.uniform(0.72, 1.1, shape)
    azimuth = _sample_rotations(count, rng) + math.pi * (order + order // 2 / 2)
    azimuth = azimuth + rng.normal(0, rng.uniform(0.08, 0.35), shape)
    petiole = rng.uniform(0, 0.25)
    length = extent * (1 - petiole)
    return Leaves(
        base=np.exp(1j * azimuth) * extent * petiole,
        azimuth=azimuth,
        length=length * (order < 2 * pair_counts) * ((rng.random(shape) > 0.04) | (order == 0)),
        width=length * rng.uniform(0.42, 1.25 - 0.45 * maturity) * rng.uniform(0.7, 1.15, shape),
        bend=rng.normal(0, 0.2, shape),
        base_height=0.35 + 0.5 * youth,
        arch=rng.uniform(-0.05, 0.15, shape),
        widest_at=rng.uniform(0.33, 0.55),
        taper=rng.uniform(0.4, 0.95),
        youth=youth,
    )


def grow_trifoliates(count: int, maturity: float, rng: np.random.Generator) -> Leaves:
    """Soybean and beans from V1: two unifoliate leaves, then leaves of three leaflets."""
    node_counts = _sample_leaf_counts(count, 1 + 2.2 * maturity, rng)
    order = np.arange(2 + 3 * node_counts.max())
    shape = count, len(order)
    node, is_leaflet = ((order + 1) // 3).astype(int), order >= 2
    node_shape = count, node.max() + 1
    node_azimuth = math.pi * (node + 0.5) + rng.normal(0, 0.6, node_shape)[:, node]
    azimuth = _sample_rotations(count, rng) + np.where(is_leaflet, node_azimuth, math.pi * order)
    node_size = rng.uniform(0.6, 1, node_shape)[:, node] * np.where(node == node_counts, 0.7, 1)
    length = np.where(is_leaflet, 0.62 * node_size, 0.85 - 0.3 * maturity)
    length = length * rng.uniform(0.8, 1.1, shape)
    petiole = np.where(is_leaflet, node_size * (0.15 + 0.4 * maturity), 0.08)
    return Leaves(
        base=np.exp(1j * azimuth) * petiole,
        azimuth=azimuth + is_leaflet * ((order + 1) % 3 - 1) * 1.45 + rng.normal(0, 0.2, shape),
        length=length * (node <= node_counts),
        width=length * rng.uniform(0.55, 0.9) * rng.uniform(0.75, 1.1, shape),
        bend=rng.normal(0, 0.15, shape),
        base_height=0.4 + 0.5 * node / node_counts,
        arch=rng.uniform(-0.05, 0.1, shape),
        widest_at=rng.uniform(0.35, 0.5),
        taper=rng.uniform(0.45, 0.8),
        youth=node / node_counts,
    )


def grow_rosettes(count: int, maturity: float, rng: np.random.Generator) -> Leaves:
    """Beet, brassicas and many weeds: a spiral of leaves that get shorter towards the centre."""
    leaf_counts = _sample_leaf_counts(count, 4 + 11 * maturity, rng)
    order = np.arange(leaf_counts.max())
    shape = count, len(order)
    youth = order / leaf_counts
    azimuth = _sample_rotations(count, rng) + _GOLDEN_ANGLE * order + rng.normal(0, 0.25, shape)
    extent = (1 - 0.7 * youth**1.5).clip(0.1) * rng.uniform(0.7, 1.1, shape)
    petiole = rng.uniform(0, 0.35)
    length = extent * (1 - petiole)
    return Leaves(
        base=np.exp(1j * azimuth) * extent * petiole,
        azimuth=azimuth,
        length=length * (order < leaf_counts),
        width=length * rng.uniform(0.25, 0.95) * rng.uniform(0.75, 1.15, shape),
        bend=rng.normal(0, 0.3, shape),
        base_height=0.1 + 0.4 * youth,
        arch=rng.uniform(0, 0.25, shape),
        widest_at=rng.uniform(0.4, 0.7),
        taper=rng.uniform(0.4, 0.8),
        youth=youth,
    )


def grow_bushes(count: int, maturity: float, rng: np.random.Generator) -> Leaves:
    """Potato, tomato and peanut: a lobed dome of small leaflets."""
    shape = count, int(14 + 70 * maturity)
    angle, radius = rng.uniform(0, 2 * math.pi, shape), np.sqrt(rng.random(shape))
    lobes = sum(
        rng.uniform(0, 0.17, (count, 1)) * np.cos(harmonic * angle + _sample_rotations(count, rng))
        for harmonic in (2, 3, 5)
    )
    length = rng.uniform(1.7, 2.8) / math.sqrt(shape[1]) * rng.uniform(0.6, 1.2, shape)
    return Leaves(
        base=np.exp(1j * angle) * radius * (1 + lobes) * (1 - 0.7 * length),
        azimuth=angle + rng.normal(0, 0.8, shape),
        length=length,
        width=length * rng.uniform(0.5, 0.9),
        bend=0.0,
        base_height=0.1 + 0.8 * np.sqrt(1 - radius**2) * rng.uniform(0.5, 1, shape),
        arch=rng.uniform(-0.04, 0.08, shape),
        widest_at=0.45,
        taper=0.55,
        youth=(1 - radius) * rng.random(shape),
    )


GrowthForm = Callable[[int, float, np.random.Generator], Leaves]
