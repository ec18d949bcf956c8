"""The MAVLink camera protocol: commands and requests from a ground station or autopilot."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass
from typing import Iterator

from standcount.edge.link import reports
from standcount.edge.link.dialect import Message, mavlink
from standcount.edge.link.send_queue import Priority
from standcount.edge.link.triggers import Triggers

_COMMAND_TYPES = ("COMMAND_INT", "COMMAND_LONG")
MESSAGES = {"CAMERA_IMAGE_CAPTURED", "CAMERA_TRIGGER", *_COMMAND_TYPES}
# ArduPilot sends a trigger to the camera alone, so a station's log holds only the feedback.
RECORDED_MESSAGES = {*MESSAGES, "CAMERA_FEEDBACK"}
MAX_STORED_GEOTAGS = 4096
_MAX_RETRANSMISSIONS = 256
_ACCEPTED, _DENIED = mavlink.MAV_RESULT_ACCEPTED, mavlink.MAV_RESULT_DENIED
_STORAGE_READY = mavlink.STORAGE_STATUS_READY
_CAPTURED = mavlink.MAVLINK_MSG_ID_CAMERA_IMAGE_CAPTURED
_LEGACY_REQUESTS = {  # predecessors of REQUEST_MESSAGE, which ground stations still send
    mavlink.MAV_CMD_REQUEST_CAMERA_INFORMATION: mavlink.MAVLINK_MSG_ID_CAMERA_INFORMATION,
    mavlink.MAV_CMD_REQUEST_CAMERA_SETTINGS: mavlink.MAVLINK_MSG_ID_CAMERA_SETTINGS,
    mavlink.MAV_CMD_REQUEST_STORAGE_INFORMATION: mavlink.MAVLINK_MSG_ID_STORAGE_INFORMATION,
    mavlink.MAV_CMD_REQUEST_CAMERA_CAPTURE_STATUS: mavlink.MAVLINK_MSG_ID_CAMERA_CAPTURE_STATUS,
}
_REQUEST_CAMERA_IMAGE_CAPTURE = 2002
_CONTROL_COMMANDS = (
    mavlink.MAV_CMD_IMAGE_START_CAPTURE,
    mavlink.MAV_CMD_IMAGE_STOP_CAPTURE,
    mavlink.MAV_CMD_DO_DIGICAM_CONTROL,
    mavlink.MAV_CMD_SET_CAMERA_MODE,
)


@dataclass(frozen=True)
class Optics:
    size_wh: tuple[int, int] = (0, 0)
    focal_mm: float = math.nan  # the protocol's value for unknown
    pixel_um: float = math.nan


class CameraComponent:
    """Only `triggers` is thread-safe."""

    def __init__(self, component_id: int, optics: Optics) -> None:
        self._component_id, self._optics = component_id, optics
        self.triggers = Triggers()
        self.capture_count = 0  # also the index of the next capture
        self.storage_mib: tuple[float, float] | None = None  # total and free
        self.autopilot_reported_at = -math.inf
        self._geotags: deque[tuple[int, reports.Geotag]] = deque(maxlen=MAX_STORED_GEOTAGS)

    def record_capture(self, geotag: reports.Geotag) -> Message:
        self._geotags.append((self.capture_count, geotag))
        self.capture_count += 1
        return reports.build_image_captured(*self._geotags[-1])

    def handle_message(
        self, message: Message, now: float, system_id: int, uptime_s: float | None, is_trusted: bool
    ) -> Iterator[tuple[Priority, Message]]:
        """Yield the replies to one of RECORDED_MESSAGES. Deny captures unless `is_trusted`."""
        message_type = message.get_type()
        sender = message.get_srcSystem(), message.get_srcComponent()
        from_autopilot = is_trusted and sender == (system_id, mavlink.MAV_COMP_ID_AUTOPILOT1)
        if message_type not in _COMMAND_TYPES:
            if from_autopilot and message_type != "CAMERA_IMAGE_CAPTURED":
                self.triggers.add_single(now, (sender, message_type), False, from_autopilot)
            elif from_autopilot and message.capture_result == 1:  # a station marks no other
                self.autopilot_reported_at = now
            return
        is_our_system = message.target_system in (0, system_id)
        if not (is_our_system and message.target_component in (0, self._component_id)):
            return

        replies: list[tuple[Priority, Message]] = []
        result = mavlink.MAV_RESULT_UNSUPPORTED
        if message.command in _CONTROL_COMMANDS:
            result = self._execute_command(message, now, from_autopilot) if is_trusted else _DENIED
        elif (request := _parse_request(message)) is not None:
            replies = list(self._build_replies(*request, reports.to_boot_ms(uptime_s)))
            result = _ACCEPTED if replies else _DENIED if request[0] == _CAPTURED else result
        # A rejection of a broadcast command would be mistaken for the autopilot's reply.
        if result == _ACCEPTED or message.target_component:
            ack = mavlink.MAVLink_command_ack_message(message.command, result, 0, 0, *sender)
            yield Priority.REPLY, ack
        yield from replies

    def _execute_command(self, message: Message, now: float, from_autopilot: bool) -> int:
        sender = message.get_srcSystem(), message.get_srcComponent()
        route, is_retry = (sender, message.command), bool(getattr(message, "confirmation", 0))
        if message.command == mavlink.MAV_CMD_DO_DIGICAM_CONTROL:
            if _to_int(message.param5 if message.get_type() == "COMMAND_LONG" else message.x) == 1:
                self.triggers.add_single(now, route, is_retry, from_autopilot)
            return _ACCEPTED
        if not message.target_component and _to_int(message.param1) not in (0, self._component_id):
            return _DENIED  # a mission item for another camera
        if message.command == mavlink.MAV_CMD_SET_CAMERA_MODE:
            return _DENIED if _to_int(message.param2) == mavlink.CAMERA_MODE_VIDEO else _ACCEPTED
        if message.command == mavlink.MAV_CMD_IMAGE_STOP_CAPTURE:
            self.triggers.stop_schedule(now)
            return _ACCEPTED
        interval_s = message.param2 if math.isfinite(message.param2) else 0.0
        count = _to_int(message.param3)
        if interval_s < 0 or count < 0:
            return _DENIED
        if count == 1:
            self.triggers.add_single(now, route, is_retry, from_autopilot, _to_int(message.param4))
        elif not (is_retry and self.triggers.interval_s == interval_s):
            self.triggers.start_schedule(now, interval_s, count)
        return _ACCEPTED

    def _build_replies(
        self, message_id: int, first: int, last: int, boot_ms: int
    ) -> Iterator[tuple[Priority, Message]]:
        total_mib, free_mib = self.storage_mib or (0.0, 0.0)
        if message_id == _CAPTURED:
            last = self.capture_count if -1 in (first, last) else last or first
            matches = [entry for entry in self._geotags if first <= entry[0] <= last]
            priority = Priority.REPLY if len(matches) == 1 else Priority.RETRANSMISSION
            for index, geotag in matches[:_MAX_RETRANSMISSIONS]:
                yield priority, reports.build_image_captured(index, geotag)
        elif message_id == mavlink.MAVLINK_MSG_ID_CAMERA_INFORMATION:
            yield Priority.REPLY, self._build_information(boot_ms)
        elif message_id == mavlink.MAVLINK_MSG_ID_CAMERA_SETTINGS:
            settings = boot_ms, mavlink.CAMERA_MODE_IMAGE, math.nan, math.nan
            yield Priority.REPLY, mavlink.MAVLink_camera_settings_message(*settings)
        elif message_id == mavlink.MAVLINK_MSG_ID_CAMERA_CAPTURE_STATUS:
            interval_s = self.triggers.interval_s
            state = 0 if interval_s is None else 3  # idle, or capturing at an interval
            status = boot_ms, state, 0, interval_s or 0.0, 0, free_mib, self.capture_count
            yield Priority.REPLY, mavlink.MAVLink_camera_capture_status_message(*status)
        elif message_id == mavlink.MAVLINK_MSG_ID_STORAGE_INFORMATION:
            state = _STORAGE_READY if total_mib else mavlink.STORAGE_STATUS_NOT_SUPPORTED
            storage = boot_ms, 1, 1, state, total_mib, total_mib - free_mib, free_mib, 0.0, 0.0
            yield Priority.REPLY, mavlink.MAVLink_storage_information_message(*storage)

    def _build_information(self, boot_ms: int) -> Message:
        width, height = self._optics.size_wh
        return mavlink.MAVLink_camera_information_message(
            time_boot_ms=boot_ms,
            vendor_name=list(b"Standcount".ljust(32, b"\0")),
            model_name=list(b"Plant counter".ljust(32, b"\0")),
            firmware_version=0,
            focal_length=self._optics.focal_mm,
            sensor_size_h=width * self._optics.pixel_um / 1e3,
            sensor_size_v=height * self._optics.pixel_um / 1e3,
            resolution_h=min(width, 65535),
            resolution_v=min(height, 65535),
            lens_id=0,
            flags=mavlink.CAMERA_CAP_FLAGS_CAPTURE_IMAGE,  # ArduPilot triggers nothing without it
            cam_definition_version=0,
            cam_definition_uri=b"",
        )


def _parse_request(message: Message) -> tuple[int, int, int] | None:
    """Return the requested message id and the first and last capture index, or None."""
    if message.command == mavlink.MAV_CMD_REQUEST_MESSAGE:
        return _to_int(message.param1), _to_int(message.param2), _to_int(message.param3)
    if message.command == _REQUEST_CAMERA_IMAGE_CAPTURE:
        return _CAPTURED, _to_int(message.param1), 0
    message_id = _LEGACY_REQUESTS.get(message.command)
    return None if message_id is None else (message_id, 0, 0)


def _to_int(parameter: float) -> int:
    """Round `parameter`; NaN, which selects the default, becomes 0."""
    return round(parameter) if math.isfinite(parameter) else 0
