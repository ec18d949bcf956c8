"""Distractors and camera artefacts that make synthetic images resemble real ones."""

from __future__ import annotations

import cv2
import numpy as np

from standcount.simulation.ground import apply_gain, draw_residue, generate_noise


def add_moss(bgr: np.ndarray, gsd_cm: float, rng: np.random.Generator) -> None:
    """Add green patches that keep the ground's texture, as hard negatives."""
    height, width = bgr.shape[:2]
    patches = generate_noise(width, height, rng.uniform(15, 60) / gsd_cm, rng)
    patches += 0.3 * generate_noise(width, height, 1 / gsd_cm, rng)
    opacity = (patches - rng.uniform(0.2, 1.0)).clip(0, rng.uniform(0.4, 0.9))[..., None]
    moss = bgr[..., 1:2] * np.array([rng.uniform(0.5, 0.8), 1, rng.uniform(0.7, 0.95)], np.float32)
    bgr[:] = bgr * (1 - opacity) + moss * opacity


def add_false_colour(bgr: np.ndarray, gsd_cm: float, rng: np.random.Generator) -> None:
    """Add grey chaff and cyan demosaicing artefacts, which both appear green beside red soil."""
    chaff = rng.uniform(0.85, 1.02), 1.0, rng.uniform(0.93, 1.02)
    grey_level = min(bgr[::8, ::8].mean() / 180 * rng.uniform(0.7, 1.8), 1)
    draw_residue(bgr, gsd_cm, rng.uniform(0, 0.08), rng, tuple(np.multiply(chaff, grey_level)))
    specks = generate_noise(bgr.shape[1], len(bgr), rng.uniform(3, 8), rng) - rng.uniform(1.4, 2.2)
    specks = specks.clip(0, 0.8)
    tint = np.array([rng.uniform(-3, 8), 6, -10], np.float32) * rng.uniform(0.4, 1.3)
    bgr[:] = cv2.add(bgr, specks[..., None] * tint, dtype=cv2.CV_8U)


def add_shadows(bgr: np.ndarray, gsd_cm: float, rng: np.random.Generator) -> None:
    """Darken random regions with soft or hard edges, as clouds, trees and wet soil do."""
    height, width = bgr.shape[:2]
    edge = generate_noise(width, height, rng.uniform(30, 120) / gsd_cm, rng) * rng.uniform(1, 12)
    bgr[:] = apply_gain(bgr, 1 - edge.clip(0, 1) * rng.uniform(0.2, 0.6))


def simulate_camera(bgr: np.ndarray, rng: np.random.Generator, min_quality: int = 65) -> np.ndarray:
    """Apply lens blur, sensor noise, chroma blur, sharpening and JPEG compression."""
    bgr = cv2.GaussianBlur(
        bgr, (7, 7), rng.uniform(0.3, 0.8) if rng.random() < 0.7 else rng.uniform(0.8, 1.5)
    )
    luma_noise = rng.standard_normal((*bgr.shape[:2], 1), np.float32) * rng.uniform(0, 4)
    planes = cv2.cvtColor(bgr, cv2.COLOR_BGR2YCrCb)
    luma = planes[..., :1] + luma_noise
    blurred = cv2.GaussianBlur(luma, (7, 7), 1.5)[..., None]
    planes = cv2.GaussianBlur(planes, (7, 7), rng.uniform(0.3, 1.3))
    colour_noise = [
        generate_noise(bgr.shape[1], len(bgr), rng.uniform(3, 9), rng) for _ in range(3)
    ]
    planes = cv2.add(planes, cv2.merge(colour_noise) * rng.uniform(0, 1.6), dtype=cv2.CV_8U)
    planes[..., :1] = (luma + (luma - blurred) * max(rng.uniform(-0.5, 1.2), 0)).clip(0, 255)
    quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(min_quality, 98))]
    encoded = cv2.imencode(".jpg", cv2.cvtColor(planes, cv2.COLOR_YCrCb2BGR), quality)[1]
    return cv2.imdecode(encoded, cv2.IMREAD_COLOR)
