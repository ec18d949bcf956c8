import contextlib
import dataclasses
import random
import shutil
import sqlite3
import time
from pathlib import Path

import pytest

from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import LOG_NAME, FlightWriter, open_flight, stream_records
from standcount.edge.flightlog.page_scanner import PAGE_SIZE, scan_rows
from standcount.edge.flightlog.schema import encode_record
from tests.edge.flightlog.samples import HEADER, make_record

RELEASED_LOG = Path(__file__).parents[2] / "compatibility/0.1.0/flight" / LOG_NAME
DETECTION_COUNTS = (0, 4, 50, 160, 500) * 4  # rows that share a page, and rows that overflow


@pytest.fixture
def log_path(tmp_path):
    header = dataclasses.replace(HEADER, model={"provenance": "overflows a page " * 600})
    writer = FlightWriter.create(tmp_path, header)
    for index, detection_count in enumerate(DETECTION_COUNTS):
        writer.write_record(make_record(index, detection_count))
        writer.write_note("health", text="x" * 500)
    writer.close()
    return writer.directory / LOG_NAME


def encode_records(records):
    return {record.index: encode_record(record) for record in records}


def zero_page(data, page_number):
    return (
        data[: (page_number - 1) * PAGE_SIZE] + bytes(PAGE_SIZE) + data[page_number * PAGE_SIZE :]
    )


def list_rowids_by_page(path, table):
    """Return the rowids of `table` with bytes in each page, from SQLite's own `dbstat`."""
    with contextlib.closing(sqlite3.connect(path)) as connection:
        rowids = [row[0] for row in connection.execute(f"SELECT rowid FROM {table} ORDER BY 1")]
        query = "SELECT pageno, pagetype, ncell, path FROM dbstat WHERE name = ? ORDER BY path"
        pages = connection.execute(query, [table]).fetchall()
    rowids_by_page = {}
    for page_number, page_type, cell_count, tree_path in pages:
        if page_type == "leaf":
            leaf_rowids, rowids = rowids[:cell_count], rowids[cell_count:]
            rowids_by_page[page_number] = set(leaf_rowids)
        elif page_type == "overflow":  # the path ends in "cell+position", in hexadecimal
            rowids_by_page[page_number] = {leaf_rowids[int(tree_path[-10:-7], 16)]}
    return rowids_by_page


@pytest.mark.parametrize("is_released_log", [False, True])
def test_zeroed_page_loses_only_its_own_rows(log_path, is_released_log):
    if is_released_log:
        shutil.copyfile(RELEASED_LOG, log_path)
    data, intact = log_path.read_bytes(), open_flight(log_path)
    intact_rows = encode_records(intact.records)
    frames, notes, header = (
        list_rowids_by_page(log_path, t) for t in ("frames", "notes", "header")
    )
    for page_number in range(1, len(data) // PAGE_SIZE + 1):
        log_path.write_bytes(zero_page(data, page_number))
        if is_released_log and page_number in header:  # its header has no second copy
            with pytest.raises(StandcountError, match="header is damaged"):
                open_flight(log_path)
            continue
        flight = open_flight(log_path)
        expected = {
            i: row for i, row in intact_rows.items() if i not in frames.get(page_number, ())
        }
        assert list(encode_records(flight.records).items()) == list(expected.items()), page_number
        assert len(flight.notes) == len(intact.notes) - len(notes.get(page_number, ()))
        assert flight.header == intact.header
        assert encode_records(stream_records(log_path)) == expected
        if not flight.warnings:  # only the end of the header's unused copy goes unnoticed
            assert not is_released_log and page_number not in {*frames, *notes, *header}
        else:
            assert ("No frame is lost" in flight.warnings[0]) <= (page_number not in frames)
            assert not flight.clean_end


def test_warning_names_lost_frames(log_path):
    pages = list_rowids_by_page(log_path, "frames")
    page_number = next(number for number, rowids in pages.items() if rowids == {9})
    log_path.write_bytes(zero_page(log_path.read_bytes(), page_number))
    assert open_flight(log_path).warnings == [
        "The flight log is damaged. Lost frames: 1 of 20 (index 9). "
        "The ground of lost frames counts as unseen."
    ]


def test_truncated_log_keeps_rows_before_truncation(log_path):
    data, intact_rows = log_path.read_bytes(), encode_records(open_flight(log_path).records)
    pages = list_rowids_by_page(log_path, "frames")
    for size in range(min(pages) * PAGE_SIZE, len(data), PAGE_SIZE * 3 // 2):
        log_path.write_bytes(data[:size])
        flight = open_flight(log_path)
        lost = set().union(*(pages[number] for number in pages if number * PAGE_SIZE > size))
        rows = encode_records(flight.records)
        assert rows.items() <= intact_rows.items()
        assert len(rows) >= len(intact_rows) - len(lost) - 1  # a leaf's rows go with it
        assert flight.warnings


def test_corrupt_bytes_never_alter_plants(log_path):
    data, rng = log_path.read_bytes(), random.Random(0)
    intact_blobs = {row[-3:] for row in encode_records(open_flight(log_path).records).values()}
    record_count = 0
    for _ in range(60):
        corrupt = bytearray(data)
        for _ in range(20):
            corrupt[rng.randrange(len(data))] = rng.randrange(256)
        log_path.write_bytes(corrupt)
        with contextlib.suppress(StandcountError):
            rows = encode_records(open_flight(log_path).records)
            assert {row[-3:] for row in rows.values()} <= intact_blobs
            record_count += len(rows)
    assert record_count > 300


def test_damaged_log_keeps_rows_in_its_wal_file(log_path, tmp_path):
    writer = FlightWriter.reopen(log_path)
    writer.write_record(make_record(20, 500))
    while writer._pending_rows:
        time.sleep(0.01)
    crashed = shutil.copytree(log_path.parent, tmp_path / "crashed") / LOG_NAME
    writer.close()
    pages = list_rowids_by_page(log_path, "frames")
    page_number = next(number for number, rowids in pages.items() if rowids == {9})
    crashed.write_bytes(zero_page(crashed.read_bytes(), page_number))
    assert set(encode_records(open_flight(crashed).records)) == set(range(21)) - {9}


def test_reopen_rejects_damaged_log(log_path):
    log_path.write_bytes(zero_page(log_path.read_bytes(), 4))  # the root of `frames`
    with pytest.raises(StandcountError, match="damaged"):
        FlightWriter.reopen(log_path)


def test_scan_rows_agrees_with_sqlite_and_skips_deleted_rows(tmp_path):
    rng, path = random.Random(0), tmp_path / "table.sqlite"
    scalars = [None, 0, 1, -1, 300, 70_000, -(2**31), 2**40, 2**62, 0.1, "é"]
    rows = [(index * 37, rng.choice(scalars), b"x" * (index * 29)) for index in range(300)]
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript("PRAGMA secure_delete = OFF; PRAGMA synchronous = OFF")
        connection.execute("CREATE TABLE t (id INTEGER PRIMARY KEY, a, b)")
        connection.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
        connection.execute("DELETE FROM t WHERE id BETWEEN 1000 AND 2000")
        expected = connection.execute("SELECT * FROM t").fetchall()
    assert [tuple(values) for _, values in scan_rows(path, 3)] == expected
