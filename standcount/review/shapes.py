"""Point-in-polygon queries and polygon extraction."""

from __future__ import annotations

from typing import Iterator

import numpy as np
import shapely


def find_members(xy: np.ndarray, shapes: np.ndarray) -> Iterator[np.ndarray]:
    """Yield, for each of `shapes`, the indices of the points `xy` inside it."""
    order = np.argsort(xy[:, 0])
    x, y = xy[order, 0], xy[order, 1]
    shapely.prepare(shapes)
    for shape in shapes:
        west, south, east, north = shape.bounds
        first, last = np.searchsorted(x, west), np.searchsorted(x, east, "right")
        candidates = first + np.flatnonzero((y[first:last] >= south) & (y[first:last] <= north))
        yield order[candidates[shapely.intersects_xy(shape, x[candidates], y[candidates])]]


def locate_points(xy: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """Return, for each point of `xy`, the index of the smallest shape that contains it, or -1."""
    shape_index = np.full(len(xy), -1)
    largest_first = np.argsort(-shapely.area(shapes))
    for index, members in zip(largest_first, find_members(xy, shapes[largest_first])):
        shape_index[members] = index
    return shape_index


def extract_polygons(shape: shapely.Geometry) -> shapely.Geometry:
    """Return the polygons of `shape`, without the lines and points that clipping leaves."""
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))


def count_labels(labels: np.ndarray, label_count: int) -> np.ndarray:
    """Return the number of occurrences of each of `labels`, ignoring -1."""
    return np.bincount(labels[labels >= 0], minlength=label_count)
