"""`standcount run` on recordings."""

import contextlib
import dataclasses
import json
import re
import shutil
import signal
import sqlite3
import threading

import numpy as np
import pytest
from pymavlink import mavutil

from standcount.cli import main
from standcount.edge.daemon.flight_boundaries import FlightBoundaries
from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import FlightWriter, open_flight
from standcount.edge.link.dialect import mavlink
from standcount.edge.pipeline.counting_pipeline import CountingPipeline
from standcount.flying import fly
from standcount.simulation.autopilot import Vehicle, write_tlog
from standcount.simulation.flight import FlightPlan, SimulatedFlight
from tests.support.mavlink_peers import QGroundControl
from tests.support.recording import write_recording


@pytest.fixture(scope="module")
def flight():
    return SimulatedFlight(FlightPlan(size_wh=(512, 384), length_m=4.0, passes=2, fps=4.0))


@pytest.fixture(scope="module")
def recording(flight, tmp_path_factory):
    directory = tmp_path_factory.mktemp("recording")
    write_recording(flight, directory)
    return directory


@pytest.fixture
def directory(recording, tmp_path):
    return shutil.copytree(recording, tmp_path / "vol à l'aube")


@pytest.fixture
def run_daemon(directory, capsys):
    """Return a function that runs the command and returns its result or error message."""

    def run_daemon(*flags, config=""):
        (directory / "standcount.toml").write_text(config)
        files = {"config": "standcount.toml", "camera": "frames.csv", "mavlink": "flight.tlog"}
        files.update(lens="camera.yaml", out="out")
        arguments = [f"--{flag}={directory / name}" for flag, name in files.items()]
        status = main(["run", *arguments, "--backend=onnxruntime", "--threads=1", "--json", *flags])
        printed = capsys.readouterr()
        return json.loads(printed.out) if status == 0 else printed.err

    return run_daemon


@pytest.fixture
def rewrite_tlog(flight, directory):
    """Return a function that rewrites the tlog, calling `script` at each time step."""

    def rewrite_tlog(script=lambda vehicle, time_s: None, pose_at=flight.get_reported_pose):
        write_tlog(directory / "flight.tlog", Vehicle(pose_at), flight.duration_s, script)

    return rewrite_tlog


def read_records(result):
    return open_flight(result["flight"]).records


def test_replay_counts_field_without_drops_and_is_deterministic(flight, run_daemon):
    first, second, truth = run_daemon(), run_daemon(), flight.compute_ground_truth()
    assert first["plants"] == pytest.approx(truth.plants, rel=0.1)
    assert first["area_m2"] == pytest.approx(truth.area_m2, rel=0.1)
    assert (first["frames"], first["frames_dropped"]) == (len(flight.frame_times), 0)
    assert sum(first["by_class"].values()) == first["plants"]
    assert first["flight"] != second["flight"]
    assert np.array_equal(
        *(np.vstack([r.lat_lon for r in read_records(x)]) for x in (first, second))
    )

    log = open_flight(first["flight"])
    assert log.clean_end and log.snapshots and len(log.header.model["sha256"]) == 64
    assert log.header.config["detector"]["backend"] == "onnxruntime"
    assert {"decode", "detect", "map"} <= log.records[0].timings_ms.keys()


def test_prefetched_inference_gives_same_count(run_daemon, directory):
    scheduled = run_daemon()
    (directory / "frames" / "00005.jpg").write_bytes(b"not an image")
    every, again = (run_daemon(config="[mapping]\nschedule = false") for _ in range(2))
    assert every["by_status"] == {"counted": every["frames"] - 1, "unreadable": 1}
    assert every["plants"] == again["plants"] == pytest.approx(scheduled["plants"], rel=0.05)
    assert [record.index for record in read_records(every)] == list(range(every["frames"]))
    assert "00005.jpg" in read_records(every)[5].reason


