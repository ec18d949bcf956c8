"""Random crops of labelled images, with rotation, scale and blur augmentation."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import cv2
import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.detection.tiling import PADDING_BGR
from standcount.training.labels import IGNORE

SCALE_SPREAD = 0.25  # in log units; the detector resamples larger scale differences
ADAPTIVE_SCALE_SPREAD = 0.9  # a model that chooses its scale must keep measuring plant size
_QUADRANTS = (0, 0, 0, 0, 1, 2, 2, 3)  # weighted towards the original orientation


class LabelledImage(NamedTuple):
    bgr: np.ndarray
    boxes: Detections


def sample_crop(
    image: LabelledImage, side: int, rng: np.random.Generator, scale_spread: float = SCALE_SPREAD
) -> LabelledImage:
    height, width = image.bgr.shape[:2]
    scale = math.exp(rng.triangular(-scale_spread, 0, scale_spread))
    # A rotated box's size is an estimate, so half of the crops use multiples of 90 degrees.
    is_arbitrary = rng.random() < 0.5
    angle = rng.uniform(0, math.tau) if is_arbitrary else rng.choice(_QUADRANTS) * math.pi / 2
    cos, sin = math.cos(angle), math.sin(angle)
    rotation = scale * np.array([[cos, -sin], [sin, cos]]) * (rng.choice((-1, 1)), 1)
    inset = np.minimum(0.3 * side / scale, (width / 2, height / 2))
    centre = rng.uniform(inset, (width, height) - inset)
    shift = side / 2 - rotation @ centre
    # Pixel centres are at integers in OpenCV, and at half-integers in box coordinates.
    matrix = np.c_[rotation, shift + rotation.sum(1) / 2 - 0.5]
    # Linear interpolation alone would make every crop less sharp than camera frames.
    flags = cv2.INTER_LINEAR if rng.random() < 0.5 else cv2.INTER_NEAREST
    bgr = cv2.warpAffine(image.bgr, matrix, (side, side), flags=flags, borderValue=PADDING_BGR)
    boxes = image.boxes
    ignored = boxes.class_id[:, None] == IGNORE
    # A plant rotates as its inscribed ellipse; an ignored region must stay fully covered.
    wh = boxes.xywh[:, 2:]
    size = np.where(ignored, wh @ np.abs(rotation).T, np.sqrt(wh**2 @ (rotation**2).T))
    xywh = np.hstack([boxes.xy @ rotation.T + shift, size]).astype(np.float32)
    is_visible = (np.abs(xywh[:, :2] - side / 2) < (side + size) / 2).all(1)
    return LabelledImage(bgr, Detections(xywh, boxes.score, boxes.class_id)[is_visible])


def apply_random_blur(bgr: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    choice = rng.random()
    if choice < 0.15:
        return cv2.GaussianBlur(bgr, (5, 5), rng.uniform(0.5, 1.3))
    if choice < 0.27:
        return apply_motion_blur(bgr, rng.uniform(2, 6), rng.uniform(0, math.pi))
    return bgr


def apply_motion_blur(bgr: np.ndarray, length_px: float, angle: float) -> np.ndarray:
    radius = math.ceil(length_px / 2)
    steps = np.linspace(-length_px / 2, length_px / 2, 8 * radius + 2)[1:-1]
    edges = np.arange(-radius - 0.5, radius + 1)
    kernel = np.histogram2d(steps * math.sin(angle), steps * math.cos(angle), (edges, edges))[0]
    return cv2.filter2D(bgr, -1, kernel / kernel.sum())


def apply_paper_augmentation(bgr: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply histogram equalisation, impulse noise, Gaussian noise or nothing, at random."""
    choice = rng.integers(6)
    if choice == 0:
        planes = cv2.cvtColor(bgr, cv2.COLOR_BGR2YCrCb)
        planes[..., 0] = cv2.equalizeHist(planes[..., 0].copy())
        return cv2.cvtColor(planes, cv2.COLOR_YCrCb2BGR)
    if choice == 1:
        speckle = rng.random(bgr.shape[:2], np.float32)[..., None]
        return np.where(speckle < 0.005, 0, np.where(speckle > 0.995, 255, bgr)).astype(np.uint8)
    if choice == 2:
        noise = rng.standard_normal(bgr.shape, np.float32) * rng.uniform(2, 10)
        return (bgr + noise).clip(0, 255).astype(np.uint8)
    return bgr


def apply_mosaic(crops: Sequence[LabelledImage], rng: np.random.Generator) -> LabelledImage:
    """Combine one quadrant of each of four `crops`, split at a random point."""
    side = len(crops[0].bgr)
    x, y = rng.integers(side // 4, 3 * side // 4, 2)
    bgr, labels = crops[0].bgr.copy(), []
    quadrants = [(0, 0, x, y), (x, 0, side, y), (0, y, x, side), (x, y, side, side)]
    for crop, (left, top, right, bottom) in zip(crops, quadrants):
        bgr[top:bottom, left:right] = crop.bgr[top:bottom, left:right]
        inside = ((crop.boxes.xy >= (left, top)) & (crop.boxes.xy < (right, bottom))).all(1)
        labels.append(crop.boxes[inside | (crop.boxes.class_id == IGNORE)])
    return LabelledImage(bgr, Detections.concatenate(labels))


def apply_mixup(
    first: LabelledImage, second: LabelledImage, rng: np.random.Generator
) -> LabelledImage:
    weight = rng.beta(32, 32)
    bgr = cv2.addWeighted(first.bgr, weight, second.bgr, 1 - weight, 0)
    return LabelledImage(bgr, Detections.concatenate([first.boxes, second.boxes]))
