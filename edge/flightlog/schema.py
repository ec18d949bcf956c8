"""The log's tables, and the encoding of a FrameRecord as a row. See docs/formats.md."""

from __future__ import annotations

import base64
import dataclasses
import json
import math
import zlib
from typing import Any, Mapping, Sequence

import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.flightlog.page_scanner import MIN_OVERFLOW_BYTES, PAGE_SIZE
from standcount.edge.pose import Pose
from standcount.edge.records import GREEN_COVER_SHAPE, FrameRecord, FrameStatus

LOG_NAME = "flight.sqlite"
SNAPSHOT_DIRECTORY = "evidence"
APPLICATION_ID = int.from_bytes(b"Stnd", "big")
FORMAT_VERSION = 1  # increment when an older reader would misread a newer log

TABLES = f"""
PRAGMA page_size = {PAGE_SIZE};
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE header (key TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE frames (
    id INTEGER PRIMARY KEY, name TEXT, time REAL, status TEXT, area_m2 REAL,
    pose TEXT, details TEXT, detections BLOB, plants BLOB, arrays BLOB
);
CREATE TABLE notes (id INTEGER PRIMARY KEY, kind TEXT, json TEXT);
CREATE TABLE evidence (
    file TEXT PRIMARY KEY, frame INTEGER, kind TEXT,
    x INTEGER, y INTEGER, width INTEGER, height INTEGER
);
CREATE TABLE header_copy (key TEXT, json TEXT);
"""
# The page scanner tells tables apart by these, so it finds a lost header row in header_copy.
COLUMN_COUNTS = {"header": 2, "notes": 3, "evidence": 7, "frames": 10}
INSERT_FRAME = "INSERT OR REPLACE INTO frames VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
INSERT_NOTE = "INSERT INTO notes (kind, json) VALUES (?, ?)"
INSERT_SNAPSHOT = "INSERT OR REPLACE INTO evidence VALUES (?, ?, ?, ?, ?, ?, ?)"

DETECTION_DTYPE = np.dtype([("xy", "<f4", 2), ("wh", "<f2", 2), ("score", "<f2"), ("class", "<u2")])
PLANT_DTYPE = np.dtype([("detection", "<i4"), ("lat_lon", "<f8", 2)])

_COLUMN_FIELDS = {"index", "name", "time", "status", "area_m2", "pose"}
_ARRAY_FIELDS = {"detections", "counted", "lat_lon", "coverage", "placement", "green_cover"}
_DETAIL_FIELDS = [
    field.name
    for field in dataclasses.fields(FrameRecord)
    if field.name not in _COLUMN_FIELDS | _ARRAY_FIELDS
]
_POSE_FIELDS = {field.name for field in dataclasses.fields(Pose)}


def encode_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), default=_convert_for_json)


def _convert_for_json(value: object) -> object:
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else str(value)


def encode_record(record: FrameRecord) -> tuple[Any, ...]:
    detections = np.empty(len(record.detections), DETECTION_DTYPE)
    detections["xy"], detections["wh"] = record.detections.xy, record.detections.xywh[:, 2:]
    detections["score"], detections["class"] = record.detections.score, record.detections.class_id
    plants = np.empty(len(record.counted), PLANT_DTYPE)
    plants["detection"], plants["lat_lon"] = record.counted, record.lat_lon

    details = {name: getattr(record, name) for name in _DETAIL_FIELDS}
    details["timings_ms"] = {stage: round(ms, 2) for stage, ms in record.timings_ms.items()}
    details = {name: value for name, value in details.items() if value not in (None, "", {})}
    rings = [np.asarray(ring, "<f8") for ring in record.coverage]
    placement = {name: _convert_to_little_endian(array) for name, array in record.placement.items()}
    if rings:
        details["seen"] = [len(ring) for ring in rings]
    if record.green_cover is not None:
        details["green_cover"] = base64.b64encode(record.green_cover.tobytes()).decode()
    if placement:
        details["placement"] = {name: [a.dtype.str, a.shape] for name, a in placement.items()}
    arrays = b"".join(array.tobytes() for array in (*rings, *placement.values()))
    blobs = detections.tobytes(), plants.tobytes(), arrays
    details["crc32"] = zlib.crc32(b"".join(blobs))
    return (
        int(record.index),
        record.name.encode(errors="backslashreplace").decode(),  # a name that is not UTF-8
        float(record.time),
        record.status,
        float(record.area_m2),
        None if record.pose is None else encode_json(vars(record.pose)),
        encode_json(details),
        *blobs,
    )


