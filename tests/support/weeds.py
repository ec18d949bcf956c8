"""Flights of placed photos, with the green cover of a stand and of undetected grass."""

import dataclasses

import numpy as np
import shapely

from standcount.edge.detection.detections import Detections
from standcount.edge.lens import Lens
from standcount.edge.mapping.filter.kalman_filter import KalmanFilter
from standcount.edge.mapping.odometer import Odometer
from standcount.edge.mapping.placement import Placement
from standcount.edge.mapping.plane import LocalPlane
from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.records import GREEN_COVER_SHAPE, FrameStatus
from tests.support.stand import plan_footprints, simulate_records, write_flight

_FRAME_M, _GSD_M, _HEIGHT_M = (6.0, 4.0), 0.004, 13.0
_BOX_M, _BOX_GREEN, _GRASS_GREEN, _MAX_COVER = 0.12, 0.5, 0.7, 0.3


def write_photo_flight(directory, stand, grass, decline_green_frames):
    """Write a flight over `stand`, with `grass`, a polygon in field metres, as green cover."""
    sowing, settings = stand.parameters, MappingSettings()
    size_m = np.ceil(np.divide(sowing.size_m, _FRAME_M)) * _FRAME_M
    footprints = plan_footprints((0, 0, *size_m), _FRAME_M)
    width, height = (round(side / _GSD_M) for side in _FRAME_M)
    focal = _HEIGHT_M / _GSD_M
    lens = Lens(
        (width, height), [[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]], [0] * 5
    )
    plane, records = LocalPlane(*sowing.origin_lat_lon), []
    for record, (x0, _, _, y1) in zip(simulate_records(stand, footprints), footprints):
        found = record.detections
        boxes = np.column_stack([found.xy, np.full(found.xy.shape, _BOX_M / _GSD_M)])
        limits = [(0, height), (0, width)]
        counts = np.histogram2d(*found.xy.T[::-1], GREEN_COVER_SHAPE, limits)[0]
        green = counts * _BOX_GREEN * _BOX_M**2 * counts.size / np.prod(_FRAME_M)
        row, column = np.indices(counts.shape) + 0.5
        x, y = column * _FRAME_M[0] / counts.shape[1], row * _FRAME_M[1] / counts.shape[0]
        green[shapely.contains_xy(grass, x0 + x, y1 - y)] = _GRASS_GREEN
        telemetry = Odometer(plane, (0, 0, 0)).integrate_pose(record.time, record.pose, lens)
        state = KalmanFilter.from_prior(settings, telemetry)
        placement = Placement(plane, state.view, state.sigma, True, np.zeros(2), 0.0, {}, {})
        changes = {
            "detections": Detections(boxes.astype(np.float32), found.score, found.class_id),
            "green_cover": (255 * green.clip(0, 1)).round().astype(np.uint8),
            "placement": placement.to_arrays(),
        }
        if decline_green_frames and green.mean() > _MAX_COVER:
            changes.update(status=FrameStatus.UNCOUNTABLE, reason="it is green", area_m2=0.0)
            changes.update(detections=Detections.empty(), coverage=[])
            changes.update(counted=record.counted[:0], lat_lon=record.lat_lon[:0])
        records.append(dataclasses.replace(record, **changes))
    return write_flight(directory, records, (sowing.crop, "weed"))
