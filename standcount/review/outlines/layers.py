"""The layers of a vector file that GDAL reads, in any CRS."""

from __future__ import annotations

import json
import math
import re
import tempfile
import unicodedata
from functools import partial
from pathlib import Path
from typing import Any
from warnings import catch_warnings, filterwarnings

import numpy as np
import shapely

from standcount.edge.errors import StandcountError
from standcount.review.outlines.features import MAX_OUTLINES, REMEDY, Feature, Layer

_MAX_GAP_FRACTION = 0.1  # of a line's length; a rectangle's missing side is usually more
_KML_DISPLAY_COLUMNS = ("altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon")
_KML_INNER_BOUNDARY = re.compile(rb"<innerBoundaryIs>[^<]*((?:<(?!/?innerBoundaryIs)[^<]*)*)")


def read_layers(path: Path, source: str, warnings: list[str]) -> list[Feature]:
    """Return the features of `path` in WGS 84, without points and image overlays."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    features: list[Feature] = []
    read_count = 0
    try:
        with tempfile.TemporaryDirectory() as directory, catch_warnings():
            filterwarnings("ignore", category=RuntimeWarning)  # open rings, which are closed below
            is_kml = path.suffix.lower() == ".kml"
            path = _split_inner_boundaries(path, Path(directory)) if is_kml else path
            for name, geometry_type in pyogrio.list_layers(path):
                if geometry_type is not None:
                    layer_features, count = _read_layer(path, Layer(source, name), is_kml, warnings)
                    features += layer_features
                    read_count += count
            if read_count < (stored_count := _count_stored_features(path)):
                cause = f"only {read_count:,} of the {stored_count:,} features are well-formed"
                raise StandcountError(source, cause, REMEDY)
    except (DataSourceError, DataLayerError, shapely.errors.GEOSException, UnicodeError) as error:
        detail = str(error).split(";")[0].replace(str(path), path.name)
        raise StandcountError(source, f"the file cannot be read ({detail})", REMEDY) from error
    return features


def _count_stored_features(path: Path) -> int:
    """Return the length of a GeoJSON's feature list, or 0. GDAL skips a malformed entry."""
    if path.suffix.lower() not in (".geojson", ".json"):
        return 0
    try:
        # Dropping each object's other members keeps the coordinates out of memory.
        return json.loads(path.read_bytes(), object_hook=lambda item: len(item.get("features", ())))
    except (ValueError, TypeError, RecursionError):  # GDAL's parser is more lenient
        return 0


def _split_inner_boundaries(path: Path, directory: Path) -> Path:
    """Copy the KML with one ring per <innerBoundaryIs>. GDAL drops all but one of several."""

    def split_rings(match: re.Match[bytes]) -> bytes:
        return re.sub(
            rb"(?<=</LinearRing>)\s*(?=<LinearRing)",
            b"</innerBoundaryIs><innerBoundaryIs>",
            match[0],
        )

    (directory / path.name).write_bytes(_KML_INNER_BOUNDARY.sub(split_rings, path.read_bytes()))
    return directory / path.name


def _read_layer(
    path: Path, layer: Layer, is_kml: bool, warnings: list[str]
) -> tuple[list[Feature], int]:
    """Return the layer's outlines, and its feature count, which includes points and overlays."""
    from pyogrio import raw

    meta, _, wkb, values = raw.read(
        path, layer.name, force_2d=True, max_features=MAX_OUTLINES + 1, datetime_as_string=True
    )
    shapes = shapely.from_wkb(wkb, on_invalid="fix")
    is_point = (shapely.get_dimensions(shapes) == 0) & ~shapely.is_empty(shapes)
    if is_point.any():
        warnings.append(f"points are not outlines, and {layer.name} has {is_point.sum():,}")
    if is_point.all():
        return [], len(wkb)
    if len(wkb) > MAX_OUTLINES:
        cause = f"layer {layer.name!r} is past the limit of {MAX_OUTLINES:,} outlines"
        raise StandcountError(layer.source, cause, "Export only this field.")
    columns = {key: list(map(_format_cell, cells)) for key, cells in zip(meta["fields"], values)}
    is_outline = ~is_point
    if is_kml:
        # GDAL gives a <GroundOverlay> as a polygon with an icon.
        is_outline &= [not icon for icon in columns.get("icon", [""] * len(wkb))]
        columns = {k: v for k, v in columns.items() if k not in _KML_DISPLAY_COLUMNS and any(v)}
    shapes = shapely.transform(shapes, partial(_project_to_wgs84, layer.source, meta["crs"]))
    return [
        Feature(layer, _convert_to_polygons(shapes[i]), {k: v[i] for k, v in columns.items()})
        for i in np.flatnonzero(is_outline)
    ], len(wkb)


def _convert_to_polygons(shape: shapely.Geometry | None) -> shapely.Geometry:
    """Return the polygons of `shape`, or else its lines that close, as a driven boundary does."""
    if isinstance(shape, shapely.Polygon):
        return shape
    parts = shapely.get_parts(shapely.get_parts(shape))
    polygons = [part for part in parts if isinstance(part, shapely.Polygon)]
    lines = [part for part in parts if isinstance(part, shapely.LineString)]
    if lines and not polygons:  # a paused recording has several parts
        lines = shapely.get_parts(shapely.line_merge(shapely.MultiLineString(lines)))
        polygons = [shapely.Polygon(line.coords) for line in lines if _is_nearly_closed(line)]
    if len(polygons) < 2:
        return shapely.MultiPolygon(polygons)
    # A part inside another part is a hole, and a part inside that hole is an island.
    valid = shapely.make_valid(polygons, method="structure", keep_collapsed=False)
    inner = shapely.STRtree(valid).query(valid, "contains_properly")[1]
    depths = np.bincount(inner, minlength=len(valid))
    result = shapely.Polygon()
    for depth in range(depths.max() + 1):
        level = shapely.union_all(valid[depths == depth])
        result = result.difference(level) if depth % 2 else result.union(level)
    return result


def _is_nearly_closed(line: shapely.LineString) -> bool:
    xy = shapely.get_coordinates(line)
    xy = xy * (math.cos(math.radians(xy[0, 1])), 1)
    length = np.hypot(*np.diff(xy, axis=0).T).sum()
    return len(xy) > 3 and math.dist(xy[0], xy[-1]) <= _MAX_GAP_FRACTION * length


def _project_to_wgs84(source: str, crs: str | None, xy: np.ndarray) -> np.ndarray:
    if crs not in (None, "EPSG:4326"):
        import pyproj

        try:
            transformer = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True)
        except pyproj.exceptions.ProjError as error:
            cause = "the coordinate system has no transformation to WGS 84"
            raise StandcountError(source, cause, "Export it as WGS 84.") from error
        xy = np.column_stack(transformer.transform(*xy.T))
    if not (np.abs(xy) <= (360, 90)).all():
        cause = "the coordinates are not degrees, and the file declares no projected CRS"
        remedy = "Keep the .prj with its shapefile, or export as WGS 84 with longitude first."
        raise StandcountError(source, cause, remedy)
    return xy


def _format_cell(value: Any) -> str:
    if isinstance(value, (float, np.floating)):
        return "" if np.isnan(value) else f"{value:.15g}"
    text = "" if value is None else " ".join(str(value).split())
    return unicodedata.normalize("NFC", text)
