"""Colour statistics of an image."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from standcount.edge.detection.colour_balance import apply_gains, sample_pixels
from standcount.edge.detection.detections import Detections
from standcount.edge.records import GREEN_COVER_SHAPE

_MASK_SIZE_WH = (6 * GREEN_COVER_SHAPE[1], 6 * GREEN_COVER_SHAPE[0])
_LEAF_EXCESS = 40  # in grey levels; residue stays under 35


class Appearance(NamedTuple):
    green_fraction: float
    dark_fraction: float
    saturated_fraction: float
    contrast: float  # in grey levels
    has_colour: bool
    infrared_fraction: float  # pixels with the magenta cast of a near-infrared camera


def measure_appearance(bgr: np.ndarray, valid_mask: np.ndarray | None = None) -> Appearance:
    pixels = sample_pixels(bgr, valid_mask)
    blue, green, red = (pixels if len(pixels) else sample_pixels(bgr)).T
    brightness = blue + green + red
    return Appearance(
        green_fraction=float(np.mean(_is_green(blue, green, red))),
        dark_fraction=float(np.mean(brightness < 3 * 5)),
        saturated_fraction=float(np.mean(brightness > 3 * 250)),
        contrast=float(brightness.std() / 3),
        has_colour=bool((3 * green != brightness).any()),
        infrared_fraction=float(np.mean((blue > 1.1 * green + 3) & (red > 1.1 * green + 3))),
    )


def sample_green_mask(bgr: np.ndarray, gains: np.ndarray | None) -> np.ndarray:
    """Return whether each point of a regular grid over `bgr` is green after `gains`."""
    sample = apply_gains(cv2.resize(bgr, _MASK_SIZE_WH, interpolation=cv2.INTER_NEAREST), gains)
    return _is_green(*(plane.astype(np.float32) for plane in cv2.split(sample)))


def is_green_near(bgr: np.ndarray, xy: np.ndarray, gains: np.ndarray | None) -> bool:
    """Return whether `bgr` has leaf colour within a few pixels of `xy`, after `gains`."""
    patch = cv2.blur(apply_gains(cv2.getRectSubPix(bgr, (7, 7), xy.tolist()), gains), (3, 3))
    blue, green, red = cv2.split(patch.astype(np.float32))
    return bool(np.minimum(2 * green - blue - red, 3 * (green - red) + 30).max() > _LEAF_EXCESS)


def compute_green_cover(green_mask: np.ndarray) -> np.ndarray:
    mask = green_mask.view(np.uint8) * np.uint8(255)
    return cv2.resize(mask, GREEN_COVER_SHAPE[::-1], interpolation=cv2.INTER_AREA)


def measure_boxed_fraction(
    green_mask: np.ndarray, detections: Detections, size_wh: tuple[int, ...]
) -> float:
    """Return the fraction of `green_mask` inside `detections` of an image of `size_wh`."""
    grid = np.tile(_MASK_SIZE_WH, 2)
    corners = np.ceil((detections.xyxy - 0.5) * grid / np.tile(size_wh, 2)).clip(0, grid)
    left, top, right, bottom = corners.astype(int).T
    integral = np.zeros(np.add(green_mask.shape, 1), np.int32)
    for y, x, sign in ((top, left, 1), (top, right, -1), (bottom, left, -1), (bottom, right, 1)):
        np.add.at(integral, (y, x), sign)
    is_boxed = integral.cumsum(0).cumsum(1)[:-1, :-1] > 0
    return float(np.sum(is_boxed & green_mask) / max(green_mask.sum(), 1))


def _is_green(blue: np.ndarray, green: np.ndarray, red: np.ndarray) -> np.ndarray:
    brightness = blue + green + red
    return (3 * green - brightness > 0.1 * brightness + 6) & (green > 0.97 * red)
