"""The measurements of a review, computed before any file is written."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from standcount.edge.crops import normalize_crop_name
from standcount.edge.errors import StandcountError
from standcount.review.agronomy import scale, stand
from standcount.review.agronomy.count_factor import estimate_count_factor
from standcount.review.agronomy.hand_counts import (
    DroneCounts,
    HandCounts,
    check_totals,
    read_hand_counts,
)
from standcount.review.agronomy.missing_rows import MissingRows, find_missing_rows
from standcount.review.agronomy.plots import measure_plots
from standcount.review.agronomy.replanting import (
    ReplantPlan,
    check_crop,
    find_yield_table,
    plan_replanting,
)
from standcount.review.agronomy.rows import FieldRows, find_field_rows
from standcount.review.agronomy.sampling import Samples, find_samples
from standcount.review.agronomy.scale import Scale, compute_density_factors
from standcount.review.agronomy.spacing import Spacing, measure_spacing
from standcount.review.agronomy.thresholds import Thresholds, find_thresholds, list_sown_crops
from standcount.review.agronomy.yield_tables import YieldTable
from standcount.review.agronomy.zones import Zones, measure_zones
from standcount.review.flights import Flights, has_rtk
from standcount.review.outlines import Outlines, read_boundary, read_outlines
from standcount.review.plant_map import OVERLAY_GRID_M, PlantMap
from standcount.review.plot_alignment import estimate_shift_m, has_bare_alleys
from standcount.review.settings import ReviewSettings
from standcount.review.shapes import extract_polygons, locate_points
from standcount.review.sown_ground import SownGround, find_sown_ground

_FALSE_POSITIVES_PER_OFF_ROW = 1.5  # misclassified weeds also occur within the rows
_MAX_MEASURED_AREA_ERROR = 0.02  # a larger error means that only the height gave the scale
_MAX_BIAS_FOR_SPACING = 0.15  # past this, too many gaps or doubles are the detector's
_MIN_FLOWN_RATIO = 0.25  # a field's seen fraction, relative to that of the main field


@dataclass
class Analysis:
    """An attribute is None if the flights or the settings lack the data to compute it."""

    settings: ReviewSettings
    flights: Flights
    field: PlantMap  # the plant map, clipped to the boundary or else to the sown ground
    boundary: shapely.Geometry | None = None
    ground: SownGround | None = None  # found from the rows, if there is no boundary
    plots: Outlines | None = None
    plot_shift_m: tuple[float, float] | None = None  # applied to fit the plants to `plots`
    plot: np.ndarray | None = None  # plot index of each plant in `field`, or -1
    plot_columns: dict[str, np.ndarray] | None = None
    rows: FieldRows | None = None
    scale: Scale | None = None
    spacing: Spacing | None = None
    missing_rows: MissingRows | None = None
    thresholds: Thresholds | None = None
    zones: Zones | None = None
    samples: Samples | None = None
    hand_counts: HandCounts | None = None
    stand: dict[str, Any] | None = None
    yield_table: YieldTable | None = None
    replant_plan: ReplantPlan | None = None
    invalid_names: tuple[str, ...] = ()  # features of the outline files without a valid geometry
    outline_warnings: tuple[str, ...] = ()
    neighbour_names: tuple[str, ...] = ()  # fields of the boundary file that were barely seen

    @property
    def crop(self) -> str | None:
        """The crop that the user named, for this review or else for every flight's count."""
        configs = (flight.header.config for flight in self.flights.by_name.values())
        crops = [config.get("detector", {}).get("crop") for config in configs]
        return self.settings.crop or (",".join(crops) if all(crops) else None)

    @property
    def ground_by_class(self) -> dict[str, shapely.Geometry]:
        """The parts of `ground` that are not empty: sown, bare, and each reason for exclusion."""
        if self.ground is None:
            return {}
        parts = {"sown": self.ground.sown, "bare": self.ground.ambiguous, **self.ground.excluded}
        return {name: shape for name, shape in parts.items() if not shape.is_empty}

    @property
    def may_be_offset(self) -> bool:
        """Whether ordinary GNSS placed the map, and the user gave no shift."""
        flights = self.flights.by_name.values()
        is_rough = any(f.header.source != "orthomosaic" and not has_rtk(f) for f in flights)
        return is_rough and not any(self.settings.shift_m)

    @property
    def row_bearing_deg(self) -> float | None:
        return self.rows.bearing_deg if self.rows else None

    @property
    def crop_plot(self) -> np.ndarray:
        """The plot index of each crop plant in `field`, or -1."""
        is_crop = ~self.field.weed_mask
        return np.full(is_crop.sum(), -1) if self.plot is None else self.plot[is_crop]


