"""One transport with its packet scanner, signing state and send queue."""

from __future__ import annotations

import time
from collections import Counter
from typing import Iterator

from standcount.edge.link import camera, telemetry
from standcount.edge.link.dialect import Message, mavlink
from standcount.edge.link.identity import compute_alias_id
from standcount.edge.link.packets import PacketScanner
from standcount.edge.link.send_queue import SendQueue
from standcount.edge.link.settings import LinkSettings
from standcount.edge.link.signing import SigningCodec
from standcount.edge.link.transports import Transport

MESSAGES = telemetry.MESSAGES | camera.MESSAGES | {"COMMAND_ACK", "TIMESYNC"}
_QUOTA_PER_S = 500  # per message type and sender; further packets are not decoded
_MAX_READ_S = 0.02  # so that a flood cannot starve the send queue


class Channel:
    def __init__(
        self, transport: Transport, settings: LinkSettings, key: bytes | None, is_trusted: bool
    ) -> None:
        """Only a channel that `is_trusted` supplies telemetry and can trigger captures."""
        self.transport, self.is_trusted = transport, is_trusted
        self.send_queue = SendQueue(settings.budget_bytes_s)
        self._codec = SigningCodec(settings.component_id, key, use_wall_clock=not is_trusted)
        self.scanner = PacketScanner(MESSAGES, self._codec, quota=_QUOTA_PER_S)
        self._component_id = settings.component_id
        self._packet_counts: Counter[int] = Counter()  # by component, for sequence numbers
        self._quota_reset_at = time.monotonic()
        self._versions: set[int] = set()  # protocol markers of the autopilot's packets
        self.set_vehicle_id(None)

    @property
    def system_id(self) -> int:
        return int(self._codec.srcSystem)

    def set_vehicle_id(self, vehicle_id: int | None) -> None:
        """Send with `vehicle_id` on the autopilot's channel, and with its alias on any other."""
        is_own_id = self.is_trusted and vehicle_id is not None
        self._codec.srcSystem = vehicle_id if is_own_id else compute_alias_id(vehicle_id)

    def receive_messages(self) -> Iterator[Message]:
        started_at = time.monotonic()
        if started_at > self._quota_reset_at + 1:
            self._quota_reset_at = started_at
            self.scanner.reset_quota()
        while time.monotonic() < started_at + _MAX_READ_S:
            data = self.transport.read()
            if not data:
                return
            for _, message in self.scanner.scan_bytes(data):
                self.transport.confirm_peer()
                yield message

    def record_version(self, message: Message) -> None:
        """Record the version of `message`. Replies use MAVLink 1 if the autopilot uses only it."""
        self._versions.add(message.get_msgbuf()[0])

    def send_pending(self, now: float) -> None:
        if self.transport.is_connected:
            self.send_queue.send_pending(now, self._pack_message, self._write_packet)

    def send_immediately(self, message: Message, now: float) -> bool:
        """Send `message` ahead of the queue; return False if disconnected or over budget."""
        packet = self._pack_message(message)
        if not (self.transport.is_connected and self.send_queue.consume_budget(len(packet), now)):
            return False
        self._write_packet(packet)
        return True

    def _pack_message(self, message: Message) -> bytes:
        is_relayed = message.get_srcComponent() == mavlink.MAV_COMP_ID_AUTOPILOT1
        component_id = mavlink.MAV_COMP_ID_AUTOPILOT1 if is_relayed else self._component_id
        self._codec.srcComponent = component_id
        self._codec.seq = self._packet_counts[component_id] % 256
        # Camera messages exist only in MAVLink 2, which a MAVLink 1 parser skips.
        use_v1 = self._versions == {mavlink.PROTOCOL_MARKER_V1} and message.get_msgId() < 256
        return message.pack(self._codec, force_mavlink1=use_v1)

    def _write_packet(self, packet: bytes) -> None:
        self.transport.write(packet)
        self._packet_counts[self._codec.srcComponent] += 1
