"""Partfield boundaries in ISO 11783-10 task data, versions 3 and 4."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import shapely

from standcount.edge.errors import StandcountError
from standcount.review.outlines.features import MAX_OUTLINE_BYTES, REMEDY, Feature, Layer

_ROOT_TAG = "ISO11783_TaskData"
# Values of PLN's attribute A.
_BOUNDARY_TYPES, _MAINFIELD_AND_HEADLAND_TYPES = ("1",), ("9", "10")
_OBSTACLE_TYPES = ("3", "4", "5", "6", "12")  # water, building, road, obstacle, windbreak
# Values of LSG's attribute A.
_EXTERIOR_TYPES, _INTERIOR_TYPES = ("1", "9"), ("2",)
_EXPORT_REMEDY = "Export the task data again, or export the boundary as a shapefile."


def is_task_data(path: Path) -> bool:
    with path.open("rb") as file:
        return _ROOT_TAG.encode() in file.read(4096)


def read_task_data(path: Path, source: str) -> list[Feature]:
    """Return one feature per partfield of the TASKDATA.XML at `path`, less its obstacles."""
    root = _parse_xml(path, source)
    if root.tag != _ROOT_TAG:
        raise StandcountError(source, f"the root is <{root.tag}>, not <{_ROOT_TAG}>", REMEDY)
    siblings = {file.name.upper(): file for file in path.parent.iterdir()}
    names = dict.fromkeys(f"{item.get('A')}.XML".upper() for item in root.findall("XFR"))
    for name in (name for name in names if name.startswith(("PFD", "FRM", "CTR"))):
        if name in siblings:
            root.extend(_parse_xml(siblings[name], f"{source}, {name}"))
        elif name.startswith("PFD"):
            cause = f"the external file {name} is missing"
            raise StandcountError(source, cause, "Give the whole TASKDATA directory, or its zip.")
    owners = {item.get("A"): item.get("B", "") for item in root if item.tag in ("CTR", "FRM")}
    features = []
    for partfield in root.findall("PFD"):
        attributes = {
            "name": partfield.get("C", ""),
            "id": partfield.get("A", ""),
            "code": partfield.get("B", ""),
            "customer": owners.get(partfield.get("E"), ""),
            "farm": owners.get(partfield.get("F"), ""),
        }
        shape = _build_partfield(partfield, f"{source}, {attributes['id']}")
        attributes = {key: value.strip() for key, value in attributes.items() if value}
        features.append(Feature(Layer(source, path.parent.name), shape, attributes))
    return features


def _parse_xml(path: Path, source: str) -> ElementTree.Element:
    if path.stat().st_size > MAX_OUTLINE_BYTES:
        cause = f"the size is past the limit of {MAX_OUTLINE_BYTES // 10**6} MB"
        raise StandcountError(source, cause, "Export only this field.")
    try:
        return ElementTree.fromstring(path.read_bytes())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        cause = f"the file is not valid XML ({error})"
        raise StandcountError(source, cause, _EXPORT_REMEDY) from error


def _build_partfield(partfield: ElementTree.Element, source: str) -> shapely.Geometry:
    def merge_polygons(types: tuple[str, ...]) -> shapely.Geometry:
        polygons = [item for item in partfield.findall("PLN") if item.get("A") in types]
        return shapely.union_all([_build_polygon(polygon, source) for polygon in polygons])

    shape = merge_polygons(_BOUNDARY_TYPES)
    if shape.is_empty:
        shape = merge_polygons(_MAINFIELD_AND_HEADLAND_TYPES)
    return shape.difference(merge_polygons(_OBSTACLE_TYPES))


def _build_polygon(polygon: ElementTree.Element, source: str) -> shapely.Geometry:
    """Version 3 allows several exteriors in one polygon, and leaves rings open."""

    def merge_rings(types: tuple[str, ...]) -> shapely.Geometry:
        rings = [item for item in polygon.findall("LSG") if item.get("A") in types]
        return shapely.union_all([_build_ring(ring, source) for ring in rings])

    exterior, interior = merge_rings(_EXTERIOR_TYPES), merge_rings(_INTERIOR_TYPES)
    if exterior.is_empty and polygon.get("A") in _OBSTACLE_TYPES:
        return interior
    return exterior.difference(interior)


def _build_ring(ring: ElementTree.Element, source: str) -> shapely.Geometry:
    lon_lat = []
    for point in ring.findall("PNT"):
        texts = point.get("D", ""), point.get("C", "")
        try:
            lon_lat.append([float(text) for text in texts])
            if not (np.abs(lon_lat[-1]) <= (180, 90)).all():
                raise ValueError
        except ValueError:
            cause = f"a point's east and north are {texts}, which are not degrees"
            raise StandcountError(source, cause, _EXPORT_REMEDY) from None
    polygon = shapely.Polygon(lon_lat if len(lon_lat) > 2 else None)
    return shapely.make_valid(polygon, method="structure", keep_collapsed=False)