def test_stopped_replay_resumes_unless_log_is_open_or_corrupt(run_daemon, monkeypatch):
    complete, process = run_daemon(), CountingPipeline.process_frame

    def interrupt_at_frame_12(self, frame):
        if frame.name == "00012.jpg":
            monkeypatch.undo()
            signal.raise_signal(signal.SIGTERM)
        return process(self, frame)

    monkeypatch.setattr(CountingPipeline, "process_frame", interrupt_at_frame_12)
    partial = run_daemon()
    assert partial["frames"] == 13
    resumed = run_daemon()
    assert (resumed["flight"], resumed["frames"]) == (partial["flight"], complete["frames"])
    assert resumed["plants"] == pytest.approx(complete["plants"], rel=0.02)

    monkeypatch.setattr(CountingPipeline, "process_frame", interrupt_at_frame_12)
    writer = FlightWriter.reopen(run_daemon()["flight"])
    assert run_daemon()["flight"] != str(writer.directory)
    writer.close()

    monkeypatch.setattr(CountingPipeline, "process_frame", interrupt_at_frame_12)
    damaged = run_daemon()["flight"]
    with contextlib.closing(sqlite3.connect(f"{damaged}/flight.sqlite")) as log, log:
        log.execute("UPDATE frames SET details = replace(details, 'odometer', 'garbled')")
    restarted = run_daemon()
    assert restarted["flight"] != damaged and restarted["plants"] == complete["plants"]


def test_station_receives_vehicle_total_and_one_geotag_per_frame(flight, run_daemon):
    client = mavutil.mavlink_connection("udpin:127.0.0.1:0")
    parser, received, done = mavlink.MAVLink(None), [], threading.Event()

    def receive_messages():
        while (data := client.recv(4096)) or not done.wait(0.005):
            received.extend(parser.parse_buffer(data) or [] if data else [])

    listener = threading.Thread(target=receive_messages)
    listener.start()
    address = f"udpout:127.0.0.1:{client.port.getsockname()[1]}"
    try:
        result = run_daemon("--send", address, config="[link]\nbudget_bytes_s = 4000")
    finally:
        threading.Timer(0.3, done.set).start()
        listener.join()
        client.close()

    values = {m.name: m.value for m in received if m.get_type() == "NAMED_VALUE_FLOAT"}
    assert values["PLANTS"] == result["plants"]
    assert values["AREA_M2"] == pytest.approx(result["area_m2"], abs=0.01)
    crop = result["plants"] - result["by_class"]["weed"]
    assert values["PLANTS_HA"] == pytest.approx(1e4 * crop / result["area_m2"], rel=0.001)
    assert str(result["plants"]) in [m for m in received if m.get_type() == "STATUSTEXT"][-1].text
    geotags = [m for m in received if m.get_type() == "CAMERA_IMAGE_CAPTURED"]
    assert [m.image_index for m in geotags] == list(range(result["frames"]))
    for geotag, time_s in zip(geotags, flight.frame_times):
        pose = flight.get_reported_pose(time_s)
        assert (geotag.lat / 1e7, geotag.lon / 1e7) == pytest.approx((pose.lat, pose.lon), abs=1e-6)
        assert geotag.capture_result == 1

    station = QGroundControl()
    for message in received:
        station.receive_message("replay", message, 0.0)
    assert list(station.vehicles) == [201]  # not 1: that aircraft may be flying from this station
    assert station.vehicles[201].get_messages("CAMERA_IMAGE_CAPTURED") == geotags
    position = station.vehicles[201].get_messages("GLOBAL_POSITION_INT")[-1]
    assert position.time_boot_ms <= geotags[-1].time_boot_ms + 1


def test_ardupilot_series_in_station_log_is_counted_throughout(flight, run_daemon, directory):
    class TriggeringVehicle(Vehicle):  # a station receives the feedback, and not the command
        def generate_due_messages(self, time_s):
            for message in super().generate_due_messages(time_s):
                yield message
                if message.get_type() == "HEARTBEAT":
                    yield self.codec.camera_feedback_encode(*[0] * 13)

    vehicle = TriggeringVehicle(flight.get_reported_pose)
    write_tlog(directory / "flight.tlog", vehicle, flight.duration_s)
    result = run_daemon("--start", "capture")
    assert isinstance(result, dict), result
    assert result["frames"] == len(flight.frame_times)


