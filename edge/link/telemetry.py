"""Recent vehicle telemetry, from which a frame's pose is interpolated."""

from __future__ import annotations

import math
import threading

import numpy as np

from standcount.edge.geodesy import compute_metres_per_degree, wrap_degrees
from standcount.edge.link.attitude import (
    compute_angle_rates,
    compute_carrier_angles,
    compute_quaternion,
)
from standcount.edge.link.clock import BOOT_SPAN_S, VehicleClock
from standcount.edge.link.dialect import Message, mavlink
from standcount.edge.link.sensor_sources import SourceSelector, get_gimbal_number
from standcount.edge.link.series import MAX_GAP_S, Series
from standcount.edge.pose import Pose

_RATE_SPAN_S = 0.08
_MAX_RADIANS = 100.0  # limit on an angle or a rate per second; beyond any gyro's range
_PLAUSIBLE_UNIX_S = (1.42e9, 4.1e9)  # 2015 to 2099; logs exist that are centuries off
_MAX_RTK_ERROR_MM = 100  # limit on h_acc, which is 0 if unknown
_RANGE_TIMEOUT_S = 0.5

_FIX_MESSAGES = ("GPS_RAW_INT", "GPS2_RAW")
_GIMBAL_MESSAGES = ("GIMBAL_DEVICE_ATTITUDE_STATUS", "MOUNT_ORIENTATION")
_TIMESTAMPED_MESSAGES = ("ATTITUDE", "GLOBAL_POSITION_INT", "SYSTEM_TIME")
MESSAGES = frozenset(
    {"DISTANCE_SENSOR", "HEARTBEAT", *_FIX_MESSAGES, *_GIMBAL_MESSAGES, *_TIMESTAMPED_MESSAGES}
)
_YAW_FROM_NORTH = (
    mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME | mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK
)
_NON_VEHICLE_TYPES = (
    mavlink.MAV_TYPE_ANTENNA_TRACKER,
    mavlink.MAV_TYPE_GCS,
    mavlink.MAV_TYPE_ONBOARD_CONTROLLER,
    mavlink.MAV_TYPE_GIMBAL,
    mavlink.MAV_TYPE_ADSB,
    mavlink.MAV_TYPE_CAMERA,
)


