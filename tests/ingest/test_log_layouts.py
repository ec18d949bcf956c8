"""The log and subtitle layouts of older and current ArduPilot, PX4 and DJI releases."""

import math
import struct

import numpy as np
import pytest

from standcount.edge.errors import StandcountError
from standcount.edge.link.attitude import compute_quaternion
from standcount.edge.link.telemetry import Telemetry
from standcount.ingest.logs import AutopilotLog
from standcount.ingest.subtitles import Subtitles

GPS_WEEK, BOOT_UNIX_S = 2400, 1_767_484_782  # the start of that week
TIMES_S = np.arange(50, 53, 0.1).tolist()
POSITION = {"Lat": 41.0, "Lng": -93.0, "Alt": 310.0}
RECEIVER = {"Status": 3, "GWk": GPS_WEEK, "GMS": None, "Spd": 0, "GCrs": 0, "U": 1}
NO_FIX = {**RECEIVER, "Status": 1, "GWk": 0, "GMS": 0, "U": 0}


def read_dataflash_pose(directory, *messages, **options):
    """Log `messages`, pairs of type and fields, at 10 Hz in a hover at 10 m that faces east."""
    defaults = {
        "ATT": {"Roll": 0, "Pitch": 5, "Yaw": 90},
        "POS": {**POSITION, "RelHomeAlt": 10},
        "GPS": RECEIVER,
    }
    messages = [*(item for item in defaults.items() if item[0] not in dict(messages)), *messages]
    type_ids = {name: index for index, name in enumerate(dict(messages), 1)}
    data = bytearray()
    for name, fields in dict(messages).items():
        codes = "Q" + "".join("N" if key == "Name" else "d" for key in fields)
        texts = name.encode(), codes.encode(), ",".join(["TimeUS", *fields]).encode()
        length = 3 + 8 * (len(codes) + codes.count("N"))
        data += b"\xa3\x95\x80" + struct.pack("<BB4s16s64s", type_ids[name], length, *texts)
    for time_s in TIMES_S:
        for name, fields in messages:
            data += bytes([0xA3, 0x95, type_ids[name]]) + struct.pack("<Q", round(time_s * 1e6))
            for value in fields.values():
                value = time_s * 1e3 if value is None else value
                data += struct.pack("16s" if isinstance(value, bytes) else "<d", value)
    (directory / "a.bin").write_bytes(data)
    playback = AutopilotLog(directory / "a.bin").create_playback(Telemetry(), **options)
    return playback.get_pose(BOOT_UNIX_S + 51.5)


def test_second_receiver_gives_fix_and_utc(tmp_path):
    pose = read_dataflash_pose(tmp_path, ("GPS", NO_FIX), ("GPS2", RECEIVER))
    assert (pose.lat, pose.height_m) == pytest.approx((41, 10))


@pytest.mark.parametrize(
    ("receivers", "is_rtk"),
    [
        ([(3, 0, 1), (6, 90, 0)], False),  # GPS for yaw
        ([(3, 0, 0), (6, 90, 1)], False),  # the same, with the rover in use
        ([(6, 0, 1), (6, 90, 0)], True),  # the same, with corrections
        ([(3, 0, 0), (6, 0, 1)], True),  # RTK and a spare receiver
    ],
)
def test_rtk_requires_corrections_on_receiver_in_use(tmp_path, receivers, is_rtk):
    messages = [
        ("GPS", {**RECEIVER, "Status": status, "U": is_used, "I": index, "Yaw": yaw})
        for index, (status, yaw, is_used) in enumerate(receivers)
    ]
    assert read_dataflash_pose(tmp_path, *messages).rtk == is_rtk


@pytest.mark.parametrize(
    ("fields", "is_used"),
    [
        ({"Dist1": 7, "Dist2": 2}, True),
        ({"Dist1": 2, "Orient1": 0, "Dist2": 7, "Orient2": 25}, True),
        ({"Dist1": 7, "Stat1": 4, "Orient1": 25}, True),
        ({"Dist1": 7, "Stat1": 3, "Orient1": 25}, False),
        ({"Dist1": 8, "Orient1": 25}, False),  # saturated
        ({"Dist1": 0, "Dist2": 0}, False),
    ],
)
def test_numbered_rangefinder_fields_give_height(tmp_path, fields, is_used):
    limit = "PARM", {"Name": b"RNGFND_MAX_CM", "Value": 800}
    pose = read_dataflash_pose(tmp_path, limit, ("RFND", fields))
    assert pose.height_m == pytest.approx(7 if is_used else 10, abs=0.05)


def test_height_above_origin_is_converted_to_home(tmp_path):
    origins = [("ORGN", {"Type": kind, **POSITION, "Alt": 296 + 4 * kind}) for kind in (1, 0)]
    pose = read_dataflash_pose(tmp_path, ("POS", {**POSITION, "RelAlt": 14}), *origins)
    assert pose.height_m == pytest.approx(10)


def get_angles_deg(pose):
    return np.degrees([pose.yaw, pose.pitch, pose.roll])


@pytest.mark.parametrize(("pitch", "expected"), [(-45, 45), (-90, 0), (math.nan, 10)])
def test_logged_mount_replaces_vehicle_attitude(tmp_path, pitch, expected):
    mount = "MNT", {"I": 0, "Roll": 0, "DPitch": -80, "Pitch": pitch, "YawB": 20}
    pose = read_dataflash_pose(tmp_path, mount)
    assert get_angles_deg(pose) == pytest.approx([110, expected, 0], abs=1e-3) and pose.gimballed
    fixed = read_dataflash_pose(tmp_path, mount, use_logged_gimbal=False)
    assert get_angles_deg(fixed) == pytest.approx([90, 5, 0], abs=1e-3)


