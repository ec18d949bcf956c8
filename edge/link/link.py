"""The link thread, which receives, replies and reports without blocking on camera or disk."""

from __future__ import annotations

import contextlib
import math
import select
import threading
import time
from collections import deque
from pathlib import Path
from typing import Callable

from standcount.edge.link import camera, reports
from standcount.edge.link.channel import Channel
from standcount.edge.link.dialect import Message, mavlink
from standcount.edge.link.relay import VehicleRelay
from standcount.edge.link.send_queue import Priority
from standcount.edge.link.settings import LinkSettings
from standcount.edge.link.signing import read_key
from standcount.edge.link.streams import StreamRequests
from standcount.edge.link.telemetry import Telemetry
from standcount.edge.link.transports import open_transport

TEXT_PERIOD_S = 5.0
STALL_S = 3.0
_POLL_S = 0.02
_DISCOVERY_S = 1.5  # time to learn the vehicle's system id before sending without it
_TIMESYNC_PERIOD_S = 4.0
_DUPLICATE_GEOTAG_S = 2.0
_MAX_DUTY_CYCLE = 0.3  # maximum fraction of the interpreter's time, even under a flood


class Link:
    """`autopilot_address` is None when telemetry comes from a recording."""

    def __init__(
        self,
        settings: LinkSettings,
        telemetry: Telemetry,
        autopilot_address: str | None,
        optics: camera.Optics,
        gimbal: bool = False,
        report_period_s: float = 1.0,
    ) -> None:
        self._telemetry, self._report_period_s = telemetry, report_period_s
        self._streams = StreamRequests(settings, gimbal) if settings.request_streams else None
        self.camera = camera.CameraComponent(settings.component_id, optics)
        self.relay = VehicleRelay(telemetry)  # stays empty unless a recording is played
        self._vehicle_id: int | None = None  # as last applied to the channels
        self._lock = threading.RLock()
        self._due_at: dict[str, float] = {}
        self._timesync_stamps: deque[int] = deque(maxlen=4)
        self._get_report: Callable[[], reports.Report | None] = lambda: None
        self._reported_names: set[str] = set()
        self._uptime_s: float | None = None
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run_loop, name="link", daemon=True)
        self._started_at = self._progress_at = math.inf
        self.error: Exception | None = None

        key = read_key(Path(settings.signing_key_file)) if settings.signing_key_file else None
        self._channels: list[Channel] = []
        with contextlib.ExitStack() as stack:
            for address, is_trusted in ((autopilot_address, True), (settings.send, False)):
                if address is not None:
                    transport = open_transport(address, settings.baud, sends_first=not is_trusted)
                    stack.callback(transport.close)
                    self._channels.append(Channel(transport, settings, key, is_trusted))
            self._transports = stack.pop_all()

    def start(self, get_report: Callable[[], reports.Report | None]) -> None:
        """Start the thread, which calls `get_report` once per report period."""
        self._get_report, self._started_at = get_report, time.monotonic()
        if self._channels:
            self._thread.start()

    def record_progress(self, uptime_s: float | None) -> None:
        """Record that the frame loop is running; after STALL_S without a call, warn the pilot."""
        self._progress_at, self._uptime_s = time.monotonic(), uptime_s

    def send_status_text(self, text: str, severity: int = mavlink.MAV_SEVERITY_WARNING) -> None:
        self._broadcast(Priority.WARNING, reports.build_status_text(text, severity), text)

    def send_geotag(self, geotag: reports.Geotag, time_s: float | None = None) -> None:
        """Queue `geotag`. Pass `time_s` for a commanded capture, which the autopilot may report."""
        with self._lock:
            message = self.camera.record_capture(geotag)
            reported_at = self.camera.autopilot_reported_at
            is_duplicate = time_s is not None and abs(time_s - reported_at) < _DUPLICATE_GEOTAG_S
            for channel in self._channels:
                if not (is_duplicate and channel.is_trusted and geotag.pose is not None):
                    channel.send_queue.put_message(Priority.GEOTAG, message)

    def count_pending_geotags(self) -> int:
        return self._count_pending(Priority.GEOTAG)

    def replay_message(self, message: Message, time_s: float) -> None:
        """Execute `message` if it is a recorded capture command."""
        if message.get_type() in camera.RECORDED_MESSAGES:
            system_id = self._telemetry.system_id or 1
            with self._lock:
                list(self.camera.handle_message(message, time_s, system_id, None, True))

    def get_counters(self) -> dict[str, int]:
        return {
            "link_bytes_sent": sum(channel.send_queue.bytes_sent for channel in self._channels),
            "link_bad_packets": sum(channel.scanner.rejected_count for channel in self._channels),
        }

    def send_report(self) -> None:
        with self._lock:
            for name in ("relay", "values", "text"):
                self._due_at.pop(name, None)
            self._queue_relay(time.monotonic())
            self._queue_report(time.monotonic())

    def drain_queue(self, priority: Priority | None, should_stop: Callable[[], bool]) -> None:
        while self._thread.is_alive() and self._count_pending(priority) and not should_stop():
            self.record_progress(self._uptime_s)
            time.sleep(_POLL_S)

    def close(self) -> None:
        self._stop_event.set()
        if self._thread.is_alive():
            self._thread.join(0.5)
        self._transports.close()

    def _count_pending(self, priority: Priority | None) -> int:
        with self._lock:
            queues = [c.send_queue for c in self._channels if c.transport.is_connected]
            return max((queue.count_pending(priority) for queue in queues), default=0)

    def _broadcast(self, priority: Priority, message: Message, key: object = None) -> None:
        with self._lock:
            for channel in self._channels:
                channel.send_queue.put_message(priority, message, key)

    def _is_due(self, name: str, period_s: float, now: float) -> bool:
        due_at = self._due_at.get(name, now)
        if now < due_at:
            return False
        self._due_at[name] = max(due_at + period_s, now + period_s / 2)
        return True

    def _run_loop(self) -> None:
        try:
            while not self._stop_event.is_set():
                cpu_start_s = time.thread_time()
                for channel in self._channels:
                    for message in channel.receive_messages():
                        self._handle_message(channel, message, time.monotonic())
                with self._lock:
                    self._send_due_messages(time.monotonic())
                time.sleep(min((time.thread_time() - cpu_start_s) * (1 / _MAX_DUTY_CYCLE - 1), 0.1))
                descriptors = [channel.transport.fileno() for channel in self._channels]
                if open_descriptors := [fd for fd in descriptors if fd is not None]:
                    select.select(open_descriptors, [], [], _POLL_S)
                else:
                    time.sleep(_POLL_S)
        except Exception as error:  # the frame loop re-raises it
            self.error = error

    def _handle_message(self, channel: Channel, message: Message, now: float) -> None:
        telemetry, message_type = self._telemetry, message.get_type()
        if message_type in camera.MESSAGES:
            with self._lock:
                self._update_identity()
                arguments = message, now, channel.system_id, self._uptime_s, channel.is_trusted
                for priority, reply in self.camera.handle_message(*arguments):
                    channel.send_queue.put_message(priority, reply)
            return
        if not channel.is_trusted:
            return
        telemetry.add_message(message, now)
        sender = message.get_srcSystem(), message.get_srcComponent()
        from_autopilot = sender == (telemetry.system_id, telemetry.component_id)
        if from_autopilot:
            channel.record_version(message)
            if self._streams is not None:
                self._streams.record_message(message, now, telemetry.reboot_count)
        # TIMESYNC requests get no reply: PX4 feeds all replies on a port into one clock filter.
        is_timesync = from_autopilot and message_type == "TIMESYNC"
        if is_timesync and message.tc1 and message.ts1 in self._timesync_stamps:
            telemetry.add_timesync(message.ts1 / 1e9, message.tc1 / 1e9, now)

    def _update_identity(self) -> None:
        if self._vehicle_id != self._telemetry.system_id:
            self._vehicle_id = self._telemetry.system_id
            self._due_at.pop("heartbeat", None)  # replaces a queued one, which has another type
            for channel in self._channels:
                channel.set_vehicle_id(self._vehicle_id)

    def _queue_relay(self, now: float) -> None:
        if self.relay.heartbeat is not None and self._is_due("relay", 1.0, now):
            self._broadcast(Priority.HEARTBEAT, self.relay.heartbeat, "vehicle")
            if (position := self.relay.pop_position()) is not None:
                self._broadcast(Priority.REPORT, position, "position")

    def _queue_heartbeats(self, now: float, is_healthy: bool) -> None:
        if self._is_due("heartbeat", 1.0, now):
            for channel in self._channels:
                # ArduPilot keeps the system id of the first camera that it receives.
                is_camera = self._vehicle_id is not None or not channel.is_trusted
                heartbeat = reports.build_heartbeat(is_healthy, is_camera)
                channel.send_queue.put_message(Priority.HEARTBEAT, heartbeat, "heartbeat")

    def _send_due_messages(self, now: float) -> None:
        is_stalled = now - self._progress_at > STALL_S
        self._update_identity()
        self._queue_relay(now)
        self._queue_heartbeats(now, not is_stalled)
        if is_stalled and self._is_due("stall", 10.0, now):
            self.send_status_text(
                "Standcount has stalled: not counting", mavlink.MAV_SEVERITY_CRITICAL
            )
        self._queue_report(now)
        is_discovering = self._vehicle_id is None and now < self._started_at + _DISCOVERY_S
        for channel in self._channels:
            if channel.is_trusted and self._telemetry.component_id is not None:
                self._send_requests(channel, now, self._telemetry.component_id)
            if not is_discovering or (channel.is_trusted and channel.transport.is_client):
                channel.send_pending(now)

    def _queue_report(self, now: float) -> None:
        report = self._get_report() if self._is_due("values", self._report_period_s, now) else None
        if report is None:
            return
        # Send NaN once for each previously reported value that is now unknown.
        values = dict.fromkeys(self._reported_names - report.values.keys(), math.nan)
        values.update(report.values)
        self._reported_names = set(report.values)
        is_text_due = self._is_due("text", max(TEXT_PERIOD_S, 3 * self._report_period_s), now)
        if is_text_due:
            values.update(report.slow_values)
        for name, value in values.items():
            self._broadcast(
                Priority.REPORT, reports.build_named_value(name, value, self._uptime_s), name
            )
        if is_text_due:
            self._broadcast(Priority.REPORT, reports.build_status_text(report.text), "text")

    def _send_requests(self, channel: Channel, now: float, component_id: int) -> None:
        if now >= self._due_at.get("timesync", now):
            request = mavlink.MAVLink_timesync_message(0, time.monotonic_ns())
            if channel.send_immediately(request, now):
                self._timesync_stamps.append(request.ts1)
                self._due_at["timesync"] = now + _TIMESYNC_PERIOD_S
        if self._streams is not None:
            target = channel.system_id, component_id
            for key, request in self._streams.build_due_requests(now, target).items():
                channel.send_queue.put_message(Priority.REQUEST, request, key)
