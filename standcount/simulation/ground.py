"""Synthetic ground: soil, clods, stones, cracks, crop residue and damp patches."""

from __future__ import annotations

import cv2
import numpy as np

_SOILS_BGR = [
    (70, 75, 85),
    (80, 110, 135),
    (110, 135, 155),
    (70, 95, 140),
    (50, 55, 62),
    (95, 100, 105),
]
_SUBPIXEL_BITS = 4


def generate_noise(
    width: int, height: int, grain_px: float, rng: np.random.Generator
) -> np.ndarray:
    """Return smooth noise of about unit variance, with features `grain_px` wide."""
    grain_px = max(grain_px, 1.0)
    coarse_shape = int(height / grain_px) + 2, int(width / grain_px) + 2
    coarse = rng.standard_normal(coarse_shape, np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def apply_gain(bgr: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return cv2.multiply(bgr, cv2.merge([gain.astype(np.float32)] * 3), dtype=cv2.CV_8U)


def render_ground(
    width: int, height: int, gsd_cm: float, rng: np.random.Generator, residue: float | None = None
) -> np.ndarray:
    """Render soil; `residue` is the approximate straw cover fraction (default: random)."""
    soil = np.array(_SOILS_BGR[rng.integers(len(_SOILS_BGR))]) * rng.uniform(0.8, 1.2)
    soil *= rng.normal(1, 0.025, 3)
    sun = rng.normal(size=2)
    sun *= rng.uniform(0.3, 1.2) / np.linalg.norm(sun)
    clods = np.maximum(generate_noise(width, height, rng.uniform(1.2, 4) / gsd_cm, rng), 0)
    clods *= (0.7 + 0.5 * generate_noise(width, height, 25 / gsd_cm, rng)).clip(0)
    slope_x, slope_y = cv2.Sobel(clods, -1, 1, 0), cv2.Sobel(clods, -1, 0, 1)
    gain = 1 + (slope_x * float(sun[0]) + slope_y * float(sun[1])) * rng.uniform(0.02, 0.12)
    for grain_cm, strength in ((0.5, 0.07), (6, 0.04), (50, 0.09)):
        gain += (
            generate_noise(width, height, grain_cm / gsd_cm, rng) * strength * rng.uniform(0.3, 1.4)
        )
    if rng.random() < 0.2:
        cracks = np.abs(generate_noise(width, height, 9 / gsd_cm, rng))
        gain *= 0.55 + 0.45 * np.minimum(cracks / 0.12, 1)
    bgr = cv2.transform(gain.clip(0.1)[..., None], soil[:, None]).clip(0, 255).astype(np.uint8)
    if residue is None:
        residue = rng.choice([rng.uniform(0, 0.05), rng.uniform(0.05, 1.2)])
    draw_residue(bgr, gsd_cm, residue, rng)
    return bgr


def draw_residue(
    bgr: np.ndarray,
    gsd_cm: float,
    cover: float,
    rng: np.random.Generator,
    tint_bgr: tuple[float, ...] | None = None,
) -> None:
    """Draw residue with shadows on `bgr`, over about the fraction `cover` of it."""
    height, width = bgr.shape[:2]
    count = int(cover * width * height * gsd_cm**2 / 9)
    redness = rng.uniform(0.04, 0.3)
    tint = np.array(tint_bgr or (1 - redness, 1 - 0.4 * redness, 1)) * rng.uniform(150, 215)
    colours = tint * rng.uniform(0.55, 1.2, (count, 1)) * rng.normal(1, 0.015, (count, 3))
    centres = rng.uniform((0, 0), (width, height), (count, 2))
    angles = rng.uniform(0, np.pi) + rng.normal(0, rng.uniform(0.4, 3), count)
    half_xy = np.c_[np.cos(angles), np.sin(angles)] * rng.lognormal(1.2, 0.7, (count, 1)) / gsd_cm
    widths = np.maximum(rng.lognormal(-0.4, 0.6, count) / gsd_cm, 1).astype(int)
    ends = np.stack([centres - half_xy, centres + half_xy], 1) * 2**_SUBPIXEL_BITS
    shadows = ends + rng.normal(0, 0.5 / gsd_cm, 2) * 2**_SUBPIXEL_BITS
    shadow_bgr = (np.array(cv2.mean(bgr)[:3]) * rng.uniform(0.3, 0.8)).tolist()
    arrays = ends.astype(int), shadows.astype(int), colours, widths
    for line, shadow, colour, thickness in zip(*(array.tolist() for array in arrays)):
        cv2.line(bgr, *shadow, shadow_bgr, thickness, cv2.LINE_8, _SUBPIXEL_BITS)
        cv2.line(bgr, *line, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
