"""Backgrounds for training scenes: soil, residue, water and grass, without any labelled plant."""

from __future__ import annotations

import math

import cv2
import numpy as np

from standcount.edge.detection.resampling import resize_image
from standcount.simulation.ground import apply_gain, draw_residue, generate_noise, render_ground
from standcount.training.shipped.hazards import add_false_colour, add_moss
from standcount.training.shipped.material import Material

_SOIL_BGR = np.array(
    [(70, 75, 85), (80, 110, 135), (125, 150, 175), (75, 100, 150), (55, 58, 66), (115, 118, 122)]
)
_MAX_RESIDUE_GSD_CM = 0.55  # bounds the number of pieces, and so the time for a scene


def sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def sample_patch(
    images: list[np.ndarray], side_px: int, scale: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a random square from one of `images`, resized by `scale` and mirrored to fill."""
    image = images[rng.integers(len(images))]
    window = np.minimum(math.ceil(side_px / scale), image.shape[:2])
    top, left = rng.integers(image.shape[:2] - window + 1)
    patch = resize_image(image[top : top + window[0], left : left + window[1]], scale)
    missing = np.maximum(side_px - np.array(patch.shape[:2]), 0).tolist()
    patch = cv2.copyMakeBorder(patch, 0, missing[0], 0, missing[1], cv2.BORDER_REFLECT)
    return np.ascontiguousarray(np.rot90(patch[:side_px, :side_px], int(rng.integers(4))))


def blend_patches(
    first: np.ndarray, second: np.ndarray, bias: float, rng: np.random.Generator
) -> np.ndarray:
    """Mix two square images in irregular regions; a positive `bias` favours `second`."""
    side = len(first)
    weight = generate_noise(side, side, rng.uniform(40, 200), rng) + 0.3 * generate_noise(
        side, side, 6, rng
    )
    weight = ((weight + bias) * rng.uniform(1, 5) + 0.5).clip(0, 1)
    return cv2.blendLinear(first, second, 1 - weight, weight)


def render_background(
    material: Material, side_px: int, gsd_cm: float, rng: np.random.Generator
) -> np.ndarray:
    residue_gsd_cm = float(np.clip(gsd_cm, 0.28, _MAX_RESIDUE_GSD_CM))
    kind = rng.random()
    if kind < 0.25:
        bgr = render_ground(side_px, side_px, residue_gsd_cm, rng)
    elif kind < 0.3:
        bgr = _render_water(side_px, rng)
    else:
        soil_bgr = _SOIL_BGR[rng.integers(len(_SOIL_BGR))] * rng.normal(1, 0.025, 3)
        bgr = _sample_real_ground(material, side_px, soil_bgr, rng)
        if rng.random() < 0.35:
            other_bgr = soil_bgr * rng.uniform(0.7, 1.4) * rng.normal(1, 0.04, 3)
            bgr = blend_patches(bgr, _sample_real_ground(material, side_px, other_bgr, rng), 0, rng)
        draw_residue(bgr, residue_gsd_cm, max(rng.uniform(-0.7, 0.6), 0), rng)
    if rng.random() < 0.08:
        add_moss(bgr, gsd_cm, rng)
    if rng.random() < 0.06:
        hay = rng.uniform(0.55, 0.8), 1.0, rng.uniform(0.9, 1.0)
        draw_residue(bgr, residue_gsd_cm, rng.uniform(0.02, 0.3), rng, hay)
    if rng.random() < 0.15:
        fresh_residue = rng.uniform(0.5, 0.75), rng.uniform(0.88, 0.97), 1.0
        draw_residue(bgr, residue_gsd_cm, rng.uniform(0.01, 0.3), rng, fresh_residue)
    if rng.random() < 0.15:  # beside red soil, the colour balance turns weathered residue cyan
        weathered = bgr.copy()
        tint = rng.uniform(0.9, 1.05), 1.0, rng.uniform(0.8, 0.97)
        draw_residue(weathered, _MAX_RESIDUE_GSD_CM, rng.uniform(0.1, 0.7), rng, tint)
        bgr = blend_patches(bgr, weathered, rng.uniform(-1, 0.3), rng)
    if rng.random() < 0.4:
        add_false_colour(bgr, residue_gsd_cm, rng)
    return bgr


def _sample_real_ground(
    material: Material, side_px: int, soil_bgr: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    images = material.grounds[rng.choice(list(material.grounds))]
    bgr = sample_patch(images, side_px, sample_log_uniform(rng, 0.45, 1.6), rng)
    saturation, contrast = rng.uniform(0.2, 1.1), rng.uniform(0.6, 1.4)
    mixing = np.eye(3) * saturation + (1 - saturation) / 3
    gains = soil_bgr / (mixing @ cv2.mean(bgr)[:3])
    return cv2.transform(bgr, np.c_[mixing * gains[:, None] * contrast, soil_bgr * (1 - contrast)])


def _render_water(side_px: int, rng: np.random.Generator) -> np.ndarray:
    """Return a flooded paddy: smooth mud, with ripples and reflections of the sky."""
    mud = np.array([rng.uniform(0.7, 1.1), 1, rng.uniform(0.9, 1.15)]) * rng.uniform(60, 150)
    light = 1 + sum(
        generate_noise(side_px, side_px, grain_px, rng) * rng.uniform(0, strength)
        for grain_px, strength in ((2, 0.03), (9, 0.05), (90, 0.15))
    )
    glints = (generate_noise(side_px, side_px, 2.5, rng) - rng.uniform(1.8, 4)).clip(0) * 200
    return (np.multiply.outer(light, mud) + glints[..., None]).clip(0, 255).astype(np.uint8)


def add_ridges(
    bgr: np.ndarray, normal: complex, pitch_px: float, rng: np.random.Generator
) -> np.ndarray:
    """Shade `bgr` with furrows or wheel tracks that repeat every `pitch_px` along `normal`."""
    side = len(bgr)
    axis = np.arange(side, dtype=np.float32)
    across = (
        axis * normal.real + axis[:, None] * normal.imag + 2 * generate_noise(side, side, 15, rng)
    )
    phase = np.cos(across * np.float32(2 * math.pi / pitch_px) + np.float32(rng.uniform(0, 7)))
    return apply_gain(bgr, 1 - rng.uniform(0.1, 0.5) * ((1 + phase) / 2) ** int(rng.integers(1, 9)))


def add_litter(bgr: np.ndarray, rng: np.random.Generator) -> None:
    """Draw tapes, hoses, stakes, flags and markers. Only the long ones can be green."""
    side = len(bgr)
    for _ in range(rng.integers(1, 6)):
        is_line = rng.random() < 0.45
        blue, red = rng.uniform(20, 255, 2)
        green = rng.uniform(0.3, 1) * red if rng.random() < 0.6 else min(blue, red)
        colour = (blue, green, red) if rng.random() < 0.6 else (red, red, red)
        if is_line and rng.random() < 0.6:
            colour = tuple(rng.uniform(150, 255) * rng.uniform((0.3, 1, 0.65), (0.85, 1, 1.1)))
        size = (rng.uniform(1, 13), 3 * side) if is_line else rng.lognormal(2.4, 0.7, 2)
        angle = rng.uniform(0, 180) if rng.random() < 0.5 else rng.normal(0, 2)
        corners = cv2.boxPoints((tuple(rng.uniform(0, side, 2)), tuple(size), angle))
        cv2.fillPoly(bgr, [(corners * 16).astype(np.int32)], colour, cv2.LINE_AA, 4)