def test_frames_without_fix_are_logged_without_coverage(run_daemon, rewrite_tlog):
    rewrite_tlog(lambda vehicle, time_s: setattr(vehicle, "has_fix", not 1 <= time_s < 3))
    log = open_flight(run_daemon()["flight"])
    unposed = [record for record in log.records if record.status == "no_pose"]
    assert 7 <= len(unposed) <= 9 and {record.reason for record in unposed} == {"no 3D GNSS fix"}
    assert not any(record.coverage or record.area_m2 or len(record.counted) for record in unposed)
    warnings = [note.values["text"] for note in log.notes if note.kind == "warning"]
    assert warnings.count("Not counting: no 3D GNSS fix") == 1


def test_each_arming_starts_new_flight(flight, run_daemon, rewrite_tlog):
    rewrite_tlog(lambda vehicle, time_s: setattr(vehicle, "armed", not 1.5 < time_s < 2.5))
    result = run_daemon()
    assert len(result["flights"]) == 2
    assert result["frames"] + result["frames_outside_flights"] == len(flight.frame_times)
    assert len(run_daemon("--start", "always")["flights"]) == 1


def test_rangefinder_overrides_relative_altitude(flight, run_daemon, rewrite_tlog):
    def set_range(vehicle, time_s):
        pose = flight.get_true_pose(time_s)
        vehicle.range_m = pose.height_m / np.cos(pose.pitch) / np.cos(pose.roll)

    rewrite_tlog(
        set_range,
        lambda time_s: dataclasses.replace(flight.get_reported_pose(time_s), height_m=40.0),
    )
    result = run_daemon()
    assert {record.pose.height_source for record in read_records(result)} == {"rangefinder"}
    assert result["area_m2"] == pytest.approx(flight.compute_ground_truth().area_m2, rel=0.05)

    ignored = run_daemon(config="[link]\nrangefinder = false")
    assert ignored["area_m2"] == 0
    warnings = [
        n.values["text"] for n in open_flight(ignored["flight"]).notes if "text" in n.values
    ]
    assert any("Too high" in text for text in warnings)


def test_gimbal_setting_ignores_airframe_tilt(flight, run_daemon, rewrite_tlog):
    rewrite_tlog(
        pose_at=lambda time_s: dataclasses.replace(flight.get_reported_pose(time_s), pitch=-0.7)
    )
    assert run_daemon()["area_m2"] == 0
    level = run_daemon(config="[mapping]\ngimbal = true")
    assert level["plants"] == pytest.approx(flight.compute_ground_truth().plants, rel=0.1)


def test_unusable_inputs_are_reported_with_remedy(run_daemon, rewrite_tlog, directory):
    rewrite_tlog(lambda vehicle, time_s: setattr(vehicle, "armed", False))
    assert "--start always" in run_daemon()
    rewrite_tlog(lambda vehicle, time_s: setattr(vehicle, "has_fix", False))
    assert "flight.tlog: the log gives no pose" in run_daemon()
    assert "Did you mean `evidence_mb`" in run_daemon(config="[log]\nevidense_mb = 1")
    assert "not a writable directory" in run_daemon("--out", str(directory / "frames.csv"))
    (directory / "flight.tlog").write_bytes(b"\0" * 5000)
    assert re.search(r"flight\.tlog: .*no MAVLink", run_daemon())
    (directory / "camera.yaml").unlink()
    assert "camera.yaml" in run_daemon()


def test_error_before_first_flight_logs_traceback(run_daemon, monkeypatch, caplog):
    monkeypatch.setattr(FlightBoundaries, "assign_trigger", lambda *_: 1 / 0)
    message = run_daemon()
    assert "ZeroDivisionError" in message
    assert "in _handle_capture" in message + caplog.text


def test_fly_accepts_config_path_and_rejects_other_types(tmp_path):
    (tmp_path / "empty.toml").touch()
    with pytest.raises(StandcountError, match=r"camera\.source is not set"):
        fly(tmp_path / "empty.toml")
    with pytest.raises(StandcountError, match=r"config: .* got dict"):
        fly({})
