"""Shortest paths inside a polygon with holes, on the visibility graph of its reflex vertices."""

from __future__ import annotations

import numpy as np
import shapely
from scipy.sparse.csgraph import shortest_path
from shapely.geometry.polygon import orient

_TOLERANCE_M = 1e-3  # a path along an edge counts as inside


class Router:
    def __init__(self, region: shapely.Polygon) -> None:
        self._region = region
        self._padded = region.buffer(_TOLERANCE_M, join_style="mitre")
        shapely.prepare(self._padded)
        rings = [
            shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(orient(region, 1))
        ]
        incoming = np.concatenate([xy - np.roll(xy, 1, axis=0) for xy in rings])
        outgoing = np.concatenate([np.roll(xy, -1, axis=0) - xy for xy in rings])
        is_reflex = _cross(incoming, outgoing) < 0
        self._nodes = np.concatenate(rings)[is_reflex]
        self._incoming, self._outgoing = incoming[is_reflex], outgoing[is_reflex]
        if len(self._nodes):
            weights = np.array([self._measure_visible_distances(node) for node in self._nodes])
            self._distances, self._predecessors = shortest_path(
                np.maximum(weights, weights.T), "D", return_predecessors=True
            )

    def find_path(self, start: np.ndarray, end: np.ndarray) -> list[np.ndarray]:
        """Return the points after `start`, up to `end`. Both must be in the region."""
        if self._padded.covers(shapely.LineString([start, end])):
            return [end]
        from_start, to_end = map(self._measure_visible_distances, (start, end))
        firsts, lasts = np.flatnonzero(from_start < np.inf), np.flatnonzero(to_end < np.inf)
        totals = from_start[firsts, None] + self._distances[np.ix_(firsts, lasts)] + to_end[lasts]
        if not np.isfinite(totals).any():
            raise ValueError(f"no path from {start} to {end} lies inside the region")
        row, column = np.unravel_index(totals.argmin(), totals.shape)
        indices = [lasts[column]]
        while indices[-1] != firsts[row]:
            indices.append(self._predecessors[firsts[row], indices[-1]])
        return [*self._nodes[indices[::-1]], end]

    def find_nearest_point(self, xy: np.ndarray) -> np.ndarray:
        return shapely.get_coordinates(shapely.shortest_line(self._region, shapely.Point(xy)))[0]

    def _measure_visible_distances(self, xy: np.ndarray) -> np.ndarray:
        """Return the distance to each node, or infinity if no shortest path goes straight to it."""
        offsets = self._nodes - xy
        # A shortest path is tangent to the boundary wherever it bends.
        turns = _cross(offsets, self._incoming) * _cross(offsets, self._outgoing)
        indices = np.flatnonzero(turns <= _TOLERANCE_M)
        lines = shapely.linestrings(np.stack(np.broadcast_arrays(xy, self._nodes[indices]), axis=1))
        indices = indices[shapely.covers(self._padded, lines)]
        distances = np.full(len(offsets), np.inf)
        distances[indices] = np.hypot(*offsets[indices].T)
        return distances


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]
