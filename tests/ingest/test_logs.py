import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from standcount.edge.errors import StandcountError
from standcount.edge.link.dialect import mavlink
from standcount.ingest.logs import AutopilotLog
from standcount.ingest.shutters import align_timestamps, find_offset
from standcount.simulation.autopilot import EPOCH_UNIX_S, Vehicle, write_tlog
from tests.ingest.makers import write_dataflash, write_ulog

WRITERS = {"a.BIN": write_dataflash, "a.ulg": write_ulog}


@pytest.mark.parametrize("name", WRITERS)
def test_onboard_log_gives_flown_poses_in_utc(tmp_path, short_flight, name):
    path = WRITERS[name](
        tmp_path / name,
        short_flight.get_reported_pose,
        short_flight.duration_s,
        EPOCH_UNIX_S,
        [1.0, 2.5],
    )
    log = AutopilotLog(path)
    assert log.trigger_times - EPOCH_UNIX_S == pytest.approx([1.0, 2.5], abs=0.002)
    playback = log.create_playback()
    assert playback.get_pose(EPOCH_UNIX_S - 1.5) is None  # a position, but no fix yet
    for time in np.linspace(0.31, short_flight.duration_s - 0.3, 9):
        actual, expected = (
            playback.get_pose(EPOCH_UNIX_S + time),
            short_flight.get_reported_pose(time),
        )
        assert (actual.lat, actual.lon) == pytest.approx((expected.lat, expected.lon), abs=2e-7)
        assert actual.height_m == pytest.approx(expected.height_m, abs=0.01)
        angle_errors = np.subtract(
            (actual.yaw, actual.pitch, actual.roll), (expected.yaw, expected.pitch, expected.roll)
        )
        assert np.abs(np.angle(np.exp(1j * angle_errors))).max() < 0.005
        assert actual.velocity_ned == pytest.approx(expected.velocity_ned, abs=0.1)
    assert playback.telemetry.get_unix_time(EPOCH_UNIX_S + 3) == pytest.approx(
        EPOCH_UNIX_S + 3, abs=0.01
    )


def test_height_comes_only_from_downward_rangefinder(tmp_path, short_flight):
    path = write_dataflash(
        tmp_path / "a.bin", short_flight.get_reported_pose, 2, EPOCH_UNIX_S, range_m=7.0
    )
    pose = AutopilotLog(path).create_playback().get_pose(EPOCH_UNIX_S + 1)
    assert pose.height_source == "rangefinder"
    assert pose.height_m == pytest.approx(7, abs=0.05)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.bin", b"", "empty"),
        ("PPKRAW.bin", b"\xd3\x00\x13 some receiver's data", "not an ArduPilot or PX4 log"),
        ("a.ulg", b"ULog\x01\x12\x35\x01" + bytes(8), "no GNSS position"),
        ("a.tlog", b"text" * 50, "no MAVLink"),
    ],
)
def test_unusable_log_error_gives_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(StandcountError, match=cause):
        AutopilotLog(tmp_path / name)


@pytest.mark.parametrize("name", WRITERS)
@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.floats(0, 1), st.binary(min_size=1, max_size=6), st.booleans())
def test_corrupt_log_is_read_or_rejected(
    tmp_path_factory, short_flight, name, fraction, corrupt_bytes, should_truncate
):
    path = WRITERS[name](
        tmp_path_factory.getbasetemp() / name, short_flight.get_reported_pose, -0.5, EPOCH_UNIX_S
    )
    data = bytearray(path.read_bytes())
    offset = int(fraction**3 * len(data))
    data[offset : None if should_truncate else offset + len(corrupt_bytes)] = corrupt_bytes
    path.write_bytes(data)
    with contextlib.suppress(StandcountError):
        pose = AutopilotLog(path).create_playback().get_pose(EPOCH_UNIX_S)
        assert pose is None or abs(pose.lat) <= 90


@pytest.mark.parametrize("camera_ids", [(1, 100), (201, 1)])
def test_exposure_reported_by_two_senders_is_one_trigger(tmp_path, short_flight, camera_ids):
    path, exposure_times = tmp_path / "a.tlog", [0.5, 1.5]
    write_tlog(path, Vehicle(short_flight.get_reported_pose), 2)
    captured = mavlink.MAVLink_camera_image_captured_message(*[0] * 7, [1, 0, 0, 0], 0, 1, b"")
    with path.open("ab") as file:
        for time_s in exposure_times:
            for sender_ids, delay_s in (((1, 1), 0), (camera_ids, 0.05)):
                file.write(round((EPOCH_UNIX_S + time_s + delay_s) * 1e6).to_bytes(8, "big"))
                file.write(captured.pack(mavlink.MAVLink(None, *sender_ids)))
    assert AutopilotLog(path).trigger_times - EPOCH_UNIX_S == pytest.approx(exposure_times)


def make_trigger_times(seed):
    gaps = np.random.default_rng(seed).normal(2.5, 0.05, 60)
    gaps[[14, 31, 44]] += (6, 9, 5)  # turns
    return 1000 + np.cumsum(gaps)


@pytest.mark.parametrize("seed", range(4))
def test_photos_match_triggers_despite_missing_and_extra_photos(seed):
    triggers = make_trigger_times(seed)
    exposure_times = np.delete(triggers, [0, 7, 8, 40])
    camera_times = np.floor(np.append([900, 930], exposure_times) - 7200.37)
    log = type("Log", (), {"trigger_times": triggers, "time_range": (990, 1200), "path": "a.bin"})
    assert align_timestamps(camera_times, log, None)[2:].tolist() == exposure_times.tolist()


def test_evenly_spaced_triggers_with_missing_photo_are_ambiguous():
    triggers = np.arange(20) * 3.0
    assert find_offset(triggers[1:] + 500, triggers) is None


def test_disjoint_timestamps_error_gives_both_ranges():
    log = type(
        "Log", (), {"trigger_times": np.empty(0), "time_range": (3600, 4000), "path": "a.bin"}
    )
    with pytest.raises(StandcountError, match=r"01:00:00.*00:01:40"):
        align_timestamps(np.array([100.0, 110]), log, None)
    assert align_timestamps(np.array([100.0, 110]), log, 3600).tolist() == [3700, 3710]
