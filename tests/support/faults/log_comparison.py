"""Comparison of a flight log with the ground truth of its strip."""

from __future__ import annotations

import math

import numpy as np
import shapely
from scipy.spatial import cKDTree

from standcount.edge.flightlog import Flight
from standcount.edge.mapping.plane import as_xy
from standcount.simulation.strip import Strip

_SAME_PLANT_M = 0.012  # plants are sown at least 3.6 cm apart


class LogComparison:
    """Distances are metres ahead of the start, and times are on the strip's clock."""

    def __init__(self, flight: Flight, strip: Strip, zero_time: float) -> None:
        self.flight, self._strip = flight, strip
        self._counted_records = [record for record in flight.records if record.status == "counted"]
        indices = [round((record.time - zero_time) * strip.fps) for record in self._counted_records]
        self.counted_times_s = np.divide(indices, strip.fps)
        self.last_time_s = max((r.time - zero_time for r in flight.records), default=-math.inf)
        self._frame_indices = np.repeat(
            indices, [len(record.counted) for record in self._counted_records]
        )
        positions = [
            strip.locate_pixels(i, record.plants.xy)
            for i, record in zip(indices, self._counted_records)
        ]
        self._positions = np.vstack([np.empty((0, 2)), *positions])

    @property
    def plant_count(self) -> int:
        return len(self._positions)

    def count_plants_between(self, start_m: float, end_m: float) -> int:
        return int(((start_m < self._positions[:, 1]) & (self._positions[:, 1] <= end_m)).sum())

    def measure_duplicate_fraction(self) -> float:
        pairs = cKDTree(self._positions).query_pairs(_SAME_PLANT_M, output_type="ndarray")
        is_duplicate = self._frame_indices[pairs[:, 0]] != self._frame_indices[pairs[:, 1]]
        return int(is_duplicate.sum()) / max(self.plant_count, 1)

    def measure_coverage_m(self, start_m: float, end_m: float) -> float:
        """Return the metres of track from `start_m` to `end_m` that the log reports as covered."""
        rings = [ring for record in self._counted_records for ring in record.coverage]
        outlines = [shapely.Polygon(as_xy(self._strip.plane.to_points(*ring.T))) for ring in rings]
        track = shapely.LineString([(start_m, 0), (end_m, 0)])
        return (shapely.union_all(shapely.make_valid(outlines)) & track).length

    def find_next_counted_time(self, time_s: float) -> float:
        return min(self.counted_times_s[self.counted_times_s >= time_s], default=math.inf)
