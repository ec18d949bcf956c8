"""PX4's on-board log (.ulg)."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from pyulog import ULog

from standcount.edge.link.attitude import compute_carrier_angles
from standcount.ingest.track import Track, find_latest_values

_TOPICS = [
    "camera_capture",
    "camera_trigger",
    "distance_sensor",
    "gimbal_device_attitude_status",
    "home_position",
    "vehicle_attitude",
    "vehicle_global_position",
    "vehicle_gps_position",
    "vehicle_local_position",
]
_QUATERNION = ("q[0]", "q[1]", "q[2]", "q[3]")
_OPTIONAL_FIELDS = {"signal_quality": -1, "eph": 0}  # PX4 1.8 has no signal_quality
_ORIENTATION_DOWN = 25
_YAW_LOCK_FLAG = 16
_MIN_GIMBAL_ANGLE = np.radians(10)  # between a capture's attitude and the vehicle's


def read_ulog(path: Path) -> Track:
    topics = _Topics(path)
    gnss = topics.read_rows("vehicle_gps_position", "time_utc_usec", "fix_type")
    utc_rows = gnss[(gnss[:, 1] > 0) & (gnss[:, 2] >= 3)]
    if len(utc_rows):
        topics.boot_time = float(np.median(utc_rows[:, 1] / 1e6 - utc_rows[:, 0]))

    vehicle = topics.read_rows("vehicle_attitude", *_QUATERNION)
    time, w, x, y, z = vehicle.T
    yaw = np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    pitch = np.arcsin(np.clip(2 * (w * y - x * z), -1, 1))
    roll = np.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))

    captures = topics.read_rows("camera_capture")
    return Track(
        attitude=np.column_stack([time, yaw, pitch, roll]),
        position=_read_positions(topics),
        velocity=topics.read_rows("vehicle_local_position", "vx", "vy", "vz"),
        fixes=_read_fixes(topics),
        ranges=_read_ranges(topics),
        triggers=captures if len(captures) else topics.read_rows("camera_trigger"),
        gimbal=_read_gimbal(topics, vehicle, yaw),
    )


class _Topics:
    def __init__(self, path: Path) -> None:
        self._datasets = ULog(str(path), _TOPICS).data_list
        self.boot_time = 0.0

    def read_rows(self, name: str, *fields: str) -> np.ndarray:
        """Return the timestamp and `fields` from every instance of topic `name` that has them."""
        return np.concatenate([np.empty((0, 1 + len(fields))), *self.read_instances(name, *fields)])

    def read_instances(self, name: str, *fields: str) -> list[np.ndarray]:
        tables = []
        for topic in self._datasets:
            data = {**_OPTIONAL_FIELDS, **topic.data}
            if topic.name == name and set(fields) <= set(data):
                columns = data["timestamp"] / 1e6 + self.boot_time, *(data[key] for key in fields)
                tables.append(np.column_stack(np.broadcast_arrays(*columns)))
        return tables


def _read_fixes(topics: _Topics) -> np.ndarray:
    """Older releases log an instance per receiver. Return the first that has a fix."""
    receivers = topics.read_instances("vehicle_gps_position", "fix_type", "eph")
    receivers.sort(key=lambda rows: not (rows[:, 1] >= 3).any())
    return np.nan_to_num(receivers[0], posinf=0) if receivers else np.empty((0, 3))


def _read_gimbal(topics: _Topics, vehicle: np.ndarray, vehicle_yaw: np.ndarray) -> np.ndarray:
    """`vehicle` holds timestamps and attitude quaternions."""
    if not len(vehicle):
        return np.empty((0, 4))

    def find_vehicle_rows(rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(vehicle[:, 0], rows[:, 0]).clip(max=len(vehicle) - 1)

    rows = topics.read_rows("gimbal_device_attitude_status", *_QUATERNION, "device_flags")
    is_from_north = rows[:, 5].astype(int) & _YAW_LOCK_FLAG > 0
    if not len(rows):
        # Without a gimbal, a capture's quaternion is the vehicle's.
        rows = topics.read_rows("camera_capture", *_QUATERNION)
        similarity = np.abs((rows[:, 1:] * vehicle[find_vehicle_rows(rows), 1:]).sum(1))
        if not len(rows) or np.median(similarity) > np.cos(_MIN_GIMBAL_ANGLE / 2):
            return np.empty((0, 4))
        is_from_north = np.ones(len(rows), bool)
    angles = np.array([compute_carrier_angles(q) or (np.nan,) * 3 for q in rows[:, 1:5].tolist()])
    angles[:, 0] -= is_from_north * vehicle_yaw[find_vehicle_rows(rows)]
    return np.column_stack([rows[:, 0], angles])


def _read_positions(topics: _Topics) -> np.ndarray:
    """Return positions with the height above home, or else above the estimator's origin."""
    position = topics.read_rows("vehicle_global_position", "lat", "lon", "alt")
    for reference in (
        topics.read_rows("home_position", "alt"),
        topics.read_rows("vehicle_local_position", "ref_alt"),
    ):
        reference = reference[np.isfinite(reference[:, 1])]
        if len(reference):
            height = position[:, 3] - find_latest_values(reference, position[:, 0])
            return np.column_stack([position, height])
    return np.empty((0, 5))


def _read_ranges(topics: _Topics) -> np.ndarray:
    fields = "current_distance", "min_distance", "max_distance", "orientation", "signal_quality"
    rows = topics.read_rows("distance_sensor", *fields)
    _, metres, min_m, max_m, orientation, quality = rows.T
    is_valid = (min_m < metres) & (metres < max_m) & (quality != 0)  # -1 is unknown
    return rows[is_valid & (orientation == _ORIENTATION_DOWN), :2]
