"""Samples of the green fraction of the ground, from the grid that each frame records."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Callable, Iterator, NamedTuple, Sequence

import cv2
import numpy as np
import shapely

from standcount.edge.flightlog import Flight
from standcount.edge.mapping.placement import Placement
from standcount.edge.mapping.view import View
from standcount.edge.model import is_weed
from standcount.edge.records import FrameRecord, FrameStatus
from standcount.review.plane import Plane

_MIN_PITCH_M = 0.5  # finer grids are averaged, which bounds the memory per hectare
_MIN_FIT_PLANTS = 10


@dataclass(frozen=True)
class Vegetation:
    xy: np.ndarray
    green_fraction: np.ndarray
    crop_fraction: np.ndarray  # the area of crop boxes over the cell's; NaN in a declined frame
    declined_footprints: list[shapely.Polygon]

    @classmethod
    def concatenate(cls, parts: Sequence[Vegetation]) -> Vegetation:
        return cls(
            np.concatenate([np.empty((0, 2)), *(part.xy for part in parts)]),
            np.concatenate([np.empty(0), *(part.green_fraction for part in parts)]),
            np.concatenate([np.empty(0), *(part.crop_fraction for part in parts)]),
            [footprint for part in parts for footprint in part.declined_footprints],
        )


class _Projection(NamedTuple):
    origin_px: np.ndarray
    size_wh: np.ndarray
    gsd_m: float
    to_plane: Callable[[np.ndarray], np.ndarray]


def sample_green_cover(flight: Flight, plane: Plane) -> np.ndarray:
    """Return rows of (east, north, green fraction) for the counted frames that record it."""
    samples = [np.empty((0, 3))]
    for record, projection in _project_records(flight, plane):
        if record.coverage:
            pixels, grid = _resample_grid(record, projection)
            samples.append(np.column_stack([projection.to_plane(pixels), grid.ravel()]))
    return np.concatenate(samples)


def sample_vegetation(flight: Flight, plane: Plane) -> Vegetation:
    """Sample the counted and the declined frames, with the crop's share of each sample."""
    is_weed_class, parts = np.array([is_weed(name) for name in flight.header.classes]), []
    for record, projection in _project_records(flight, plane):
        (pixels, grid), (origin, size_wh, _, to_plane) = (
            _resample_grid(record, projection),
            projection,
        )
        footprints, crop, is_valid = [], np.full(grid.size, np.nan), np.ones(grid.size, bool)
        if record.coverage:
            boxes = record.detections[np.flatnonzero(~is_weed_class[record.detections.class_id])]
            crop = _measure_box_fractions(boxes.xyxy - np.tile(origin, 2), size_wh, grid.shape)
            if record.inferred_xyxy is not None:  # elsewhere the crop has no boxes
                regions = shapely.box(*np.reshape(record.inferred_xyxy, (-1, 4)).T)
                half_cell = size_wh / grid.shape[::-1] / 2 - 1
                cells = shapely.box(*(pixels - half_cell).T, *(pixels + half_cell).T)
                is_valid = shapely.covers(shapely.union_all(regions), cells)
        else:
            corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * size_wh
            footprints.append(shapely.Polygon(to_plane(corners)))
        xy, green = to_plane(pixels)[is_valid], grid.ravel()[is_valid]
        parts.append(Vegetation(xy, green, crop[is_valid], footprints))
    return Vegetation.concatenate(parts)


def _measure_box_fractions(
    xyxy: np.ndarray, size_wh: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """Return the summed area of the boxes `xyxy` in each cell, as a fraction of the cell."""
    overlaps = []
    for axis, cell_count in enumerate(shape[::-1]):
        limits = xyxy[:, [axis, axis + 2], None] * cell_count / size_wh[axis]
        overlaps.append(np.diff((limits - np.arange(cell_count)).clip(0, 1), axis=1)[:, 0])
    return (overlaps[1].T @ overlaps[0]).ravel()


def _project_records(flight: Flight, plane: Plane) -> Iterator[tuple[FrameRecord, _Projection]]:
    """Yield each record that has its own `green_cover` and a known position."""
    records = [record for record in flight.records if record.green_cover is not None]
    if flight.header.source == "orthomosaic":  # the log does not locate a declined window
        records = [record for record in records if record.coverage]
        if (transform := _fit_geotransform(records, plane)) is not None:
            yield from ((record, _project_window(record, transform, plane)) for record in records)
        return
    previous = None
    for record in records:
        placement = Placement.from_record(record)
        # A frame that was not inferred repeats another's result, and has no `gsd_cm`.
        is_declined = record.status == FrameStatus.UNCOUNTABLE and record.gsd_cm
        if placement is None and previous and is_declined and (pose := record.pose):
            position = complex(previous.plane.to_points(pose.lat, pose.lon))
            telemetry = replace(previous.view.telemetry, pose=pose, position=position)
            placement = replace(previous, view=View(telemetry, previous.view.correction))
        if placement and (record.coverage or is_declined):
            previous = placement
            yield record, _project_frame(placement, plane)


def _project_frame(placement: Placement, plane: Plane) -> _Projection:
    view, lens = placement.view, placement.view.telemetry.lens

    def to_plane(pixels: np.ndarray) -> np.ndarray:
        points = view.to_ground(lens.unproject_pixels(pixels.astype(float)))
        return plane.from_lat_lon(placement.plane.to_lat_lon(points))

    return _Projection(np.zeros(2), np.array(lens.size_wh), view.gsd_m, to_plane)


def _project_window(record: FrameRecord, transform: np.ndarray, plane: Plane) -> _Projection:
    """The log lacks the extent of a mosaic window, so that of its coverage stands in."""
    linear, origin = transform[:2], transform[2]
    outline = (plane.from_lat_lon(np.vstack(record.coverage)) - origin) @ np.linalg.inv(linear)
    gsd_m, size_wh = abs(np.linalg.det(linear)) ** 0.5, np.ptp(outline, axis=0)
    return _Projection(outline.min(axis=0), size_wh, gsd_m, lambda xy: xy @ linear + origin)


def _resample_grid(record: FrameRecord, projection: _Projection) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre pixel of each cell, and the grid of green fractions."""
    assert record.green_cover is not None
    origin, size_wh, gsd_m, _ = projection
    counts = np.clip(size_wh * gsd_m // _MIN_PITCH_M, 1, record.green_cover.shape[::-1]).astype(int)
    grid = cv2.resize(record.green_cover, counts.tolist(), interpolation=cv2.INTER_AREA)
    cells = np.indices(grid.shape).reshape(2, -1).T[:, ::-1]
    return origin + (cells + 0.5) * size_wh / counts, grid / 255


def _fit_geotransform(records: Sequence[FrameRecord], plane: Plane) -> np.ndarray | None:
    """Return the 3 x 2 affine transform from mosaic pixels to `plane`, fitted to the plants."""
    if sum(len(record.counted) for record in records) < _MIN_FIT_PLANTS:
        return None
    pixels = np.concatenate([record.plants.xy for record in records]).astype(float)
    xy = plane.from_lat_lon(np.concatenate([record.lat_lon for record in records]))
    transform, _, rank, _ = np.linalg.lstsq(np.c_[pixels, np.ones(len(xy))], xy, rcond=None)
    return transform if rank == 3 else None
