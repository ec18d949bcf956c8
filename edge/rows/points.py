"""Weighted points for row fitting, from green pixels or from crop centres.

Positions do not depend on the image's size: `x` is in image widths right of the middle,
and `t` in image heights above the bottom edge.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

GRID_WIDTH, GRID_HEIGHT = 160, 48
GRID_X = (np.arange(GRID_WIDTH) + 0.5) / GRID_WIDTH - 0.5
GRID_T = 1 - (np.arange(GRID_HEIGHT) + 0.5) / GRID_HEIGHT
LEAF_THRESHOLD = 0.01  # upper bound of the leaf index for soil, straw and shade

_BRIGHTNESS_OFFSET = 40  # added to brightness, so that noise in deep shade has no colour
_EXCESS_RED, _EXCESS_BLUE, _LEAF_RED, _LEAF_BLUE = 0.55, 0.45, 0.9, 0.1  # channel weights
_KERNEL_WIDTH, _NOISE, _MIN_PEAK_FRACTION, _MIN_WEIGHT = 61, 0.004, 0.25, 0.3
_SOIL_AND_LEAF_PERCENTILES, _MASK_LEVEL = (40, 99.5), 0.3
_MAX_COMPONENTS, _MAX_PLANT_FRACTION = 400, 0.03  # the second is a fraction of the image
_MIN_CROP_PRIOR, _CROP_PRIOR_RANGE = 0.04, 0.65
_CELL_ASPECT, _TWO_STEP_RESIZE_RATIO = 0.6, 1.5


class Points(NamedTuple):
    x: np.ndarray
    t: np.ndarray
    weight: np.ndarray
    plant_id: np.ndarray  # points of one plant share an ID, and count once in a score

    def select(self, mask: np.ndarray) -> Points:
        return Points(*(values[mask] for values in self))


class Vegetation:
    """Two vegetation indices on a coarse grid: excess green and a stricter leaf index."""

    def __init__(self, bgr: np.ndarray, remap_table: np.ndarray | None = None) -> None:
        """`remap_table` is a cv2.remap table that undistorts the grid."""
        size = (2 * GRID_WIDTH, 4 * GRID_HEIGHT)
        if bgr.shape[1] > _TWO_STEP_RESIZE_RATIO * size[0]:  # INTER_AREA is slow at most ratios
            bgr = cv2.resize(bgr, (2 * size[0], 2 * size[1]))
        blue, green, red = (each.astype(np.float32) for each in cv2.split(cv2.resize(bgr, size)))
        brightness = blue + green + red + _BRIGHTNESS_OFFSET
        excess = (green - _EXCESS_RED * red - _EXCESS_BLUE * blue) / brightness
        self.greenness = cv2.resize(excess, (GRID_WIDTH, GRID_HEIGHT), interpolation=cv2.INTER_AREA)
        # Yellow straw has excess green too, but only a leaf is greener than it is red.
        leaf = (green - cv2.max(_LEAF_RED * red + _LEAF_BLUE * blue, blue)) / brightness
        self._fine_leaf = leaf
        self.leaf = cv2.dilate(leaf, np.ones((4, 2)), anchor=(0, 0))[::4, ::2]
        if remap_table is not None:
            self.leaf, self.greenness = (
                cv2.remap(grid, remap_table, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
                for grid in self.grids
            )

    @property
    def grids(self) -> tuple[np.ndarray, np.ndarray]:
        return self.leaf, self.greenness

    def find_points(self) -> Points:
        """Return cells greener than their horizontal background, which cancels light and soil."""
        background = cv2.blur(self.greenness, (_KERNEL_WIDTH, 1), borderType=cv2.BORDER_REFLECT)
        excess = np.maximum(self.greenness - background, 0)
        scale = np.sqrt(np.abs(cv2.blur((excess**2).mean(axis=1, keepdims=True), (1, 7))))
        scale = np.maximum(scale, _MIN_PEAK_FRACTION * cv2.blur(excess, (2, 2)).max()) + _NOISE
        weight = np.tanh(excess / (2 * scale))
        green = weight > _MIN_WEIGHT
        row, column = np.nonzero(green)
        return Points(GRID_X[column], GRID_T[row], weight[green], _label_plants(green, row))

    def find_components(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each connected component's centre, in image fractions, and crop probability.

        A crop emerges before weeds, so the probability rises with size at a given distance.
        """
        leaf = cv2.blur(self._fine_leaf, (2, 2))
        soil, foliage = np.percentile(leaf[::4, ::4], _SOIL_AND_LEAF_PERCENTILES)
        leaves = (leaf > max(0.0, soil + _MASK_LEVEL * (foliage - soil))).view(np.uint8)
        _, _, stats, centres = cv2.connectedComponentsWithStats(leaves)
        area, fractions = stats[1:, cv2.CC_STAT_AREA], (centres[1:] + 0.5) / leaf.shape[::-1]
        kept = np.argsort(-area, kind="stable")[: min(_MAX_COMPONENTS, (area > 2).sum())]
        # The ragged edge of turf or a hedge would be mistaken for a row.
        if not len(kept) or (area[fractions[:, 1] > 0.5] > _MAX_PLANT_FRACTION * leaf.size).any():
            return fractions[:0], np.empty(0)
        design, size = np.vander(fractions[kept, 1], 2), np.log(area[kept])
        size -= design @ np.linalg.lstsq(design, size, rcond=None)[0]
        rank = (np.argsort(np.argsort(size)) + 0.5) / len(size)
        return fractions[kept], _MIN_CROP_PRIOR + _CROP_PRIOR_RANGE * rank**4

    def filter_centres(self, x: np.ndarray, t: np.ndarray) -> Points:
        """Return the detected crop centres (`x`, `t`) that lie on a leaf."""
        on_leaf = sample_grid(cv2.dilate(self.leaf, np.ones((3, 3))), x, t) > 2 * LEAF_THRESHOLD
        kept = on_leaf & (np.abs(x) < 0.5) & (t >= 0) & (t < 1)
        return Points(x[kept], t[kept], np.ones(kept.sum()), np.arange(kept.sum()))


def sample_grid(grid: np.ndarray, x: np.ndarray, t: np.ndarray) -> np.ndarray:
    row = np.clip((1 - t) * GRID_HEIGHT, 0, GRID_HEIGHT - 1).astype(np.int64)
    return grid[row, np.clip((x + 0.5) * GRID_WIDTH, 0, GRID_WIDTH - 1).astype(np.int64)]


def _label_plants(green: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Label components of `green`, splitting long ones (touching plants) into square segments."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(green.astype(np.uint8))
    label = labels[green]
    top, area = stats[:, cv2.CC_STAT_TOP], stats[:, cv2.CC_STAT_AREA]
    height = np.maximum(stats[:, cv2.CC_STAT_HEIGHT], 1)
    segments = np.maximum(height // np.clip(_CELL_ASPECT * area / height, 3, 8), 1).astype(np.int64)
    first = np.cumsum(segments) - segments
    return first[label] + (row - top[label]) * segments[label] // height[label]
