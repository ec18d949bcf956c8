"""A simulated autopilot that follows a track and emits MAVLink, live or to a telemetry log."""

from __future__ import annotations

import math
import threading
import time
from collections import deque
from pathlib import Path
from typing import Callable, Iterator

from standcount.edge.link.dialect import Message, mavlink
from standcount.edge.link.transports import Transport
from standcount.edge.pose import Pose

EPOCH_UNIX_S = 1_780_000_000.0  # the vehicle's UTC at time 0 of the track
STEP_S = 0.01
_DEFAULT_RATES_HZ = {  # low, as on an unconfigured telemetry port
    "HEARTBEAT": 1.0,
    "SYSTEM_TIME": 1.0,
    "GPS_RAW_INT": 1.0,
    "GLOBAL_POSITION_INT": 2.0,
    "ATTITUDE": 4.0,
    "DISTANCE_SENSOR": 2.0,
}


class Vehicle:
    """Generates the messages for the track `pose_at`. Its public attributes can be changed."""

    def __init__(self, pose_at: Callable[[float], Pose], system_id: int = 1) -> None:
        self.pose_at = pose_at
        self.codec = mavlink.MAVLink(None, system_id, mavlink.MAV_COMP_ID_AUTOPILOT1)
        self.armed = self.has_fix = True
        self.mavlink1 = False
        self.autopilot_type = mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA
        self.range_m: float | None = None  # downward rangefinder reading; None if not fitted
        self.reboot(-100.0)

    def reboot(self, time_s: float) -> None:
        self.boot_time_s = time_s
        self.rates_hz = dict(_DEFAULT_RATES_HZ)
        self._last_sent_s: dict[str, float] = {}

    def pack(self, message: Message) -> bytes:
        packet = message.pack(self.codec, force_mavlink1=self.mavlink1)
        self.codec.seq = (self.codec.seq + 1) % 256
        return packet

    def generate_due_messages(self, time_s: float) -> Iterator[Message]:
        pose = None
        for name, rate_hz in list(self.rates_hz.items()):
            if name == "DISTANCE_SENSOR" and self.range_m is None:
                continue
            if time_s - self._last_sent_s.get(name, -math.inf) >= 1 / rate_hz - STEP_S / 2:
                self._last_sent_s[name], pose = time_s, pose or self.pose_at(time_s)
                yield self._encode_message(name, time_s, pose)

    def build_reply(self, message: Message, time_s: float) -> Message | None:
        message_type = message.get_type()
        if message_type == "TIMESYNC" and not message.tc1:
            return self.codec.timesync_encode(round((time_s - self.boot_time_s) * 1e9), message.ts1)
        if message_type != "COMMAND_LONG" or message.target_system != self.codec.srcSystem:
            return None
        result = mavlink.MAV_RESULT_UNSUPPORTED
        if message.command == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
            name = mavlink.mavlink_map[int(message.param1)].msgname
            result = mavlink.MAV_RESULT_DENIED
            if name in self.rates_hz:
                self.rates_hz[name], result = 1e6 / message.param2, mavlink.MAV_RESULT_ACCEPTED
        return self.codec.command_ack_encode(message.command, result)

    def _encode_message(self, name: str, time_s: float, pose: Pose) -> Message:
        codec, uptime_ms = self.codec, round((time_s - self.boot_time_s) * 1e3)
        position = round(pose.lat * 1e7), round(pose.lon * 1e7), round((pose.altitude_m or 0) * 1e3)
        if name == "HEARTBEAT":
            mode = mavlink.MAV_MODE_FLAG_SAFETY_ARMED * self.armed
            message_type = mavlink.MAV_TYPE_QUADROTOR, self.autopilot_type
            return codec.heartbeat_encode(*message_type, mode, 0, mavlink.MAV_STATE_ACTIVE)
        if name == "SYSTEM_TIME":
            return codec.system_time_encode(round((EPOCH_UNIX_S + time_s) * 1e6), uptime_ms)
        if name == "GPS_RAW_INT":
            fix = mavlink.GPS_FIX_TYPE_RTK_FIXED if pose.rtk else mavlink.GPS_FIX_TYPE_3D_FIX
            fix = fix if self.has_fix else mavlink.GPS_FIX_TYPE_NO_FIX
            values = uptime_ms * 1000, fix, *position, 80, 120, 0, 0, 15
            return codec.gps_raw_int_encode(*values, h_acc=14 if pose.rtk else 1200)
        if name == "DISTANCE_SENSOR":
            range_cm, down = round(100 * (self.range_m or 0)), mavlink.MAV_SENSOR_ROTATION_PITCH_270
            return codec.distance_sensor_encode(uptime_ms, 20, 5000, range_cm, 0, 0, down, 0)
        if name == "GLOBAL_POSITION_INT":
            velocity = [round(100 * speed) for speed in pose.velocity_ned or (0, 0, 0)]
            heading = int(math.degrees(pose.yaw) * 100) % 36000
            state = *position, round(pose.height_m * 1e3), *velocity, heading
            return codec.global_position_int_encode(uptime_ms, *state)
        return codec.attitude_encode(
            uptime_ms, pose.roll, pose.pitch, pose.yaw, *_compute_body_rates(pose)
        )


