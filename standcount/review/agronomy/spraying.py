"""The ground to spray, and the product, mix and tank loads that it takes."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np
import shapely

from standcount.review.agronomy.swaths import Swaths
from standcount.review.agronomy.weed_pressure import WeedPressure
from standcount.review.analysis import Analysis
from standcount.review.flights import has_rtk
from standcount.review.green_cover import Vegetation, sample_vegetation
from standcount.review.settings import MIX_UNITS, ReviewSettings
from standcount.review.units import RATE_UNITS

_SPOT_THRESHOLD_PER_M2, _GREEN_THRESHOLD = 1.0, 0.05
_BUFFER_RTK_M, _BUFFER_GNSS_M = 0.5, 2.0
_CLASS_STEP_PER_M2 = 1.0  # the four classes' step of 10%, at 10 crop plants/m²


def collect_vegetation(analysis: Analysis) -> Vegetation:
    """Return every flight's samples, moved as its plants were by merging and shifting."""
    plant_map, parts, first_frame = analysis.flights.plant_map, [], 0
    plants, frame_count = plant_map.plants, len(plant_map.frames)
    counts = np.bincount(plants.frame, minlength=frame_count)
    sums = np.column_stack([np.bincount(plants.frame, axis, frame_count) for axis in plants.xy.T])
    for name in dict.fromkeys(plant_map.frame_flights):
        flight = analysis.flights.by_name[name]
        offsets = [
            sums[index] / counts[index] - plant_map.plane.from_lat_lon(record.lat_lon).mean(axis=0)
            for index, record in enumerate(flight.records, first_frame)
            if counts[index] == len(record.counted) > 0
        ]
        offset = np.median(offsets or [analysis.settings.shift_m], axis=0)
        samples = sample_vegetation(flight, plant_map.plane)
        footprints = [
            shapely.Polygon(shapely.get_coordinates(footprint) + offset)
            for footprint in samples.declined_footprints
        ]
        parts.append(replace(samples, xy=samples.xy + offset, declined_footprints=footprints))
        first_frame += len(flight.records)
    return Vegetation.concatenate(parts)


def choose_buffer_m(analysis: Analysis) -> float:
    if analysis.settings.spray_buffer_m is not None:
        return analysis.settings.spray_buffer_m
    return _BUFFER_RTK_M if all(map(has_rtk, analysis.flights.by_name.values())) else _BUFFER_GNSS_M


def find_spot_region(
    analysis: Analysis, pressure: WeedPressure, outline: shapely.Geometry
) -> shapely.Geometry:
    """Return the patches with their buffer, widened to every section that touches them."""
    settings = analysis.settings
    patches = pressure.find_patches(
        settings.spot_threshold_per_m2 or _SPOT_THRESHOLD_PER_M2,
        settings.green_threshold or _GREEN_THRESHOLD,
    )
    mask = pressure.dilate_mask(patches, choose_buffer_m(analysis))
    if not settings.section_width_m:
        return pressure.grid.trace_mask(mask)
    swaths = Swaths.from_outline(
        outline, analysis.row_bearing_deg, settings.section_width_m, pressure.grid.cell_m
    )
    return swaths.trace_mask(swaths.average_values(pressure.grid, mask.astype(float)) > 0)


def find_class_regions(analysis: Analysis, pressure: WeedPressure) -> list[shapely.Geometry]:
    """Return, for weed classes 1 to 3, the ground that has at least that class for any crop."""
    green_step = analysis.settings.green_threshold or _GREEN_THRESHOLD
    masks = (
        pressure.find_patches(index * _CLASS_STEP_PER_M2, index * green_step) for index in (1, 2, 3)
    )
    buffer_m = choose_buffer_m(analysis)
    return [pressure.grid.trace_mask(pressure.dilate_mask(mask, buffer_m)) for mask in masks]


def compute_mix_factor(settings: ReviewSettings, unit: str, max_rate: float) -> float | None:
    """Return L/ha of mix per `unit` of rate, for one tank mix whose volume follows the rate."""
    if settings.water_l_per_ha:
        return settings.water_l_per_ha / max_rate if max_rate else 0.0
    if unit in MIX_UNITS:
        return RATE_UNITS[unit].steps_per_unit / RATE_UNITS["L/ha"].steps_per_unit
    return None


def summarise_spraying(
    settings: ReviewSettings, unit: str, rates: np.ndarray, areas_m2: np.ndarray
) -> dict[str, Any]:
    """Compare the map with spraying all of its ground at the highest rate."""
    rate_ha, blanket_rate_ha = rates @ areas_m2 / 1e4, rates.max() * areas_m2.sum() / 1e4
    factor = compute_mix_factor(settings, unit, rates.max())
    mix_l = None if factor is None else round(float(factor * rate_ha), 3)
    is_loaded = mix_l is not None and settings.tank_l
    return {
        "sprayed_m2": round(float(areas_m2[rates > 0].sum()), 1),
        "saving_fraction": round(float(1 - rate_ha / blanket_rate_ha), 4) if rates.any() else 0.0,
        "mix_l": mix_l,
        "tank_loads": math.ceil((mix_l or 0) / (settings.tank_l or 1)) if is_loaded else None,
    }