def make_quaternion(yaw, pitch):
    values = compute_quaternion(math.radians(yaw), math.radians(pitch), 0)
    return {"q": values}


def read_ulog_pose(directory, **topics):
    """Log `topics`, which map fields to values, in the same hover."""
    topics = {
        "vehicle_attitude": make_quaternion(90, 5),
        "vehicle_global_position": {"lat": 41, "lon": -93, "alt": 310},
        "home_position": {"alt": 300},
        **topics,
    }
    records = []
    for name, fields in topics.items():
        layout = "".join(f"double{'[4]' * (key == 'q')} {key};" for key in fields)
        records.append((b"F", f"{name}:uint64_t timestamp;{layout}".encode()))
    records += [(b"A", struct.pack("<BH", 0, i) + name.encode()) for i, name in enumerate(topics)]
    for step, time_s in enumerate(TIMES_S):
        for index, (name, fields) in enumerate(topics.items()):
            if name != "camera_capture" or step % 25 == 0:
                values = np.hstack(list(fields.values())).astype("<f8").tobytes()
                records.append((b"D", struct.pack("<HQ", index, round(time_s * 1e6)) + values))
    data = b"".join(struct.pack("<Hc", len(body), kind) + body for kind, body in records)
    (directory / "a.ulg").write_bytes(b"ULog\x01\x12\x35\x01" + bytes(8) + data)
    return AutopilotLog(directory / "a.ulg").create_playback().get_pose(51.5)


def test_px4_rangefinder_without_signal_quality_gives_height(tmp_path):
    sensor = {"current_distance": 7, "min_distance": 0.2, "max_distance": 40, "orientation": 25}
    assert read_ulog_pose(tmp_path, distance_sensor=sensor).height_m == pytest.approx(7, abs=0.05)


@pytest.mark.parametrize(
    ("topic", "fields", "expected"),
    [
        ("camera_capture", make_quaternion(110, -45), (110, 45, 0)),
        ("camera_capture", make_quaternion(90, 5), (90, 5, 0)),  # no gimbal
        ("camera_capture", {"q": [0] * 4}, (90, 5, 0)),
        (
            "gimbal_device_attitude_status",
            {**make_quaternion(20, -90), "device_flags": 0},
            (110, 0, 0),
        ),
        (
            "gimbal_device_attitude_status",
            {**make_quaternion(20, -90), "device_flags": 16},
            (20, 0, 0),
        ),
    ],
)
def test_px4_gimbal_replaces_vehicle_attitude(tmp_path, topic, fields, expected):
    pose = read_ulog_pose(tmp_path, **{topic: fields})
    assert get_angles_deg(pose) == pytest.approx(expected, abs=1e-3)


def load_subtitles(directory, *cues):
    """Write one of `cues` a second."""
    text = "".join(
        f"{index + 1}\n00:00:0{index},000 --> 00:00:0{index + 1},000\n{cue}\n\n"
        for index, cue in enumerate(cues)
    )
    (directory / "a.srt").write_text(text, "utf-8")
    return Subtitles(directory / "a.srt")


@pytest.mark.parametrize(
    "cue",
    [
        "F/4, EV 0, GPS (9.500000, 52.250000, 18), D 9.00m, H 12.20m, H.S 1.00m/s",
        "RTK (9.500000, 52.250000, 28), HOME (9.1, 52.1, 80.5m), D 9.0m, H 40.03ft, H.S 1.0ft/s",
        "HOME(9.1000,52.1000) 2019.05.05 14:11:51\nGPS(9.50000,52.25000,16) BAROMETER:12.2",
        "2022.06.21 16:06:17\nGPS(52.250000,9.500000,0.0M) BAROMETER:12.2M",
    ],
)
def test_older_subtitle_layouts_give_same_position(tmp_path, cue):
    pose = load_subtitles(tmp_path, cue).lookup_pose(0).pose
    assert (pose.lat, pose.lon, pose.height_m) == pytest.approx((52.25, 9.5, 12.2), abs=0.01)


def test_pose_is_interpolated_between_cues_a_second_apart(tmp_path):
    cue = "DZOOM %.1f, GPS (9.500000, %.6f, 18), H %dm, F.PRY (3°, 2°, 1°), G.PRY (-80°, 0°, %d°)"
    values = [(1, 52, 10, 170), (1, 52.00001, 12, -150), (2, 52.00002, 12, 0), (1, 52.00003, 12, 0)]
    subtitles = load_subtitles(tmp_path, *(cue % row for row in values))
    pose = subtitles.lookup_pose(0.5).pose
    assert (pose.height_m, *get_angles_deg(pose)) == pytest.approx((11, -170, 10, 0), abs=1e-6)
    assert "zoomed" in subtitles.lookup_pose(2.5).pose_error
    assert subtitles.lookup_pose(3.9).pose.lat == pytest.approx(52.000039, abs=1e-8, rel=0)


@pytest.mark.parametrize(
    ("cue", "cause"),
    [
        ("GPS(9.5000,52.2500,16) BAROMETER:12.2", "4 decimals"),
        ("GPS(52.250000,9.500000,0.0M) BAROMETER:363.3M", "--height"),
    ],
)
def test_subtitles_that_cannot_place_frames_are_refused(tmp_path, cue, cause):
    with pytest.raises(StandcountError, match=cause):
        load_subtitles(tmp_path, cue)
