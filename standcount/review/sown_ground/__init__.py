"""Finds the sown ground of a flight that has no boundary, from the rows of its crop."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from standcount.edge.crops import normalize_crop_name, parse_crop_names
from standcount.review.agronomy.sampling import find_samples
from standcount.review.plant_map import OVERLAY_GRID_M, PlantMap
from standcount.review.shapes import extract_polygons
from standcount.review.sown_ground.other_crop import find_other_crop
from standcount.review.sown_ground.raster import Raster
from standcount.review.sown_ground.row_plants import RowPlants, find_row_plants
from standcount.review.sown_ground.rowless import Evidence, classify_bare_ground, find_verges

__all__ = ["SownGround", "find_sown_ground"]

_MIN_ROW_FRACTION = 0.3  # of the crop plants; with fewer, the rows do not describe the field
_CELLS_PER_SPACING = 6
_MIN_GAP_RADIUS_M = 1.0  # narrower gaps are skips, missing rows and alleys
_MIN_CLUSTER_PLANTS = 20
_SURVIVOR_WINDOW_M, _MIN_SURVIVORS, _MIN_ALIGNED_FRACTION = 5.0, 5, 0.7
_MIN_AMBIGUOUS_FRACTION = 0.02  # less cannot change the stand much, and counts against it


@dataclass(frozen=True)
class SownGround:
    """A partition of the coverage, in metres on the plant map's plane."""

    sown: shapely.Geometry  # includes the ground where the crop evidently failed
    ambiguous: shapely.Geometry  # bare ground that either failed or was never sown
    excluded: dict[str, shapely.Geometry]  # by reason: "vegetation", "road" or "other crop"

    @property
    def possibly_sown(self) -> shapely.Geometry:
        return extract_polygons(self.sown.union(self.ambiguous, grid_size=OVERLAY_GRID_M))

    def to_dict(self) -> dict[str, Any]:
        return {
            "sown_m2": round(self.sown.area, 1),
            "ambiguous_m2": round(self.ambiguous.area, 1),
            "excluded_m2": {name: round(shape.area, 1) for name, shape in self.excluded.items()},
        }


def find_sown_ground(
    plant_map: PlantMap, row_spacing_m: float | None = None, crop: str | None = None
) -> SownGround | None:
    """Return None if all the coverage counts: it is sown, has no rows, or is spot samples.

    `crop` is the value of `--crop`. It selects the main crop; several names keep every crop.
    """
    coverage, is_weed, xy = plant_map.coverage, plant_map.weed_mask, plant_map.plants.xy
    if is_weed.all() or find_samples(xy, is_weed, coverage, None) is not None:
        return None
    plants = find_row_plants(xy[~is_weed], row_spacing_m)
    if plants.in_row.mean() < _MIN_ROW_FRACTION:
        return None
    raster = Raster(coverage, float(np.nanmedian(plants.spacing_m)) / _CELLS_PER_SPACING)
    cells = raster.find_cells(xy[~is_weed])
    evidence = _collect_evidence(raster, plant_map, plants, cells)
    if not evidence.row_mask.any():
        return None
    other_crop = np.zeros_like(raster.covered)
    names = parse_crop_names(crop or "", plant_map.classes)
    if len(names) < 2:
        class_ids = (
            n for n, name in enumerate(plant_map.classes) if [normalize_crop_name(name)] == names
        )
        columns = cells, plant_map.plants.class_id[~is_weed], plants.spacing_m
        row_cells, class_id, spacing_m = (column[plants.in_row] for column in columns)
        other_crop = find_other_crop(
            raster, evidence.row_mask, row_cells, class_id, spacing_m, next(class_ids, None)
        )
    verges = find_verges(raster, evidence)
    bare = raster.covered & ~evidence.row_mask & ~verges
    if other_crop.any():
        other_crop |= bare & ~raster.select_adjacent(bare, evidence.row_mask & ~other_crop)
    roads, ambiguous = classify_bare_ground(raster, evidence, bare & ~other_crop)
    if ambiguous.sum() < _MIN_AMBIGUOUS_FRACTION * (evidence.row_mask & ~other_crop).sum():
        ambiguous[:] = False
    masks = {"vegetation": verges, "road": roads, "other crop": other_crop, "ambiguous": ambiguous}
    return _partition_coverage(raster, coverage, masks)


