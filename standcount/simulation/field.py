"""A synthetic field image with a label for every plant."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import cv2
import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.detection.resampling import resize_image
from standcount.simulation.ground import render_ground
from standcount.simulation.plants import LEAF_BGR, SPRITE_PX, sample_sprite

CLASSES = ("soybean", "maize", "weed")
_PLANT_CM = {"soybean": 5.5, "maize": 15.0}
_LEAF_BGR = (65, 135, 85)


class SyntheticField(NamedTuple):
    bgr: np.ndarray
    plants: Detections
    classes: tuple[str, ...] = CLASSES


class Canvas:
    """A ground image onto which plants are composited with their shadows and labels."""

    def __init__(
        self, bgr: np.ndarray, shadow_xy: Sequence[float] = (0.15, 0.1), shadow_depth: float = 0.4
    ) -> None:
        """Offset each shadow from its plant by `shadow_xy`, in plant widths."""
        self.bgr, self._shadow_xy, self._shadow_depth = bgr, shadow_xy, shadow_depth
        self._labels: list[tuple[float, ...]] = []

    def draw_plant(
        self,
        sprite: np.ndarray,
        species: str,
        xy: Sequence[float],
        size_px: float,
        angle: float,
        leaf_bgr: Sequence[float],
    ) -> None:
        side = max(round(size_px), 3)
        resized = resize_image(sprite, side / SPRITE_PX)
        left, top = math.floor(xy[0] - side / 2) - 1, math.floor(xy[1] - side / 2) - 1
        centre = (side - 1) / 2
        affine = cv2.getRotationMatrix2D((centre, centre), math.degrees(angle), 1)
        affine[:, 2] += xy[0] - 0.5 - left - centre, xy[1] - 0.5 - top - centre
        layers = cv2.warpAffine(resized, affine, (side + 3, side + 3))
        alpha = layers[..., 3:] / np.float32(255)
        shadow_left, shadow_top = (round(side * offset) for offset in self._shadow_xy)
        self._blend(left + shadow_left, top + shadow_top, alpha * self._shadow_depth, alpha * 0)
        self._blend(left, top, alpha, layers[..., :3] * (leaf_bgr / LEAF_BGR).astype(np.float32))
        width, height = cv2.boundingRect((layers[..., 3] > 40).view(np.uint8))[2:]
        if 0 <= xy[0] < self.bgr.shape[1] and 0 <= xy[1] < self.bgr.shape[0]:
            self._labels.append((*xy, max(width, 6), max(height, 6), CLASSES.index(species)))

    def get_labels(self) -> Detections:
        rows = np.array(self._labels, np.float32).reshape(-1, 5)
        return Detections(rows[:, :4], np.ones(len(rows), np.float32), rows[:, 4].astype(np.int32))

    def _blend(self, left: int, top: int, alpha: np.ndarray, colours: np.ndarray) -> None:
        """Composite `colours`, premultiplied by `alpha`, at pixel (`left`, `top`)."""
        skip_x, skip_y = max(-left, 0), max(-top, 0)
        background = self.bgr[
            top + skip_y : max(top + len(alpha), 0), left + skip_x : max(left + len(alpha), 0)
        ]
        window = np.s_[skip_y : skip_y + background.shape[0], skip_x : skip_x + background.shape[1]]
        background[:] = np.minimum(background * (1 - alpha[window]) + colours[window] + 0.5, 255)


def sample_row_positions(
    length_px: float, spacing_px: float, spread: float, emergence: float, rng: np.random.Generator
) -> np.ndarray:
    """Return plant positions along a row; `spread` is the spacing's coefficient of variation."""
    steps = rng.gamma(spread**-2, spacing_px * spread**2, int(2 * length_px / spacing_px) + 8)
    along = np.maximum(steps, 0.45 * spacing_px).cumsum() - 2 * spacing_px
    return along[(along < length_px + spacing_px) & (rng.random(len(along)) < emergence)]


def render_field(
    width_px: int,
    height_px: int,
    gsd_cm: float = 0.4,
    crop: str = "soybean",
    seed: int = 0,
    row_spacing_cm: float = 38,
    plant_spacing_cm: float = 8,
    emergence: float = 0.9,
    weeds_per_m2: float = 0.5,
) -> SyntheticField:
    """Render a field whose rows run along the y axis."""
    rng = np.random.default_rng(seed)
    canvas = Canvas(render_ground(width_px, height_px, gsd_cm, rng, residue=0.1))

    def add_plant(species: str, stage: int, x: float, y: float, size_cm: float) -> None:
        size_px, angle = size_cm * rng.uniform(0.8, 1.15) / gsd_cm, rng.uniform(0, 2 * math.pi)
        leaf_bgr = np.multiply(_LEAF_BGR, rng.uniform(0.85, 1.15)).tolist()
        canvas.draw_plant(
            sample_sprite(species, stage, rng), species, (x, y), size_px, angle, leaf_bgr
        )

    pitch = row_spacing_cm / gsd_cm
    for row in np.arange(pitch / 2, width_px, pitch):
        for y in sample_row_positions(height_px, plant_spacing_cm / gsd_cm, 0.25, emergence, rng):
            add_plant(crop, 1, row + rng.normal(0, 0.7 / gsd_cm), y, _PLANT_CM[crop])
    for _ in range(rng.poisson(weeds_per_m2 * width_px * height_px * (gsd_cm / 100) ** 2)):
        x, y = rng.uniform((0, 0), (width_px, height_px))
        add_plant("weed", int(rng.integers(4)), x, y, rng.uniform(6, 11))
    return SyntheticField(canvas.bgr, canvas.get_labels())
