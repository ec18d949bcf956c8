"""The files of one flight. Any call may block or fail, so only the writer thread makes them."""

from __future__ import annotations

import contextlib
import dataclasses
import re
import shutil
import sqlite3
import time
from pathlib import Path
from typing import Any, Sequence, Tuple

import cv2

from standcount.edge import RELEASE
from standcount.edge.files import write_atomically
from standcount.edge.flightlog import schema
from standcount.edge.flightlog.snapshots import Snapshot
from standcount.edge.records import FlightHeader

Row = Tuple[str, Sequence[Any]]  # a statement and its values
_JPEG_QUALITY = 88


def find_next_directory(parent: Path) -> Path:
    """Return the next numbered flight path in `parent`. An aircraft's clock may be years off."""
    matches = (re.match(r"flight-(\d+)", path.name) for path in parent.glob("flight-*"))
    return (
        parent / f"flight-{max((int(match[1]) for match in matches if match), default=0) + 1:04d}"
    )


def is_being_written(directory: Path) -> bool:
    """Return whether a writer locks the log in `directory`. If none does, merge its -wal file."""
    try:
        with contextlib.closing(sqlite3.connect(directory / schema.LOG_NAME, 0)) as database:
            database.execute("PRAGMA schema_version")
            # SQLite deletes the -wal file on close, and a reader must not report that as a loss.
            database.execute("PRAGMA journal_mode = DELETE")
    except sqlite3.Error as error:
        return "locked" in str(error)
    return False


class Store:
    def __init__(self, directory: Path, header: FlightHeader | None) -> None:
        """Given a `header`, `open` creates the log. Otherwise the log in `directory` must exist."""
        self.directory, self._header = directory, header
        self._database: sqlite3.Connection | None = None
        self._snapshot_directory = directory / schema.SNAPSHOT_DIRECTORY
        self.snapshot_bytes = 0

    def open(self) -> sqlite3.Connection:
        if self._header is not None:
            self._create_log(self._header)
            self._header = None
        if self._database is None:
            database = sqlite3.connect(self.directory / schema.LOG_NAME, 1, check_same_thread=False)
            try:
                # Two writers can corrupt a log under the SQLite of older JetPacks.
                database.execute("PRAGMA locking_mode = EXCLUSIVE")
                database.execute("PRAGMA journal_mode = WAL")
                database.execute("PRAGMA synchronous = FULL")
            except sqlite3.Error:
                database.close()
                raise
            self._database = database
            self.snapshot_bytes = sum(
                file.stat().st_size for file in self._snapshot_directory.glob("*.jpg")
            )
        return self._database

    def write(self, rows: Sequence[Row]) -> None:
        """Insert `rows` in one transaction."""
        with self.open() as database:
            for statement, values in rows:
                database.execute(statement, values)

    def write_snapshot(self, snapshot: Snapshot, budget_bytes: float) -> Row | None:
        """Write `snapshot` as a JPEG and return its row, or None if it exceeds `budget_bytes`."""
        jpeg = cv2.imencode(".jpg", snapshot.bgr, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
        if self.snapshot_bytes + jpeg.size > budget_bytes:
            return None
        write_atomically(self._snapshot_directory / snapshot.file_name, jpeg.tobytes())
        self.snapshot_bytes += jpeg.size
        height, width = snapshot.bgr.shape[:2]
        values = snapshot.frame_index, snapshot.kind, snapshot.x, snapshot.y, width, height
        return schema.INSERT_SNAPSHOT, (snapshot.file_name, *values)

    def delete_snapshots(self, required_bytes: int) -> None:
        """Delete this flight's snapshots, largest first, until `required_bytes` are freed."""
        with contextlib.suppress(OSError):
            sizes = [(file.stat().st_size, file) for file in self._snapshot_directory.glob("*.jpg")]
            for size, file in sorted(sizes, reverse=True):
                file.unlink()
                required_bytes -= size
                if required_bytes <= 0:
                    return

    def close(self) -> None:
        if self._database is not None:
            # One file is easier to copy. On a full disk the -wal file stays, and is read.
            with contextlib.suppress(sqlite3.Error):
                self._database.execute("PRAGMA journal_mode = DELETE")
            self._database.close()
            self._database = None

    def _create_log(self, header: FlightHeader) -> None:
        """Create the directory and its log atomically, so that every log has a `header`."""
        parent = self.directory.parent
        parent.mkdir(parents=True, exist_ok=True)
        temporary = parent / f".new-{time.monotonic_ns():x}"
        temporary.mkdir()
        try:
            with contextlib.closing(sqlite3.connect(temporary / schema.LOG_NAME)) as database:
                database.executescript(f"PRAGMA journal_mode = OFF; BEGIN; {schema.TABLES}")
                versions = {"release": RELEASE, "format": schema.FORMAT_VERSION}
                values = {**dataclasses.asdict(header), **versions}.items()
                rows = [(key, schema.encode_json(value)) for key, value in values]
                database.executemany("INSERT INTO header VALUES (?, ?)", rows)
                database.executemany("INSERT INTO header_copy VALUES (?, ?)", rows)
                database.commit()
            self.directory = find_next_directory(parent)
            temporary.rename(self.directory)
            self._snapshot_directory = self.directory / schema.SNAPSHOT_DIRECTORY
        finally:
            shutil.rmtree(temporary, ignore_errors=True)
