import contextlib
import dataclasses
import errno
import shutil
import sqlite3
import threading
import time
from unittest import mock

import numpy as np
import pytest

from standcount.edge import RELEASE
from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import LOG_NAME, FlightWriter, database, open_flight, writer
from standcount.edge.flightlog.settings import LogSettings
from standcount.edge.flightlog.store import Store, is_being_written
from standcount.edge.records import FrameRecord
from tests.edge.flightlog.samples import HEADER, PIXELS, make_record


def start_flight(directory, record_count=6, settings=None):
    flight_writer = FlightWriter.create(directory, HEADER, settings or LogSettings(reserve_mb=0))
    for index in range(record_count):
        flight_writer.write_record(make_record(index), PIXELS)
    return flight_writer


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def shorten_commit_interval(monkeypatch):
    monkeypatch.setattr(writer, "COMMIT_INTERVAL_S", 0.01)


def test_flight_round_trips(tmp_path):
    flight_writer = start_flight(tmp_path, settings=LogSettings(crop_px=128, reserve_mb=0))
    flight_writer.write_note("health", frames_dropped=3)
    flight_writer.close()
    flight = open_flight(tmp_path)
    assert (flight.header, flight.frames_dropped, flight.clean_end) == (HEADER, 3, True)
    assert (flight.release, flight.warnings) == (RELEASE, [])
    assert sorted(path.name for path in flight_writer.directory.iterdir()) == ["evidence", LOG_NAME]
    for index, actual in enumerate(flight.records):
        expected = make_record(index)
        for field in dataclasses.fields(FrameRecord):
            if field.name != "detections":
                np.testing.assert_equal(getattr(actual, field.name), getattr(expected, field.name))
        np.testing.assert_array_equal(actual.detections.xy, expected.detections.xy)
        np.testing.assert_array_equal(actual.detections.class_id, expected.detections.class_id)
        np.testing.assert_allclose(actual.detections.xywh, expected.detections.xywh, rtol=1e-3)
        np.testing.assert_allclose(actual.detections.score, expected.detections.score, atol=5e-4)
    crops = [item for item in flight.snapshots if item.kind == "crop"]
    assert [(crop.frame_index, crop.width) for crop in crops] == [(0, 128), (4, 128)]
    assert 0 < len(crops[0].crop_detections(flight.records[0].detections)) < 50


def test_open_flight_rejects_directory_with_two_flights(tmp_path):
    for _ in range(2):
        start_flight(tmp_path).close()
    with pytest.raises(StandcountError, match=r"2 flights.*flight-0002"):
        open_flight(tmp_path)


def test_reopen_appends_records(tmp_path):
    start_flight(tmp_path, 2).close()
    flight_writer = FlightWriter.reopen(tmp_path)
    flight_writer.write_record(make_record(2))
    flight_writer.close()
    assert [each.index for each in open_flight(tmp_path).records] == [0, 1, 2]


def test_open_flight_rejects_newer_foreign_and_oversized_files(tmp_path, monkeypatch):
    flight_writer = start_flight(tmp_path)
    flight_writer.close()
    with contextlib.closing(sqlite3.connect(flight_writer.directory / LOG_NAME)) as connection:
        connection.execute("PRAGMA user_version = 2")
    with pytest.raises(StandcountError, match=r"version 2.*Upgrade"):
        open_flight(tmp_path)
    for content in (b"", b"not a database" * 99):
        (flight_writer.directory / LOG_NAME).write_bytes(content)
        with pytest.raises(StandcountError, match=LOG_NAME):
            open_flight(tmp_path)
    monkeypatch.setattr(database, "MAX_LOG_BYTES", 10)
    with pytest.raises(StandcountError, match="limit"):
        open_flight(tmp_path)


def test_truncated_wal_gives_prefix_and_is_not_modified(tmp_path):
    flight_writer = start_flight(tmp_path / "live", 0)
    for index in range(8):
        flight_writer.write_record(make_record(index))
        wait_until(lambda: not flight_writer._pending_rows)
    crashed = shutil.copytree(flight_writer.directory, tmp_path / "crashed")
    flight_writer.close()
    wal_path = crashed / f"{LOG_NAME}-wal"
    wal_bytes, record_counts = wal_path.read_bytes(), []
    for length in [*range(0, len(wal_bytes), 3001), len(wal_bytes)]:
        wal_path.write_bytes(wal_bytes[:length])
        files_before = read_files(crashed)
        flight = open_flight(crashed)
        assert [each.index for each in flight.records] == list(range(len(flight.records)))
        assert not flight.clean_end
        assert read_files(crashed) == files_before
        record_counts.append(len(flight.records))
    assert record_counts == sorted(record_counts)
    assert set(record_counts) == set(range(9))


