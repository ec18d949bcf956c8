"""Decides whether a restarted daemon continues an interrupted flight."""

from __future__ import annotations

import contextlib
import json
import logging
import time
from pathlib import Path
from typing import Any, NamedTuple

from standcount.edge.daemon.frame_source import Capture
from standcount.edge.daemon.resources import Resources
from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import find_flights, open_flight
from standcount.edge.flightlog.schema import encode_json
from standcount.edge.flightlog.store import is_being_written
from standcount.edge.records import FlightHeader

INTERRUPTION_REASONS = ("stopped", "fault")  # the end reasons after which a flight can resume
_CLOCK_TOLERANCE_S = 5.0

log = logging.getLogger(__name__)


class UnfinishedFlight(NamedTuple):
    directory: Path
    last_values: dict[str, Any]  # the last start and health notes, merged

    def get_elapsed_s(self, capture: Capture, resources: Resources) -> float | None:
        """Return the time from the last note to `capture`, or None if this is another flight."""
        last, now = self.last_values, read_clocks(capture, resources)
        names = ["uptime_s", "unix_time"]
        if not resources.is_live or last.get("recording") is not None:
            return None
        if read_boot_id() is not None and read_boot_id() == last.get("host_boot"):
            names.append("host_s")
        available = [name for name in names if now[name] and isinstance(last.get(name), float)]
        intervals_s = [now[name] - last[name] for name in available]
        if not intervals_s or max(intervals_s) - min(intervals_s) > _CLOCK_TOLERANCE_S:
            return None
        elapsed_s = intervals_s[0]
        return elapsed_s if 0 < elapsed_s <= resources.config.flight.resume_within_s else None


def read_clocks(capture: Capture, resources: Resources) -> dict[str, Any]:
    """Return the time of `capture` on three clocks that are independent of the wall clock."""
    host_s = capture.frame.time if resources.is_link_live else time.monotonic()
    return {"uptime_s": capture.uptime_s, "unix_time": capture.unix_time, "host_s": host_s}


def read_boot_id() -> str | None:
    with contextlib.suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return None


def find_unfinished_flight(out: Path, header: FlightHeader) -> UnfinishedFlight | None:
    """Return the latest flight in `out`, if it was interrupted and its settings match `header`."""
    flights = find_flights(out)
    if not flights or is_being_written(flights[-1]):
        return None
    try:
        flight = open_flight(flights[-1], with_records=False)
    except (StandcountError, OSError) as error:
        log.warning("The last flight cannot be resumed: %s", error)
        return None
    if not flight.notes or _get_counting_settings(flight.header) != _get_counting_settings(header):
        return None
    end = flight.notes[-1]
    if end.kind == "end" and end.values.get("reason") not in INTERRUPTION_REASONS:
        return None
    last: dict[str, Any] = {}
    for note in flight.notes:
        if note.kind in ("start", "health"):
            last.update(note.values)
    return UnfinishedFlight(flight.directory, last) if isinstance(last.get("time"), float) else None


def _get_counting_settings(header: FlightHeader) -> object:
    config = header.config
    detector = [config.get("detector", {}).get(key) for key in ("crop", "threshold", "suppression")]
    model = header.source, header.model.get("sha256"), detector
    return json.loads(encode_json((model, header.lens, config.get("mapping"))))