class Autopilot:
    """Runs a `Vehicle` in real time on `transport`, and records the received messages."""

    def __init__(
        self,
        vehicle: Vehicle,
        transport: Transport,
        lead_s: float = 0.0,
        radio: Transport | None = None,
    ) -> None:
        """Start with track time 0 at `lead_s` from now. Relay packets to and from `radio`."""
        self.vehicle, self.transport, self._radio = vehicle, transport, radio
        self.inbox: deque[tuple[float, Message]] = deque(maxlen=20_000)
        self.zero_time = time.monotonic() + lead_s
        self._send_queue: deque[Message] = deque()
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="autopilot", daemon=True)
        vehicle.codec.robust_parsing = True
        self._thread.start()

    @property
    def time_s(self) -> float:
        return time.monotonic() - self.zero_time

    def send(self, message: Message) -> None:
        self._send_queue.append(message)

    def get_messages(self, message_type: str) -> list[Message]:
        return [message for _, message in self.inbox.copy() if message.get_type() == message_type]

    def get_named_values(self, name: str) -> list[float]:
        return [m.value for m in self.get_messages("NAMED_VALUE_FLOAT") if m.name == name]

    def close(self) -> None:
        self._stop_event.set()
        self._thread.join()
        self._receive_messages()
        for transport in filter(None, (self.transport, self._radio)):
            transport.close()

    def _run_loop(self) -> None:
        while not self._stop_event.wait(STEP_S):
            self._receive_messages()
            self._send_queue.extend(self.vehicle.generate_due_messages(self.time_s))
            while self._send_queue:
                packet = self.vehicle.pack(self._send_queue.popleft())
                for transport in filter(None, (self.transport, self._radio)):
                    transport.write(packet)
            while self._radio is not None and (data := self._radio.read()):
                self.transport.write(data)

    def _receive_messages(self) -> None:
        while data := self.transport.read():
            self.transport.confirm_peer()
            for message in self.vehicle.codec.parse_buffer(data) or []:
                if self._radio is not None:
                    self._radio.write(bytes(message.get_msgbuf()))
                self.inbox.append((self.time_s, message))
                if (reply := self.vehicle.build_reply(message, self.time_s)) is not None:
                    self.send(reply)


def write_tlog(
    path: Path,
    vehicle: Vehicle,
    duration_s: float,
    script: Callable[[Vehicle, float], None] = lambda vehicle, time_s: None,
) -> None:
    """Log track times -1 s to `duration_s` + 1 s, calling `script` at every step."""
    vehicle.rates_hz.update(ATTITUDE=25, GLOBAL_POSITION_INT=10, GPS_RAW_INT=2, DISTANCE_SENSOR=10)
    with path.open("wb") as log:
        for step in range(round(-1 / STEP_S), round((duration_s + 1) / STEP_S)):
            time_s = step * STEP_S
            script(vehicle, time_s)
            timestamp = round((EPOCH_UNIX_S + time_s) * 1e6).to_bytes(8, "big")
            log.writelines(
                timestamp + vehicle.pack(message)
                for message in vehicle.generate_due_messages(time_s)
            )


def _compute_body_rates(pose: Pose) -> tuple[float, float, float]:
    yaw_rate, pitch_rate, roll_rate = pose.rates_ypr or (0, 0, 0)
    level_rate = yaw_rate * math.cos(pose.pitch)
    return (
        roll_rate - yaw_rate * math.sin(pose.pitch),
        pitch_rate * math.cos(pose.roll) + level_rate * math.sin(pose.roll),
        level_rate * math.cos(pose.roll) - pitch_rate * math.sin(pose.roll),
    )