def test_snapshots_fit_budget_and_span_flight(tmp_path):
    settings = LogSettings(evidence_mb=0.25, crop_interval_s=0.5, crop_px=64, reserve_mb=0)
    flight_writer = start_flight(tmp_path, 0, dataclasses.replace(settings, frame_interval_s=0))
    for index in range(200):
        flight_writer.write_record(make_record(index), PIXELS)
        if index % 10 == 0:
            wait_until(lambda: not flight_writer._snapshot_bytes)
    flight_writer.close()
    snapshots = open_flight(tmp_path).snapshots
    assert sum(item.path.stat().st_size for item in snapshots) <= 250_000
    assert snapshots[-1].frame_index > 150


def test_full_disk_deletes_only_current_flight_snapshots(tmp_path, monkeypatch):
    start_flight(tmp_path).close()
    earlier_files = read_files(tmp_path)
    flight_writer = start_flight(tmp_path)
    wait_until(lambda: not flight_writer._pending_rows and not flight_writer._snapshot_bytes)
    write = Store.write

    def write_unless_snapshots_exist(store, rows):
        if any(store.directory.glob("evidence/*")):
            raise sqlite3.OperationalError("database or disk is full")
        write(store, rows)

    monkeypatch.setattr(Store, "write", write_unless_snapshots_exist)
    flight_writer.write_record(make_record(6))
    flight_writer.close()
    flight = open_flight(flight_writer.directory)
    assert (len(flight.records), flight.snapshots) == (7, [])
    assert earlier_files.items() <= read_files(tmp_path).items()


def test_live_writer_bounds_memory_during_stall_and_reports_loss(tmp_path, monkeypatch):
    disk_ready, write = threading.Event(), Store.write
    monkeypatch.setattr(Store, "write", lambda *args: disk_ready.wait() and write(*args))
    monkeypatch.setattr(writer, "MAX_PENDING_ROW_BYTES", 20_000)
    flight_writer = FlightWriter.create(tmp_path, HEADER, is_live=True)
    for index in range(50):
        flight_writer.write_record(make_record(index), PIXELS)
    assert flight_writer._row_bytes < 25_000
    disk_ready.set()
    with pytest.raises(StandcountError, match="could not be written in full"):
        flight_writer.close()
    flight = open_flight(tmp_path)
    assert len(flight.records) == 50 - flight_writer.rows_lost
    assert not flight.clean_end


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.EACCES, "Permission denied", "/data/full-season"),
        sqlite3.OperationalError("no such table: full"),
    ],
)
def test_other_write_errors_keep_snapshots(tmp_path, monkeypatch, error):
    flight_writer = start_flight(tmp_path)
    wait_until(lambda: not flight_writer._pending_rows and not flight_writer._snapshot_bytes)
    snapshot_files = read_files(flight_writer.directory / "evidence")
    monkeypatch.setattr(Store, "write", mock.Mock(side_effect=error))
    with pytest.raises(StandcountError, match="could not be written in full"):
        flight_writer.close()
    assert read_files(flight_writer.directory / "evidence") == snapshot_files != {}


def test_missing_wal_is_reported_unless_merged(tmp_path):
    flight_writer = start_flight(tmp_path / "live")
    wait_until(lambda: not flight_writer._pending_rows and not flight_writer._snapshot_bytes)
    crashed = shutil.copytree(flight_writer.directory, tmp_path / "crashed")
    shutil.copy(crashed / LOG_NAME, tmp_path)
    flight_writer.close()
    (warning,) = open_flight(tmp_path / LOG_NAME).warnings
    assert "no flight.sqlite-wal file" in warning
    assert open_flight(crashed).warnings == []
    assert not is_being_written(crashed)
    flight = open_flight(crashed)
    assert (len(flight.records), flight.warnings) == (6, [])
