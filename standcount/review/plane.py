"""A local east-north plane in metres, whose axes follow parallels and meridians."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely

from standcount.edge.geodesy import compute_metres_per_degree, wrap_degrees


@dataclass(frozen=True)
class Plane:
    """Linear in latitude and longitude, so rasters and ISOXML grids need no resampling.

    Five kilometres north or south of the origin, at 45 degrees, areas are 0.08% off.
    """

    lat: float
    lon: float

    @cached_property
    def metres_per_degree(self) -> np.ndarray:
        """East, then north."""
        return np.array(compute_metres_per_degree(self.lat)[::-1])

    def from_lon_lat(self, lon_lat: np.ndarray) -> np.ndarray:
        degrees = np.asarray(lon_lat, float) - (self.lon, self.lat)
        degrees[..., 0] = wrap_degrees(degrees[..., 0])
        return degrees * self.metres_per_degree

    def from_lat_lon(self, lat_lon: np.ndarray) -> np.ndarray:
        return self.from_lon_lat(np.asarray(lat_lon)[..., ::-1])

    def to_lon_lat(self, xy: np.ndarray) -> np.ndarray:
        """Convert `xy` without wrapping, so that a shape on the antimeridian stays connected."""
        return np.asarray(xy) / self.metres_per_degree + (self.lon, self.lat)

    def to_lat_lon(self, xy: np.ndarray) -> np.ndarray:
        lon_lat = self.to_lon_lat(xy)
        return np.stack([lon_lat[..., 1], wrap_degrees(lon_lat[..., 0])], axis=-1)

    def shapes_to_lon_lat(self, shapes: np.ndarray) -> np.ndarray:
        return shapely.transform(shapes, self.to_lon_lat)
