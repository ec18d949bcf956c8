"""The recorded vehicle's heartbeat and position, without which a station displays no replay."""

from __future__ import annotations

import math
from collections import deque

from standcount.edge.link.dialect import Message, mavlink
from standcount.edge.link.telemetry import Telemetry

_MAX_POSITIONS = 1024  # exceeds the playback's lookahead at 100 Hz


class VehicleRelay:
    """One thread can add messages while another reads them."""

    def __init__(self, telemetry: Telemetry) -> None:
        self._telemetry = telemetry
        self._positions: deque[tuple[float, Message]] = deque(maxlen=_MAX_POSITIONS)
        self._relayed_position: Message | None = None
        self.heartbeat: Message | None = None
        self.frame_time = -math.inf  # the playback reads ahead of this

    def add_message(self, message: Message, timestamp: float) -> None:
        sender = message.get_srcSystem(), message.get_srcComponent()
        if sender != (self._telemetry.system_id, mavlink.MAV_COMP_ID_AUTOPILOT1):
            return
        if message.get_type() == "HEARTBEAT":
            self.heartbeat = message
        elif message.get_type() == "GLOBAL_POSITION_INT":
            self._positions.append((timestamp, message))

    def pop_position(self) -> Message | None:
        """Return the last position up to `frame_time`, unless it has been returned before."""
        past = (m for time_s, m in reversed(self._positions.copy()) if time_s <= self.frame_time)
        position = next(past, None)
        if position is self._relayed_position:
            return None
        self._relayed_position = position
        return position
