"""Assigns the user's application rates to the ground."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Sequence

import numpy as np
import shapely

from standcount.edge.errors import StandcountError
from standcount.edge.polygons import split_at_holes
from standcount.review.agronomy import spraying
from standcount.review.agronomy.grid import Grid
from standcount.review.agronomy.replanting import FILL_IN, select_regions
from standcount.review.agronomy.weed_pressure import measure_weed_pressure
from standcount.review.agronomy.zones import (
    REPLANT,
    REPLANT_CLASSES,
    WEED_CLASSES,
    Zones,
    extend_classes,
)
from standcount.review.analysis import Analysis, read_flown_boundary
from standcount.review.plane import Plane
from standcount.review.plant_map import OVERLAY_GRID_M, merge_coverage
from standcount.review.recommendation import build_recommendation
from standcount.review.settings import ReviewSettings
from standcount.review.shapes import extract_polygons
from standcount.review.units import HA_PER_ACRE, RATE_UNITS, VOLUME_UNITS, Rates, Units

UNSEEN = "unseen"
_SPOT_CLASSES = ("clean", "weeds")
_MIN_COVERAGE = 0.9  # a zone with less coverage gets at least the unseen rate
_SLIVER_M = 0.3  # ground this close to the coverage counts as seen
_MIN_SAMPLED_FRACTION = 0.5  # of the ground that samples span
_SKIPPED_STRIP_M = 10  # without a boundary, a narrower unseen strip is part of the field
_MIN_POLYGON_M2 = 1e-3
_RASTER_CELL_M, _MAX_RASTER_CELLS, _MAX_RASTER_ERROR = 0.5, 1_000_000, 0.003
_SAMPLED_CAUSE = "the ground between samples was not seen. Map the field."


@dataclass(frozen=True)
class Prescription:
    kind: str  # "spray" or "replant"
    unit: str
    names: tuple[str, ...]  # of the classes; the last is UNSEEN
    rates: tuple[float, ...]
    regions: tuple[shapely.Geometry, ...]  # one for each class; together they tile `outline`
    outline: shapely.Geometry  # the boundary, or else the ground that was flown
    plane: Plane
    settings: ReviewSettings
    weed_recall: float | None
    declined_m2: float = 0.0  # ground that only declined frames show

    @cached_property
    def polygons(self) -> tuple[np.ndarray, np.ndarray]:
        """The class indices and shapes to write, without holes, which some displays fill."""
        classes, shapes = [], []
        for index, region in enumerate(self.regions):
            for polygon in split_at_holes(region.simplify(0)):
                if polygon.area >= _MIN_POLYGON_M2:
                    classes.append(index)
                    shapes.append(polygon)
        return np.array(classes, int), np.array(shapes, object)

    @cached_property
    def areas_m2(self) -> np.ndarray:
        classes, shapes = self.polygons
        return np.bincount(classes, shapely.area(shapes), len(self.names))

    @cached_property
    def raster(self) -> tuple[Grid, np.ndarray]:
        """A grid and its rates, 0 outside `outline`, refined until its total is the polygons'."""
        cell_m = max(_RASTER_CELL_M, (self.outline.envelope.area / _MAX_RASTER_CELLS) ** 0.5)
        grid, expected = Grid.from_bounds(self.outline, cell_m), self.areas_m2 @ self.rates
        while True:
            rates = grid.burn_shapes(self.regions, self.rates)
            is_close = abs(rates.sum() * grid.cell_m**2 - expected) <= _MAX_RASTER_ERROR * expected
            if is_close or 4 * grid.size > _MAX_RASTER_CELLS:
                return grid, rates
            grid = grid.subdivide_cells(2)

    @property
    def mix_factor(self) -> float | None:
        """L/ha of spray mix per unit of rate, if that is known."""
        if self.kind != "spray":
            return None
        return spraying.compute_mix_factor(self.settings, self.unit, max(self.rates))

    @property
    def drone_unit(self) -> tuple[str, float] | None:
        """The unit of a spray drone's raster and its factor from `unit`; None for seed counts."""
        if self.mix_factor is not None:
            return "L/ha", self.mix_factor
        if self.unit.startswith("seeds"):
            return None
        unit = "L/ha" if self.unit in VOLUME_UNITS else "kg/ha"
        return unit, RATE_UNITS[self.unit].steps_per_unit / RATE_UNITS[unit].steps_per_unit

    @property
    def title(self) -> str:
        """The task name, within the 32 characters that a terminal shows."""
        if self.kind != "spray":
            return "Replant"
        recall = "unmeasured" if self.weed_recall is None else f"{self.weed_recall:.0%}"
        return f"Spray (weed recall {recall})"

    def to_dict(self) -> dict[str, Any]:
        areas, rates = self.areas_m2, np.array(self.rates, float)
        ha_per_unit, rate_ha = HA_PER_ACRE if "acre" in self.unit else 1, areas @ rates / 1e4
        result = {
            "title": self.title,
            "unit": self.unit,
            "unseen_rate": self.rates[-1],
            "classes": [
                {"class": name, "rate": rate, "area_m2": round(area, 1)}
                for name, rate, area in zip(self.names, self.rates, areas.tolist())
            ],
            "total": round(float(rate_ha / ha_per_unit), 4),
            "total_unit": self.unit.split("/")[0],
            "file": f"{self.kind}/{self.kind}.shp",
            "drone": self.drone_unit
            and {"unit": self.drone_unit[0], "total": round(rate_ha * self.drone_unit[1], 4)},
        }
        if self.kind == "spray":
            result["weed_recall"] = self.weed_recall
            result["declined_m2"] = round(self.declined_m2, 1)
            result.update(spraying.summarise_spraying(self.settings, self.unit, rates, areas))
        return result


