"""Colour tests that reject stripes other than crop rows: furrows, straw, mown lawn and verges."""

from __future__ import annotations

import numpy as np

from standcount.edge.rows.fitting import FittedRows
from standcount.edge.rows.points import GRID_T, LEAF_THRESHOLD, Points, Vegetation, sample_grid

_MAX_SOIL_GREENNESS, _COLOUR_CAST_FRACTION = 0.05, 0.7
_MAX_SHADE_LEAF_INDEX, _MAX_SHADE_GREEN_RATIO = 0.045, 0.55
_MIN_ROW_COVER, _MIN_MEAN_COVER = 0.05, 0.1
_MIN_OUTER_CONTRAST, _BROAD_FLANK, _NARROW_FLANK = 0.33, 0.42, 0.7  # of a row's own contrast
# Across the corridor, whose rows are at 0 and 1: its midline, then outwards on each side.
_PROFILE_POSITIONS = np.array([0.5, 0.2, 0, -0.35, -0.5, -1, 0.8, 1, 1.35, 1.5, 2])
_SAMPLE_OFFSETS = np.array([[-0.1], [0], [0.1]])


def has_crop_colour(vegetation: Vegetation, points: Points, rows: FittedRows, left: int) -> bool:
    """Return whether `points`, on rows `left` and `left + 1`, are leaves with soil beside them."""
    t = GRID_T[rows.top > GRID_T]
    edge, width = rows.get_x(left, t) + rows.get_bend_x(t), rows.get_width(left, t)
    leaf, green = (sample_grid(grid, points.x, points.t) for grid in vegetation.grids)
    soil_leaf, soil_green = (
        np.sort(sample_grid(grid, edge + width / 2, t))[len(t) // 4] for grid in vegetation.grids
    )
    leaf_gain, green_gain = leaf.mean() - soil_leaf, green.mean() - soil_green
    side = 2 * points.x > rows.get_x(left, points.t) + rows.get_x(left + 1, points.t)
    fractions = np.bincount(side, leaf > LEAF_THRESHOLD, 2) / np.bincount(side, minlength=2).clip(1)
    is_sparse = fractions.min() < _MIN_ROW_COVER or fractions.mean() < _MIN_MEAN_COVER
    if is_sparse or min(green.mean(), leaf_gain) < LEAF_THRESHOLD:
        return False
    profiles = _get_profile(vegetation.greenness, edge, width, t)
    flanks, peaks = profiles[:, :2].sum(axis=0)
    is_broad = flanks > _BROAD_FLANK * peaks
    # Shade, like a leaf, is less red than sunlit soil, but is hardly greener.
    is_shade = green_gain < _MAX_SHADE_GREEN_RATIO * leaf_gain
    is_shade |= is_broad and green.mean() < 2 * LEAF_THRESHOLD
    # A colour cast can make the soil between thin rows greenish; broad stripes there are turf.
    limit = green_gain + (0 if is_broad else _COLOUR_CAST_FRACTION * _MAX_SOIL_GREENNESS)
    is_turf = soil_green > max(_MAX_SOIL_GREENNESS, limit)
    is_shade &= leaf.mean() < _MAX_SHADE_LEAF_INDEX
    return not (is_shade or is_turf) and _has_soil_outside(profiles)


def _get_profile(
    grid: np.ndarray, edge: np.ndarray, width: np.ndarray, t: np.ndarray
) -> np.ndarray:
    """Return each side's profile of `grid`, relative to the midline; NaN outside the image."""
    x = edge + (_PROFILE_POSITIONS[:, None, None] + _SAMPLE_OFFSETS) * width
    visible = np.abs(x) < 0.5
    total, count = (sample_grid(grid, x, t) * visible).sum(axis=(1, 2)), visible.sum(axis=(1, 2))
    mean = total / np.where(count > visible[0].size / 4, count, np.nan)
    return (mean[1:] - mean[0]).reshape(2, -1)


def _has_soil_outside(profiles: np.ndarray) -> bool:
    """One side may be a grass margin, if the other has a narrow row with a second row beyond it."""
    flank, row, near, far, next_row = profiles.T
    outside, contrast = np.fmin(near, far), _MIN_OUTER_CONTRAST * row
    has_soil = ~(row - outside < contrast)
    has_next_row = (next_row - outside > contrast) & (contrast > 0) & (flank < _NARROW_FLANK * row)
    return bool(has_soil.all() or (has_soil & has_next_row).any())
