"""The `[link]` section of the config."""

from __future__ import annotations

from dataclasses import dataclass

DEFAULT_ADDRESS = "udpin:127.0.0.1:14540"
MIN_BUDGET_BYTES_S = 150  # the longest signed message plus a heartbeat


@dataclass(frozen=True)
class LinkSettings:
    mavlink: str | None = None  # the autopilot: serial, UDP, TCP or a .tlog
    send: str | None = None  # a second link that receives the reports and cannot trigger captures
    baud: int = 57600
    budget_bytes_s: int = 300  # the limit on outgoing traffic, per link
    system_id: int | None = None  # the vehicle's; by default, that of the first autopilot received
    component_id: int = 100  # ArduPilot requires exactly this camera id
    request_streams: bool = True
    rangefinder: bool = True
    signing_key_file: str | None = None  # the key itself never enters the config or the log

    def __post_init__(self) -> None:
        if self.budget_bytes_s < MIN_BUDGET_BYTES_S:
            expected = f"at least {MIN_BUDGET_BYTES_S}"
            raise ValueError(f"budget_bytes_s must be {expected}, got {self.budget_bytes_s}")
        if self.baud <= 0:
            raise ValueError(f"baud must be > 0, got {self.baud}")
        if self.system_id is not None and not 1 <= self.system_id <= 255:
            raise ValueError(f"system_id must be from 1 to 255, got {self.system_id}")
        if not 2 <= self.component_id <= 255:
            raise ValueError(f"component_id must be from 2 to 255, got {self.component_id}")
