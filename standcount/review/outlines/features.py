"""A feature of an outline file, and the limits that every format shares."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Sequence

import shapely

MAX_OUTLINE_BYTES = 200_000_000
MAX_OUTLINES = 100_000
REMEDY = "Save the outlines as polygons in a GeoJSON, shapefile, KML, GeoPackage or ISOXML file."
_MAX_LISTED_NAMES = 10


@dataclass(frozen=True)
class Layer:
    source: str  # the file, which may be a member of an archive
    name: str


@dataclass
class Feature:
    layer: Layer
    shape: shapely.Geometry  # empty if invalid; longitude and latitude until it is projected
    attributes: dict[str, str]
    name: str = ""
    has_name: bool = False  # False if `name` is generated


def format_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - _MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
    return ", ".join(names[:_MAX_LISTED_NAMES]) + suffix


def normalise_heading(heading: str) -> str:
    return "".join(filter(str.isalnum, heading.casefold()))
