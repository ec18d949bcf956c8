"""ArduPilot's on-board log (.bin), from Copter 3.3 on."""

from __future__ import annotations

import math
from array import array
from collections import defaultdict
from pathlib import Path
from typing import Any, Dict, Iterator, Tuple

import numpy as np
from pymavlink import DFReader

from standcount.edge.link.attitude import compute_carrier_angles, compute_quaternion
from standcount.ingest.track import Track, find_latest_values

_Fields = Dict[str, Any]
_Rows = Iterator[Tuple[str, Tuple[float, ...]]]  # a table's name, and a row's values

_EKF_MESSAGES = ("XKF1", "NKF1", "EKF1")  # EKF3, EKF2 and EKF1, in order of preference
# Up to Copter 4.0 each receiver has its own message; later ones have the instance field I.
_RECEIVERS = {"GPS": 0, "GPS2": 1, "GPSB": 2}
_ACCURACY_RECEIVERS = {"GPA": 0, "GPA2": 1, "GPAB": 2}
_OTHER_MESSAGES = ("ATT", "CAM", "MNT", "ORGN", "PARM", "POS", "RFND")
_RANGE_STATUS_GOOD, _ORIENTATION_DOWN, _ORIGIN_TYPE_HOME = 4, 25, 1
_FIX_3D, _FIX_RTK_FIXED = 3, 6
_GPS_EPOCH_UNIX_S = 315_964_800 - 18  # less the leap seconds, which last changed in 2017


def read_dataflash(path: Path) -> Track:
    columns: dict[str, array] = defaultdict(lambda: array("d"))
    parser = _MessageParser()
    with DFReader.DFReader_binary(str(path)) as reader:
        message_types = {*_OTHER_MESSAGES, *_EKF_MESSAGES, *_RECEIVERS, *_ACCURACY_RECEIVERS}
        for message in iter(lambda: reader.recv_match(type=message_types, strict=True), None):
            for table, values in parser.extract_rows(message.get_type(), message.to_dict()):
                columns[table].extend((message._timestamp, *values))
    # pymavlink takes UTC from the first receiver only, which may never have had a fix.
    clock_errors_s = np.diff(np.reshape(columns["UTC"], (-1, 2)))
    clock_error_s = np.median(clock_errors_s) if len(clock_errors_s) else 0

    def select_table(column_count: int, *tables: str) -> np.ndarray:
        values = next((columns[name] for name in tables if columns[name]), ())
        rows = np.array(values, float).reshape(-1, column_count)
        rows[:, 0] += clock_error_s
        return rows

    position, home = select_table(5, "POS", "POS above origin", "GPS"), select_table(2, "home")
    if columns["POS above origin"] and len(home):
        position[:, 4] = position[:, 3] - find_latest_values(home, position[:, 0])
    gimbals = [select_table(4, name) for name in list(columns) if name.startswith("MNT")]
    return Track(
        attitude=select_table(4, "ATT"),
        position=position,
        velocity=select_table(4, *_EKF_MESSAGES, "GPS velocity"),
        fixes=select_table(3, "GPS fix"),
        ranges=select_table(2, "RFND"),
        triggers=select_table(1, "CAM"),
        # Of two gimbals, the survey camera's is the one nearer to nadir.
        gimbal=min(gimbals, key=lambda rows: np.median(abs(rows[:, 2])), default=np.empty((0, 4))),
    )


