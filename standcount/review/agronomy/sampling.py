"""Spot samples, and the sampling error of the density that they give."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely
from shapely import Geometry

from standcount.review.agronomy.grid import Grid
from standcount.review.shapes import count_labels, locate_points

_MAX_SAMPLE_WIDTH_M = 40.0  # wider regions are mapped fields, not photos or transects
_TRANSECT_BLOCKS = 20
_MIN_SAMPLES, _MAX_PHOTO_M2 = 5, 400
_MIN_REGULARITY = 1.4  # Clark and Evans' ratio: 1 for random positions, 2 for a square grid


@dataclass(frozen=True)
class Samples:
    xy: np.ndarray
    area_m2: np.ndarray
    crop_counts: np.ndarray
    weed_counts: np.ndarray
    field_m2: float
    density_factors: np.ndarray | float = 1.0  # from the counted to the corrected density

    @property
    def plants_per_ha(self) -> np.ndarray:
        return 1e4 * self.density_factors * self.crop_counts / self.area_m2

    def estimate_relative_error(self) -> tuple[float, float]:
        """Return the relative standard error of the density, and its degrees of freedom."""
        plants = self.crop_counts * self.density_factors
        count, total = len(self.xy), max(plants.sum(), 1)
        residual = plants - self.area_m2 * plants.sum() / self.area_m2.sum()
        variance, dof = residual.var(ddof=1), count - 1.0
        distance = np.hypot(*(self.xy[:, None] - self.xy).T) if 9 <= count <= 2000 else None
        if distance is not None:
            np.fill_diagonal(distance, np.inf)
            if distance.min(axis=1).mean() > _MIN_REGULARITY * 0.5 * np.sqrt(self.field_m2 / count):
                # A regular grid samples every broad patch, so use the local variance.
                neighbours = np.argpartition(distance, 3, axis=1)[:, :4]
                variance = np.mean((residual - residual[neighbours].mean(axis=1)) ** 2) / 1.25
                dof = 2 * dof / 3
        unsampled = max(0.0, 1 - self.area_m2.sum() / self.field_m2)
        return float(np.sqrt(count * variance * unsampled) / total), dof


def find_samples(
    xy: np.ndarray, is_weed: np.ndarray, coverage: Geometry, boundary: Geometry | None
) -> Samples | None:
    """Return the photos or transects in `coverage`, or None if it is a fully mapped area."""
    polygons = shapely.get_parts(coverage)
    areas = shapely.area(polygons)
    spanned_m2 = coverage.convex_hull.area
    field_m2 = (boundary or coverage.convex_hull).area
    if 2 * coverage.area / coverage.length > _MAX_SAMPLE_WIDTH_M or coverage.area > 0.9 * field_m2:
        return None
    if len(polygons) > 1 and areas.max() < 0.7 * coverage.area:
        if len(polygons) < _MIN_SAMPLES and areas.min() > _MAX_PHOTO_M2:
            return None  # a few separately mapped blocks
        sample = locate_points(xy, polygons)
        centres = shapely.get_coordinates(shapely.centroid(polygons))
    elif coverage.area <= 0.5 * spanned_m2:
        grid = Grid.from_bounds(coverage, np.sqrt(spanned_m2 / _TRANSECT_BLOCKS))
        sample, centres = grid.find_cells(xy), grid.get_centres(np.arange(grid.size))
        areas = grid.measure_areas_m2(coverage)
    else:
        return None
    valid = areas > 0
    crops, weeds = (count_labels(sample[mask], len(areas))[valid] for mask in (~is_weed, is_weed))
    return Samples(centres[valid], areas[valid], crops, weeds, field_m2)
