"""Field boundaries and plots from GIS files, archives and ISOXML task data."""

from __future__ import annotations

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Callable

import numpy as np
import shapely

from standcount.edge.errors import StandcountError
from standcount.review.outlines.features import REMEDY, Feature, format_names
from standcount.review.outlines.files import read_features
from standcount.review.outlines.names import assign_names, group_features
from standcount.review.outlines.overlaps import remove_duplicates, subtract_obstacles
from standcount.review.plane import Plane
from standcount.review.shapes import extract_polygons

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outlines:
    names: np.ndarray  # of str; a name may repeat, as those of border plots do
    shapes: np.ndarray  # of MultiPolygon, in metres on the plane
    invalid_names: list[str]  # features whose geometry is missing, damaged or an open line
    # Every column of the file, as one str per outline, which is empty where there is no value.
    attributes: dict[str, np.ndarray] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)  # what was merged, renamed or left out


def read_outlines(path: Path, plane: Plane, name_column: str | None = None) -> Outlines:
    """Read one outline per polygon feature in `path`. Outlines may overlap.

    Features of one layer that have the same value in `name_column` are merged.
    """
    return _read_outlines(path, plane, name_column, lambda feature: not feature.has_name)


def read_boundary(path: Path, plane: Plane, coverage: shapely.Geometry | None = None) -> Outlines:
    """Read the fields in `path`. A polygon inside a field is a hole, whatever its name.

    A polygon that holds most of `coverage` is the flown field, even inside a farm's outline.
    """

    def may_be_obstacle(feature: Feature) -> bool:
        return coverage is None or feature.shape.intersection(coverage).area <= coverage.area / 2

    return _read_outlines(path, plane, None, may_be_obstacle)


def _read_outlines(
    path: Path, plane: Plane, name_column: str | None, may_be_obstacle: Callable[[Feature], bool]
) -> Outlines:
    features, warnings = read_features(path)
    assign_names(path, features, name_column)
    for feature in features:
        feature.shape = _convert_to_plane(feature.shape, plane)
    invalid_names = [feature.name for feature in features if feature.shape.is_empty]
    features = [feature for feature in features if not feature.shape.is_empty]
    features = subtract_obstacles(remove_duplicates(features, warnings), may_be_obstacle, warnings)
    if not features:
        cause = "the file has no polygons"
        if invalid_names:
            cause += f" (damaged, or lines that do not close: {format_names(invalid_names)})"
        raise StandcountError(path, cause, REMEDY)
    groups = group_features(features, name_column is not None, warnings)
    warnings = [f"{path.name}: {warning}." for warning in warnings]
    for warning in warnings:
        log.warning("%s", warning)
    shapes = [extract_polygons(shapely.union_all([f.shape for f in group])) for group in groups]
    names = np.array([group[0].name for group in groups], object)
    attributes = _collect_attributes(groups)
    return Outlines(names, np.array(shapes, object), invalid_names, attributes, warnings)


def _convert_to_plane(shape: shapely.Geometry, plane: Plane) -> shapely.Geometry:
    # Under "structure", ground that a driven outline encloses twice stays inside.
    shape = shapely.transform(shape, plane.from_lon_lat)
    return shapely.make_valid(shape, method="structure", keep_collapsed=False)


def _collect_attributes(groups: list[list[Feature]]) -> dict[str, np.ndarray]:
    """Return each column's text per group. Values that differ within a group are joined."""

    def join_values(group: list[Feature], column: str) -> str:
        return "; ".join(filter(None, dict.fromkeys(f.attributes.get(column) for f in group)))

    columns = dict.fromkeys(key for group in groups for f in group for key in f.attributes)
    return {key: np.array([join_values(group, key) for group in groups], object) for key in columns}
