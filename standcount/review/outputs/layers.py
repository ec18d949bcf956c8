"""The tables of a review with their geometries: one source for CSV, GeoPackage and GeoJSON."""

from __future__ import annotations

from typing import Iterator, NamedTuple

import numpy as np
import shapely

from standcount.review.agronomy.spacing import Spacing
from standcount.review.agronomy.zones import REPLANT_CLASSES, WEED_CLASSES, Zones
from standcount.review.analysis import Analysis
from standcount.review.plane import Plane
from standcount.review.plant_map import PlantMap

_ROW_VERTEX_INTERVAL = 25  # plants


class Layer(NamedTuple):
    name: str
    geometry_type: str  # an OGR geometry type name
    columns: dict[str, np.ndarray]  # text has dtype object; NaN means unknown
    shapes: np.ndarray  # in longitude and latitude
    has_csv: bool = True


def build_layers(analysis: Analysis) -> Iterator[Layer]:
    plant_map, plane = analysis.flights.plant_map, analysis.field.plane
    yield _build_plants(plant_map)
    if analysis.zones is not None:
        yield _build_zones(analysis, analysis.zones)
        polygons = shapely.get_parts(plant_map.coverage)
        columns = {"area_m2": shapely.area(polygons).round(2)}
        yield Layer("seen", "Polygon", columns, plane.shapes_to_lon_lat(polygons), False)
    if analysis.ground is not None:
        parts = analysis.ground_by_class
        shapes = np.array(list(parts.values()), object)
        columns = {"class": np.array(list(parts), object), "area_m2": shapely.area(shapes).round(2)}
        yield Layer("ground", "MultiPolygon", columns, plane.shapes_to_lon_lat(shapes), False)
    if analysis.spacing is not None:
        yield _build_rows(analysis, analysis.spacing)
        yield _build_gaps(analysis.spacing, plane)
    if analysis.plots is not None and analysis.plot_columns is not None:
        shapes = plane.shapes_to_lon_lat(analysis.plots.shapes)
        yield Layer("plots", "MultiPolygon", analysis.plot_columns, shapes)
    if (samples := analysis.samples) is not None:
        columns = {
            **_build_lat_lon(plane, samples.xy),
            "area_m2": samples.area_m2.round(2),
            "crop_plants": samples.crop_counts,
            "plants_per_ha": samples.plants_per_ha.round(),
            **({"weeds": samples.weed_counts} if plant_map.has_weed_class else {}),
        }
        order = np.argsort(samples.plants_per_ha, kind="stable")
        columns = {name: column[order] for name, column in columns.items()}
        columns["rank"] = np.arange(1, len(order) + 1)
        points = shapely.points(plane.to_lon_lat(samples.xy[order]))
        yield Layer("samples", "Point", columns, points)
    if any(frame.pose for frame in plant_map.frames):
        yield _build_geotags(plant_map)


def _build_lat_lon(plane: Plane, xy: np.ndarray, prefix: str = "") -> dict[str, np.ndarray]:
    lat, lon = plane.to_lat_lon(xy).round(9).T
    return {f"{prefix}lat": lat, f"{prefix}lon": lon}


def _build_plants(plant_map: PlantMap) -> Layer:
    plants = plant_map.plants
    x, y = plants.pixel.astype(float).round(2).T
    columns = {
        "id": np.arange(1, len(plants) + 1),
        "class": np.array(plant_map.classes, object)[plants.class_id],
        **_build_lat_lon(plant_map.plane, plants.xy),
        "score": plants.score.astype(float).round(3),
        "image": np.array([frame.name for frame in plant_map.frames], object)[plants.frame],
        "x": x,
        "y": y,
    }
    if len(set(plant_map.frame_flights)) > 1:
        columns["flight"] = np.array(plant_map.frame_flights, object)[plants.frame]
    return Layer("plants", "Point", columns, shapely.points(columns["lon"], columns["lat"]))


