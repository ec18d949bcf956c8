"""Density, weed pressure and replanting, cell by cell."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import shapely
from scipy.ndimage import distance_transform_edt

from standcount.edge.errors import StandcountError
from standcount.review.agronomy.grid import Grid
from standcount.review.agronomy.rows import FieldRows
from standcount.review.agronomy.thresholds import Thresholds
from standcount.review.plant_map import PlantMap

WEED_CLASSES = ("under 10%", "10-20%", "20-30%", "over 30%")
REPLANT_CLASSES = ("keep", "marginal", "replant")
REPLANT = REPLANT_CLASSES.index("replant")
NO_CLASS = -1
MAX_ZONES = 1_000_000
_MIN_ZONE_PLANTS = 100
_MAX_BARE_RATIO = 0.1
_MIN_COVERAGE = 0.25  # of a cell; a smaller area has too few plants to classify


@dataclass(frozen=True)
class Zones:
    """Each array has a value for every cell of the grid."""

    grid: Grid
    covered_m2: np.ndarray
    field_m2: np.ndarray  # inside the boundary; the whole cell if there is none
    crop_counts: np.ndarray
    weed_counts: np.ndarray
    plants_per_ha: np.ndarray  # corrected; NaN where the coverage is too small
    weed_class: np.ndarray | None  # None for a model with no weed class
    replant_class: np.ndarray | None  # None for a crop with no thresholds
    density_factor: float = 1.0  # mapped area over true area

    @property
    def valid_cells(self) -> np.ndarray:
        return np.flatnonzero(~np.isnan(self.plants_per_ha))

    @property
    def bare_mask(self) -> np.ndarray:
        """True for cells whose density is near zero relative to a typical sown cell."""
        typical = np.quantile(self.plants_per_ha[self.valid_cells], 0.9)
        return self.plants_per_ha < _MAX_BARE_RATIO * typical

    def sum_class_areas(self, classes: np.ndarray, names: tuple[str, ...]) -> dict[str, float]:
        return {
            name: round(float(self.covered_m2[classes == index].sum()) / self.density_factor, 1)
            for index, name in enumerate(names)
        }


def _choose_side_m(plant_map: PlantMap) -> float:
    """Return a zone side that contains _MIN_ZONE_PLANTS, or a larger one for a large field."""
    if plant_map.area_m2 >= 2000:
        return 10 if plant_map.area_m2 >= 50_000 else 5
    per_m2 = (~plant_map.weed_mask).sum() / plant_map.area_m2
    return next((side for side in (2, 3, 4) if side**2 * per_m2 >= _MIN_ZONE_PLANTS), 5)


def build_zone_grid(field: shapely.Geometry, plant_map: PlantMap, cell_m: float | None) -> Grid:
    grid = Grid.from_bounds(field, cell_m or _choose_side_m(plant_map))
    while cell_m is None and grid.size > MAX_ZONES:
        grid = Grid.from_bounds(field, 2 * grid.cell_m)
    if grid.size > MAX_ZONES:
        cause = f"the grid has {grid.size:,} zones, past the limit of {MAX_ZONES:,}"
        raise StandcountError(f"zones of {cell_m:g} m", cause, "Give a larger --zone.")
    return grid


def measure_zones(
    plant_map: PlantMap,
    boundary: shapely.Geometry | None,
    rows: FieldRows | None,
    thresholds: Thresholds | None,
    cell_m: float | None,
    weights: np.ndarray,
) -> Zones:
    """Measure each cell. `weights` is each crop plant's contribution to the corrected density."""
    grid = build_zone_grid(boundary or plant_map.coverage, plant_map, cell_m)
    covered_m2 = grid.measure_areas_m2(plant_map.coverage)
    field_m2 = grid.measure_areas_m2(boundary) if boundary else np.full(grid.size, grid.cell_m**2)
    valid = covered_m2 >= _MIN_COVERAGE * min(grid.cell_m**2, covered_m2.max())
    per_ha = 1e4 / np.where(valid, covered_m2, np.nan)
    cell, is_weed = grid.find_cells(plant_map.plants.xy), plant_map.weed_mask
    crops = np.bincount(cell[~is_weed], minlength=grid.size)
    weeds = np.bincount(cell[is_weed], minlength=grid.size)
    spread = cell[~is_weed]
    if rows is not None:
        spread = grid.find_cells(_spread_across_rows(rows, plant_map.coverage))
    replant, has_weed_class = None, plant_map.has_weed_class
    if thresholds is not None:
        class_id = plant_map.plants.class_id[~is_weed]
        below, above = (
            np.bincount(spread, weights / limit[class_id], grid.size) * per_ha
            for limit in (thresholds.replant_below, thresholds.keep_above)
        )
        replant = np.where(valid, (below < 1).astype(int) + (above < 1), NO_CLASS)
    weed = np.where(valid, classify_weeds(weeds, crops), NO_CLASS) if has_weed_class else None
    density = np.bincount(spread, weights, grid.size) * per_ha
    weed, replant = (
        None if classes is None else extend_classes(grid, classes, covered_m2 > 0)
        for classes in (weed, replant)
    )
    return Zones(grid, covered_m2, field_m2, crops, weeds, density, weed, replant)


def extend_classes(grid: Grid, classes: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Give each cell of `mask` that has NO_CLASS the class of an adjacent cell, if one has any."""
    missing = (classes == NO_CLASS).reshape(grid.rows, grid.columns)
    if missing.all():
        return classes
    distance, (row, column) = distance_transform_edt(missing, return_indices=True)
    nearest = classes[(row * grid.columns + column).ravel()]
    return np.where(mask & (distance.ravel() < 1.5), nearest, classes)


def classify_weeds(weeds: np.ndarray, crops: np.ndarray) -> np.ndarray:
    """Return indices into WEED_CLASSES. Weeds without crop plants are in the highest class."""
    exceeded = [10 * weeds >= crops, 10 * weeds >= 2 * crops, 10 * weeds > 3 * crops]
    return (weeds > 0) * np.sum(exceeded, axis=0)


def _spread_across_rows(rows: FieldRows, coverage: shapely.Geometry) -> np.ndarray:
    """Spread plants over the row width, so that rows do not alias with the zone grid."""
    order = np.arange(len(rows.xy))
    order[rows.steps[:, 0]] = np.arange(len(rows.steps))  # in order along each row
    offset = (order * 0.6180339887) % 1 - 0.5
    spread = rows.xy + offset[:, None] * rows.across_m
    return np.where(shapely.intersects_xy(coverage, spread)[:, None], spread, rows.xy)
