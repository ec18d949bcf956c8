"""Synthetic row crop images from a forward-tilted camera, with the true midline."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.simulation.field import Canvas
from standcount.simulation.plants import SPRITE_PX, STAGE_COUNT, sample_sprite

ROWLESS = ("bare_soil", "furrows", "weeds", "lawn", "mown_lawn", "covered_lens")
_MAX_DISTANCE_M = 12.0
_LEAF_HEIGHT_FRACTION = 0.1  # of a plant's leaves above the ground, as a fraction of its width
_LEAF_BGR = (58, 140, 85)
_SOILS_BGR = ((88, 112, 138), (105, 118, 128), (62, 72, 86), (80, 120, 165))


@dataclass(frozen=True)
class RowScene:
    """Ground positions are metres right of, and ahead of, the point below the camera."""

    size_wh: tuple[int, int] = (1280, 720)
    height_m: float = 1.4
    pitch_deg: float = 45.0
    fov_deg: float = 70.0
    row_spacing_cm: float = 65.0
    plant_spacing_cm: float = 18.0
    crop: str = "maize"
    plant_cm: float = 18.0  # plant width; weeds are half as wide
    offset_cm: float = 0.0  # of the midline, right of the middle of the bottom edge
    heading_deg: float = 0.0  # of the rows, right of straight ahead
    bend_per_m: float = 0.0  # 1 / radius
    emergence: float = 0.95
    empty_rows: tuple[int, ...] = ()  # 0 is the row right of the midline
    weeds_per_m2: float = 0.0
    seed: int = 0

    @property
    def focal_px(self) -> float:
        return self.size_wh[0] / 2 / math.tan(math.radians(self.fov_deg) / 2)

    @property
    def nearest_m(self) -> float:
        down = math.radians(self.pitch_deg) + math.atan(self.size_wh[1] / 2 / self.focal_px)
        return self.height_m / math.tan(down)

    def project_to_pixels(
        self, right: np.ndarray, ahead: np.ndarray, up: np.ndarray | float
    ) -> np.ndarray:
        sin, cos = math.sin(math.radians(self.pitch_deg)), math.cos(math.radians(self.pitch_deg))
        depth_below = self.height_m - up
        depth = np.maximum(ahead * cos + depth_below * sin, 0.05)
        xy = np.stack([right / depth, (depth_below * cos - ahead * sin) / depth], axis=-1)
        return xy * self.focal_px + np.array(self.size_wh) / 2

    def convert_to_ground(
        self, across: np.ndarray, along: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Convert metres `across` and `along` the midline to metres (right, ahead)."""
        heading = math.radians(self.heading_deg)
        sin, cos = math.sin(heading), math.cos(heading)
        across = across + self.bend_per_m * along**2 / 2
        right = self.offset_cm / 100 + across * cos + along * sin
        return right, self.nearest_m + along * cos - across * sin

    def get_midline(self) -> np.ndarray:
        """Return [x_top, y_top, x_bottom, y_bottom] of the midline's first metre."""
        return self.project_to_pixels(
            *self.convert_to_ground(np.zeros(2), np.array([1.0, 0.0])), 0.0
        ).ravel()

    def render(self) -> tuple[np.ndarray, Detections]:
        """Return the image and its labels, with the classes of `simulation.field.CLASSES`."""
        rng = np.random.default_rng(self.seed)
        canvas = Canvas(self._render_soil(rng))
        weed_count = rng.poisson(self.weeds_per_m2 * 12 * _MAX_DISTANCE_M)
        weed_positions = rng.uniform((-6, -1), (6, _MAX_DISTANCE_M - 1), (weed_count, 2)).T
        self._draw_plants(canvas, rng, "weed", weed_positions, self.plant_cm / 200)
        self._draw_plants(
            canvas, rng, self.crop, self._sample_crop_positions(rng), self.plant_cm / 100
        )
        return cv2.GaussianBlur(canvas.bgr, (3, 3), 0.7), canvas.get_labels()

    def _render_soil(self, rng: np.random.Generator) -> np.ndarray:
        width, height = self.size_wh
        bgr = np.full((height, width, 3), _SOILS_BGR[rng.integers(len(_SOILS_BGR))], np.float32)
        for grain_px, sigma in ((3, 0.12), (12, 0.1), (120, 0.08)):
            shape = (height // grain_px + 2, width // grain_px + 2)
            noise = rng.normal(1, sigma, (*shape, 1)) + rng.normal(0, 0.012, (*shape, 3))
            bgr *= cv2.resize(noise.astype(np.float32), self.size_wh)
        return cv2.convertScaleAbs(bgr)

    def _sample_crop_positions(self, rng: np.random.Generator) -> np.ndarray:
        spacing, step = self.row_spacing_cm / 100, self.plant_spacing_cm / 100
        rows = np.setdiff1d(np.arange(-round(6 / spacing), round(6 / spacing)), self.empty_rows)
        across, along = np.meshgrid((rows + 0.5) * spacing, np.arange(-1, _MAX_DISTANCE_M, step))
        along = along + rng.uniform(0, step, len(rows)) + rng.normal(0, 0.15 * step, along.shape)
        across = across + rng.normal(0, 0.012, across.shape)
        return np.array([across, along])[:, rng.random(along.shape) < self.emergence]

    def _draw_plants(
        self,
        canvas: Canvas,
        rng: np.random.Generator,
        kind: str,
        positions: np.ndarray,
        size_m: float,
    ) -> None:
        right, ahead = self.convert_to_ground(*positions)
        size = size_m * rng.uniform(0.7, 1.2, len(right))
        xy = self.project_to_pixels(right, ahead, _LEAF_HEIGHT_FRACTION * size)
        width_px = (
            self.project_to_pixels(right + size, ahead, _LEAF_HEIGHT_FRACTION * size)[:, 0]
            - xy[:, 0]
        )
        # Leaves are above the ground, so plants are foreshortened less than it is.
        y_scale = np.sqrt(self.height_m / np.hypot(self.height_m, ahead))
        radius_px = width_px[:, None] / 2
        is_visible = ((xy > -radius_px) & (xy < self.size_wh + radius_px)).all(axis=1) & (
            width_px > 3
        )
        centre = (SPRITE_PX - 1) / 2
        for index in np.flatnonzero(is_visible):
            affine = cv2.getRotationMatrix2D((centre, centre), rng.uniform(0, 360), 1)
            affine[1] = affine[1] * y_scale[index] + (0, 0, centre * (1 - y_scale[index]))
            sprite = sample_sprite(kind, int(rng.integers(STAGE_COUNT)), rng)
            sprite = cv2.warpAffine(sprite, affine, (SPRITE_PX, SPRITE_PX))
            leaf_bgr = rng.normal(_LEAF_BGR, 8) * rng.uniform(0.7, 1.2)
            canvas.draw_plant(sprite, kind, xy[index], width_px[index], 0, leaf_bgr.tolist())


def render_rowless_image(kind: str, seed: int = 0) -> np.ndarray:
    """Render a `kind` from `ROWLESS`. Furrows and mowing stripes have the spacing of rows."""
    rng = np.random.default_rng(seed)
    scene = RowScene(
        size_wh=(640, 360),
        pitch_deg=rng.uniform(25, 65),
        offset_cm=rng.uniform(-30, 30),
        plant_cm=rng.uniform(10, 30),
        emergence=0,
        weeds_per_m2=rng.choice([1, 3, 10, 30]) * (kind == "weeds"),
        seed=seed,
    )
    bgr = scene.render()[0].astype(np.float32)
    if kind == "covered_lens":
        bgr = rng.normal(rng.uniform(2, 14, 3), 3, bgr.shape).astype(np.float32)
    if kind in ("lawn", "mown_lawn"):
        bgr *= rng.normal((55, 125, 90), 8) / bgr.mean(axis=(0, 1))
    if kind in ("furrows", "mown_lawn"):
        stripes = np.zeros(bgr.shape[:2], np.uint8)
        for across in np.arange(-10, 10) * scene.row_spacing_cm / 100:
            ground = scene.convert_to_ground(
                across + np.array([0, 0.3, 0.3, 0]), np.array([0, 0, 30, 30])
            )
            cv2.fillConvexPoly(stripes, scene.project_to_pixels(*ground, 0.0).astype(np.int32), 1)
        bgr[stripes > 0] *= (0.62, 0.55, 0.48) if kind == "furrows" else (0.75, 0.85, 0.7)
    return cv2.convertScaleAbs(bgr)
