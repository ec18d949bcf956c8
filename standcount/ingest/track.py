"""An on-board log's trajectory as arrays, replayed as MAVLink messages for `Telemetry`."""

from __future__ import annotations

import dataclasses
import heapq
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Callable, Iterator

import numpy as np

from standcount.edge.link.dialect import Message, mavlink
from standcount.edge.pose import Pose

_MAX_RATE_HZ = 50  # some logs hold attitude at the control loop's rate


@dataclass(frozen=True)
class Track:
    """Each row starts with a timestamp in seconds, which is Unix time if the log has a GNSS fix."""

    attitude: np.ndarray  # yaw, pitch, roll in radians
    position: np.ndarray  # lat, lon in degrees; metres above sea level, and above home
    velocity: np.ndarray  # north, east, down in m/s
    fixes: np.ndarray  # MAVLink's GPS_FIX_TYPE of the receiver in use; its accuracy in metres, or 0
    ranges: np.ndarray  # metres from a downward rangefinder; valid readings only
    triggers: np.ndarray  # the timestamp only
    gimbal: np.ndarray  # a `Pose`'s yaw, pitch and roll, with yaw relative to the vehicle's

    def apply_gimbal(self, pose: Pose, time: float) -> Pose:
        """Return the vehicle's `pose` with the gimbal's attitude at `time`, if the log has one."""
        times, *angles = self._gimbal_columns
        if not len(times):
            return pose
        yaw, pitch, roll = (float(np.interp(time, times, column)) for column in angles)
        return dataclasses.replace(
            pose,
            yaw=math.remainder(pose.yaw + yaw, math.tau),
            pitch=pitch,
            roll=math.remainder(roll, math.tau),
            rates_ypr=pose.rates_ypr and (pose.rates_ypr[0], 0.0, 0.0),
            gimballed=True,
        )

    @cached_property
    def _gimbal_columns(self) -> np.ndarray:
        columns = _decimate_rows(self.gimbal).T
        return np.ascontiguousarray([columns[0], *np.unwrap(columns[1:])])

    def read_messages(self) -> Iterator[tuple[float, Message]]:
        attitude, position = _decimate_rows(self.attitude), _decimate_rows(self.position)
        if len(attitude) < 2 or len(position) < 2:
            return iter(())
        start = min(attitude[0, 0], position[0, 0])

        def to_uptime_ms(time: float) -> int:
            return round((time - start) * 1e3)

        def make_attitude(
            time: float, yaw: float, pitch: float, roll: float, *rates: float
        ) -> Message:
            return mavlink.MAVLink_attitude_message(to_uptime_ms(time), roll, pitch, yaw, *rates)

        def make_position(time: float, *values: float) -> Message:
            return mavlink.MAVLink_global_position_int_message(to_uptime_ms(time), *values, 65535)

        def make_system_time(time: float) -> Message:
            return mavlink.MAVLink_system_time_message(round(time * 1e6), to_uptime_ms(time))

        def make_gps_raw(time: float, fix_type: float, accuracy_m: float) -> Message:
            h_acc = round(accuracy_m * 1e3)
            return mavlink.MAVLink_gps_raw_int_message(0, int(fix_type), *[0] * 8, h_acc=h_acc)

        def make_distance(time: float, metres: float) -> Message:
            down = mavlink.MAV_SENSOR_ROTATION_PITCH_270
            return mavlink.MAVLink_distance_sensor_message(0, 0, 65535, metres * 100, 0, 0, down, 0)

        def make_trigger(time: float) -> Message:
            return mavlink.MAVLink_camera_trigger_message(round(time * 1e6), 0)

        mavlink_scales = (1, 1e7, 1e7, 1e3, 1e3, 100, 100, 100)
        velocity = self._interpolate_velocity(position[:, 0])
        states = np.column_stack([position, velocity]) * mavlink_scales
        fixes = _sort_valid_rows(self.fixes)
        fixes[:, 0] = np.maximum(fixes[:, 0], start)  # Telemetry ignores earlier messages
        return heapq.merge(
            _emit_messages(
                np.column_stack([attitude, _compute_body_rates(attitude)]), make_attitude
            ),
            _emit_messages(states, make_position),
            _emit_messages(attitude[:1, :1], make_system_time),
            _emit_messages(fixes, make_gps_raw),
            _emit_messages(_decimate_rows(self.ranges), make_distance),
            _emit_messages(_sort_valid_rows(self.triggers), make_trigger),
            key=lambda timed: timed[0],
        )

    def _interpolate_velocity(self, times: np.ndarray) -> np.ndarray:
        velocity = _decimate_rows(self.velocity)
        if not len(velocity):
            return np.zeros((len(times), 3))
        return np.column_stack([np.interp(times, velocity[:, 0], axis) for axis in velocity.T[1:]])


def find_latest_values(rows: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return the value of the last (timestamp, value) row at each of `times`, or else the first."""
    return rows[np.maximum(np.searchsorted(rows[:, 0], times, "right") - 1, 0), 1]


def _emit_messages(
    rows: np.ndarray, make_message: Callable[..., Message]
) -> Iterator[tuple[float, Message]]:
    for row in rows:
        message = make_message(*row.tolist())
        header = message.get_header()
        header.srcSystem, header.srcComponent = 1, mavlink.MAV_COMP_ID_AUTOPILOT1
        yield float(row[0]), message


def _sort_valid_rows(rows: np.ndarray) -> np.ndarray:
    rows = rows[(np.abs(rows) < 1e10).all(1)]  # drops NaN and corrupt values
    return rows[np.argsort(rows[:, 0], kind="stable")]


def _decimate_rows(rows: np.ndarray) -> np.ndarray:
    rows = _sort_valid_rows(rows)
    # Round, not floor, so that a log at exactly this rate loses no rows to jitter.
    bins = np.round((rows[:, 0] - rows[:1, 0]) * _MAX_RATE_HZ)
    return rows[np.unique(bins, return_index=True)[1]]


def _compute_body_rates(attitude: np.ndarray) -> np.ndarray:
    """Return body angular rates (forward, right, down) in rad/s from `attitude`."""
    time, _, pitch, roll = attitude.T
    yaw_rate, pitch_rate, roll_rate = np.gradient(
        np.unwrap(attitude[:, 1:], axis=0), time, axis=0
    ).T
    projected_rate = yaw_rate * np.cos(pitch)
    return np.column_stack(
        [
            roll_rate - yaw_rate * np.sin(pitch),
            pitch_rate * np.cos(roll) + projected_rate * np.sin(roll),
            projected_rate * np.cos(roll) - pitch_rate * np.sin(roll),
        ]
    )
