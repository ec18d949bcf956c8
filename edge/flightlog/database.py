"""Read-only access to the rows of a log that may be live, interrupted or damaged."""

from __future__ import annotations

import contextlib
import shutil
import sqlite3
import tempfile
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence, TypeVar

from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import page_scanner, schema

MAX_LOG_BYTES = 4 << 30  # a million plants take well under 0.1 GB
_COPY_ATTEMPTS = 5
_SQLITE_ERRORS = (sqlite3.Error, UnicodeDecodeError)  # a message may quote corrupt bytes
T = TypeVar("T")


class Database(contextlib.ExitStack):
    """Context manager for the log at `path`. It never modifies that file or its -wal file."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = self._read_path = path
        self.damaged_tables: set[str] = set()
        wal_path, wal_size = path.with_name(f"{path.name}-wal"), None
        with contextlib.suppress(FileNotFoundError):
            wal_size = wal_path.stat().st_size
        if path.stat().st_size + (wal_size or 0) > MAX_LOG_BYTES:
            cause = f"the file is past the limit of {MAX_LOG_BYTES >> 30} GiB for a flight log"
            raise StandcountError(path, cause, "Check that this is the right file.")
        try:
            with path.open("rb") as file:
                self.first_pages = file.read(2 * page_scanner.PAGE_SIZE)
        except OSError as error:
            raise StandcountError(path, str(error.strerror), "Check its permissions.") from error
        # Bytes 18 and 19 are 2 in WAL mode, which the writer leaves when it closes the log.
        self.is_wal_missing = wal_size is None and self.first_pages[18:20] == b"\x02\x02"
        with contextlib.ExitStack() as stack:
            uri = f"{path.resolve().as_uri()}?immutable=1"
            if wal_size is not None:  # SQLite would checkpoint the original, so open a copy
                directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                self._read_path = _copy_log(path, wal_path, directory)
                uri = self._read_path.as_uri()
            self._connection = sqlite3.connect(uri, uri=True)
            stack.callback(self._connection.close)
            self.query_value("PRAGMA writable_schema = ON")  # lets SQLite read a truncated file
            self.push(stack.pop_all())

    def query_value(self, statement: str) -> Any:
        """Return the first value that `statement` selects, or None if it has none or fails."""
        with contextlib.suppress(*_SQLITE_ERRORS):
            return (self._connection.execute(statement).fetchall() or [[None]])[0][0]
        return None

    def has_table(self, table: str) -> bool:
        """Return False for a view too, because a query of a view may not terminate."""
        return self.query_value(f"SELECT type FROM sqlite_master WHERE name = '{table}'") == "table"

    def read_rows(self, table: str, convert: Callable[[Sequence[Any]], T]) -> Iterator[T]:
        """Yield `convert(row)` for each row of `table` that is intact and that it accepts."""
        rowids = set()
        with contextlib.suppress(*_SQLITE_ERRORS, *page_scanner.ROW_ERRORS):
            if self.has_table(table):
                query = f"SELECT rowid, * FROM {table} ORDER BY rowid"
                with contextlib.closing(self._connection.execute(query)) as cursor:
                    for rowid, *row in cursor:
                        yield convert(row)
                        rowids.add(rowid)
                return
        self.damaged_tables.add(table)
        if self._read_path != self.path:
            self.query_value("PRAGMA wal_checkpoint")  # the scanner reads only the main file
        for rowid, row in page_scanner.scan_rows(self._read_path, schema.COLUMN_COUNTS[table]):
            if rowid not in rowids:
                with contextlib.suppress(*page_scanner.ROW_ERRORS):
                    yield convert(row)
                    rowids.add(rowid)


def _copy_log(path: Path, wal_path: Path, directory: Path) -> Path:
    """Copy both files to `directory`, again if a running daemon checkpoints or closes the log."""
    for _ in range(_COPY_ATTEMPTS):
        modified_ns = path.stat().st_mtime_ns
        shutil.copyfile(path, directory / path.name)
        try:
            shutil.copyfile(wal_path, directory / wal_path.name)
        except FileNotFoundError:
            (directory / wal_path.name).unlink(missing_ok=True)
        if path.stat().st_mtime_ns == modified_ns:
            break
    return directory / path.name
