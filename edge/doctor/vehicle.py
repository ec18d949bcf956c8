"""Checks of the link to the autopilot, and of its fix."""

from __future__ import annotations

import copy
import math
import time
from contextlib import closing
from pathlib import Path

from standcount.edge.config import Config
from standcount.edge.doctor.check_result import SERVICE_HINT, CheckResult
from standcount.edge.errors import StandcountError
from standcount.edge.link.camera import Optics
from standcount.edge.link.dialect import Message, mavlink
from standcount.edge.link.link import Link
from standcount.edge.link.settings import DEFAULT_ADDRESS
from standcount.edge.link.telemetry import MESSAGES, Telemetry
from standcount.edge.link.tlog import read_tlog
from standcount.edge.link.transports import is_recording

_POSE_LAG_S = 0.3  # a pose is interpolated, so query a timestamp slightly in the past
_MIN_LISTEN_S = 1.5  # the fix type is reported once per second, separately from the position
_MAX_RECORDS = 20_000


class RecordingTelemetry(Telemetry):
    """Also keeps the pose messages, and no others: SETUP_SIGNING, for one, holds a key."""

    def __init__(self, config: Config) -> None:
        super().__init__(config.link.system_id, config.mapping.gimbal, config.link.rangefinder)
        self.records: list[tuple[float, Message]] = []
        is_recorded = is_recording(config.link.mavlink or DEFAULT_ADDRESS)
        self._unix_offset_s = 0 if is_recorded else time.time() - time.monotonic()

    def add_message(self, message: Message, timestamp: float) -> None:
        if message.get_type() in MESSAGES and len(self.records) < _MAX_RECORDS:
            self.records.append((timestamp + self._unix_offset_s, message))
        super().add_message(message, timestamp)

    def encode_tlog(self) -> bytes:
        """Return the records as a tlog, unsigned: a signature lets a passphrase be guessed."""
        codec, chunks = mavlink.MAVLink(None), []
        for unix_time, message in self.records:
            codec.srcSystem, codec.srcComponent = (
                message.get_srcSystem(),
                message.get_srcComponent(),
            )
            codec.seq = message.get_seq()
            chunks += [round(unix_time * 1e6).to_bytes(8, "big"), copy.copy(message).pack(codec)]
        return b"".join(chunks)


def check_vehicle(
    config: Config, wait_s: float, telemetry: RecordingTelemetry | None = None
) -> tuple[list[CheckResult], float | None]:
    """Return the link and fix results, and GNSS time minus host time in seconds, if known.

    If `telemetry` is given, it records for all of `wait_s`.
    """
    address = config.link.mavlink or DEFAULT_ADDRESS
    min_listen_s = wait_s if telemetry else _MIN_LISTEN_S
    telemetry = telemetry or RecordingTelemetry(config)
    skipped = CheckResult("fix", "skip", "the link is not available")
    is_recorded = is_recording(address)
    try:
        if is_recorded:
            timestamp = _replay_until_pose(address, telemetry, min_listen_s)
        else:
            timestamp = _wait_for_pose(config, address, telemetry, min_listen_s, wait_s)
    except StandcountError as error:
        hint = "" if is_recorded else SERVICE_HINT
        return [CheckResult.from_error("link", error, hint), skipped], None
    if telemetry.component_id is None:
        remedy = (
            "Check that the autopilot is on, that TX goes to RX, and that its port speaks MAVLink"
            " at the same baud rate. Check link.system_id and the signing key, if they are set."
        )
        return [CheckResult("link", "fail", f"no autopilot on {address}", remedy), skipped], None
    link = CheckResult("link", "ok", f"vehicle {telemetry.system_id} on {address}")
    gnss_time = None if is_recorded else telemetry.get_unix_time(time.monotonic())
    return [link, _check_fix(telemetry, timestamp)], gnss_time and gnss_time - time.time()


def _check_fix(telemetry: Telemetry, timestamp: float) -> CheckResult:
    pose = telemetry.get_pose(timestamp)
    if pose is None:
        remedy = (
            "Wait under open sky for a 3D fix. If the ground station shows one, have the autopilot"
            " send ATTITUDE, GLOBAL_POSITION_INT and GPS_RAW_INT on this port."
        )
        return CheckResult("fix", "fail", telemetry.explain_missing_pose(timestamp), remedy)
    detail = f"{'RTK' if pose.rtk else '3D'} at {pose.lat:.5f}, {pose.lon:.5f}"
    return CheckResult("fix", "ok", f"{detail}; {pose.height_source} height {pose.height_m:.1f} m")


def _wait_for_pose(
    config: Config, address: str, telemetry: Telemetry, min_listen_s: float, wait_s: float
) -> float:
    """Wait up to `wait_s` for a pose and GNSS time; return the timestamp to check."""
    with closing(Link(config.link, telemetry, address, Optics(), config.mapping.gimbal)) as link:
        link.start(lambda: None)
        started_at = time.monotonic()
        while (elapsed_s := time.monotonic() - started_at) < wait_s:
            timestamp = time.monotonic() - _POSE_LAG_S
            has_time = elapsed_s > min_listen_s and telemetry.get_unix_time(timestamp)
            if has_time and telemetry.get_pose(timestamp):
                return timestamp
            time.sleep(0.05)
    return time.monotonic() - _POSE_LAG_S


def _replay_until_pose(address: str, telemetry: Telemetry, min_listen_s: float) -> float:
    timestamp, start_time = -math.inf, None
    for arrival, message in read_tlog(Path(address), MESSAGES):
        telemetry.add_message(message, arrival)
        timestamp, start_time = arrival - _POSE_LAG_S, start_time or arrival
        if arrival - start_time > min_listen_s and telemetry.get_pose(timestamp):
            break
    return timestamp
