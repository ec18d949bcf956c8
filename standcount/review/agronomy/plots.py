"""Counts for each of the user's plots or fields."""

from __future__ import annotations

import numpy as np
import shapely

from standcount.review.agronomy.spacing import Spacing
from standcount.review.outlines import Outlines
from standcount.review.plant_map import PlantMap
from standcount.review.shapes import count_labels, find_members


def measure_plots(
    plots: Outlines,
    plot: np.ndarray,
    plant_map: PlantMap,
    spacing: Spacing | None,
    seeding_rate_per_ha: float | None,
    density_factors: np.ndarray,
) -> dict[str, np.ndarray]:
    """Return one value per plot, NaN without coverage.

    `plot` is each crop plant's plot index; `density_factors` corrects each plot's density.
    """
    count, is_weed, coverage = len(plots.shapes), plant_map.weed_mask, plant_map.coverage
    area_m2 = shapely.area(plots.shapes)
    covered_m2 = area_m2.copy()
    is_partial = ~shapely.covers(coverage, plots.shapes)
    covered_m2[is_partial] = shapely.area(coverage.intersection(plots.shapes[is_partial]))
    known = np.where(covered_m2 > 0, 1, np.nan)
    # Outlines may overlap, as a field and its plots do; each counts every plant inside it.
    inside = [is_weed[members] for members in find_members(plant_map.plants.xy, plots.shapes)]
    crops, weeds = np.transpose([((~weed).sum(), weed.sum()) for weed in inside]) * known
    raw_per_ha = 1e4 * crops / (covered_m2 * known)
    per_ha = raw_per_ha * density_factors
    columns = {
        "plot": plots.names,
        "area_m2": area_m2.round(2),
        "seen_share": (covered_m2 / area_m2).round(3),
        "crop_plants": crops,
        "plants_per_ha": per_ha.round(),
    }
    if (density_factors != 1).any():
        columns["raw_plants_per_ha"] = raw_per_ha.round()
    if seeding_rate_per_ha:
        columns["emergence"] = (per_ha / seeding_rate_per_ha).round(4)
    if plant_map.has_weed_class:
        columns["weeds"] = weeds
    if spacing is not None:
        # Rows belong to the smallest enclosing outline, so a larger outline gets NaN.
        complete = np.where(count_labels(plot, count) >= 0.99 * crops, 1, np.nan)
        for name, values in spacing.measure_groups(plot, count).items():
            columns[name] = values * complete
    return columns
