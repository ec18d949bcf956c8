"""Requests for the telemetry streams that poses need. No request moves the vehicle."""

from __future__ import annotations

import math
from dataclasses import dataclass

from standcount.edge.link.dialect import Message, mavlink
from standcount.edge.link.settings import LinkSettings

# About 2,000 B/s in all, a third of a 57,600 baud line.
_RATES_HZ = {
    "ATTITUDE": 25,
    "GLOBAL_POSITION_INT": 10,
    "GPS_RAW_INT": 2,
    "SYSTEM_TIME": 1,
    "GPS2_RAW": 1,  # distinguishes a GPS-for-yaw pair from RTK
}
_GROUP_RATES_HZ = {  # for ArduPilot before 4.0
    mavlink.MAV_DATA_STREAM_EXTRA1: 25,
    mavlink.MAV_DATA_STREAM_POSITION: 10,
    mavlink.MAV_DATA_STREAM_EXTENDED_STATUS: 2,
    mavlink.MAV_DATA_STREAM_EXTRA3: 2,
}
_TIMEOUT_S = 2.0
_RESTART_PERIOD_S = 0.5
_MIN_PERIOD_S, _MAX_PERIOD_S = 2.0, 30.0


@dataclass
class _Stream:
    rate_hz: float
    checked_at: float
    period_s: float = _MIN_PERIOD_S
    message_count: int = 0  # since `checked_at`

    def check_rate(self, now: float) -> bool:
        """Return whether a request is due. Back off while the rate stays low, as with no sensor."""
        elapsed_s = now - self.checked_at
        if elapsed_s < self.period_s:
            return False
        is_slow = self.message_count < self.rate_hz * elapsed_s / 2
        self.period_s = min(2 * self.period_s, _MAX_PERIOD_S) if is_slow else _MIN_PERIOD_S
        self.checked_at, self.message_count = now, 0
        return is_slow


class StreamRequests:
    """Requests at first contact, after a reboot or timeout, and while a rate is too low."""

    def __init__(self, settings: LinkSettings, gimbal: bool) -> None:
        self._rates_hz = dict(_RATES_HZ)
        if settings.rangefinder:
            self._rates_hz["DISTANCE_SENSOR"] = 10
        if gimbal:
            self._rates_hz["GIMBAL_DEVICE_ATTITUDE_STATUS"] = 10
        self._streams: dict[str, _Stream] = {}
        self._received_at = self._restarted_at = -math.inf
        self._reboot_count = 0
        self._should_restart = self._use_groups = False

    def record_message(self, message: Message, now: float, reboot_count: int) -> None:
        if (stream := self._streams.get(message.get_type())) is not None:
            stream.message_count += 1
        has_timed_out = now - self._received_at > _TIMEOUT_S
        self._should_restart |= has_timed_out or reboot_count != self._reboot_count
        self._received_at, self._reboot_count = now, reboot_count
        is_ack = message.get_type() == "COMMAND_ACK"
        if is_ack and message.command == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
            self._use_groups |= message.result == mavlink.MAV_RESULT_UNSUPPORTED

    def build_due_requests(self, now: float, target: tuple[int, int]) -> dict[object, Message]:
        if now - self._received_at > _TIMEOUT_S:
            return {}
        if self._should_restart and now - self._restarted_at >= _RESTART_PERIOD_S:
            self._streams = {name: _Stream(hz, now) for name, hz in self._rates_hz.items()}
            self._restarted_at, self._should_restart = now, False
            names = list(self._streams)
        else:
            names = [name for name, stream in self._streams.items() if stream.check_rate(now)]
        if self._use_groups and names:
            request = mavlink.MAVLink_request_data_stream_message
            return {group: request(*target, group, hz, 1) for group, hz in _GROUP_RATES_HZ.items()}
        return {name: _build_request(target, name, self._rates_hz[name]) for name in names}


def _build_request(target: tuple[int, int], name: str, rate_hz: float) -> Message:
    parameters = getattr(mavlink, f"MAVLINK_MSG_ID_{name}"), 1e6 / rate_hz, 0, 0, 0, 0, 0
    command = mavlink.MAV_CMD_SET_MESSAGE_INTERVAL
    return mavlink.MAVLink_command_long_message(*target, command, 0, *parameters)
