"""Post-flight bundle adjustment of frame poses. The counted plants and the input are unchanged."""

from __future__ import annotations

import logging
from dataclasses import fields, replace
from typing import Iterable

import numpy as np

from standcount.edge.mapping.placement import Placement
from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.mapping.view import View
from standcount.edge.records import FlightHeader, FrameRecord
from standcount.review.refinement.adjustment import Adjustment, AdjustmentError
from standcount.review.refinement.diagnostics import estimate_settings
from standcount.review.refinement.result import Refinement

__all__ = ["Refinement", "refine_flight"]

log = logging.getLogger(__name__)


def refine_flight(header: FlightHeader, records: Iterable[FrameRecord]) -> Refinement:
    """Adjust `records`. If the adjustment fails, return them unchanged with a warning."""
    section = header.config.get("mapping", {})
    keys = {field.name for field in fields(MappingSettings)}
    settings = MappingSettings(**{key: section[key] for key in keys & set(section)})
    live = list(records)
    placements = {
        each.index: placement for each in live if (placement := Placement.from_record(each))
    }
    if not placements:
        return Refinement(live)
    try:
        adjustment = Adjustment(placements, settings)
        adjustment.solve()
    except (AdjustmentError, RuntimeError, np.linalg.LinAlgError) as error:  # splu: RuntimeError
        warning = f"Refinement failed ({error}), so positions and areas are in-flight estimates."
        log.warning("%s", warning)
        return Refinement(live, warning=warning)
    views = dict(zip(placements, adjustment.views))
    refined = [
        _reproject(each, placements[each.index], views[each.index]) if each.index in views else each
        for each in live
    ]
    estimates, sigmas = estimate_settings(adjustment, settings)
    area_error = float(2 * adjustment.scale_sigma) if adjustment.residuals_m else None
    return Refinement(refined, estimates, sigmas, adjustment.residuals_m, area_error=area_error)


def _reproject(record: FrameRecord, live: Placement, view: View) -> FrameRecord:
    placement = replace(live, view=view).to_arrays()
    record = replace(record, placement=placement, gsd_cm=100 * view.gsd_m)
    if record.status != "counted":
        return record
    rays = np.vstack(
        [view.telemetry.lens.unproject_pixels(record.plants.xy), view.telemetry.lens.outline]
    )
    lat_lon, outline = np.split(live.plane.to_lat_lon(view.to_ground(rays)), [len(record.counted)])
    area_ratio = view.get_area_scale(live.owned_ray) / live.view.get_area_scale(live.owned_ray)
    return replace(record, lat_lon=lat_lon, coverage=[outline], area_m2=record.area_m2 * area_ratio)
