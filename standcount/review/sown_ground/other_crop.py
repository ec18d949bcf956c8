"""Finds a neighbouring crop: another class or row spacing, beyond a straight border."""

from __future__ import annotations

import numpy as np

from standcount.review.sown_ground.raster import Raster

_WINDOW_M = 3.0
_MIN_SPACING_RATIO, _MIN_DENSITY_RATIO = 1.2, 1.5
_MIN_AREA_M2, _MIN_NAMED_FRACTION = 20.0, 0.1
_MAX_HULL_OVERLAP = 0.15  # more means a patch, or strips of an intercrop


def find_other_crop(
    raster: Raster,
    row_mask: np.ndarray,
    cells: np.ndarray,
    class_id: np.ndarray,
    spacing_m: np.ndarray,
    named_class_id: int | None,
) -> np.ndarray:
    """Return the part of `row_mask` that has another crop. Other arrays have a value per plant.

    The main crop is that of `named_class_id`, or else the one with the most ground.
    """
    no_cells = np.zeros_like(row_mask)
    plant_counts = raster.count_neighbours(cells, np.ones(len(cells), bool), _WINDOW_M)
    weights = 1 / plant_counts  # proportional to the ground of each plant
    class_areas = np.bincount(class_id, weights, (named_class_id or 0) + 1) / weights.sum()
    main_id = class_areas.argmax()
    if named_class_id is not None and class_areas[named_class_id] > _MIN_NAMED_FRACTION:
        main_id = named_class_id
    is_main_class = class_id == main_id
    spacings, index = np.unique(spacing_m[is_main_class], return_inverse=True)
    cumulative = np.bincount(index, weights[is_main_class]).cumsum()
    main_spacing_m = spacings[np.searchsorted(cumulative, cumulative[-1] / 2)]
    has_other_spacing = _is_ratio_beyond(spacing_m / main_spacing_m, _MIN_SPACING_RATIO)
    differs = has_other_spacing | ~is_main_class
    is_majority = raster.count_neighbours(cells, differs, _WINDOW_M) > plant_counts / 2
    # At the border the denser crop is the majority on both sides, so each extends by a window.
    is_other = differs & (raster.count_neighbours(cells, differs & is_majority, _WINDOW_M) > 0)
    is_main = ~differs & (raster.count_neighbours(cells, ~differs & ~is_majority, _WINDOW_M) > 0)
    if not (is_other.any() and is_main.any()):
        return no_cells
    to_other, to_main = (
        raster.measure_distances_m(raster.sum_cells(cells[selection]) > 0)
        for selection in (is_other, is_main)
    )
    nearer_other = raster.covered & (to_other < to_main)
    other = raster.open_mask(nearer_other, _WINDOW_M / 2) & row_mask
    main = raster.open_mask(row_mask & ~other, _WINDOW_M / 2)
    if min(raster.measure_area_m2(mask) for mask in (other, main)) < _MIN_AREA_M2:
        return no_cells
    if (
        raster.fill_hull(row_mask & (to_main < to_other))[nearer_other & row_mask].mean()
        > _MAX_HULL_OVERLAP
    ):
        return no_cells
    # A class alone may be a misclassification, so the sowing must differ too.
    inside = other.ravel()[cells]
    density_ratio = inside.sum() / other.sum() * main.sum() / max(main.ravel()[cells].sum(), 1)
    has_other_density = _is_ratio_beyond(density_ratio, _MIN_DENSITY_RATIO)
    return other if has_other_spacing[inside].mean() > 0.5 or has_other_density else no_cells


def _is_ratio_beyond(ratio: np.ndarray, limit: float) -> np.ndarray:
    return (ratio > limit) | (ratio < 1 / limit)
