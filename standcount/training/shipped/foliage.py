"""Rendering leaves as shaded facets, with shadows on the ground and on lower leaves."""

from __future__ import annotations

import math

import cv2
import numpy as np

from standcount.simulation.ground import apply_gain, generate_noise
from standcount.training.shipped.growth_forms import Leaves

_SUPERSAMPLING = 2
_SUBPIXEL_BITS = 3
_ALONG = np.array([0, 0.07, 0.2, 0.35, 0.5, 0.65, 0.8, 0.93, 1])
_LONG_LEAF_SEGMENTS = ((0, 3), (3, 5), (5, 8))
_LONG_LEAF_PX = 11


class FoliageLayer:
    """Leaves of one scene. `sun` is a shadow's offset for each unit of height, as x + iy."""

    def __init__(self, side_px: int, sun: complex, sunlight: float, rng: np.random.Generator):
        self.side_px, self.sun, self.sunlight, self._rng = side_px, sun, sunlight, rng
        self._facets: list[tuple[float, np.ndarray, list[float]]] = []
        self._shadows: list[np.ndarray] = []
        self._lean = complex(*rng.normal(0, 0.16, 2))  # parallax away from the optical axis

    def add_plants(
        self, leaves: Leaves, positions: np.ndarray, sizes_px: np.ndarray, leaf_bgr: np.ndarray
    ) -> np.ndarray:
        """Add plants of width `sizes_px` at complex `positions`; return their boxes as xywh."""
        rng = self._rng
        grid = Leaves(*(each[..., None] for each in np.broadcast_arrays(*leaves)))
        base, azimuth, length, width, bend, base_height, arch, widest_at, taper, youth = map(
            np.asarray, grid
        )
        radius = sizes_px[:, None, None] / 2
        heading = np.exp(1j * (azimuth + bend * _ALONG))
        steps = heading * np.diff(_ALONG, prepend=0) * length
        height = (base_height + 4 * arch * _ALONG * (1 - _ALONG)) * radius
        midrib = positions[:, None, None] + (base + steps.cumsum(2)) * radius
        midrib = midrib + self._lean * (height - radius / 2)
        profile = np.sin(np.pi * _ALONG ** (math.log(0.5) / np.log(widest_at))).clip(0) ** taper
        profile = profile * rng.normal(1, rng.uniform(0.02, 0.14), profile.shape)
        margins = [midrib + side * heading * width * radius / 2 * profile for side in (1j, -1j)]
        outline = np.concatenate([margins[0], margins[1][..., ::-1]], 2)
        exists = length[..., 0] > 0
        shadow = outline + self.sun * np.concatenate([height, height[..., ::-1]], 2)
        self._shadows.extend(_to_fixed_point(shadow[exists], 1))

        colour = leaf_bgr * rng.normal(1, 0.07, (len(positions), 1, 1))
        colour = colour * rng.normal(1, 0.025, (len(positions), 1, 3))
        yellowing = np.array([rng.uniform(-0.1, 0.2), 0.25, rng.uniform(0.2, 0.45)])
        colour = colour * (1 + (youth.clip(0, 1) - 0.5) * yellowing * rng.uniform(-0.2, 1.4))
        tilt = rng.normal(0, 0.3, exists.shape) + 1j * rng.normal(0, 0.3, exists.shape)
        fold, gloss = rng.uniform(0, 0.6), max(rng.uniform(-40, 70), 0)
        is_long = np.median((length * radius)[exists]) > _LONG_LEAF_PX
        for start, stop in _LONG_LEAF_SEGMENTS if is_long else ((0, len(_ALONG) - 1),):
            span, middle = slice(start, stop + 1), (start + stop) // 2
            slope = (height[..., stop] - height[..., start]) / (length * radius + 1)[..., 0]
            for side, margin in zip((1j, -1j), margins):
                gradient = tilt + heading[..., middle] * (slope * 1.5 + side * fold)
                facing = (gradient * np.conj(self.sun)).real / np.hypot(1, abs(gradient))
                light = 1 + facing * (0.15 + 0.5 * self.sunlight)
                light = light * rng.normal(1, 0.05, light.shape)
                lit = colour * light[..., None] + gloss * (facing[..., None] - 0.1).clip(0, 0.7)
                polygon = np.concatenate([midrib[..., span], margin[..., span][..., ::-1]], 2)
                self._add_facets(polygon[exists], height[..., middle][exists], lit[exists])
        if is_long and rng.random() < 0.5:
            offset = 1j * heading[..., :-2] * width * radius * 0.03
            vein = np.concatenate([midrib[..., :-2], (midrib[..., :-2] + offset)[..., ::-1]], 2)
            pale = colour + rng.uniform(8, 45)
            self._add_facets(vein[exists], height.max(2)[exists] + 0.01, pale[exists])

        points = np.where(exists[..., None], outline, positions[:, None, None])
        extent = [np.ptp(axis, axis=(1, 2)).clip(6) for axis in (points.real, points.imag)]
        return np.stack([positions.real, positions.imag, *extent], 1)

    def _add_facets(self, polygons: np.ndarray, heights: np.ndarray, colours: np.ndarray) -> None:
        bgr_height = np.c_[colours, (1 + 3 * heights).clip(1, 255)].tolist()
        self._facets += zip(heights.tolist(), _to_fixed_point(polygons, _SUPERSAMPLING), bgr_height)

    def render(self, ground: np.ndarray) -> np.ndarray:
        """Return `ground` with the shadows and leaves on it."""
        if not self._facets:
            return ground
        rng, side = self._rng, self.side_px
        shadow = np.zeros((side, side), np.uint8)
        for polygon in self._shadows:
            cv2.fillPoly(shadow, [polygon], 255, cv2.LINE_8, _SUBPIXEL_BITS)
        softness = rng.uniform(0.4, 1.2) if self.sunlight > 0.35 else rng.uniform(1.5, 4)
        darkening = cv2.GaussianBlur(shadow, (0, 0), softness) * np.float32(self.sunlight / 255)
        skylight = np.array([rng.uniform(0.8, 1), 0.97, 1], np.float32)
        ground = cv2.multiply(ground, 1 - darkening[..., None] * skylight, dtype=cv2.CV_8U)

        layer = np.zeros((side * _SUPERSAMPLING, side * _SUPERSAMPLING, 4), np.uint8)
        for _, polygon, bgr_height in sorted(self._facets, key=lambda facet: facet[0]):
            cv2.fillPoly(layer, [polygon], bgr_height, cv2.LINE_8, _SUBPIXEL_BITS)
        mask = cv2.compare(cv2.extractChannel(layer, 3), 0, cv2.CMP_GT)
        layer, mask = (cv2.resize(each, (side, side)) for each in (layer, mask))
        alpha, height = mask / np.float32(255), layer[..., 3].astype(np.float32)
        towards_sun = np.round(2.5 * np.array([self.sun.imag, self.sun.real])).astype(int)
        occluder = np.roll(cv2.blur(height, (2, 2)), tuple(towards_sun), (0, 1))
        occlusion = ((occluder * alpha - height) / (0.4 * occluder + 2)).clip(0, 1)
        texture = generate_noise(side, side, rng.uniform(1.2, 5), rng) * rng.uniform(0.01, 0.11)
        leaves = apply_gain(layer[..., :3], 1 + texture - occlusion * (0.25 + 0.6 * self.sunlight))
        return cv2.add(apply_gain(ground, 1 - alpha), leaves)


def _to_fixed_point(points: np.ndarray, scale: int) -> np.ndarray:
    """Convert complex image coordinates to OpenCV's, whose pixel centres are whole numbers."""
    xy = np.stack([points.real, points.imag], -1) * scale - 0.5
    return np.round(xy * 2**_SUBPIXEL_BITS).astype(np.int32)