class _MessageParser:
    def __init__(self) -> None:
        self._parameters: dict[str, float] = {}
        self._fix_types: dict[int, int] = {}  # the latest, by receiver
        self._accuracies_m: dict[int, float] = {}

    def extract_rows(self, kind: str, fields: _Fields) -> _Rows:
        if kind == "ATT":
            yield kind, tuple(math.radians(fields[angle]) for angle in ("Yaw", "Pitch", "Roll"))
        elif kind == "POS":
            position = fields["Lat"], fields["Lng"], fields["Alt"]
            if "RelHomeAlt" in fields:
                yield kind, (*position, fields["RelHomeAlt"])
            elif "RelAlt" in fields:  # Copter 3.3 and 3.4 measure from the estimator's origin
                yield "POS above origin", (*position, fields["RelAlt"])
        elif kind == "ORGN" and fields["Type"] == _ORIGIN_TYPE_HOME and fields["Lat"]:
            yield "home", (fields["Alt"],)
        elif kind in _EKF_MESSAGES and not fields.get("C"):  # the first core
            yield kind, (fields["VN"], fields["VE"], fields["VD"])
        elif kind == "CAM" and not fields.get("I"):
            yield kind, ()
        elif kind == "PARM":
            self._parameters[fields["Name"]] = fields["Value"]
        elif kind in _ACCURACY_RECEIVERS:
            self._accuracies_m[fields.get("I", _ACCURACY_RECEIVERS[kind])] = fields.get("HAcc", 0)
        elif kind in _RECEIVERS:
            yield from self._extract_gnss_rows(fields.get("I", _RECEIVERS[kind]), fields)
        elif kind == "RFND":
            yield from self._extract_range_rows(fields)
        elif kind == "MNT":
            yield from _extract_gimbal_rows(fields)

    def _extract_gnss_rows(self, receiver: int, fields: _Fields) -> _Rows:
        fix_type = self._fix_types[receiver] = fields["Status"]
        if fix_type >= _FIX_3D and fields.get("GWk"):
            yield "UTC", (_GPS_EPOCH_UNIX_S + fields["GWk"] * 7 * 86400 + fields["GMS"] / 1e3,)
        if not fields.get("U", receiver == 0):  # the receiver is not in use
            return
        if fix_type == _FIX_RTK_FIXED and fields.get("Yaw"):
            # A GPS-for-yaw rover is fixed to the other receiver, and is no more accurate than it.
            fix_type = min(other for other in self._fix_types.values() if other >= _FIX_3D)
        yield "GPS fix", (fix_type, self._accuracies_m.get(receiver, 0))
        if fix_type >= _FIX_3D:  # without a fix, the position is stale
            course = math.radians(fields["GCrs"])
            north, east = fields["Spd"] * math.cos(course), fields["Spd"] * math.sin(course)
            yield "GPS velocity", (north, east, fields.get("VZ", 0))
            if (height_m := fields.get("RelAlt", fields.get("RAlt"))) is not None:
                yield "GPS", (fields["Lat"], fields["Lng"], fields["Alt"], height_m)

    def _extract_range_rows(self, fields: _Fields) -> _Rows:
        """Up to Copter 3.6 a message holds numbered sensors, mostly with no status."""
        for number in ("", "1", "2"):
            distance_m = fields.get(f"Dist{number}", 0)
            # Copter 3.4 logs no orientation, and its first sensor points down.
            orientation = fields.get(f"Orient{number}", number == "1" and _ORIENTATION_DOWN)
            if f"Stat{number}" in fields:
                is_valid = fields[f"Stat{number}"] == _RANGE_STATUS_GOOD
            else:
                prefix = "RNGFND2" if number == "2" else "RNGFND"
                min_cm = self._parameters.get(f"{prefix}_MIN_CM", 0)
                max_cm = self._parameters.get(f"{prefix}_MAX_CM", math.inf)
                is_valid = min_cm < round(100 * distance_m, 3) < max_cm
            if is_valid and distance_m > 0 and orientation == _ORIENTATION_DOWN:
                yield "RFND", (distance_m,)
                return


def _extract_gimbal_rows(fields: _Fields) -> _Rows:
    def get_angle(name: str) -> float:
        """A gimbal without feedback logs NaN, and is taken to be at its target."""
        angles = fields.get(name, math.nan), fields.get(f"D{name}", math.nan)
        return math.radians(next(filter(math.isfinite, angles), math.nan))

    yaw, pitch, roll = map(get_angle, ("YawB", "Pitch", "Roll"))
    yaw, roll = (0 if math.isnan(angle) else angle for angle in (yaw, roll))
    if angles := compute_carrier_angles(compute_quaternion(yaw, pitch, roll)):
        yield f"MNT {fields.get('I', 0)}", angles