def build_prescriptions(analysis: Analysis) -> tuple[list[Prescription], dict[str, str]]:
    """Return the requested maps, and the cause for each that the flight does not support."""
    spray, replant = analysis.settings.spray, analysis.settings.replant
    results = {
        "spray": spray and _build_spray(analysis, spray),
        "replant": replant and _build_replant(analysis, replant),
    }
    if analysis.zones is None and results["replant"] and not results["spray"]:
        raise _create_unmapped_error()
    withheld = {kind: result for kind, result in results.items() if isinstance(result, str)}
    return [result for result in results.values() if isinstance(result, Prescription)], withheld


def _create_unmapped_error() -> StandcountError:
    cause = "no ground was mapped, so there are no zones to give rates to"
    return StandcountError("prescription", cause, "Review without rates to see why.")


def _is_sparse(coverage: shapely.Geometry) -> bool:
    return bool(coverage.area < _MIN_SAMPLED_FRACTION * coverage.convex_hull.area)


def _build_spray(analysis: Analysis, requested: Rates) -> Prescription | str:
    field, zones, settings = analysis.field, analysis.zones, analysis.settings
    vegetation = spraying.collect_vegetation(analysis)
    if zones is None and not vegetation.declined_footprints:
        raise _create_unmapped_error()
    if not field.has_weed_class:
        classes = ", ".join(field.classes)
        cause = f"the model has no weed class (it counts {classes}), so every zone looks clean"
        raise StandcountError("spray map", cause, "Count with a model that detects weeds.")
    flown, boundary = field.coverage, analysis.boundary
    if vegetation.declined_footprints:
        flown = merge_coverage([flown, *vegetation.declined_footprints])
        if boundary is None and flown.area < 2 * field.coverage.area:
            # Beside a field that was mostly counted, green ground may be a verge or another crop.
            flown = _intersect_shapes(flown, field.coverage.convex_hull)
    if (analysis.samples or zones is None) and _is_sparse(flown):
        return _SAMPLED_CAUSE
    if settings.boundary and zones is None:
        unmapped = replace(analysis, field=replace(field, coverage=flown))
        boundary = extract_polygons(read_flown_boundary(unmapped, settings.boundary))
    outline = boundary or _build_outline(analysis, flown)
    pressure = measure_weed_pressure(field, vegetation, outline)
    classes_by_zone = None if zones is None else zones.weed_class
    names: tuple[str, ...] = WEED_CLASSES
    rates: tuple[float, ...]
    if len(requested.by_class) == 1:
        names, rates = _SPOT_CLASSES, (0.0, *requested.by_class)
        classes_by_zone = None if classes_by_zone is None else np.minimum(classes_by_zone, 0)
        patches = [spraying.find_spot_region(analysis, pressure, outline)]
    else:
        rates, patches = tuple(requested.by_class), spraying.find_class_regions(analysis, pressure)
    result = _assign_rates(analysis, "spray", requested, outline, names, rates, classes_by_zone)
    for index, patch in enumerate(patches, 1):
        result = _raise_class(result, index, patch)
    counted = analysis.flights.plant_map.coverage
    declined = _subtract_shape(_intersect_shapes(flown, outline), counted)
    return replace(result, declined_m2=declined.area if vegetation.declined_footprints else 0.0)


