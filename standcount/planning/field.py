"""The field, the regions of it in which the aircraft may fly, and their take-off points."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import shapely

from standcount.edge.errors import StandcountError
from standcount.review.outlines import read_boundary
from standcount.review.outlines.features import format_names
from standcount.review.outlines.files import read_features
from standcount.review.plane import Plane

MAX_EXTENT_M = 10_000
MAX_VERTICES = 2000  # after simplification
MAX_HOME_DISTANCE_M = 200
_SIMPLIFY_FRACTION = 0.2  # of the clearance; a driven outline has a vertex every few metres
_MIN_REGION_M2 = 1.0


def read_field(path: Path) -> tuple[shapely.Geometry, Plane, list[str]]:
    """Return the union of the fields in `path` in metres, its plane, and the reader's warnings."""
    lon_lat = shapely.get_coordinates([feature.shape for feature in read_features(path)[0]])
    lon, lat = lon_lat[0].tolist() if len(lon_lat) else (0.0, 0.0)
    plane = Plane(lat, lon)
    outlines = read_boundary(path, plane)
    if outlines.invalid_names:  # one of them may be an obstacle
        cause = f"these outlines are damaged or open: {format_names(outlines.invalid_names)}"
        raise StandcountError(path, cause, "Repair or delete them.")
    field = shapely.union_all(outlines.shapes)
    extent_m = np.ptp(shapely.get_coordinates(field), axis=0).max()
    if extent_m > MAX_EXTENT_M:
        cause = f"the outlines span {extent_m:,.0f} m, past the limit of {MAX_EXTENT_M:,} m"
        raise StandcountError(path, cause, "Save each field in a file of its own.")
    # The reader takes several polygons of one size for plots, but they could be pylons.
    inner = shapely.STRtree(outlines.shapes).query(outlines.shapes, "contains_properly")[1]
    warnings = list(outlines.warnings)
    if len(inner):
        warnings.append(
            f"{path.name}: the route does not avoid these polygons, read as plots or zones:"
            f" {format_names(outlines.names[np.unique(inner)].tolist())}."
            " Name them 'obstacle' to avoid them."
        )
    return field, plane, warnings


def build_regions(field: shapely.Geometry, clearance_m: float) -> list[shapely.Polygon]:
    """Return the parts of `field` that are `clearance_m` from its edges, largest first."""
    simplified = field.simplify(_SIMPLIFY_FRACTION * clearance_m)
    if (vertex_count := shapely.get_num_coordinates(simplified)) > MAX_VERTICES:
        cause = f"it has {vertex_count:,} corners, past the limit of {MAX_VERTICES:,}"
        raise StandcountError("boundary", cause, "Simplify it, or plan fewer fields at once.")
    # Mitred corners need one waypoint each. The round buffer enforces the exact distance.
    inset_m = 1.02 * clearance_m + field.hausdorff_distance(simplified)
    inset = simplified.buffer(-inset_m, join_style="mitre", mitre_limit=2)
    parts = shapely.get_parts(inset & field.buffer(-clearance_m))
    regions = sorted(parts[shapely.area(parts) > _MIN_REGION_M2], key=lambda part: -part.area)
    if not regions:
        cause = f"no part of its {field.area:,.0f} m² is {clearance_m:g} m from an edge"
        raise StandcountError("boundary", cause, "Check its coordinates, or lower --clearance.")
    return regions


def get_holes(field: shapely.Geometry) -> shapely.Geometry:
    exteriors = shapely.get_exterior_ring(shapely.get_parts(field))
    return shapely.union_all(shapely.polygons(exteriors)) - field


def compute_long_axis_deg(region: shapely.Polygon) -> float:
    """Return the bearing of the longer side of `region`'s minimum bounding rectangle."""
    sides = np.diff(shapely.get_coordinates(shapely.oriented_envelope(region)), axis=0)
    east, north = sides[np.hypot(*sides.T).argmax()]
    return math.degrees(math.atan2(east, north)) % 180


def choose_homes(
    field: shapely.Geometry, regions: list[shapely.Polygon], home_xy: np.ndarray | None
) -> list[np.ndarray]:
    """Return each region's south-west corner, or `home_xy` for the region that is nearest to it."""
    corners = [shapely.get_coordinates(region.exterior) for region in regions]
    homes = [xy[xy.sum(axis=1).argmin()] for xy in corners]
    if home_xy is None:
        return homes
    approaches = shapely.shortest_line(shapely.Point(home_xy), regions)
    index = int(shapely.length(approaches).argmin())
    if (distance_m := approaches[index].length) > MAX_HOME_DISTANCE_M:
        cause = f"it is {distance_m:,.0f} m from the field; the limit is {MAX_HOME_DISTANCE_M} m"
        raise StandcountError("home", cause, "Give latitude first, then longitude.")
    holes = get_holes(field)
    clearance_m = regions[index].distance(field.boundary)
    if distance_m and holes.distance(approaches[index]) < 0.9 * clearance_m:
        cause = "it is in or beside a hole of the boundary, which the route must avoid"
        raise StandcountError("home", cause, "Choose a take-off point at the field's outer edge.")
    homes[index] = home_xy
    return homes