def _build_zones(analysis: Analysis, zones: Zones) -> Layer:
    cells, plane = zones.valid_cells, analysis.field.plane
    crops = zones.crop_counts[cells]
    columns = {
        **_build_lat_lon(plane, zones.grid.get_centres(cells)),
        "seen_m2": zones.covered_m2[cells].round(2),
        "crop_plants": crops,
        "plants_per_ha": zones.plants_per_ha[cells].round(),
    }
    if zones.replant_class is not None:
        columns["replant"] = np.array(REPLANT_CLASSES, object)[zones.replant_class[cells]]
    if zones.weed_class is not None:
        columns["weeds"] = zones.weed_counts[cells]
        columns["weeds_per_crop"] = (columns["weeds"] / np.where(crops, crops, np.nan)).round(3)
        columns["weed_class"] = np.array(WEED_CLASSES, object)[zones.weed_class[cells]]
    if (plan := analysis.replant_plan) is not None:
        full_yield = analysis.settings.expected_yield_per_ha or 0
        columns["keep_yield_per_ha"] = (full_yield * plan.keep_yield[cells]).round(2)
        columns["replant_yield_per_ha"] = (full_yield * plan.replant_yield[cells]).round(2)
        names = ("gain_low_per_ha", "gain_per_ha", "gain_high_per_ha")
        columns.update(zip(names, plan.gain_per_ha[:, cells].round(2)))
        columns["extrapolated"] = plan.is_outside_table[cells].astype(np.int32)
    shapes = plane.shapes_to_lon_lat(zones.grid.build_boxes(cells))
    return Layer("zones", "Polygon", columns, shapes)


def _build_rows(analysis: Analysis, spacing: Spacing) -> Layer:
    rows, plane = spacing.rows, analysis.field.plane
    order = rows.order
    row = rows.row[order]
    first, last = np.diff(row, prepend=-1) > 0, np.diff(row, append=rows.count) > 0
    columns = {"row": np.arange(1, rows.count + 1)}
    if analysis.plots is not None and analysis.plot is not None:
        plot = analysis.plot[~analysis.field.weed_mask][order[first]]
        columns["plot"] = np.append(analysis.plots.names, "")[plot]
    columns["crop_plants"] = np.bincount(row)
    columns.update(spacing.measure_groups(rows.row, rows.count))
    columns.update(_build_lat_lon(plane, rows.xy[order[first]], "start_"))
    columns.update(_build_lat_lon(plane, rows.xy[order[last]], "end_"))
    vertex = first | last | (np.arange(len(row)) % _ROW_VERTEX_INTERVAL == 0)
    lines = shapely.linestrings(plane.to_lon_lat(rows.xy[order[vertex]]), indices=row[vertex])
    return Layer("rows", "LineString", columns, lines)


def _build_gaps(spacing: Spacing, plane: Plane) -> Layer:
    rows, gaps = spacing.rows, spacing.gaps
    ends = rows.xy[rows.steps[gaps]]
    columns = {
        "row": rows.row[rows.steps[gaps, 0]] + 1,
        **_build_lat_lon(plane, ends.mean(axis=1)),
        "length_m": rows.step_m[gaps].round(3),
        **_build_lat_lon(plane, ends[:, 0], "start_"),
        **_build_lat_lon(plane, ends[:, 1], "end_"),
    }
    return Layer("gaps", "LineString", columns, shapely.linestrings(plane.to_lon_lat(ends)))


def _build_geotags(plant_map: PlantMap) -> Layer:
    posed = [(frame, frame.pose) for frame in plant_map.frames if frame.pose]
    lat, lon, height = np.transpose([(pose.lat, pose.lon, pose.height_m) for _, pose in posed])
    columns = {
        "image": np.array([frame.name for frame, _ in posed], object),
        "lat": lat.round(9),
        "lon": lon.round(9),
        "height_m": height.round(2),
        "status": np.array([frame.status for frame, _ in posed], object),
        "reason": np.array([frame.reason for frame, _ in posed], object),
    }
    return Layer("geotags", "Point", columns, shapely.points(lon, lat))
