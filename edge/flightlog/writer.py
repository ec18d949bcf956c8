"""Write a flight on a background thread, so that a slow or full disk never blocks counting."""

from __future__ import annotations

import errno
import shutil
import sqlite3
import threading
import time
from pathlib import Path
from typing import Any

import numpy as np

from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import schema
from standcount.edge.flightlog.reader import open_flight
from standcount.edge.flightlog.settings import LogSettings
from standcount.edge.flightlog.snapshots import Snapshot, SnapshotSelector
from standcount.edge.flightlog.store import Row, Store, find_next_directory
from standcount.edge.records import FlightHeader, FrameRecord

COMMIT_INTERVAL_S = 0.2
MAX_PENDING_ROW_BYTES = 64 << 20  # rows kept in memory while writes fail
_MAX_PENDING_SNAPSHOT_BYTES = 48 << 20
_BACKPRESSURE_BYTES = 8 << 20
_STALL_TIMEOUT_S = 2.0
_ROW_OVERHEAD_BYTES = 400
_DISK_ERRORS = (OSError, sqlite3.Error)


class FlightWriter:
    """If `is_live`, calls never block on the disk. Otherwise they block, and drop no snapshot."""

    def __init__(self, store: Store, source: str, settings: LogSettings, is_live: bool) -> None:
        self._store, self._settings, self._is_live = store, settings, is_live
        self._selector = SnapshotSelector(settings, is_timed=source in ("daemon", "video"))
        self._condition = threading.Condition()
        self._pending_rows: list[Row] = []
        self._pending_snapshots: list[Snapshot] = []
        self._row_bytes = self._snapshot_bytes = 0
        self._is_closing = self._is_space_low = False
        self._busy_since: float | None = None
        self._flush_time = time.monotonic()
        self._error: Exception | None = None
        self.rows_lost = 0
        self.storage_mib: tuple[float, float] | None = None  # the disk's size and free space
        if not is_live:
            try:
                store.open()
            except _DISK_ERRORS as error:
                raise self._build_write_error(error) from error
        self._thread = threading.Thread(target=self._run_thread, name="log", daemon=True)
        self._thread.start()

    @classmethod
    def create(
        cls,
        parent_directory: Path,
        header: FlightHeader,
        settings: LogSettings | None = None,
        is_live: bool = False,
    ) -> FlightWriter:
        """Start a flight in a new subdirectory of `parent_directory`."""
        store = Store(find_next_directory(Path(parent_directory)), header)
        return cls(store, header.source, settings or LogSettings(), is_live)

    @classmethod
    def reopen(
        cls, directory: Path, settings: LogSettings | None = None, is_live: bool = False
    ) -> FlightWriter:
        """Resume the flight in `directory`. A record replaces a stored one with the same index."""
        flight = open_flight(directory, with_records=False)
        if flight.warnings:  # SQLite would reject writes to the damaged pages
            raise StandcountError(directory, "the log is damaged", "Start a new flight.")
        writer = cls(
            Store(flight.directory, None), flight.header.source, settings or LogSettings(), is_live
        )
        writer.write_note("resume")
        return writer

    @property
    def directory(self) -> Path:
        return self._store.directory

    @property
    def disk_warning(self) -> str | None:
        """The disk warning for the pilot, short enough for one STATUSTEXT."""
        busy_since = self._busy_since
        if self._error is not None:
            return "Disk full or failing: the log is not saved"
        if busy_since is not None and time.monotonic() - busy_since > _STALL_TIMEOUT_S:
            return "Disk stalled: the log waits in memory"
        return "Disk nearly full: no snapshots are kept" if self._is_space_low else None

    def write_record(
        self,
        record: FrameRecord,
        bgr: np.ndarray | None = None,
        origin_xy: tuple[int, int] = (0, 0),
        keep_full_frame: bool = False,
    ) -> None:
        """Queue `record`. Do not reuse `bgr`: it may become a snapshot, uncropped if `whole`.

        `origin_xy` is the top left corner of `bgr` in the pixel coordinates of the detections.
        """
        snapshots = []
        if bgr is not None and self._error is None:
            snapshots = self._selector.select_snapshots(
                record, bgr, origin_xy, self._store.snapshot_bytes, keep_full_frame
            )
        self._enqueue_row((schema.INSERT_FRAME, schema.encode_record(record)), snapshots)

    def write_note(self, kind: str, **values: Any) -> None:
        self._enqueue_row((schema.INSERT_NOTE, (kind, schema.encode_json(values))), [])

    def close(
        self, reason: str = "finished", timeout_s: float | None = None, **values: Any
    ) -> None:
        """Write the `end` note. Raise StandcountError if rows are unsaved after `timeout_s`."""
        if not self._is_closing:
            end = schema.encode_json({"reason": reason, "rows_lost": self.rows_lost, **values})
            self._enqueue_row((schema.INSERT_NOTE, ("end", end)), [], ignore_limit=True)
            with self._condition:
                self._is_closing = True
                self._condition.notify_all()
        self._thread.join(timeout_s)
        if self._thread.is_alive() or self._row_bytes or self.rows_lost:
            raise self._build_write_error(self._error or "the disk was full or stalled")

    def _build_write_error(self, cause: object) -> StandcountError:
        remedy = "Free some disk space, and check the directory's permissions."
        return StandcountError(
            self.directory, f"the log could not be written in full ({cause})", remedy
        )

    def _enqueue_row(self, row: Row, snapshots: list[Snapshot], ignore_limit: bool = False) -> None:
        with self._condition:
            while not self._is_live and self._error is None and self._has_backlog():
                self._condition.notify_all()
                self._condition.wait(COMMIT_INTERVAL_S)
            if self._row_bytes > MAX_PENDING_ROW_BYTES and not ignore_limit:
                self.rows_lost += 1
                return
            # Before Python 3.11, a timed wait runs on the wall clock, which may step back by years.
            if time.monotonic() > self._flush_time + 1.5 * COMMIT_INTERVAL_S:
                self._condition.notify_all()
            self._pending_rows.append(row)
            self._row_bytes += _estimate_row_bytes(row)
            for snapshot in snapshots:
                if not self._is_live or self._snapshot_bytes < _MAX_PENDING_SNAPSHOT_BYTES:
                    self._pending_snapshots.append(snapshot)
                    self._snapshot_bytes += snapshot.bgr.nbytes

    def _has_backlog(self) -> bool:
        return (
            self._row_bytes + self._snapshot_bytes > _BACKPRESSURE_BYTES and self._thread.is_alive()
        )

    def _run_thread(self) -> None:
        is_closing = False
        while not is_closing:
            self._busy_since = time.monotonic()
            self._flush_pending()
            self._busy_since, self._flush_time = None, time.monotonic()
            with self._condition:
                self._condition.notify_all()
                if not self._is_closing:
                    self._condition.wait(COMMIT_INTERVAL_S)
                is_closing = self._is_closing
        self._flush_pending()
        self._store.close()

    def _flush_pending(self) -> None:
        """Commit the pending rows, then write the pending snapshots if that succeeded."""
        with self._condition:
            rows, snapshots = self._pending_rows[:], self._pending_snapshots
            self._pending_snapshots = []
        if self._commit_rows(rows):
            with self._condition:
                del self._pending_rows[: len(rows)]
                self._row_bytes -= sum(map(_estimate_row_bytes, rows))
            self._write_snapshots(snapshots)
        with self._condition:
            self._snapshot_bytes -= sum(snapshot.bgr.nbytes for snapshot in snapshots)

    def _commit_rows(self, rows: list[Row]) -> bool:
        for _ in range(2):
            try:
                self._store.write(rows)
            except _DISK_ERRORS as error:
                last_error = error
                if not _is_disk_full(error):
                    break
                self._store.delete_snapshots(2 * self._row_bytes + (1 << 20))
            else:
                self._error = None
                return True
        self._error = last_error
        return False

    def _write_snapshots(self, snapshots: list[Snapshot]) -> None:
        budget_bytes = self._settings.evidence_mb * 1e6
        try:
            disk = shutil.disk_usage(self.directory)
            self.storage_mib = disk.total / 2**20, disk.free / 2**20
            self._is_space_low = disk.free < self._settings.reserve_mb * 1e6
            if snapshots and not self._is_space_low:
                rows = [
                    self._store.write_snapshot(snapshot, budget_bytes) for snapshot in snapshots
                ]
                self._store.write([row for row in rows if row is not None])
        except _DISK_ERRORS:
            self._is_space_low = True


def _is_disk_full(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    # Python before 3.11 exposes no result code. SQLITE_FULL has exactly this message.
    return str(error) == "database or disk is full"


def _estimate_row_bytes(row: Row) -> int:
    return _ROW_OVERHEAD_BYTES + sum(
        len(value) for value in row[1] if isinstance(value, (bytes, str))
    )
