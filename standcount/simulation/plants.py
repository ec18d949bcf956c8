"""Synthetic top views of seedlings, as square BGRA sprites centred on the stem."""

from __future__ import annotations

import math
from functools import lru_cache

import cv2
import numpy as np

SPRITE_PX = 96
LEAF_BGR = np.array([70.0, 140.0, 90.0])  # every sprite's mean colour; a field tints it
_VARIANT_COUNT = 120
_RIB_FRACTIONS = np.linspace(0, 1, 12)


class _SpriteCanvas:
    """A sprite being drawn. Lengths are fractions of its half-width."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.bgra = rng, np.zeros((SPRITE_PX, SPRITE_PX, 4), np.uint8)

    def draw_leaf(
        self,
        angle: float,
        length: float,
        width: float,
        base: complex = 0,
        bend: float = 0.0,
        gain: float = 1.0,
    ) -> None:
        heading = np.exp(1j * (angle + bend * _RIB_FRACTIONS))
        rib = base + (heading.cumsum() - heading[0]) * length / (len(_RIB_FRACTIONS) - 1)
        half_width = width / 2 * np.sin(np.pi * _RIB_FRACTIONS**0.85).clip(0) ** 0.6
        gain *= self.rng.uniform(0.8, 1.15)
        for side in (1j, -1j):  # each half of a leaf has its own brightness
            outline = np.r_[rib, (rib + side * heading * half_width)[::-1]]
            points = (np.c_[outline.real, outline.imag] + 1) * (SPRITE_PX / 2) * 16
            colour = LEAF_BGR * gain * self.rng.uniform(0.88, 1.12) + self.rng.normal(0, 3, 3)
            cv2.fillPoly(self.bgra, [points.astype(np.int32)], (*colour.tolist(), 255), shift=4)


def _draw_soybean(canvas: _SpriteCanvas, stage: int) -> None:
    """Draw cotyledons, then unifoliate leaves from `stage` 1, then one trifoliate a stage."""
    rng = canvas.rng
    radius = (0.0, 0.95, 0.7, 0.6)[stage]
    for side in (0, math.pi):
        length = (0.95, 0.5, 0.3, 0.2)[stage] * rng.uniform(0.75, 1)
        angle = math.pi / 2 + side + rng.normal(0, 0.2)
        canvas.draw_leaf(angle, length, length * rng.uniform(0.6, 0.85))
    for side in (0, math.pi) if stage else ():
        length = radius * rng.uniform(0.6, 1)
        canvas.draw_leaf(side + rng.normal(0, 0.25), length, radius * rng.uniform(0.45, 0.85))
    for index in range(stage - 1):
        angle = math.pi * (0.5 + index) + rng.normal(0, 0.5)
        size = rng.uniform(0.3, 0.55)
        base = np.exp(1j * angle) * size * rng.uniform(0.3, 0.75)
        for spread in (-1.4, 1.4, 0):
            canvas.draw_leaf(angle + spread, size, size * rng.uniform(0.5, 0.75), base, gain=1.12)


def _draw_maize(canvas: _SpriteCanvas, stage: int) -> None:
    """Draw leaves on alternate sides of the whorl, with a common sweep angle."""
    rng = canvas.rng
    leaf_count, sweep = 2 + stage + rng.integers(2), rng.normal(0, 0.55)
    width = rng.uniform(0.16, 0.32)
    for index in range(leaf_count):
        side = 1 if index % 2 else -1
        age = (index + 1) / leaf_count
        length = 0.55 if index == leaf_count - 1 and leaf_count > 2 else 0.45 + 0.7 * age
        length = min(length * rng.uniform(0.7, 1), 0.97)
        angle = (side < 0) * math.pi + side * sweep + rng.normal(0, 0.45)
        bend = side * sweep + rng.normal(0, 0.5)
        canvas.draw_leaf(angle, length, width * (0.7 + 0.4 * age), bend=bend, gain=0.85 + age / 4)


def _draw_weed(canvas: _SpriteCanvas, stage: int) -> None:
    """Draw a grass tuft (`stage` 0) or a rosette."""
    rng = canvas.rng
    leaf_count = rng.integers(5, 12)
    aspect_ratio = rng.uniform(0.05, 0.12) if stage == 0 else rng.uniform(0.2, 0.6)
    for index in range(leaf_count):
        length = rng.uniform(0.5, 0.95) * (1 - 0.5 * index / leaf_count * (stage > 0))
        base = np.exp(2.4j * index) * (0.95 - length) * rng.uniform(0, 0.8) * (stage > 1)
        angle = 2.4 * index + rng.normal(0, 0.3)
        canvas.draw_leaf(angle, length, length * aspect_ratio, base, rng.normal(0, 0.5))


_DRAW_FUNCTIONS = {"soybean": _draw_soybean, "maize": _draw_maize, "weed": _draw_weed}
STAGE_COUNT = 4


@lru_cache(maxsize=len(_DRAW_FUNCTIONS) * STAGE_COUNT * _VARIANT_COUNT)
def _render_sprite(species: str, stage: int, variant: int) -> np.ndarray:
    canvas = _SpriteCanvas(np.random.default_rng([len(species), stage, variant]))
    _DRAW_FUNCTIONS[species](canvas, stage)
    return canvas.bgra


def sample_sprite(species: str, stage: int, rng: np.random.Generator) -> np.ndarray:
    return _render_sprite(species, stage, int(rng.integers(_VARIANT_COUNT)))


def convert_cutout_to_sprite(bgra: np.ndarray) -> np.ndarray:
    """Convert the cut-out `bgra` to a sprite, centred on its centroid and tinted to LEAF_BGR."""
    blue, green, red, alpha = cv2.split(bgra.astype(np.float32))
    # Polygon cut-outs include some soil, which would outline every pasted plant.
    alpha *= np.clip((green - (red + blue) / 2 + np.minimum(green - red, 0)) / 10, 0, 1) / 255
    rows, columns = np.nonzero(alpha > 0.5)
    x, y = columns.mean(), rows.mean()
    radius = np.hypot(columns - x, rows - y).max() + 1
    colours = bgra[..., :3] * (LEAF_BGR / bgra[rows, columns, :3].mean(0))
    layers = np.dstack([colours * alpha[..., None], alpha * 255]).clip(0, 255).astype(np.uint8)
    shift = np.array([[1, 0, radius - x], [0, 1, radius - y]])
    square = cv2.warpAffine(layers, shift, (int(2 * radius) + 1,) * 2)
    return cv2.resize(square, (SPRITE_PX, SPRITE_PX), interpolation=cv2.INTER_AREA)
