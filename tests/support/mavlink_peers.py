"""Doubles of autopilot firmware and a ground station. Each names the source that it models."""

from __future__ import annotations

import math
from collections import deque
from typing import Callable, Iterator

from standcount.edge.link.dialect import Message, mavlink
from standcount.edge.pose import Pose
from standcount.simulation.autopilot import Vehicle

_CAPTURE = mavlink.MAV_CMD_IMAGE_START_CAPTURE


def stamp_sender(message: Message, system_id: int, component_id: int) -> Message:
    """Return `message` as it is decoded after that component has sent it."""
    codec = mavlink.MAVLink(None, system_id, component_id)
    return codec.decode(bytearray(message.pack(codec)))


class _Firmware(Vehicle):
    def reboot(self, time_s: float) -> None:
        super().reboot(time_s)
        self.pending: deque[Message] = deque()
        self.image_count = 0

    def generate_due_messages(self, time_s: float) -> Iterator[Message]:
        yield from super().generate_due_messages(time_s)
        while self.pending:
            yield self.pending.popleft()


class ArduPilot(_Firmware):
    """With CAM1_TYPE=6: MAVLink_routing.cpp, AP_Camera_MAVLinkCamV2.cpp, AP_Camera_Backend.cpp."""

    def reboot(self, time_s: float) -> None:
        super().reboot(time_s)
        self.routes: dict[tuple[int, int], int] = {}  # the first heartbeat's type, by sender
        self.has_camera = False
        self._camera: tuple[int, int] | None = None
        self._requested_at = -math.inf

    def build_reply(self, message: Message, time_s: float) -> Message | None:
        sender = message.get_srcSystem(), message.get_srcComponent()
        if message.get_type() == "HEARTBEAT":
            self.routes.setdefault(sender, message.type)
        elif message.get_type() == "CAMERA_INFORMATION" and sender == self._camera:
            self.has_camera = bool(message.flags & mavlink.CAMERA_CAP_FLAGS_CAPTURE_IMAGE)
        return super().build_reply(message, time_s)

    def generate_due_messages(self, time_s: float) -> Iterator[Message]:
        uptime_s = time_s - self.boot_time_s
        if not self.has_camera and uptime_s >= 10 and not (uptime_s > 60 and self.armed):
            self._find_camera(time_s)
        return super().generate_due_messages(time_s)

    def take_picture(self) -> None:
        """Trigger once. ArduPilot sends every shot of a mission's series in this way."""
        assert self.has_camera
        self.image_count += 1
        command = 0, 0, _CAPTURE, 0, 0, 0, 1, self.image_count, 0, 0, 0
        feedback = self.codec.camera_feedback_encode(0, 0, 0, self.image_count, *[0] * 9)
        self.pending += self.codec.command_long_encode(*command), feedback

    def _find_camera(self, time_s: float) -> None:
        cameras = [
            sender
            for sender, mav_type in self.routes.items()
            if (sender[1], mav_type) == (mavlink.MAV_COMP_ID_CAMERA, mavlink.MAV_TYPE_CAMERA)
        ]
        self._camera = self._camera or next(iter(cameras), None)
        if self._camera is not None and time_s - self._requested_at > 1:
            self._requested_at = time_s
            request = mavlink.MAV_CMD_REQUEST_MESSAGE, 0, mavlink.MAVLINK_MSG_ID_CAMERA_INFORMATION
            self.pending.append(self.codec.command_long_encode(*self._camera, *request, *[0] * 6))


class Px4(_Firmware):
    """mavlink_timesync.cpp, and the CAMERA_TRIGGER, CAMERA_IMAGE_CAPTURED and NAMED_VALUE_FLOAT
    streams."""

    def __init__(self, pose_at: Callable[[float], Pose], system_id: int = 1) -> None:
        super().__init__(pose_at, system_id)
        self.autopilot_type = mavlink.MAV_AUTOPILOT_PX4
        self.clock_samples: list[int] = []  # the input of the port's one clock filter

    def build_reply(self, message: Message, time_s: float) -> Message | None:
        if message.get_type() == "TIMESYNC" and message.tc1 > 0:
            self.clock_samples.append(message.tc1)
        if message.get_type() == "NAMED_VALUE_FLOAT":
            return self.codec.named_value_float_encode(0, message.name[:9].encode(), message.value)
        return super().build_reply(message, time_s)

    def generate_due_messages(self, time_s: float) -> Iterator[Message]:
        for message in super().generate_due_messages(time_s):
            yield message
            if message.get_type() == "ATTITUDE":
                yield self.codec.timesync_encode(0, round((time_s - self.boot_time_s) * 1e9))

    def take_picture(self, capture_result: int) -> None:
        self.image_count += 1
        codec, index = self.codec, self.image_count
        command = codec.srcSystem, mavlink.MAV_COMP_ID_CAMERA, _CAPTURE, 0, 0, 0, 1, index, 0, 0, 0
        report = *[0] * 7, [1, 0, 0, 0], index, capture_result, b""
        self.pending += (
            codec.camera_trigger_encode(0, index),
            codec.command_long_encode(*command),
            codec.camera_image_captured_encode(*report),
        )


class QGroundControl:
    """MultiVehicleManager.cc, VehicleLinkManager.cc and Vehicle.cc."""

    LINK_TIMEOUT_S = 3.5

    def __init__(self) -> None:
        self.vehicles: dict[int, StationVehicle] = {}

    def receive_message(self, link: str, message: Message, now: float) -> None:
        system_id = message.get_srcSystem()
        if message.get_type() == "HEARTBEAT" and message.get_srcComponent() == 1 and system_id:
            self.vehicles.setdefault(system_id, StationVehicle(link))
        for vehicle_id, vehicle in self.vehicles.items():
            if system_id in (0, vehicle_id):
                vehicle.received_at[link] = now
                vehicle.messages.append(message)
            vehicle.update_command_link(now - self.LINK_TIMEOUT_S)


class StationVehicle:
    def __init__(self, link: str) -> None:
        self.command_link, self.is_link_lost = link, False
        self.received_at: dict[str, float] = {}
        self.messages: list[Message] = []

    def update_command_link(self, expired_before: float) -> None:
        """Fail over to any link that has not timed out. A working link is never replaced."""
        active = [link for link, time_s in self.received_at.items() if time_s >= expired_before]
        self.is_link_lost = not active
        if active and self.command_link not in active:
            self.command_link = active[0]

    def get_messages(self, message_type: str) -> list[Message]:
        return [message for message in self.messages if message.get_type() == message_type]