def analyse_flights(flights: Flights, settings: ReviewSettings) -> Analysis:
    analysis = Analysis(settings, flights, flights.plant_map)
    if flights.plant_map.area_m2 > 0 and not flights.plant_map.coverage.is_empty:
        _apply_outlines(analysis)
        _measure_rows(analysis)
    return estimate_densities(analysis)


def estimate_densities(analysis: Analysis) -> Analysis:
    """Complete `analysis`, whose field and rows are known, with the corrected densities."""
    settings, plant_map = analysis.settings, analysis.flights.plant_map
    if settings.hand_counts:
        row_spacing_m = analysis.rows.spacing_m if analysis.rows else settings.row_spacing_m
        counts = DroneCounts(
            plant_map, analysis.field, analysis.plots, row_spacing_m, analysis.scale
        )
        analysis.hand_counts = read_hand_counts(settings.hand_counts, counts)
        check_totals(settings.hand_counts, analysis.hand_counts)
    if plant_map.area_m2 > 0 and not plant_map.coverage.is_empty:
        _measure_densities(analysis, *_calibrate_estimate(analysis))
    return analysis


def _apply_outlines(analysis: Analysis) -> None:
    settings, plane = analysis.settings, analysis.field.plane
    plots: shapely.Geometry = shapely.MultiPolygon()
    if settings.plots:
        analysis.plots = read_outlines(settings.plots, plane, settings.name_column)
        _check_outlines(analysis, settings.plots, analysis.plots)
        shapes = analysis.plots.shapes
        plots = shapely.union_all(shapes[shapely.intersects(analysis.field.coverage, shapes)])
        _align_with_plots(analysis, plots)
    if settings.boundary:
        _apply_boundary(analysis, read_flown_boundary(analysis, settings.boundary))
    elif settings.plots and has_bare_alleys(plots, analysis.field):
        _apply_boundary(analysis, plots)
    else:
        _apply_sown_ground(analysis, plots)
    if analysis.plots is not None:
        analysis.plot = locate_points(analysis.field.plants.xy, analysis.plots.shapes)


def _align_with_plots(analysis: Analysis, plots: shapely.Geometry) -> None:
    if analysis.may_be_offset and (shift_m := estimate_shift_m(plots, analysis.field)):
        analysis.field = analysis.field.transform_positions(lambda xy: xy + shift_m)
        analysis.flights = replace(analysis.flights, plant_map=analysis.field)
        analysis.plot_shift_m = shift_m


def _apply_sown_ground(analysis: Analysis, plots: shapely.Geometry) -> None:
    """Clip the field to the ground that its rows show to be sown. `plots` count as sown."""
    ground = find_sown_ground(analysis.field, analysis.settings.row_spacing_m, analysis.crop)
    if ground is None:
        return

    def subtract_plots(shape: shapely.Geometry) -> shapely.Geometry:
        return extract_polygons(shape.difference(plots, grid_size=OVERLAY_GRID_M))

    seen = extract_polygons(plots.intersection(analysis.field.coverage, grid_size=OVERLAY_GRID_M))
    analysis.ground = SownGround(
        extract_polygons(ground.sown.union(seen, grid_size=OVERLAY_GRID_M)),
        subtract_plots(ground.ambiguous),
        {reason: subtract_plots(shape) for reason, shape in ground.excluded.items()},
    )
    analysis.field = analysis.field.clip_to(analysis.ground.sown)


def read_flown_boundary(analysis: Analysis, path: Path) -> shapely.Geometry:
    """Return the fields in `path` that the coverage of `analysis` shows to have been flown."""
    fields = read_boundary(path, analysis.field.plane, analysis.field.coverage)
    _check_outlines(analysis, path, fields)
    return _select_flown_fields(analysis, fields)


