"""Random training scenes. A crop is any species that stands in rows; a weed is scattered."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np

from standcount.edge.cameras.pixels import convert_to_bgr
from standcount.edge.detection.detections import Detections
from standcount.edge.detection.resampling import resize_image
from standcount.simulation.field import Canvas
from standcount.simulation.ground import draw_residue, generate_noise
from standcount.simulation.plants import STAGE_COUNT, sample_sprite
from standcount.simulation.strip import BAYER, sample_bayer_mosaic
from standcount.training.augment import LabelledImage, apply_motion_blur, sample_crop
from standcount.training.labels import IGNORE
from standcount.training.shipped import growth_forms as forms
from standcount.training.shipped.foliage import FoliageLayer
from standcount.training.shipped.grounds import (
    add_litter,
    add_ridges,
    blend_patches,
    render_background,
    sample_log_uniform,
    sample_patch,
)
from standcount.training.shipped.hazards import add_shadows, simulate_camera
from standcount.training.shipped.material import CLASSES, MAIZE, OTHER_CROP, SOYBEAN, WEED, Material

SIDE_PX = 320


class Species(NamedTuple):
    probability: float
    class_id: int
    source: forms.GrowthForm | str  # a growth form, or the name of a set of sprites
    maturity: tuple[float, float]
    width_px: tuple[float, float]
    width_cm: float
    spacing: tuple[float, float]  # along the row, in plant widths


_CROPS = (
    Species(0.29, MAIZE, forms.grow_blades, (0.15, 1), (20, 70), 22, (0.4, 2.6)),
    Species(0.06, MAIZE, forms.grow_blades, (0, 0.2), (11, 36), 6, (1, 6)),
    Species(0.08, MAIZE, "maize", (0, 1), (20, 70), 18, (0.45, 2.6)),
    Species(0.15, SOYBEAN, forms.grow_opposite_pairs, (0, 0.4), (9, 36), 6, (0.6, 3)),
    Species(0.07, SOYBEAN, forms.grow_trifoliates, (0, 1), (13, 48), 11, (0.55, 2.4)),
    Species(0.08, SOYBEAN, "soybean", (0, 1), (10, 40), 6, (0.65, 3)),
    Species(0.06, OTHER_CROP, forms.grow_opposite_pairs, (0.4, 1), (18, 60), 20, (0.6, 2.4)),
    Species(0.05, OTHER_CROP, forms.grow_rosettes, (0, 1), (14, 56), 16, (0.7, 2.6)),
    Species(0.05, OTHER_CROP, forms.grow_bushes, (0, 1), (18, 60), 25, (0.75, 2.2)),
    Species(0.05, OTHER_CROP, forms.grow_tufts, (0, 1), (14, 56), 14, (0.6, 2.2)),
    Species(0.02, OTHER_CROP, "cotton", (0, 1), (12, 36), 6, (0.6, 2.4)),
    Species(0.04, OTHER_CROP, "potato", (0, 1), (18, 60), 25, (0.75, 2.2)),
)
_WEED_SOURCES: tuple[forms.GrowthForm | str, ...] = (
    "weed",
    "weed",
    forms.grow_tufts,
    forms.grow_tufts,
    forms.grow_rosettes,
    forms.grow_rosettes,
    forms.grow_opposite_pairs,
    forms.grow_bushes,
)
# For each data set: its probability among photographs, and its range of scales.
_PHOTOS = {
    "growingsoy": (0.1, 0.35, 1.0),
    "potato-weed": (0.45, 0.3, 1.2),
    "rose-maize-weed": (0.45, 0.15, 1.1),
}
_PHOTO_FRACTION = 0.17
_VERGE_FRACTION = 0.04
_MIN_GREEN_CONTRAST = 9  # grey levels, between a plant and the ground that it covers
_MIN_SPACING_PX = 6


def render_scene(material: Material, seed: int) -> LabelledImage:
    rng = np.random.default_rng(seed)
    kind = rng.random()
    if kind < _PHOTO_FRACTION:
        return _sample_photo(material, rng)
    if kind < _PHOTO_FRACTION + _VERGE_FRACTION:
        bgr = sample_patch(material.verges, SIDE_PX, sample_log_uniform(rng, 0.3, 1.8), rng)
        return LabelledImage(_simulate_optics(bgr, 14, rng), Detections.empty())
    return _SceneBuilder(material, rng).build()


class _SceneBuilder:
    def __init__(self, material: Material, rng: np.random.Generator) -> None:
        self._material, self._rng = material, rng
        self._crop = _CROPS[rng.choice(len(_CROPS), p=[each.probability for each in _CROPS])]
        self._width_px = sample_log_uniform(rng, *self._crop.width_px)
        if rng.random() < 0.1:  # the scale search must measure plants that are too large
            self._width_px *= rng.uniform(1.5, 3)
        gsd_cm = self._crop.width_cm * sample_log_uniform(rng, 0.7, 1.4) / self._width_px
        self._gsd_cm = float(np.clip(gsd_cm, 0.12, 1.2))
        self._ground = render_background(material, SIDE_PX, self._gsd_cm, rng)
        sun = np.exp(1j * rng.uniform(0, 2 * math.pi)) * sample_log_uniform(rng, 0.25, 1.7)
        sunlight = rng.uniform(0.4, 0.88) if rng.random() < 0.55 else rng.uniform(0, 0.35)
        self._foliage = FoliageLayer(SIDE_PX, sun, sunlight, rng)
        self._sprites: list[tuple] = []
        self._labels: list[Detections] = []

    def build(self) -> LabelledImage:
        rng = self._rng
        has_rows = rng.random() < 0.88
        if rng.random() < 0.05:
            grass = sample_patch(self._material.verges, SIDE_PX, rng.uniform(0.6, 2), rng)
            self._ground = blend_patches(self._ground, grass, rng.uniform(-1, 1), rng)
        if rng.random() < 0.15:
            add_litter(self._ground, rng)
        leaf_bgr = self._sample_leaf_colour()
        if rng.random() < 0.09:
            self._add_weed_carpet()
        for _ in range(
            rng.choice(4, p=(0.5, 0.25, 0.15, 0.1) if has_rows else (0.4, 0.2, 0.2, 0.2))
        ):
            self._add_weeds(leaf_bgr)
        if has_rows:
            self._add_rows(leaf_bgr)
        foliage = self._foliage
        offset = foliage.sun.real / 4, foliage.sun.imag / 4
        canvas = Canvas(foliage.render(self._ground).copy(), offset, foliage.sunlight)
        for sprite in self._sprites:
            canvas.draw_plant(*sprite)
        bgr = canvas.bgr
        if rng.random() < 0.25:  # residue lies over plants too
            draw_residue(bgr, 0.4, rng.uniform(0, 0.07), rng)
        if rng.random() < 0.2:
            add_shadows(bgr, self._gsd_cm, rng)
        labels = _ignore_hidden_plants(Detections.concatenate(self._labels), bgr, self._ground)
        return LabelledImage(_simulate_optics(bgr, self._width_px, rng), labels)

    def _add_rows(self, leaf_bgr: np.ndarray) -> None:
        rng, crop, width_px = self._rng, self._crop, self._width_px
        angle = rng.uniform(0, math.pi) if rng.random() < 0.6 else rng.normal(0, 0.04)
        direction = np.exp(1j * angle)
        spacing_px = max(width_px * sample_log_uniform(rng, *crop.spacing), 9)
        pitch_px = max(width_px * sample_log_uniform(rng, 1.3, 9), 0.9 * spacing_px, 28)
        if rng.random() < 0.3:
            self._ground = add_ridges(self._ground, 1j * direction, pitch_px, rng)
        spread = rng.uniform(0.1, 0.6 if crop.class_id == SOYBEAN else 0.42)
        emergence = rng.uniform(0.75, 1) if rng.random() < 0.85 else rng.uniform(0.15, 0.7)
        extent = 0.75 * SIDE_PX + width_px
        first_row = rng.uniform(-0.5, 0.5) * min(pitch_px, SIDE_PX)
        rows = first_row + pitch_px * np.arange(-(extent // pitch_px), extent // pitch_px + 1)
        shape = len(rows), int(2.6 * extent / spacing_px) + 4
        steps = rng.gamma(spread**-2, spacing_px * spread**2, shape)
        steps[rng.random(shape) < rng.uniform(0, 0.07)] = 0  # doubles from the planter
        closest_px = max(width_px * (0.2 if crop.class_id == MAIZE else 0.42), _MIN_SPACING_PX)
        along = np.maximum(steps, closest_px).cumsum(1) - extent - spacing_px
        across = rows[:, None] + rng.normal(0, width_px * rng.uniform(0.02, 0.16), shape)
        positions = ((along + 1j * across) * direction)[rng.random(shape) < emergence]
        limit = SIDE_PX / 2 + width_px / 2
        positions = positions[np.maximum(abs(positions.real), abs(positions.imag)) < limit]
        sizes_px = width_px * rng.normal(1, rng.uniform(0.07, 0.2), len(positions)).clip(0.6, 1.4)
        sizes_px[rng.random(len(positions)) < 0.04] *= 0.6  # late emergence
        maturity = rng.uniform(*crop.maturity)
        positions = positions + SIDE_PX / 2 * (1 + 1j)
        self._add_plants(crop.source, maturity, positions, sizes_px, leaf_bgr, crop.class_id)

    def _add_weeds(self, crop_bgr: np.ndarray) -> None:
        rng = self._rng
        count = int(sample_log_uniform(rng, 1, 22))
        positions = rng.uniform(0, SIDE_PX, count) + 1j * rng.uniform(0, SIDE_PX, count)
        typical_px = np.clip(self._width_px * sample_log_uniform(rng, 0.2, 1.3), 9, 70)
        sizes_px = (typical_px * rng.lognormal(0, 0.35, count)).clip(7)
        is_alike = rng.random() < 0.5
        leaf_bgr = crop_bgr * rng.normal(1, 0.06, 3) if is_alike else self._sample_leaf_colour()
        sources = [each for each in _WEED_SOURCES if each is not self._crop.source]
        source = sources[rng.integers(len(sources))]
        self._add_plants(source, rng.random(), positions, sizes_px, leaf_bgr, WEED)

    def _add_weed_carpet(self) -> None:
        """Cover the ground with weeds that are too dense to label one by one."""
        rng = self._rng
        size_px = float(np.clip(self._width_px * rng.uniform(0.3, 0.8), 11, 40))
        layer = FoliageLayer(SIDE_PX, self._foliage.sun / 2, self._foliage.sunlight, rng)
        density = generate_noise(SIDE_PX, SIDE_PX, rng.uniform(40, 150), rng) + rng.uniform(
            -0.3, 1.5
        )
        for form in (forms.grow_tufts, forms.grow_rosettes)[: rng.integers(1, 3)]:
            x, y = rng.integers(
                SIDE_PX, size=(2, int(rng.uniform(0.5, 1.3) * (SIDE_PX / size_px) ** 2))
            )
            positions = (x + 1j * y)[density[y, x] > np.minimum(density[y, x].max() - 0.1, 0)]
            sizes_px = size_px * rng.lognormal(0, 0.3, len(positions))
            leaves = form(len(positions), rng.uniform(0, 0.3), rng)
            layer.add_plants(leaves, positions, sizes_px, 0.85 * self._sample_leaf_colour())
        self._ground = layer.render(self._ground)

    def _add_plants(
        self,
        source: forms.GrowthForm | str,
        maturity: float,
        positions: np.ndarray,
        sizes_px: np.ndarray,
        leaf_bgr: np.ndarray,
        class_id: int,
    ) -> None:
        rng, count = self._rng, len(positions)
        if not count:
            return
        if isinstance(source, str):
            cutouts = self._material.cutouts[source]
            is_synthetic = source in CLASSES and rng.random() < 0.35
            stage, extents = int(maturity * STAGE_COUNT), []
            for position, size_px in zip(positions, 1.1 * sizes_px):
                sprite = cutouts[rng.integers(len(cutouts))]
                sprite = sample_sprite(source, stage, rng) if is_synthetic else sprite
                tint = leaf_bgr * rng.uniform(0.85, 1.15) * rng.normal(1, 0.03, 3)
                xy, angle = (position.real, position.imag), rng.uniform(0, 2 * math.pi)
                self._sprites.append((sprite, "weed", xy, size_px, angle, tint.tolist()))
                extent = np.mean(cv2.boundingRect(cv2.extractChannel(sprite, 3))[2:]) / len(sprite)
                extents.append(max(extent * size_px, 6))
            xywh = np.c_[positions.real, positions.imag, extents, extents]
        else:
            leaves = source(count, maturity, rng)
            xywh = self._foliage.add_plants(leaves, positions, sizes_px, leaf_bgr)
        scores, class_ids = np.ones(count, np.float32), np.full(count, class_id, np.int32)
        self._labels.append(Detections(xywh.astype(np.float32), scores, class_ids))

    def _sample_leaf_colour(self) -> np.ndarray:
        """Return BGR from yellow-green to blue-green, and from darker than the ground to paler."""
        rng = self._rng
        green = np.clip(cv2.mean(self._ground)[1] * sample_log_uniform(rng, 0.6, 1.8), 55, 215)
        yellowness, paleness = rng.random(), rng.uniform(-0.12, 0.14)
        blue, red = 0.78 - 0.34 * yellowness + paleness, 0.58 + 0.27 * yellowness + paleness
        return green * np.array([blue, 1, red])


def _ignore_hidden_plants(plants: Detections, bgr: np.ndarray, ground: np.ndarray) -> Detections:
    """Mark plants under residue or deep shadow as IGNORE, or residue is taught as a plant."""
    change = cv2.subtract(bgr, ground, dtype=cv2.CV_32F)
    contrast = np.abs(cv2.blur(cv2.transform(change, np.array([[-0.3, 1, -0.7]])), (3, 3)))
    corners = (plants.xyxy.clip(0) + 0.5).astype(int)
    peaks = [
        contrast[top:bottom, left:right].max(initial=0) for left, top, right, bottom in corners
    ]
    class_id = np.where(np.array(peaks) >= _MIN_GREEN_CONTRAST, plants.class_id, IGNORE)
    return Detections(plants.xywh, plants.score, class_id.astype(np.int32))


def _simulate_optics(bgr: np.ndarray, plant_px: float, rng: np.random.Generator) -> np.ndarray:
    """Apply a camera's demosaicing, blur, noise and JPEG at a resolution near that of `bgr`."""
    if rng.random() < 0.2:
        bgr = convert_to_bgr(sample_bayer_mosaic(bgr), BAYER)
    kind = rng.random()
    if kind < 0.15:  # the working scale is often below the camera's, which hides its artefacts
        return cv2.GaussianBlur(bgr, (3, 3), rng.uniform(0.2, 0.6))
    if kind < 0.27:
        bgr = cv2.GaussianBlur(bgr, (0, 0), min(rng.uniform(0.03, 0.1) * plant_px, 3))
    elif kind < 0.35:
        bgr = apply_motion_blur(
            bgr, min(rng.uniform(0.1, 0.3) * plant_px + 1, 9), rng.uniform(0, math.pi)
        )
    if kind > 0.7:
        scale = rng.uniform(np.clip(11 / plant_px, 0.38, 0.9), 1)
        small = simulate_camera(resize_image(bgr, scale), rng, 50)
        return cv2.resize(small, bgr.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return simulate_camera(bgr, rng, 45)


def _sample_photo(material: Material, rng: np.random.Generator) -> LabelledImage:
    name = rng.choice(list(_PHOTOS), p=[each[0] for each in _PHOTOS.values()])
    photo = material.photos[name][rng.integers(len(material.photos[name]))]
    scale = 1.0 if rng.random() < 0.4 else sample_log_uniform(rng, *_PHOTOS[name][1:])
    scaled = LabelledImage(resize_image(photo.bgr, scale), photo.boxes.scale_by(scale, scale))
    crop = sample_crop(scaled, SIDE_PX, rng)
    boxes = crop.boxes
    class_id = np.where(boxes.xywh[:, 2:].max(1) < 5, IGNORE, boxes.class_id).astype(np.int32)
    return LabelledImage(crop.bgr, Detections(boxes.xywh, boxes.score, class_id))
