"""Weed density and green cover outside the crop, on a grid that is finer than the zones."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely
from scipy.ndimage import distance_transform_edt, gaussian_filter, label

from standcount.review.agronomy.grid import Grid
from standcount.review.green_cover import Vegetation
from standcount.review.plant_map import PlantMap

_CELL_M, _MAX_CELLS = 0.5, 4_000_000
_WEED_SIGMA_M, _GREEN_SIGMA_M = 1.0, 0.5
_CROP_GREEN_MARGIN = 1.25  # crop plants vary in how much of their box is green
_MIN_CROP_FRACTION, _MIN_SAMPLE_WEIGHT = 0.002, 0.01
_MIN_PEAK_RATIO = 1.5  # to the threshold; scattered weeds that cluster by chance stay under it


@dataclass(frozen=True)
class WeedPressure:
    grid: Grid
    weeds_per_m2: np.ndarray
    green_fraction: np.ndarray  # outside the crop; 0 where it was not measured

    def find_patches(self, weeds_per_m2: float, green_fraction: float) -> np.ndarray:
        """Return the cells that reach either threshold."""
        is_dense = self.weeds_per_m2 >= weeds_per_m2
        labels = label(is_dense.reshape(self.grid.rows, -1))[0].ravel()
        peaks = labels[self.weeds_per_m2 >= _MIN_PEAK_RATIO * weeds_per_m2]
        return np.isin(labels, peaks) | (self.green_fraction >= green_fraction)

    def dilate_mask(self, mask: np.ndarray, distance_m: float) -> np.ndarray:
        if not mask.any():
            return mask
        cells = distance_transform_edt(~mask.reshape(self.grid.rows, -1)).ravel()
        return cells <= np.ceil(distance_m / self.grid.cell_m)


def measure_weed_pressure(
    field: PlantMap, vegetation: Vegetation, outline: shapely.Geometry
) -> WeedPressure:
    """Measure the ground inside `outline`; a verge beside it does not count."""
    cell_m = max(_CELL_M, (outline.envelope.area / _MAX_CELLS) ** 0.5)
    grid = Grid.from_bounds(outline, cell_m)

    def smooth_cells(values: np.ndarray, sigma_m: float) -> np.ndarray:
        image = values.reshape(grid.rows, -1).astype(np.float32)
        return gaussian_filter(image, sigma_m / cell_m, mode="constant").ravel()

    def sum_points(xy: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(grid.find_cells(xy), weights, grid.size)

    seen = grid.burn_shapes([field.coverage], [1])
    weeds = smooth_cells(sum_points(field.plants.xy[field.weed_mask]), _WEED_SIGMA_M)
    seen_m2 = np.maximum(smooth_cells(seen, _WEED_SIGMA_M), 0.25) * cell_m**2

    shapely.prepare(outline)
    is_inside = shapely.intersects_xy(outline, vegetation.xy)
    is_counted = is_inside & ~np.isnan(vegetation.crop_fraction)
    is_declined = is_inside & ~is_counted & (seen[grid.find_cells(vegetation.xy)] == 0)

    def average_samples(mask: np.ndarray, values: np.ndarray, sigma_m: float) -> np.ndarray:
        xy = vegetation.xy[mask]
        total = smooth_cells(sum_points(xy, values[mask]), sigma_m)
        return total / np.maximum(smooth_cells(sum_points(xy), sigma_m), _MIN_SAMPLE_WEIGHT)

    green = average_samples(is_counted, vegetation.green_fraction, _GREEN_SIGMA_M)
    crop = average_samples(is_counted, vegetation.crop_fraction, _GREEN_SIGMA_M)
    crop_green = np.zeros(len(is_inside))
    if (has_crop := crop > _MIN_CROP_FRACTION).any():
        # Weeds can raise the median ratio, but a crop cannot be greener than its boxes are large.
        ratio = min(_CROP_GREEN_MARGIN * float(np.median(green[has_crop] / crop[has_crop])), 1)
        # A declined frame has no detections, so the typical crop of the others stands in.
        typical = np.median(crop[has_crop])
        crop_green = ratio * np.where(is_counted, vegetation.crop_fraction, typical)
    mask, excess = is_counted | is_declined, vegetation.green_fraction - crop_green
    # The wide kernel suppresses noise, and the narrow one keeps a dense patch from spreading.
    wide, narrow = (average_samples(mask, excess, _GREEN_SIGMA_M / n) for n in (1, 2))
    return WeedPressure(grid, weeds / seen_m2, np.minimum(wide, narrow).clip(0, 1))