def _collect_evidence(
    raster: Raster, plant_map: PlantMap, plants: RowPlants, cells: np.ndarray
) -> Evidence:
    in_row, (green_xy, green) = plants.in_row, np.split(plant_map.green_cover, [2], axis=1)
    green_cells = raster.find_cells(green_xy)
    directions = raster.convert_directions(plants.direction_rad[in_row]) ** 2
    cosines, sines = (
        raster.sum_cells(cells[in_row], part) for part in (directions.real, directions.imag)
    )
    return Evidence(
        _find_row_ground(raster, plants, cells),
        raster.sum_cells(cells[in_row]),
        cosines + 1j * sines,
        raster.sum_cells(cells[~in_row & ~plants.is_aligned]),
        raster.sum_cells(raster.find_cells(plant_map.plants.xy[plant_map.weed_mask])),
        raster.sum_cells(green_cells),
        raster.sum_cells(green_cells, green[:, 0]),
    )


def _find_row_ground(raster: Raster, plants: RowPlants, cells: np.ndarray) -> np.ndarray:
    """Return the ground within half a spacing of the rows, with narrow gaps closed."""
    counts, margins = raster.sum_cells(cells[plants.in_row]), np.zeros_like(raster.covered)
    # Grass can pass the row test by chance, but not with many plants together.
    for window, region in raster.find_regions(
        raster.measure_distances_m(counts > 0) < _MIN_GAP_RADIUS_M
    ):
        if counts[window][region].sum() < _MIN_CLUSTER_PLANTS:
            counts[window][region] = 0
    is_kept = plants.in_row & (counts.ravel()[cells] > 0)
    spacing_m = np.round(plants.spacing_m, 1)
    for value in np.unique(spacing_m[is_kept]):
        members = is_kept & (spacing_m == value)
        distances_m = raster.measure_distances_m(raster.sum_cells(cells[members]) > 0)
        margins |= distances_m <= np.median(plants.spacing_m[members]) / 2 + raster.cell_m / 4
    mask = raster.close_mask(margins, _MIN_GAP_RADIUS_M)
    # Survivors that line up show that the ground around them was sown.
    is_outside = ~mask.ravel()[cells]
    is_survivor = is_outside & (plants.is_aligned | plants.in_row)
    survivors, totals = (
        raster.count_neighbours(cells, selection, _SURVIVOR_WINDOW_M)
        for selection in (is_survivor, is_outside)
    )
    is_survivor &= (survivors >= _MIN_SURVIVORS) & (survivors >= _MIN_ALIGNED_FRACTION * totals)
    if is_survivor.any():
        distances_m = raster.measure_distances_m(raster.sum_cells(cells[is_survivor]) > 0)
        closed = raster.close_mask(mask | (distances_m == 0), _SURVIVOR_WINDOW_M / 2)
        mask |= closed & (distances_m < _SURVIVOR_WINDOW_M / 2)
    return mask


def _partition_coverage(
    raster: Raster, coverage: shapely.Geometry, masks: dict[str, np.ndarray]
) -> SownGround | None:
    sown, shapes = coverage, {}
    for name, mask in masks.items():
        if mask.any():
            outline = raster.trace_mask(mask)
            shapes[name] = extract_polygons(sown.intersection(outline, grid_size=OVERLAY_GRID_M))
            sown = extract_polygons(sown.difference(outline, grid_size=OVERLAY_GRID_M))
    if not shapes:
        return None
    return SownGround(sown, shapes.pop("ambiguous", shapely.MultiPolygon()), shapes)