def _select_flown_fields(analysis: Analysis, fields: Outlines) -> shapely.Geometry:
    """Return the polygons of `fields` that were flown, without neighbours that the edge touches."""
    polygons, index = shapely.get_parts(fields.shapes, return_index=True)
    coverage, covered_m2 = analysis.field.coverage, np.zeros(len(polygons))
    touched = shapely.intersects(coverage, polygons)
    covered_m2[touched] = shapely.area(coverage.intersection(polygons[touched]))
    fractions = covered_m2 / shapely.area(polygons)
    is_flown = fractions >= _MIN_FLOWN_RATIO * fractions[covered_m2.argmax()]
    neighbours = np.setdiff1d(index[covered_m2 > 0], index[is_flown])
    analysis.neighbour_names = tuple(fields.names[neighbours])
    return shapely.union_all(polygons[is_flown])


def _apply_boundary(analysis: Analysis, boundary: shapely.Geometry) -> None:
    analysis.boundary = extract_polygons(boundary)
    analysis.field = analysis.field.clip_to(analysis.boundary)


def _check_outlines(analysis: Analysis, path: Path, outlines: Outlines) -> None:
    analysis.outline_warnings += tuple(outlines.warnings)
    analysis.invalid_names += tuple(f"{name} in {path.name}" for name in outlines.invalid_names)
    coverage, shapes = analysis.field.coverage, outlines.shapes
    if not (shapely.intersects(coverage, shapes) & ~shapely.touches(coverage, shapes)).any():
        distance_m = shapely.distance(coverage, shapes).min()
        cause = f"no outline overlaps the coverage; the nearest is {distance_m:,.0f} m away"
        remedy = "Check that the file is for this field, and that longitude comes before latitude."
        raise StandcountError(path, cause, remedy)


def _measure_rows(analysis: Analysis) -> None:
    settings, field, plot = analysis.settings, analysis.field, analysis.crop_plot
    sown_m = settings.row_spacing_m
    rows = find_field_rows(field.plants.xy[~field.weed_mask], field.coverage, plot, sown_m)
    if rows is None:
        return
    analysis.missing_rows = find_missing_rows(rows, field.coverage, plot)
    if sown_m:
        is_measured = stand.estimate_area_error(field.frames) <= _MAX_MEASURED_AREA_ERROR + 1e-9
        max_ratio = scale.MAX_RATIO_MEASURED if is_measured else scale.MAX_RATIO_UNMEASURED
        analysis.scale = scale.measure_scale(rows, field.coverage, sown_m, max_ratio)
        rows = analysis.scale.correct_rows(rows)
    analysis.rows, gap_m = rows, settings.gap_cm and settings.gap_cm / 100
    analysis.spacing = measure_spacing(rows, settings.seeding_rate_per_ha, gap_m)


def _calibrate_estimate(analysis: Analysis) -> tuple[stand.Corrections, stand.StandardErrors]:
    """Return the corrections from the row spacing and the hand counts, and the errors left."""
    area_factor = 1.0
    area_error = max(stand.estimate_area_error(analysis.field.frames), analysis.flights.area_error)
    if analysis.scale is not None:
        area_factor, area_error = analysis.scale.density_factor, scale.AREA_ERROR
    error, source = _estimate_detection_error(analysis)
    counts, count_factor = analysis.hand_counts, 1.0
    if counts and (
        factor := estimate_count_factor(counts.hand, counts.drone, error, counts.site_error)
    ):
        count_factor, error, source = factor.value, factor.error, stand.HAND_COUNTS
        area_error *= counts.area_error_fraction
    errors = stand.StandardErrors(error, source, area_error)
    return stand.Corrections(area_factor, count_factor), errors


def _estimate_detection_error(analysis: Analysis) -> tuple[float, str]:
    """Return the standard error of the count without hand counts, and its source."""
    error, source = stand.UNMEASURED_COUNT_ERROR, "an assumption"
    if (measured := analysis.flights.get_metrics("count_error")) is not None:
        error, source = max(measured), "the model's validation"
    frames = analysis.field.frames
    if any(frame.count_error is not None for frame in frames):
        error, source = stand.estimate_count_error(frames, error), "the flight's images"
    off_row = analysis.rows.off_row_fraction if analysis.rows else 0
    if _FALSE_POSITIVES_PER_OFF_ROW * off_row > error:
        error, source = _FALSE_POSITIVES_PER_OFF_ROW * off_row, "the plants that stand in no row"
    return error, source