class Telemetry:
    """Tracks the vehicle with `system_id`, or else the first from which a message arrives.

    Timestamps are on the caller's clock. One thread can add messages while others query. To query
    any timestamp of a whole log, pass `history_s=math.inf`.
    """

    def __init__(
        self,
        system_id: int | None = None,
        gimbal: bool = False,
        rangefinder: bool = True,
        history_s: float = 30.0,
    ) -> None:
        self.system_id = system_id
        self.component_id: int | None = None  # the autopilot's, after its first message
        self.last_received_at = -math.inf
        self._has_gimbal, self._use_rangefinder = gimbal, rangefinder
        self._lock = threading.Lock()
        self._clock = VehicleClock(history_s)
        self._position = Series(history_s, angle_columns=[1])
        self._attitude = Series(history_s, angle_columns=[0, 2])
        self._gimbal = Series(history_s, angle_columns=[0, 2])
        self._gimbal_number = math.inf
        self._gimbal_sources = SourceSelector(MAX_GAP_S)
        self._range = Series(history_s)
        self._range_sources = SourceSelector(_RANGE_TIMEOUT_S)
        self._fixes = {name: Series(history_s) for name in _FIX_MESSAGES}
        self._armed = Series(history_s)
        self._last_armed: bool | None = None
        self._unix_at_boot: tuple[int, float] | None = None

    @property
    def reboot_count(self) -> int:
        return self._clock.reboot_count

    def add_message(self, message: Message, timestamp: float) -> None:
        """Add `message`, received at `timestamp`. Messages of other vehicles are ignored."""
        if (message_type := message.get_type()) not in MESSAGES:
            return
        with self._lock:
            if self.component_id is None:
                self._identify_autopilot(message)
            if self.component_id is None or message.get_srcSystem() != self.system_id:
                return
            if message_type == "DISTANCE_SENSOR":
                self._add_range(message, timestamp)
            elif message_type in _GIMBAL_MESSAGES:
                self._add_gimbal(message, timestamp)
            elif message.get_srcComponent() == self.component_id:
                self.last_received_at = timestamp
                self._add_autopilot_state(message_type, message, timestamp)

    def add_timesync(self, sent_at: float, uptime_s: float, received_at: float) -> None:
        with self._lock:
            self._clock.add_timesync(sent_at, uptime_s, received_at)

    def get_pose(self, timestamp: float) -> Pose | None:
        pose = self._interpolate_pose(timestamp)
        return pose if isinstance(pose, Pose) else None

    def explain_missing_pose(self, timestamp: float) -> str:
        pose = self._interpolate_pose(timestamp)
        return "" if isinstance(pose, Pose) else pose

    def has_samples_until(self, timestamp: float) -> bool:
        """Return whether further messages can no longer change the pose at `timestamp`."""
        with self._lock:
            vehicle_time = self._clock.to_vehicle_time(timestamp)
            if vehicle_time is None:
                return False
            active = [s for s in (self._gimbal, self._range) if s.interpolate(vehicle_time)]
            required = self._position, self._attitude, *active
            return all(s.timestamps and s.timestamps[-1] >= vehicle_time for s in required)

    def is_armed_at(self, timestamp: float) -> bool | None:
        """Return the last reported state at `timestamp`, or None before the first heartbeat."""
        with self._lock:
            vehicle_time = self._clock.to_vehicle_time(timestamp)
            state = None if vehicle_time is None else self._armed.get_state(vehicle_time)
            return self._last_armed if state is None else bool(state[0])

    def get_uptime(self, timestamp: float) -> float | None:
        with self._lock:
            vehicle_time = self._clock.to_vehicle_time(timestamp)
        return None if vehicle_time is None else math.remainder(vehicle_time, BOOT_SPAN_S)

    def get_unix_time(self, timestamp: float) -> float | None:
        """Return the autopilot's GNSS time at `timestamp`, which host clock steps do not affect."""
        with self._lock:
            vehicle_time = self._clock.to_vehicle_time(timestamp)
            if vehicle_time is None or self._unix_at_boot is None:
                return None
            boot_index, unix_s = self._unix_at_boot
            uptime_s = vehicle_time - boot_index * BOOT_SPAN_S
            return unix_s + uptime_s if abs(uptime_s) < BOOT_SPAN_S / 2 else None

    def _identify_autopilot(self, message: Message) -> None:
        if self.system_id not in (None, message.get_srcSystem()):
            return
        if message.get_type() == "HEARTBEAT":
            is_autopilot = message.autopilot != mavlink.MAV_AUTOPILOT_INVALID
            is_autopilot &= message.type not in _NON_VEHICLE_TYPES
        else:
            is_autopilot = message.get_srcComponent() == mavlink.MAV_COMP_ID_AUTOPILOT1
            is_autopilot &= message.get_type() in ("ATTITUDE", "GLOBAL_POSITION_INT")
        if is_autopilot:
            self.system_id, self.component_id = message.get_srcSystem(), message.get_srcComponent()

    def _add_autopilot_state(self, message_type: str, message: Message, timestamp: float) -> None:
        if message_type == "HEARTBEAT":
            self._last_armed = bool(message.base_mode & mavlink.MAV_MODE_FLAG_SAFETY_ARMED)
            self._add_on_arrival(self._armed, timestamp, self._last_armed)
        elif message_type in self._fixes:  # a receiver's timestamp may be uptime or UTC
            is_rtk = message.fix_type == mavlink.GPS_FIX_TYPE_RTK_FIXED
            is_rtk &= message.h_acc <= _MAX_RTK_ERROR_MM
            self._add_on_arrival(self._fixes[message_type], timestamp, message.fix_type, is_rtk)
        else:
            self._add_timestamped(message_type, message, timestamp)

    def _add_timestamped(self, message_type: str, message: Message, arrival: float) -> None:
        vehicle_time = self._clock.add_sample(message.time_boot_ms / 1e3, arrival)
        if vehicle_time is None:
            return
        if message_type == "ATTITUDE":
            angles = message.yaw, message.pitch, message.roll
            values = *angles, message.rollspeed, message.pitchspeed, message.yawspeed
            if max(map(abs, values)) < _MAX_RADIANS:
                self._attitude.add_sample(vehicle_time, *values)
        elif message_type == "GLOBAL_POSITION_INT":
            lat, lon = message.lat / 1e7, message.lon / 1e7
            if (lat or lon) and abs(lat) < 90 and abs(lon) <= 180:
                position = lat, math.radians(lon), message.relative_alt / 1e3, message.alt / 1e3
                velocity = message.vx / 100, message.vy / 100, message.vz / 100
                self._position.add_sample(vehicle_time, *position, *velocity)
        elif _PLAUSIBLE_UNIX_S[0] < message.time_unix_usec / 1e6 < _PLAUSIBLE_UNIX_S[1]:
            boot_unix_s = message.time_unix_usec / 1e6 - message.time_boot_ms / 1e3
            self._unix_at_boot = self.reboot_count, boot_unix_s

    def _add_range(self, message: Message, timestamp: float) -> None:
        rank = message.get_srcComponent(), message.id  # the autopilot's first sensor is preferred
        if (
            self._use_rangefinder
            and message.orientation == mavlink.MAV_SENSOR_ROTATION_PITCH_270
            and message.min_distance < message.current_distance < message.max_distance
            and message.signal_quality != 1
            and self._range_sources.accept_report(rank, timestamp)
        ):
            self._add_on_arrival(self._range, timestamp, message.current_distance / 100)

    def _add_gimbal(self, message: Message, timestamp: float) -> None:
        """Add a gimbal attitude at its arrival time, since a gimbal has its own clock."""
        number = get_gimbal_number(message)
        if not self._has_gimbal or number > self._gimbal_number:
            return
        if number < self._gimbal_number:
            self._gimbal_number, self._gimbal_sources = number, SourceSelector(MAX_GAP_S)
            self._gimbal.clear()
        is_legacy = message.get_type() == "MOUNT_ORIENTATION"
        if is_legacy:
            if not all(map(math.isfinite, (message.yaw, message.pitch, message.roll))):
                return
            camera = compute_quaternion(
                *map(math.radians, (message.yaw, message.pitch, message.roll))
            )
            from_north = False
        else:
            camera = message.q
            is_relative = message.flags & mavlink.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME
            from_north = not is_relative and bool(message.flags & _YAW_FROM_NORTH)
        # ArduPilot repeats a gimbal's quaternion, but labels its yaw as relative in every mode.
        sender = message.get_srcComponent()
        rank = sender == self.component_id, is_legacy, sender
        angles = compute_carrier_angles(camera)
        if angles is not None and self._gimbal_sources.accept_report(rank, timestamp):
            self._add_on_arrival(self._gimbal, timestamp, *angles, from_north)

    def _add_on_arrival(self, series: Series, timestamp: float, *values: float) -> None:
        vehicle_time = self._clock.to_vehicle_time(timestamp)
        # A state received before any timestamped message is valid from the start.
        series.add_sample(-BOOT_SPAN_S if vehicle_time is None else vehicle_time, *values)

    def _interpolate_pose(self, timestamp: float) -> Pose | str:
        with self._lock:
            vehicle_time = self._clock.to_vehicle_time(timestamp)
            if vehicle_time is None:
                return "no autopilot heard"
            states = [series.get_state(vehicle_time) for series in self._fixes.values()]
            fixes = [state for state in states if state]
            position, attitude, gimbal, distance = (
                series.interpolate(vehicle_time)
                for series in (self._position, self._attitude, self._gimbal, self._range)
            )
            previous = self._attitude.interpolate(vehicle_time - _RATE_SPAN_S)
            has_gimbal_samples = bool(self._gimbal.timestamps)
        rtk_flags = [is_rtk for fix, is_rtk in fixes if fix >= mavlink.GPS_FIX_TYPE_3D_FIX]
        if fixes and not rtk_flags:
            return "no 3D GNSS fix"
        if position is None:
            return "no current position"
        if attitude is None:
            return "no current attitude"

        lat, lon_rad, height_m, altitude_m, north, east, down = position[0].tolist()
        lag_s = position[1]
        north_m_deg, east_m_deg = compute_metres_per_degree(lat)
        yaw, pitch, roll, *body_rates = attitude[0].tolist()
        rates = compute_angle_rates(pitch, roll, body_rates)
        yaw, pitch, roll = (a + rate * attitude[1] for a, rate in zip((yaw, pitch, roll), rates))
        if previous is not None and not previous[1]:
            # Latency compensation needs smooth rates, and the gyros also measure vibration.
            deltas = np.subtract((yaw, pitch, roll), previous[0][:3])
            slopes = [math.remainder(delta, math.tau) / _RATE_SPAN_S for delta in deltas]
            rates = slopes[0], slopes[1], slopes[2]
        height_m -= down * lag_s
        if distance is not None:  # measured along the airframe's axis
            height_m = float(distance[0][0]) * math.cos(pitch) * math.cos(roll)

        if gimbal is not None:
            gimbal_yaw, pitch, roll, from_north = gimbal[0].tolist()
            if 0 < from_north < 1:
                return "the gimbal is changing mode"
            yaw = gimbal_yaw if from_north else yaw + gimbal_yaw
            rates = 0.0 if from_north else rates[0], 0.0, 0.0
        elif has_gimbal_samples:
            return "no current gimbal attitude"
        elif self._has_gimbal:  # assume that a gimbal without reports holds nadir and follows yaw
            pitch, roll, rates = 0.0, 0.0, (rates[0], 0.0, 0.0)
        return Pose(
            lat=lat + north * lag_s / north_m_deg,
            lon=wrap_degrees(math.degrees(lon_rad) + east * lag_s / east_m_deg),
            height_m=height_m,
            yaw=math.remainder(yaw, math.tau),
            pitch=pitch,
            roll=roll,
            height_source="relative" if distance is None else "rangefinder",
            altitude_m=altitude_m - down * lag_s,
            velocity_ned=(north, east, down),
            rates_ypr=rates,
            # The rover of a GPS-for-yaw pair is fixed only relative to the other receiver.
            rtk=bool(rtk_flags) and all(rtk_flags),
            gimballed=self._has_gimbal,
        )