def decode_record(row: Sequence[Any], class_count: int) -> FrameRecord:
    """Decode a row of `frames`. Raise one of page_scanner.ROW_ERRORS if `row` is corrupt."""
    index, name, time, status, area_m2, pose, details, detection_blob, plant_blob, arrays = row
    details = dict(json.loads(details))
    _check_blobs(detection_blob + plant_blob + arrays, details.get("crc32"))
    detections = np.frombuffer(detection_blob, DETECTION_DTYPE)
    plants = np.frombuffer(plant_blob, PLANT_DTYPE)
    counted = plants["detection"].astype(np.int32)
    if len(detections) and detections["class"].max() >= class_count:
        raise ValueError(f"class must be < {class_count}")
    if len(counted) and not 0 <= counted.min() <= counted.max() < len(detections):
        raise ValueError(f"a plant's detection index must be < {len(detections)}")

    placement = dict(details.get("placement", {}))
    layout = [("<f8", (length, 2)) for length in details.get("seen", [])]
    unpacked = _unpack_arrays(arrays, [*layout, *placement.values()])
    lat_lon = np.concatenate([plants["lat_lon"], *unpacked[: len(layout)]])
    if not ((np.abs(lat_lon) <= (90, 360)).all() and np.isfinite(detections["xy"]).all()):
        raise ValueError("a coordinate is out of range")
    xywh = np.empty((len(detections), 4), np.float32)
    xywh[:, :2], xywh[:, 2:] = detections["xy"], detections["wh"]
    return FrameRecord(
        index=index,
        name=str(name),
        time=float(time),
        status=FrameStatus(status),
        area_m2=float(area_m2),
        pose=None if pose is None else _decode_pose(dict(json.loads(pose))),
        detections=Detections(
            xywh, detections["score"].astype(np.float32), detections["class"].astype(np.int32)
        ),
        counted=counted,
        lat_lon=plants["lat_lon"].astype(np.float64),
        coverage=unpacked[: len(layout)],
        green_cover=_decode_green_cover(details.get("green_cover")),
        placement=dict(zip(placement, unpacked[len(layout) :])),
        **{key: details[key] for key in _DETAIL_FIELDS if key in details},
    )


def _decode_green_cover(text: str | None) -> np.ndarray | None:
    return (
        np.frombuffer(base64.b64decode(text), np.uint8).reshape(GREEN_COVER_SHAPE) if text else None
    )


def _check_blobs(data: bytes, crc32: int | None) -> None:
    """Raise ValueError if `data` is corrupt. SQLite does not notice a zeroed last overflow page."""
    if crc32 is None:  # release 0.1.0 stored no checksum
        if data.endswith(bytes(MIN_OVERFLOW_BYTES)):
            raise ValueError("the row ends in a zeroed page")
    elif zlib.crc32(data) != crc32:
        raise ValueError(f"expected CRC-32 {crc32}, got {zlib.crc32(data)}")


def _convert_to_little_endian(array: np.ndarray) -> np.ndarray:
    array = np.asarray(array)
    return array.astype(array.dtype.newbyteorder("<"), copy=False)


def _unpack_arrays(blob: bytes, layout: Sequence[Sequence[Any]]) -> list[np.ndarray]:
    arrays, offset = [], 0
    for dtype, shape in layout:
        arrays.append(np.frombuffer(blob, dtype, math.prod(shape), offset).reshape(shape).copy())
        offset += arrays[-1].nbytes
    return arrays


def _decode_pose(values: Mapping[str, Any]) -> Pose:
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in values.items()
        if key in _POSE_FIELDS
    }
    return Pose(**fields)
