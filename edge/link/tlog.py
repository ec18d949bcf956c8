"""A ground station's telemetry log: each packet follows its big-endian time in microseconds."""

from __future__ import annotations

from pathlib import Path
from typing import Collection, Iterator

from standcount.edge.errors import StandcountError
from standcount.edge.link.dialect import Message
from standcount.edge.link.packets import PacketScanner

MAX_TLOG_BYTES = 2 << 30  # an hour on a USB link makes about 0.1 GB
_CHUNK_BYTES = 1 << 16
_MAX_SEARCH_BYTES = 8 << 20
_OUTLIER_S = 60.0
_REMEDY = "Give the .tlog file that the ground station recorded; `count --log` reads other logs."


def read_tlog(path: Path, names: Collection[str] | None = None) -> Iterator[tuple[float, Message]]:
    """Yield (timestamp, message) for the types in `names`, or for all. Skip corrupt records."""
    for timestamp, message in _drop_outliers(_read_records(Path(path), names)):
        if names is None or message.get_type() in names:
            yield timestamp, message


def _drop_outliers(records: Iterator[tuple[float, Message]]) -> Iterator[tuple[float, Message]]:
    previous = pending = None
    for record in records:
        if pending is not None and (_is_near(pending, record) or _is_near(pending, previous)):
            yield (previous := pending)
        pending = record
    if pending is not None and (previous is None or _is_near(pending, previous)):
        yield pending


def _is_near(record: tuple[float, Message], other: tuple[float, Message] | None) -> bool:
    """Detect corrupt timestamps, which no checksum covers, by comparison with a neighbour."""
    return other is not None and abs(record[0] - other[0]) < _OUTLIER_S


def _read_records(path: Path, names: Collection[str] | None) -> Iterator[tuple[float, Message]]:
    # Heartbeats are always read: they validate the file and the timestamps of rare messages.
    scanner = PacketScanner(None if names is None else {*names, "HEARTBEAT"}, prefix_bytes=8)
    has_packets = False
    try:
        if path.stat().st_size > MAX_TLOG_BYTES:
            cause = f"the telemetry log exceeds the limit of {MAX_TLOG_BYTES >> 30} GiB"
            raise StandcountError(path, cause, "Cut it down to one flight.")
        with path.open("rb") as file:
            while has_packets or file.tell() < _MAX_SEARCH_BYTES:
                chunk = file.read(_CHUNK_BYTES)
                for prefix, message in scanner.scan_bytes(chunk, final=not chunk):
                    has_packets = True
                    yield int.from_bytes(prefix, "big") / 1e6, message
                if not chunk:
                    break
    except OSError as error:
        raise StandcountError(path, error.strerror or str(error), _REMEDY) from error
    if not has_packets:
        raise StandcountError(path, "the file holds no MAVLink telemetry", _REMEDY)
