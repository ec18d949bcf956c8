"""The yield of keeping and of replanting each zone, and the areas where replanting pays."""

from __future__ import annotations

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from scipy.ndimage import binary_opening

from standcount.edge.errors import StandcountError
from standcount.review.agronomy.swaths import Swaths
from standcount.review.agronomy.yield_tables import YIELD_TABLES, YieldTable, read_yield_table
from standcount.review.agronomy.zones import NO_CLASS, Zones, extend_classes
from standcount.review.plant_map import OVERLAY_GRID_M
from standcount.review.settings import ReviewSettings
from standcount.review.shapes import extract_polygons
from standcount.review.units import HA_PER_ACRE

REPLACE, FILL_IN = "replant", "fill in"
_MAX_FILL_IN_PER_HA = 66_000 / HA_PER_ACRE  # filling in a denser soybean stand adds no yield
_EXPONENTS = (1, 0.5, 0.25)  # under the table: the lower limit, the estimate and the upper limit
_RATE_STEPS = 4  # fill-in rates are multiples of a quarter of the full rate
_MIN_PASS_M, _PASS_STEP_M = 10, 1


@dataclass(frozen=True)
class ReplantPlan:
    """Each array has a value for every zone, or NaN. Yields are fractions of full yield."""

    method: str  # REPLACE or FILL_IN
    table: YieldTable
    keep_yield: np.ndarray
    replant_yield: np.ndarray
    gain_per_ha: np.ndarray  # (3, zones): the lower limit, the estimate and the upper limit
    is_outside_table: np.ndarray
    regions: dict[float, shapely.Geometry]  # by the fraction of the full seed rate
    seen_m2: np.ndarray
    selected_m2: np.ndarray  # inside `regions`

    @property
    def total_gain(self) -> np.ndarray:
        return np.nan_to_num(self.gain_per_ha) @ self.selected_m2 / 1e4

    def average_zones(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(values) @ self.seen_m2 / self.seen_m2.sum()

    def to_dict(self, expected_yield_per_ha: float) -> dict[str, Any]:
        keep, replant = self.average_zones(np.array([self.keep_yield, self.replant_yield])).tolist()
        low, gain, high = self.total_gain.round(2).tolist()
        field_low, field_gain, field_high = self.average_zones(self.gain_per_ha).round(2).tolist()
        return {
            "method": self.method,
            "table": self.table.source,
            "keep_yield_fraction": round(keep, 4),
            "replant_yield_fraction": round(replant, 4),
            "keep_yield_per_ha": round(keep * expected_yield_per_ha, 2),
            "replant_yield_per_ha": round(replant * expected_yield_per_ha, 2),
            "field_gain_per_ha": field_gain,
            "field_gain_interval_per_ha": [field_low, field_high],
            "area_m2": round(float(self.selected_m2.sum()), 1),
            "gain": gain,
            "gain_interval": [low, high],
            "outside_table_m2": round(float(self.seen_m2[self.is_outside_table].sum()), 1),
        }


def find_yield_table(crops: list[str], settings: ReviewSettings) -> YieldTable | None:
    if settings.yield_table:
        return read_yield_table(settings.yield_table)
    return YIELD_TABLES.get(crops[0]) if len(crops) == 1 else None


def plan_replanting(
    zones: Zones,
    coverage: shapely.Geometry,
    bearing_deg: float | None,
    relative_error: float,
    table: YieldTable,
    settings: ReviewSettings,
) -> ReplantPlan:
    """Return the plan of the method that gains most. `relative_error` is the stand's half-width."""
    sown, replanted = settings.sowing_date, settings.replant_date
    assert isinstance(sown, datetime.date) and isinstance(replanted, datetime.date)
    assert settings.expected_yield_per_ha and settings.price
    revenue_per_ha = settings.expected_yield_per_ha * settings.price
    own_cell = np.where(np.isnan(zones.plants_per_ha), NO_CLASS, np.arange(zones.grid.size))
    source_cell = extend_classes(zones.grid, own_cell, zones.covered_m2 > 0)
    density = np.append(zones.plants_per_ha, np.nan)[source_cell]
    densities = density * np.array([[max(1 - relative_error, 0)], [1], [1 + relative_error]])
    keep = np.array([table.estimate_yield(sown, *each) for each in zip(densities, _EXPONENTS)])
    best_per_ha = table.plants_per_ha[table.interpolate_row(replanted).argmax()]
    target_per_ha = min(best_per_ha, settings.seeding_rate_per_ha or np.inf)
    early, late = (table.estimate_yield(date, target_per_ha) for date in (sown, replanted))
    kept_fraction = np.minimum(densities / target_per_ha, 1)
    filled = np.maximum(keep, kept_fraction * early + (1 - kept_fraction) * late)
    options = {
        REPLACE: (settings.replant_cost_per_ha, late + 0 * keep, np.ones(len(density))),
        FILL_IN: (
            settings.fill_in_cost_per_ha,
            np.where(densities < _MAX_FILL_IN_PER_HA, filled, keep),
            1 - kept_fraction[1],
        ),
    }
    is_outside = (density < table.plants_per_ha[0]) | (density > table.plants_per_ha[-1])
    seen_m2 = np.where(np.isnan(density), 0, zones.covered_m2) / zones.density_factor
    plans = []
    for method, (cost_per_ha, replant, rate_fraction) in options.items():
        if cost_per_ha is None:
            continue
        gains = (replant - keep) * revenue_per_ha - cost_per_ha
        gains = np.array([gains.min(axis=0), gains[1], gains.max(axis=0)])
        width_m = settings.planter_width_m
        regions = select_regions(zones, coverage, gains[0], rate_fraction, bearing_deg, width_m)
        selected_m2 = sum(map(zones.grid.measure_areas_m2, regions.values()), 0 * seen_m2)
        arrays = keep[1], replant[1], gains, is_outside
        areas_m2 = seen_m2, selected_m2 / zones.density_factor
        plans.append(ReplantPlan(method, table, *arrays, regions, *areas_m2))
    return max(plans, key=lambda plan: (plan.total_gain[1], np.nanmean(plan.gain_per_ha[1])))


def select_regions(
    zones: Zones,
    coverage: shapely.Geometry,
    score: np.ndarray,
    rate_fraction: np.ndarray,
    bearing_deg: float | None,
    planter_width_m: float | None,
) -> dict[float, shapely.Geometry]:
    """Return the zones, or else planter passes, with a positive `score`, by rounded rate."""
    trace_mask, is_selected = zones.grid.trace_mask, score > 0
    if planter_width_m:
        swaths = Swaths.from_outline(coverage, bearing_deg, planter_width_m, _PASS_STEP_M)
        score, rate_fraction = (
            swaths.average_values(zones.grid, x) for x in (score, rate_fraction)
        )
        shortest_pass = np.ones((1, _MIN_PASS_M // _PASS_STEP_M))
        trace_mask, is_selected = swaths.trace_mask, binary_opening(score > 0, shortest_pass)
    levels = np.maximum(np.ceil(rate_fraction * _RATE_STEPS - 1e-6), 1) / _RATE_STEPS
    return {
        level: extract_polygons(
            trace_mask(is_selected & (levels == level)).intersection(
                coverage, grid_size=OVERLAY_GRID_M
            )
        )
        for level in np.unique(levels[is_selected]).tolist()
    }


def check_crop(crops: list[str], table: YieldTable | None, settings: ReviewSettings) -> YieldTable:
    """Return `table`, or raise StandcountError if `settings` cannot be applied to `crops`."""
    names = " and ".join(crops)
    if table is None:
        remedy = "Give --crop maize, --crop soybean or your own --yield-table."
        raise StandcountError("replant_date", f"no yield table is known for {names}", remedy)
    if settings.fill_in_cost_per_ha is not None and crops != ["soybean"]:
        cause = f"only soybean can be filled in, and the crop is {names}"
        raise StandcountError("fill_in_cost_per_ha", cause, "Omit --fill-in-cost, or give --crop.")
    return table
