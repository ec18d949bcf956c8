"""Data for the report's map, in metres, compressed."""

from __future__ import annotations

import base64
import zlib
from typing import Any

import numpy as np
import shapely

from standcount.review.agronomy.zones import Zones, classify_weeds
from standcount.review.analysis import Analysis

_MAX_TRACK_POINTS = 4000
_MAX_OUTLINE_POINTS = 20_000
_MAX_PLANTS = 4_000_000  # about 3 bytes each; past this the page would pass 25 MB


def pack_columns(*columns: np.ndarray) -> str:
    """Round `columns` to int32, then delta-encode, byte-shuffle, deflate and base64-encode them."""
    deltas = np.diff(np.rint(columns).astype("<i4"), prepend=np.int32(0))
    planes = deltas.reshape(-1).view(np.uint8).reshape(-1, 4).T  # all first bytes, then all second
    return base64.b64encode(zlib.compress(planes.tobytes(), 3)).decode()


def build_map_data(analysis: Analysis) -> dict[str, Any] | None:
    field = analysis.field
    posed = [(frame.pose.lat, frame.pose.lon) for frame in field.frames if frame.pose]
    if analysis.zones is None and not posed:
        return None
    track = field.plane.from_lat_lon(np.reshape(posed, (-1, 2)))
    track = track[:: len(track) // _MAX_TRACK_POINTS + 1]
    track = track + (analysis.plot_shift_m or analysis.settings.shift_m)
    data = {
        "origin": [field.plane.lon, field.plane.lat],
        "metresPerDegree": field.plane.metres_per_degree.tolist(),
        "bounds": (
            analysis.boundary or analysis.flights.plant_map.coverage or shapely.multipoints(track)
        ).bounds,
        "track": track.round(2).T.tolist(),
        "coverage": _extract_rings(field.coverage),
        "boundary": _extract_rings(analysis.boundary) if analysis.boundary else [],
        "ground": [
            {"name": name, "rings": _extract_rings(shape)}
            for name, shape in analysis.ground_by_class.items()
        ],
    }
    if analysis.zones is not None:
        data["zones"] = _build_zone_data(analysis.zones)
    if 0 < len(field.plants) <= _MAX_PLANTS:
        plants = field.plants[np.lexsort((field.plants.xy[:, 0], field.plants.xy[:, 1] // 1))]
        data["plants"] = pack_columns(*(200 * plants.xy.T), plants.class_id)
    if analysis.spacing is not None:
        ends = analysis.spacing.rows.xy[analysis.spacing.rows.steps[analysis.spacing.longest_gaps]]
        data["gaps"] = pack_columns(*(200 * ends[:, 0].T), *(200 * (ends[:, 1] - ends[:, 0]).T))
    if analysis.plots is not None:
        data["plots"] = [
            {"name": name, "rings": _extract_rings(shape), "xy": shape.point_on_surface().coords[0]}
            for name, shape in zip(analysis.plots.names, analysis.plots.shapes)
        ]
    if (samples := analysis.samples) is not None:
        classes = classify_weeds(samples.weed_counts, samples.crop_counts)
        columns = np.vstack([samples.xy.T, samples.plants_per_ha, classes])
        data["samples"] = columns.round(1).tolist()
    return data


def _build_zone_data(zones: Zones) -> dict[str, Any]:
    grid, unknown = zones.grid, np.full(zones.grid.size, -1)
    return {
        "corner": [grid.west, grid.south],
        "cell": grid.cell_m,
        "columns": grid.columns,
        "values": pack_columns(
            np.nan_to_num(zones.plants_per_ha, nan=-1).clip(max=1e9),
            unknown if zones.replant_class is None else zones.replant_class,
            unknown if zones.weed_class is None else zones.weed_class,
            zones.crop_counts,
            zones.weed_counts,
        ),
    }


def _extract_rings(shape: shapely.Geometry) -> list[Any]:
    tolerance_m = 0.01
    while shapely.get_num_coordinates(shape) > _MAX_OUTLINE_POINTS and tolerance_m < 10:
        shape, tolerance_m = shape.simplify(tolerance_m), 2 * tolerance_m
    rings = shapely.get_rings(shapely.get_parts(shapely.normalize(shape)))  # clockwise
    return [shapely.get_coordinates(ring).round(2).tolist() for ring in rings]
