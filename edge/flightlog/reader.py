"""Read a flight: every intact row of its log, and a warning for what was lost."""

from __future__ import annotations

import dataclasses
import json
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, Sequence

from standcount.edge.detection.detections import Detections
from standcount.edge.errors import StandcountError, convert_path
from standcount.edge.flightlog import schema
from standcount.edge.flightlog.database import Database
from standcount.edge.flightlog.page_scanner import PAGE_SIZE, TABLE_INTERIOR, TABLE_LEAF
from standcount.edge.records import FlightHeader, FrameRecord

_HEADER_TYPES: dict[str, Any] = {
    "source": str,
    "classes": list,
    "model": dict,
    "lens": (dict, type(None)),
    "config": dict,
}
_MAX_LISTED_RANGES = 8
_COPY_REMEDY = "Copy the flight's whole directory again, with its -wal file if it has one."
_MISSING_WAL_WARNING = (
    f"The flight log was not closed and has no {schema.LOG_NAME}-wal file, which holds the latest "
    "frames. Their ground counts as unseen. Copy the flight's whole directory again."
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Note:
    kind: str  # docs/formats.md lists the kinds and their values
    values: dict[str, Any]


@dataclass(frozen=True)
class StoredSnapshot:
    """A stored snapshot: a JPEG of part or all of a frame, at the frame's scale."""

    path: Path
    frame_index: int  # FrameRecord.index
    kind: str  # "crop" or "frame"
    x: int
    y: int
    width: int
    height: int

    def crop_detections(self, detections: Detections) -> Detections:
        """Return the frame's `detections` that lie in the snapshot, in the snapshot's pixels."""
        shifted = detections.translate_by(-self.x, -self.y)
        x, y = shifted.xy.T
        return shifted[(x >= 0) & (y >= 0) & (x < self.width) & (y < self.height)]


@dataclass(frozen=True)
class Flight:
    directory: Path
    header: FlightHeader
    records: list[FrameRecord]
    notes: list[Note]
    snapshots: list[StoredSnapshot]
    frames_dropped: int
    clean_end: bool  # the writer closed the log, and there are no warnings
    warnings: list[str] = dataclasses.field(default_factory=list)  # sentences on damage and loss
    release: str | None = None  # of the Standcount that created the log; 0.1.0 recorded none


def find_flights(parent: Path) -> list[Path]:
    """Return the flight directories in `parent`, oldest first."""
    log_paths = parent.glob(f"*/{schema.LOG_NAME}")
    return sorted(path.parent for path in log_paths if not path.parent.name.startswith("."))


def open_flight(path: str | os.PathLike[str], with_records: bool = True) -> Flight:
    """Read the flight at `path`: its directory, its log, or a directory with only one flight."""
    log_path = _find_log(convert_path("path", path))
    with Database(log_path) as database:
        header, release = _read_header(database)
        notes = list(database.read_rows("notes", _decode_note))
        snapshots = list(
            database.read_rows("evidence", lambda row: _decode_snapshot(log_path, row))
        )
        records = list(_read_records(database, header)) if with_records else []
        warnings = [_MISSING_WAL_WARNING] if database.is_wal_missing else []
        if database.damaged_tables or database.query_value("PRAGMA quick_check(1)") != "ok":
            details = _describe_loss(database, records) if with_records else []
            warnings.append(" ".join(["The flight log is damaged.", *details]))
    for warning in warnings:
        log.warning("%s: %s", log_path, warning)
    dropped_counts = [note.values.get("frames_dropped") for note in notes]
    end = notes[-1].values if notes and notes[-1].kind == "end" else None
    has_ended = end is not None and end.get("reason") != "fault" and not end.get("rows_lost")
    return Flight(
        log_path.parent,
        header,
        records,
        notes,
        [each for each in snapshots if os.path.isfile(each.path)],  # a full disk deletes some
        max((count for count in dropped_counts if isinstance(count, int)), default=0),
        has_ended and not warnings,
        warnings,
        release,
    )


def stream_records(path: Path) -> Iterator[FrameRecord]:
    """Yield the records of the flight at `path` without holding them all in memory."""
    with Database(_find_log(path)) as database:
        yield from _read_records(database, _read_header(database)[0])


def _read_records(database: Database, header: FlightHeader) -> Iterator[FrameRecord]:
    return database.read_rows("frames", lambda row: schema.decode_record(row, len(header.classes)))


def _read_header(database: Database) -> tuple[FlightHeader, str | None]:
    """Return the header, and the release that wrote it."""
    application_id = database.query_value("PRAGMA application_id")
    # If the first page is unreadable, only the header table on the second identifies a log.
    is_table_page = database.first_pages[PAGE_SIZE:][:1] in (TABLE_LEAF, TABLE_INTERIOR)
    if application_id != schema.APPLICATION_ID and not (application_id is None and is_table_page):
        cause = "the file is not a Standcount flight log, or its first pages are damaged"
        raise StandcountError(database.path, cause, _COPY_REMEDY)
    stored = dict(database.read_rows("header", _decode_header_row))
    version = database.query_value("PRAGMA user_version") or stored.get("format", 1)
    if version not in range(schema.FORMAT_VERSION + 1):
        cause = f"the log has format version {version}, expected at most {schema.FORMAT_VERSION}"
        raise StandcountError(database.path, cause, "Upgrade Standcount.")
    lost_keys = ", ".join(key for key in _HEADER_TYPES if key not in stored)
    if lost_keys:
        cause = f"the log's header is damaged ({lost_keys} lost), so its frames cannot be used"
        raise StandcountError(database.path, cause, _COPY_REMEDY)
    stored["classes"] = tuple(stored["classes"])
    return FlightHeader(**{key: stored[key] for key in _HEADER_TYPES}), stored.get("release")


def _describe_loss(database: Database, records: list[FrameRecord]) -> list[str]:
    """Return sentences that name the lost rows. Frame indices are consecutive from 0."""
    sentences, indices = [], sorted(record.index for record in records)
    if "frames" in database.damaged_tables:
        has_frames = database.has_table("frames")
        last_index = database.query_value("SELECT max(rowid) FROM frames") if has_frames else None
        end_index = max([*indices, -1 if last_index is None else last_index]) + 1
        gaps = [(a + 1, b - 1) for a, b in zip([-1, *indices], [*indices, end_index]) if b > a + 1]
        if gaps:
            lost_count = sum(last - first + 1 for first, last in gaps)
            ranges = [str(first) if first == last else f"{first}-{last}" for first, last in gaps]
            listed = ", ".join(
                ranges[:_MAX_LISTED_RANGES] + ["..."] * (len(gaps) > _MAX_LISTED_RANGES)
            )
            sentences.append(f"Lost frames: {lost_count} of {end_index} (index {listed}).")
        if last_index is None:
            sentences.append(f"Any frames from index {end_index} on are lost.")
    sentences.append(
        "The ground of lost frames counts as unseen." if sentences else "No frame is lost."
    )
    for table, content in (("notes", "health and warning notes"), ("evidence", "snapshots")):
        if table in database.damaged_tables:
            sentences.append(f"Some {content} may be missing.")
    return sentences


def _find_log(path: Path) -> Path:
    if path.is_file():
        return path
    if (path / schema.LOG_NAME).is_file():
        return path / schema.LOG_NAME
    if not path.is_dir():
        raise StandcountError(path, "there is no such file or directory", "Check the path.")
    flights = find_flights(path)
    if not flights:
        cause = f"the directory holds no flight (no {schema.LOG_NAME})"
        raise StandcountError(path, cause, "Give the directory that `run` or `count` wrote.")
    if len(flights) > 1:
        cause = f"the directory holds {len(flights)} flights, expected 1"
        raise StandcountError(path, cause, f"Name one of them; the latest is {flights[-1]}")
    return flights[0] / schema.LOG_NAME


def _decode_header_row(row: Sequence[Any]) -> tuple[str, Any]:
    key, value = row[0], json.loads(row[1])
    if not isinstance(value, _HEADER_TYPES.get(key, object)):
        raise TypeError(f"header key {key} has type {type(value).__name__}")
    return key, value


def _decode_note(row: Sequence[Any]) -> Note:
    return Note(row[1], dict(json.loads(row[2])))


def _decode_snapshot(log_path: Path, row: Sequence[Any]) -> StoredSnapshot:
    # Only the base name is used, so a log cannot point outside its directory.
    path = log_path.parent / schema.SNAPSHOT_DIRECTORY / Path(row[0]).name
    return StoredSnapshot(path, int(row[1]), str(row[2]), *map(int, row[3:7]))
