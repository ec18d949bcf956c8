"""Reads the totals and geotags that the aircraft sent from a ground station's tlog."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from pathlib import Path

from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import Flight
from standcount.edge.link import reports
from standcount.edge.link.attitude import compute_carrier_angles
from standcount.edge.link.dialect import Message, mavlink
from standcount.edge.link.identity import compute_alias_id
from standcount.edge.link.tlog import read_tlog
from standcount.edge.pose import Pose
from standcount.edge.records import FlightHeader, FrameRecord, FrameStatus
from standcount.ingest.inputs import detect_log_format
from standcount.ingest.logs import AutopilotLog
from standcount.ingest.sinks import open_flight_log
from standcount.ingest.writer import ResultWriter

SOURCE = "ground station"
_VALUE_NAMES = (reports.PLANTS, reports.WEEDS, reports.AREA, reports.DENSITY)


@dataclass
class _ReceivedReports:
    """One flight's reports."""

    values: dict[str, float] = field(default_factory=dict)
    geotags: dict[int, FrameRecord] = field(default_factory=dict)  # by index; may be retransmitted


def read_ground_station(path: Path) -> Flight:
    flights = read_received_flights(path)
    if len(flights) > 1:
        remedy = "Run `standcount count` on it, which writes a directory for each."
        raise StandcountError(
            path, f"the log contains the counts of {len(flights)} flights", remedy
        )
    return flights[0]


def write_received_flights(path: Path, writer: ResultWriter) -> None:
    for flight in read_received_flights(path):
        totals = flight.header.config["totals"]
        summary = writer.add_source(SOURCE, path.name)
        summary.plant_count, summary.area_m2 = totals["plants"], totals["area_m2"]
        summary.by_class.update(totals["by_class"])
        summary.has_coverage = totals["area_m2"] > 0
        with open_flight_log(writer, summary, flight.header) as sink:
            for record in flight.records:
                writer.write_frame(summary, record)
                sink.flight.write_record(record)


def read_received_flights(path: Path) -> list[Flight]:
    by_sender: dict[tuple[int, int], list[_ReceivedReports]] = {}
    if detect_log_format(path) == "tlog":
        for time, message in read_tlog(path, {"NAMED_VALUE_FLOAT", "CAMERA_IMAGE_CAPTURED"}):
            sender = message.get_srcSystem(), message.get_srcComponent()
            if sender[1] != mavlink.MAV_COMP_ID_AUTOPILOT1:  # PX4 repeats our values as its own
                _handle_message(by_sender.setdefault(sender, [_ReceivedReports()]), time, message)
    _drop_duplicate_routes(by_sender)
    with_counts = [
        each for sent in by_sender.values() for each in sent if reports.PLANTS in each.values
    ]
    non_empty = [
        each for each in with_counts if each.geotags or any(each.values.values())
    ] or with_counts[-1:]
    if not non_empty:
        first, last = AutopilotLog(path).time_range
        cause = f"the log contains {last - first:.0f} s of flight path, but no images and no counts"
        remedy = "Give it with that flight's photos or video: standcount count PHOTOS --log FILE"
        raise StandcountError(path, cause, remedy)
    return [_build_flight(path, each) for each in non_empty]


def _drop_duplicate_routes(by_sender: dict[tuple[int, int], list[_ReceivedReports]]) -> None:
    """Keep the more complete copy of reports that arrived both by radio and by `--send`."""

    def measure_completeness(sender: tuple[int, int]) -> tuple[float, int]:
        flights = by_sender[sender]
        plant_count = sum(each.values.get(reports.PLANTS, 0) for each in flights)
        return plant_count, sum(len(each.geotags) for each in flights)

    for sender in list(by_sender):
        alias = compute_alias_id(sender[0]), sender[1]
        if sender in by_sender and alias in by_sender:
            del by_sender[min(alias, sender, key=measure_completeness)]


def _handle_message(flights: list[_ReceivedReports], time: float, message: Message) -> None:
    if message.get_type() == "CAMERA_IMAGE_CAPTURED":
        pose = _parse_pose(message)
        name = message.file_url or str(message.image_index)
        status = FrameStatus.SKIPPED if pose else FrameStatus.NO_POSE
        reason = "only its geotag was received" if pose else "the capture failed"
        unix_time = message.time_utc / 1e6 or None
        record = FrameRecord(message.image_index, name, time, status, reason, pose, unix_time)
        flights[-1].geotags.setdefault(message.image_index, record)
    elif message.name in _VALUE_NAMES and 0 <= message.value < math.inf:
        # A restart in the air may lose a second's plants; only a new flight halves the count.
        if (
            message.name == reports.PLANTS
            and message.value < flights[-1].values.get(reports.PLANTS, 0) / 2
        ):
            flights.append(_ReceivedReports())
        flights[-1].values[message.name] = message.value


def _parse_pose(message: Message) -> Pose | None:
    if (
        message.capture_result != 1
        or not (message.lat or message.lon)
        or abs(message.lat) > 90e7
        or abs(message.lon) > 180e7
    ):
        return None
    angles = compute_carrier_angles(message.q)
    return Pose(
        message.lat / 1e7,
        message.lon / 1e7,
        message.relative_alt / 1e3,
        *(angles or (0.0, 0.0, 0.0)),
        altitude_m=message.alt / 1e3,
        yaw_known=angles is not None,
    )


def _build_flight(path: Path, received: _ReceivedReports) -> Flight:
    plants, weeds = round(received.values[reports.PLANTS]), received.values.get(reports.WEEDS)
    by_class = {} if weeds is None else {"crop": plants - round(weeds), "weed": round(weeds)}
    totals = {
        "plants": plants,
        "area_m2": received.values.get(reports.AREA, 0.0),
        "by_class": by_class,
        "plants_per_ha": received.values.get(reports.DENSITY),
    }
    header = FlightHeader(SOURCE, ("crop", "weed"), {}, None, {"totals": totals})
    records = [received.geotags[index] for index in sorted(received.geotags)]
    return Flight(path.parent, header, records, [], [], 0, True)