def _measure_densities(
    analysis: Analysis, corrections: stand.Corrections, errors: stand.StandardErrors
) -> None:
    """Apply the same `corrections` to the zones, samples, plots and the whole stand."""
    settings, field, boundary = analysis.settings, analysis.field, analysis.boundary
    crops_xy, rate = field.plants.xy[~field.weed_mask], settings.seeding_rate_per_ha

    def compute_factors(xy: np.ndarray) -> np.ndarray:
        return corrections.hand_counts * compute_density_factors(analysis.scale, xy)

    if abs(1 / corrections.hand_counts - 1) > max(_MAX_BIAS_FOR_SPACING, 1.96 * errors.detection):
        analysis.spacing = None
    analysis.thresholds = find_thresholds(field, analysis.crop, settings)
    weights = compute_factors(crops_xy)
    zones = measure_zones(
        field, boundary, analysis.rows, analysis.thresholds, settings.zone_m, weights
    )
    analysis.zones = replace(zones, density_factor=corrections.row_spacing)
    # A road that was left out splits a mapped field, but does not make samples of it.
    samples = find_samples(field.plants.xy, field.weed_mask, field.coverage, boundary)
    if samples and analysis.ground is None:
        analysis.samples = replace(samples, density_factors=compute_factors(samples.xy))
    if (plots := analysis.plots) is not None:
        factors = compute_factors(shapely.get_coordinates(shapely.centroid(plots.shapes)))
        analysis.plot_columns = measure_plots(
            plots, analysis.crop_plot, field, analysis.spacing, rate, factors
        )
    analysis.stand = stand.estimate_stand(
        len(crops_xy), field.area_m2, analysis.samples, errors, rate, corrections
    )
    analysis.stand["with_bare_ground"] = _include_bare_ground(analysis, analysis.stand)
    _plan_replanting(analysis, analysis.zones, analysis.stand)


def _plan_replanting(analysis: Analysis, zones: Zones, estimate: dict[str, Any]) -> None:
    settings, field = analysis.settings, analysis.field
    crops = list(map(normalize_crop_name, list_sown_crops(field, analysis.crop)))
    analysis.yield_table = find_yield_table(crops, settings)
    if settings.replant_date is None or not estimate["plants_per_ha"]:
        return
    table = check_crop(crops, analysis.yield_table, settings)
    if analysis.samples is not None:  # no pass can be planned between samples
        settings = replace(settings, planter_width_m=None)
    error = estimate["interval_per_ha"][1] / estimate["plants_per_ha"] - 1
    analysis.replant_plan = plan_replanting(
        zones, field.coverage, analysis.row_bearing_deg, error, table, settings
    )


def _include_bare_ground(analysis: Analysis, sown: dict[str, Any]) -> dict[str, float] | None:
    """Return the stand `sown` with the ground that may be failed crop, or None if there is none."""
    if analysis.ground is None or analysis.ground.ambiguous.is_empty:
        return None
    field, extended = (
        analysis.field,
        analysis.flights.plant_map.clip_to(analysis.ground.possibly_sown),
    )
    area_ratio = extended.area_m2 / field.area_m2
    count_ratio = (~extended.weed_mask).sum() / max(sown["crop_plants"], 1)
    return {
        "plants_per_ha": round(sown["plants_per_ha"] * count_ratio / area_ratio),
        "area_m2": round(sown["area_m2"] * area_ratio, 2),
    }


def summarise_earlier_dates(analysis: Analysis) -> list[dict[str, Any]]:
    """Return the stand of each earlier date. The hand counts belong to the latest date only."""
    results = []
    for flights in analysis.flights.earlier:
        try:
            result = analyse_flights(flights, replace(analysis.settings, hand_counts=None)).stand
        except StandcountError:  # an earlier flight may lie outside the outlines
            result = None
        values = {key: (result or {}).get(key) for key in ("plants_per_ha", "area_m2")}
        results.append({"date": flights.date, "flights": list(flights.by_name), **values})
    return results
