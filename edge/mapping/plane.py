"""Planar ground coordinates. A point is one complex number: metres north + 1j * metres east.

Multiplying by exp(1j * angle) rotates a point clockwise as seen from above, as a yaw does.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import shapely

from standcount.edge.geodesy import compute_metres_per_degree, wrap_degrees


class LocalPlane:
    """A sinusoidal projection about (`lat`, `lon`); continuous across the antimeridian."""

    def __init__(self, lat: float, lon: float) -> None:
        self.lat, self.lon = lat, lon
        self._north_scale, east_scale = compute_metres_per_degree(lat)
        self._east_scale = east_scale / math.cos(math.radians(lat))

    def to_points(self, lat: Any, lon: Any) -> Any:
        """Project `lat` and `lon`, numbers or arrays, to complex points."""
        east = wrap_degrees(lon - self.lon) * self._east_scale * np.cos(lat * math.pi / 180)
        return (lat - self.lat) * self._north_scale + 1j * east

    def to_lat_lon(self, points: np.ndarray) -> np.ndarray:
        lat = self.lat + points.real / self._north_scale
        lon = self.lon + points.imag / (self._east_scale * np.cos(np.radians(lat)))
        return np.column_stack([lat, wrap_degrees(lon)])


def as_xy(points: np.ndarray) -> np.ndarray:
    """Return complex `points` as rows of (north, east), without a copy if they are contiguous."""
    return np.ascontiguousarray(points, complex).view(float).reshape(-1, 2)


def as_points(xy: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(xy, float).view(complex).ravel()


def compute_ring_area(ring: np.ndarray) -> float:
    sides = ring[1:] - ring[0]
    return abs(float(np.vdot(sides[:-1], sides[1:]).imag)) / 2


def wrap_radians(angle: float) -> float:
    """Wrap `angle` to [-pi, pi)."""
    return (angle + math.pi) % math.tau - math.pi


class Similarity(NamedTuple):
    """A rotation and scale (`factor`), then a translation (`shift`)."""

    factor: complex = 1 + 0j
    shift: complex = 0j

    @classmethod
    def fit(cls, source: np.ndarray, target: np.ndarray) -> Similarity:
        centre, target_centre = source.sum() / len(source), target.sum() / len(source)
        offsets = source - centre
        factor = complex(np.vdot(offsets, target - target_centre) / np.vdot(offsets, offsets))
        return cls(factor, complex(target_centre - factor * centre))

    def __call__(self, points: Any) -> Any:
        return self.factor * points + self.shift

    def compose_with(self, other: Similarity) -> Similarity:
        return Similarity(other.factor * self.factor, other.factor * self.shift + other.shift)

    def inverse(self) -> Similarity:
        return Similarity(1 / self.factor, -self.shift / self.factor)


def make_polygon(ring: np.ndarray) -> shapely.Polygon:
    shape = shapely.polygons(as_xy(ring))
    return shape if shape.is_valid else shape.convex_hull


def contains_points(shape: shapely.Geometry, points: np.ndarray) -> np.ndarray:
    shapely.prepare(shape)
    return shapely.contains_xy(shape, points.real, points.imag)
