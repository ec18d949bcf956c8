"""Snapshots from the flight with their detections, for a visual check of the count."""

from __future__ import annotations

import base64
from dataclasses import replace
from typing import Any, Sequence

import cv2
import numpy as np
import shapely

from standcount.edge.detection.drawing import get_class_colours
from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import StoredSnapshot
from standcount.edge.images import read_image
from standcount.edge.records import FrameRecord
from standcount.review.analysis import Analysis
from standcount.review.plant_map import PlantMap

_MAX_SNAPSHOTS = 8
_SIDE_PX, _MIN_CROP_PX = 480, 280
_PLANTS_ACROSS = 20
_BOX_MARGIN_PX = 2  # keeps the outline off the plant


def format_class_colours(classes: Sequence[str]) -> list[str]:
    return [f"rgb({red},{green},{blue})" for blue, green, red in get_class_colours(classes)]


def build_snapshots(analysis: Analysis) -> list[dict[str, Any]]:
    """Return snapshots at evenly spaced ranks of their detection count."""
    candidates = []
    for flight in analysis.flights.by_name.values():
        records = {record.index: record for record in flight.records}
        crops = [item for item in flight.snapshots if item.kind == "crop"] or flight.snapshots
        candidates += [
            (item, records[item.frame_index]) for item in crops if item.frame_index in records
        ]
    # Outside the inferred regions plants have no boxes, and would appear to be missed.
    candidates = [pair for pair in candidates if _is_inferred(_crop_centre(*pair), pair[1])]
    candidates.sort(key=lambda pair: len(_crop_centre(*pair).crop_detections(pair[1].detections)))
    ranks = np.linspace(0, len(candidates) - 1, min(len(candidates), _MAX_SNAPSHOTS))
    indices = np.unique(ranks.round())
    rendered = (_render_snapshot(analysis.field, *candidates[int(index)]) for index in indices)
    return [snapshot for snapshot in rendered if snapshot is not None]


def _render_snapshot(
    field: PlantMap, item: StoredSnapshot, record: FrameRecord
) -> dict[str, Any] | None:
    try:
        bgr = read_image(item.path)
    except StandcountError:  # truncated by a power loss
        return None
    region = _crop_centre(item, record)
    left, top = region.x - item.x, region.y - item.y
    bgr, item = bgr[top : top + region.height, left : left + region.width], region
    if not bgr.size:
        return None
    scale = _SIDE_PX / max(bgr.shape)
    if scale < 1:
        bgr = cv2.resize(bgr, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]
    visible, classes = item.crop_detections(record.detections), field.classes
    padded = visible.xyxy + _BOX_MARGIN_PX * np.array([-1, -1, 1, 1])
    paths = [
        "".join(f"M{x0:.0f} {y0:.0f}H{x1:.0f}V{y1:.0f}H{x0:.0f}Z" for x0, y0, x1, y1 in boxes)
        for boxes in (padded[visible.class_id == n].tolist() for n in range(len(classes)))
    ]
    return {
        "name": record.name,
        "jpeg": base64.b64encode(jpeg.tobytes()).decode(),
        "size": (item.width, item.height),
        "boxes": list(zip(format_class_colours(classes), paths)),
        "counts": {name: count for name, count in visible.by_class(classes).items() if count},
        "lon_lat": _locate_snapshot(field, item, record),
    }


def _crop_centre(item: StoredSnapshot, record: FrameRecord) -> StoredSnapshot:
    """Return the central region of `item`, small enough to resolve single plants."""
    sizes = record.detections.xywh[:, 2:]
    side = round(max(_MIN_CROP_PX, _PLANTS_ACROSS * np.median(sizes))) if len(sizes) else _SIDE_PX
    width, height = min(item.width, side), min(item.height, side)
    x, y = item.x + (item.width - width) // 2, item.y + (item.height - height) // 2
    return replace(item, x=x, y=y, width=width, height=height)


def _is_inferred(item: StoredSnapshot, record: FrameRecord) -> bool:
    if record.inferred_xyxy is None:
        return True
    inferred = shapely.union_all([shapely.box(*xyxy) for xyxy in record.inferred_xyxy])
    visible = shapely.box(item.x, item.y, item.x + item.width, item.y + item.height)
    return visible.intersection(inferred).area > 0.97 * visible.area


def _locate_snapshot(
    field: PlantMap, item: StoredSnapshot, record: FrameRecord
) -> list[float] | None:
    """Return (lon, lat) of the plant counted in `record` nearest the centre of `item`."""
    index = next((n for n, frame in enumerate(field.frames) if frame is record), -1)
    plants = field.plants[np.flatnonzero(field.plants.frame == index)]
    if not len(plants):
        return None
    centre = (item.x + item.width / 2, item.y + item.height / 2)
    nearest = plants.xy[np.hypot(*(plants.pixel - centre).T).argmin()]
    return field.plane.to_lon_lat(nearest).round(7).tolist()
