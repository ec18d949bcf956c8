"""The plants and the coverage of one or more flights, in metres on one plane."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace
from typing import Callable, Sequence

import numpy as np
import shapely

from standcount.edge.detection.detections import Detections
from standcount.edge.flightlog import Flight
from standcount.edge.model import is_weed
from standcount.edge.records import FrameRecord
from standcount.review.green_cover import sample_green_cover
from standcount.review.plane import Plane
from standcount.review.shapes import extract_polygons

_CLOSING_RADIUS_M = 0.02  # closes the gaps between adjacent footprints
# Without a precision grid, GEOS can return a whole polygon as the overlap of two that only abut.
OVERLAY_GRID_M = 1e-6


@dataclass(frozen=True)
class Plants:
    xy: np.ndarray  # (n, 2) metres east and north
    class_id: np.ndarray  # index into PlantMap.classes
    score: np.ndarray
    frame: np.ndarray  # index into PlantMap.frames
    pixel: np.ndarray  # (n, 2) in that frame

    def __len__(self) -> int:
        return len(self.xy)

    def __getitem__(self, selection: np.ndarray) -> Plants:
        return Plants(*(getattr(self, column.name)[selection] for column in fields(self)))

    def __add__(self, other: Plants) -> Plants:
        names = [column.name for column in fields(self)]
        return Plants(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))


@dataclass(frozen=True)
class PlantMap:
    plane: Plane
    classes: tuple[str, ...]
    frames: list[FrameRecord]
    frame_flights: list[str]
    plants: Plants
    coverage: shapely.Geometry
    area_m2: float
    # Rows of (east, north, green fraction); none for a log without `green_cover`.
    green_cover: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))

    @property
    def weed_mask(self) -> np.ndarray:
        """True for each weed, and False for each crop plant."""
        return np.array([is_weed(name) for name in self.classes], bool)[self.plants.class_id]

    @property
    def has_weed_class(self) -> bool:
        return any(map(is_weed, self.classes))

    @property
    def unix_times(self) -> list[float]:
        """Timestamps of the frames whose clock was set."""
        times = (frame.unix_time or 0 for frame in self.frames)
        return [time for time in times if 1e9 < time < 4e9]

    def count_crop_detections(self, frame_index: int) -> int:
        counts = self.frames[frame_index].detections.by_class(self.classes)
        return sum(count for name, count in counts.items() if not is_weed(name))

    def transform_positions(self, transform: Callable[[np.ndarray], np.ndarray]) -> PlantMap:
        plants = replace(self.plants, xy=transform(self.plants.xy))
        outline = shapely.transform(shapely.segmentize(self.coverage, 1.0), transform)
        green = np.column_stack([transform(self.green_cover[:, :2]), self.green_cover[:, 2]])
        return replace(self, plants=plants, coverage=merge_coverage([outline]), green_cover=green)

    def clip_to(self, boundary: shapely.Geometry) -> PlantMap:
        coverage = extract_polygons(self.coverage.intersection(boundary, grid_size=OVERLAY_GRID_M))
        shapely.prepare([coverage, boundary])
        plants = self.plants[shapely.intersects_xy(boundary, self.plants.xy)]
        area_m2 = self.area_m2 * coverage.area / self.coverage.area
        return replace(self, plants=plants, coverage=coverage, area_m2=area_m2)

    def count_by_class(self) -> dict[str, int]:
        counts = np.bincount(self.plants.class_id, minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist()))


def choose_plane(records: Sequence[FrameRecord]) -> Plane:
    """Return a plane centred on the median position of `records`, which is robust to outliers."""
    positions = [tuple(record.coverage[0][0]) for record in records if record.coverage] or [
        (record.pose.lat, record.pose.lon) for record in records if record.pose
    ]
    lat, lon = sorted(positions)[len(positions) // 2] if positions else (0.0, 0.0)
    return Plane(float(lat), float(lon))


def build_plant_map(name: str, flight: Flight, plane: Plane) -> PlantMap:
    records, classes = flight.records, flight.header.classes
    detections = Detections.concatenate([record.plants for record in records])
    lat_lon = np.concatenate([np.empty((0, 2)), *(record.lat_lon for record in records)])
    counts = np.array([len(record.counted) for record in records], np.int64)
    frame = np.repeat(np.arange(len(records)), counts)
    xy = plane.from_lat_lon(lat_lon)
    plants = Plants(xy, detections.class_id, detections.score, frame, detections.xy)
    rings = [plane.from_lat_lon(ring) for record in records for ring in record.coverage]
    coverage = merge_coverage([shapely.Polygon(ring) for ring in rings if len(ring) >= 3])
    area_m2 = float(sum(record.area_m2 for record in records))
    names, green_cover = [name] * len(records), sample_green_cover(flight, plane)
    return PlantMap(plane, classes, list(records), names, plants, coverage, area_m2, green_cover)


def merge_coverage(shapes: Sequence[shapely.Geometry]) -> shapely.Geometry:
    """Return the union of `shapes` after a morphological closing."""
    valid = shapely.make_valid(np.array(shapes, object))
    dilated = shapely.union_all(shapely.buffer(valid, _CLOSING_RADIUS_M, join_style="mitre"))
    coverage = dilated.buffer(-_CLOSING_RADIUS_M, join_style="mitre").simplify(0.001)
    shapely.prepare(coverage)
    return coverage