def _build_replant(analysis: Analysis, requested: Rates) -> Prescription | str:
    zones, plan, coverage = analysis.zones, analysis.replant_plan, analysis.field.coverage
    if zones is None:
        return "no ground could be counted."
    if zones.replant_class is None and plan is None:
        cause = "no replanting threshold is known for this crop"
        raise StandcountError("replant map", cause, "Give --replant-below.")
    if analysis.samples and _is_sparse(coverage):
        return _SAMPLED_CAUSE
    decision = build_recommendation(analysis, Units(False))["decision"]
    if decision not in ("replant", "thin", "patches"):
        return "the review gives no advice to replant."
    outline, (rate,) = analysis.boundary or _build_outline(analysis, coverage), requested.by_class
    width_m, classes = analysis.settings.planter_width_m, zones.replant_class
    if plan is not None:
        regions = plan.regions
    else:
        assert classes is not None
        if not width_m:
            rates = (0.0, 0.0, rate)
            return _assign_rates(
                analysis, "replant", requested, outline, REPLANT_CLASSES, rates, classes
            )
        score = np.where(classes < 0, np.nan, np.where(classes == REPLANT, 1.0, -1.0))
        full_rate = np.ones(len(score))
        regions = select_regions(
            zones, coverage, score, full_rate, analysis.row_bearing_deg, width_m
        )
    if not regions:
        return "no thin area is as large as a pass of the planter."
    is_filled = plan is not None and plan.method == FILL_IN
    names = ("keep", *(f"fill in {level:.0%}" if is_filled else "replant" for level in regions))
    seen_classes = np.where(np.isnan(zones.plants_per_ha), -1, 0)
    level_rates = (0.0, *(level * rate for level in regions))
    result = _assign_rates(
        analysis, "replant", requested, outline, names, level_rates, seen_classes
    )
    for index, region in enumerate(regions.values(), 1):
        result = _raise_class(result, index, region)
    return result


def _intersect_shapes(first: shapely.Geometry, second: shapely.Geometry) -> shapely.Geometry:
    return extract_polygons(first.intersection(second, grid_size=OVERLAY_GRID_M))


def _subtract_shape(first: shapely.Geometry, second: shapely.Geometry) -> shapely.Geometry:
    return extract_polygons(first.difference(second, grid_size=OVERLAY_GRID_M))


def _build_outline(analysis: Analysis, coverage: shapely.Geometry) -> shapely.Geometry:
    """Return `coverage` with its skipped strips and holes, less the ground that was not sown."""
    radius_m = _SKIPPED_STRIP_M / 2
    closed = coverage.buffer(radius_m, join_style="mitre").buffer(-radius_m, join_style="mitre")
    rings = shapely.get_exterior_ring(
        shapely.get_parts(closed.union(coverage, grid_size=OVERLAY_GRID_M))
    )
    outline = shapely.union_all(shapely.polygons(rings), grid_size=OVERLAY_GRID_M)
    for name, shape in analysis.ground_by_class.items():
        if name != "sown":
            outline = _subtract_shape(outline, shape)
    return extract_polygons(outline.simplify(0.001))


def _assign_rates(
    analysis: Analysis,
    kind: str,
    requested: Rates,
    outline: shapely.Geometry,
    names: Sequence[str],
    rates: Sequence[float],
    classes: np.ndarray | None,
) -> Prescription:
    """Give each zone the rate of its entry in `classes`, and the rest of `outline` UNSEEN."""
    regions, unseen = [shapely.MultiPolygon()] * len(names), outline
    if analysis.zones is not None and classes is not None:
        cells = _mask_unseen_zones(analysis, analysis.zones, outline, classes, rates, requested)
        trace_mask = analysis.zones.grid.trace_mask
        regions = [_intersect_shapes(trace_mask(cells == i), outline) for i in range(len(names))]
        unseen = _subtract_shape(outline, trace_mask(cells >= 0))
    return Prescription(
        kind,
        requested.unit,
        (*names, UNSEEN),
        (*rates, requested.unseen),
        (*regions, unseen),
        outline,
        analysis.field.plane,
        analysis.settings,
        analysis.flights.get_min_metric("weed_recall"),
    )


def _mask_unseen_zones(
    analysis: Analysis,
    zones: Zones,
    outline: shapely.Geometry,
    classes: np.ndarray,
    rates: Sequence[float],
    requested: Rates,
) -> np.ndarray:
    """Return `classes`, with -1 for each zone that gets the unseen rate."""
    grid = zones.grid
    field_m2 = zones.field_m2 if analysis.boundary else grid.measure_areas_m2(outline)
    seen = analysis.field.coverage.buffer(_SLIVER_M, join_style="mitre").intersection(outline)
    is_covered = grid.measure_areas_m2(seen) >= _MIN_COVERAGE * field_m2
    classes = extend_classes(grid, classes, is_covered)
    return np.where(is_covered | (np.array(rates)[classes] > requested.unseen), classes, -1)


def _raise_class(prescription: Prescription, index: int, patch: shapely.Geometry) -> Prescription:
    """Move the ground in `patch` to class `index`, from lower classes and from a lower UNSEEN."""
    regions, rates, patch = list(prescription.regions), prescription.rates, extract_polygons(patch)
    sources = [*range(index), *([-1] if rates[index] >= rates[-1] else [])]
    moved = [_intersect_shapes(regions[source], patch) for source in sources]
    for source in sources:
        regions[source] = _subtract_shape(regions[source], patch)
    merged = shapely.union_all([regions[index], *moved], grid_size=OVERLAY_GRID_M)
    regions[index] = extract_polygons(merged)
    return replace(prescription, regions=tuple(regions))
