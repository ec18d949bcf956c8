import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from standcount.edge.link.attitude import compute_camera_quaternion, compute_carrier_angles
from standcount.edge.link.dialect import mavlink
from standcount.edge.link.playback import Playback
from standcount.edge.link.telemetry import Telemetry
from standcount.edge.pose import Pose
from standcount.simulation.autopilot import EPOCH_UNIX_S, Vehicle
from tests.support.mavlink_peers import stamp_sender


def fly_north(timestamp):
    yaw = math.remainder(3.0 + 0.2 * timestamp, math.tau)  # through south, where it wraps
    motion = {"velocity_ned": (11.12, 0, 0), "rates_ypr": (0.2, 0, 0), "altitude_m": 300.0}
    return Pose(40 + 1e-4 * timestamp, -90, 12.0, yaw, 0.1, -0.2, **motion)


def generate_messages(
    duration_s=6, track=fly_north, on_step=lambda vehicle, timestamp: None, system_id=1
):
    """Yield (arrival, message); `on_step` can modify the vehicle or return extra messages."""
    vehicle = Vehicle(track, system_id)
    vehicle.rates_hz.update(ATTITUDE=25, GLOBAL_POSITION_INT=10, GPS_RAW_INT=5)
    for timestamp in np.arange(0, duration_s, 0.02).tolist():
        extra = on_step(vehicle, timestamp) or []
        for message in (*vehicle.generate_due_messages(timestamp), *extra):
            yield timestamp, vehicle.codec.decode(bytearray(vehicle.pack(message)))


def build_telemetry(stream, **options):
    telemetry = Telemetry(**options)
    for timestamp, message in stream:
        telemetry.add_message(message, timestamp)
    return telemetry


def assert_on_track(pose, timestamp):
    expected = fly_north(timestamp)
    assert pose.lat == pytest.approx(expected.lat, abs=5e-7)
    assert math.remainder(pose.yaw - expected.yaw, math.tau) == pytest.approx(0, abs=1e-3)


def test_pose_is_interpolated_across_yaw_wrap():
    telemetry = build_telemetry(generate_messages())
    for timestamp in np.arange(0, 6.1, 0.033):
        assert_on_track(telemetry.get_pose(timestamp), timestamp)
    assert telemetry.get_pose(3).rates_ypr == pytest.approx((0.2, 0, 0), abs=1e-5)
    assert telemetry.get_unix_time(3) == pytest.approx(EPOCH_UNIX_S + 3, abs=0.002)


def test_longitude_is_interpolated_across_antimeridian():
    def fly_east(timestamp):
        return Pose(10, math.remainder(179.99995 + 1e-4 * timestamp, 360), 12, 0, 0, 0)

    telemetry = build_telemetry(generate_messages(2, fly_east))
    assert all(abs(telemetry.get_pose(t).lon) > 179.999 for t in np.arange(0.3, 0.7, 0.01))


def test_bursty_latency_does_not_shift_pose():
    telemetry = build_telemetry(
        (math.ceil(timestamp / 1.5) * 1.5, message) for timestamp, message in generate_messages(9)
    )
    assert telemetry.get_pose(4.0).lat == pytest.approx(fly_north(4.0).lat, abs=2.5e-6)


def test_timesync_removes_constant_delay():
    telemetry = build_telemetry(
        (timestamp + 0.03, message) for timestamp, message in generate_messages()
    )
    telemetry.add_timesync(4.99, 1e6, 5.01)  # a reply on another clock
    assert_on_track(telemetry.get_pose(3.03), 3)
    telemetry.add_timesync(4.97, 105.0, 5.03)
    assert_on_track(telemetry.get_pose(3), 3)


def test_pose_is_none_without_fix_at_null_island_or_in_gap():
    def on_step(vehicle, timestamp):
        vehicle.has_fix = not 1 <= timestamp < 2
        vehicle.pose_at = (lambda _: Pose(0, 0, 12, 0, 0, 0)) if 3 <= timestamp < 5 else fly_north

    telemetry = build_telemetry(
        record for record in generate_messages(10, on_step=on_step) if not 6 < record[0] < 8
    )
    missing = [
        timestamp
        for timestamp in (-1, 0.5, 1.5, 2.5, 4, 5.5, 7, 9, 11)
        if not telemetry.get_pose(timestamp)
    ]
    assert missing == [-1, 1.5, 4, 7, 11]
    assert "fix" in telemetry.explain_missing_pose(1.5)


def test_reboot_keeps_uptimes_separate():
    def on_step(vehicle, timestamp):
        if timestamp == pytest.approx(3):
            vehicle.reboot(2.5)

    telemetry = build_telemetry(generate_messages(on_step=on_step))
    assert telemetry.reboot_count == 1
    for timestamp in (1.0, 2.5, 3.5, 5.0):
        assert_on_track(telemetry.get_pose(timestamp), timestamp)
    assert telemetry.get_uptime(5) == pytest.approx(2.5, abs=0.01)


def test_telemetry_tracks_one_vehicle_of_any_id():
    station = mavlink.MAVLink(None, 255, 0)
    heartbeat = station.heartbeat_encode(mavlink.MAV_TYPE_GCS, 0, 0, 0, 0)
    other = generate_messages(track=lambda _: Pose(5, 5, 5, 0, 0, 0), system_id=3)
    merged = sorted([*generate_messages(system_id=42), *other], key=lambda record: record[0])
    merged.insert(0, (0.0, station.decode(bytearray(heartbeat.pack(station)))))
    assert_on_track(build_telemetry(merged).get_pose(2), 2)
    assert build_telemetry(merged, system_id=3).get_pose(2).lat == pytest.approx(5)


@pytest.mark.parametrize(
    ("centimetres", "orientation", "quality", "height_m"),
    [
        (900, 25, 0, 9 * math.cos(0.1) * math.cos(0.2)),
        (4000, 25, 0, 12),  # at the end of its range
        (0, 25, 0, 12),
        (900, 0, 0, 12),  # facing forward
        (900, 25, 1, 12),  # flagged as invalid
    ],
)
def test_rangefinder_sets_height_only_when_valid(centimetres, orientation, quality, height_m):
    def on_step(vehicle, timestamp):
        reading = 0, 20, 4000, centimetres, 0, 0, orientation, 255
        return [vehicle.codec.distance_sensor_encode(*reading, signal_quality=quality)]

    pose = build_telemetry(generate_messages(2, on_step=on_step)).get_pose(1)
    assert pose.height_m == pytest.approx(height_m, abs=1e-3)
    assert pose.height_source == ("relative" if height_m == 12 else "rangefinder")


@pytest.mark.parametrize(("flags", "from_north"), [(0, 0), (16, 1), (32, 0), (48, 0), (64, 1)])
def test_gimbal_flags_select_yaw_frame(flags, from_north):
    x, y, z, w = Rotation.from_euler("ZYX", [30, -85, 0], degrees=True).as_quat()

    def on_step(vehicle, timestamp):
        status = 0, 0, 7, flags, [w, x, y, z], 0, 0, 0, 0
        return [vehicle.codec.gimbal_device_attitude_status_encode(*status)] * (timestamp < 2)

    telemetry = build_telemetry(generate_messages(4, on_step=on_step), gimbal=True)
    pose = telemetry.get_pose(1)
    yaw = math.radians(30) + (0 if from_north else fly_north(1).yaw)
    assert math.remainder(pose.yaw - yaw, math.tau) == pytest.approx(0, abs=1e-3)
    assert (pose.pitch, pose.roll) == pytest.approx((math.radians(5), 0), abs=1e-3)
    assert telemetry.get_pose(3.5) is None  # the gimbal stopped reporting
    assert_on_track(
        build_telemetry(generate_messages(2, on_step=on_step)).get_pose(1), 1
    )  # gimbal=False ignores it


def merge_reports(reports, period_s=0.1):
    """Return a flight's messages, with the (component id, message) `reports` in every period."""
    repeated = [
        (time_s + period_s * index / len(reports), stamp_sender(message, 1, component_id))
        for time_s in np.arange(0.01, 3, period_s).tolist()
        for index, (component_id, message) in enumerate(reports)
    ]
    flight = [record for record in generate_messages(3) if record[1].get_type() != "GPS_RAW_INT"]
    return sorted([*flight, *repeated], key=lambda record: record[0])


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ((6, 14), None, True),
        ((6, 0), None, True),  # MAVLink 1 has no h_acc
        ((6, 14), (6, 14), True),  # GPS for yaw, with corrections
        ((6, 14), (0, 0), True),  # a second receiver is configured but absent
        ((3, 1200), (6, 14), False),  # GPS for yaw, without corrections
        ((6, 14), (4, 700), False),
        ((6, 900), None, False),
    ],
)
def test_rtk_needs_every_receiver_fixed_and_accurate(first, second, expected):
    reports = [(1, mavlink.MAVLink_gps_raw_int_message(0, first[0], *[0] * 8, h_acc=first[1]))]
    if second is not None:
        reports += [(1, mavlink.MAVLink_gps2_raw_message(0, second[0], *[0] * 10, h_acc=second[1]))]
    assert build_telemetry(merge_reports(reports)).get_pose(1).rtk is expected


def build_gimbal_status(yaw_deg, pitch_deg, flags, device_id=0):
    x, y, z, w = Rotation.from_euler("ZYX", [yaw_deg, pitch_deg, 0], degrees=True).as_quat()
    values = 0, 0, 7, flags, [w, x, y, z], 0, 0, 0, 0
    return mavlink.MAVLink_gimbal_device_attitude_status_message(
        *values, gimbal_device_id=device_id
    )


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "reports",
    [
        # AP_Mount_Gremsy.cpp repeats the quaternion, and AP_Mount_Backend.cpp replaces the flags.
        [(154, build_gimbal_status(30, -85, 16)), (1, build_gimbal_status(30, -85, 48, 1))],
        [(154, build_gimbal_status(30, -85, 64)), (171, build_gimbal_status(0, -10, 64))],
        [(1, build_gimbal_status(30, -85, 64, 1)), (1, build_gimbal_status(0, -10, 64, 2))],
        [
            (154, build_gimbal_status(30, -85, 64)),
            (154, mavlink.MAVLink_mount_orientation_message(0, 0, -85, 10)),
        ],
    ],
    ids=["autopilot's copy", "second component", "second device", "both message types"],
)
def test_gimbal_attitude_comes_from_one_source(reports, order):
    telemetry = build_telemetry(merge_reports(reports[::order]), gimbal=True)
    for timestamp in np.arange(0.2, 2.8, 0.037):
        pose = telemetry.get_pose(timestamp)
        assert pose is not None, telemetry.explain_missing_pose(timestamp)
        assert np.degrees([pose.yaw, pose.pitch]) == pytest.approx([30, 5], abs=0.1)


@pytest.mark.parametrize(("first_cm", "expected_m"), [(900, 9.0), (4000, 9.6)])
def test_height_comes_from_first_valid_rangefinder(first_cm, expected_m):
    reports = [
        (1, mavlink.MAVLink_distance_sensor_message(0, 20, 4000, range_cm, 0, sensor_id, 25, 0))
        for sensor_id, range_cm in ((1, 960), (0, first_cm))
    ]
    telemetry = build_telemetry(merge_reports(reports))
    heights_m = [telemetry.get_pose(timestamp).height_m for timestamp in np.arange(0.2, 2, 0.037)]
    assert np.divide(heights_m, math.cos(0.1) * math.cos(0.2)) == pytest.approx(expected_m, 1e-3)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.floats(-3, 3), st.floats(-1, 1), st.floats(-1, 1))
def test_camera_quaternion_round_trips(yaw, pitch, roll):
    angles = compute_carrier_angles(compute_camera_quaternion(yaw, pitch, roll))
    assert angles == pytest.approx((yaw, pitch, roll), abs=1e-9)


def test_playback_discards_expired_samples():
    playback = Playback(generate_messages(60), Telemetry(history_s=8))
    for timestamp in range(60):
        assert_on_track(playback.get_pose(timestamp), timestamp)
    assert len(playback.telemetry._attitude.timestamps) < 25 * 17


def test_random_payloads_raise_no_exception():
    rng, telemetry = random.Random(1), Telemetry(gimbal=True)
    classes = [mavlink.mavlink_map[id_] for id_ in (0, 2, 24, 30, 33, 124, 132, 265, 285)]
    for step in range(3000):
        cls = rng.choice(classes)
        payload = bytes(rng.choice((0, 255, rng.randrange(256))) for _ in range(cls.unpacker.size))
        packet = bytes([0xFD, len(payload), 0, 0, 0, 1, 1]) + cls.id.to_bytes(3, "little") + payload
        crc = mavlink.x25crc(packet[1:] + bytes([cls.crc_extra])).crc.to_bytes(2, "little")
        telemetry.add_message(mavlink.MAVLink(None).decode(bytearray(packet + crc)), step / 100)
        pose = telemetry.get_pose(step / 100)
        assert pose is None or all(
            map(math.isfinite, (pose.lat, pose.lon, pose.yaw, pose.height_m))
        )


@pytest.mark.parametrize("uptime_ms", [0, 2**32 - 1])
def test_outlier_uptime_causes_no_reboot_or_pose_loss(uptime_ms):
    def on_step(vehicle, timestamp):
        return (
            [vehicle.codec.attitude_encode(uptime_ms, 1, 1, 1, 0, 0, 0)] * 5 * (2 < timestamp < 4)
        )

    telemetry = build_telemetry(generate_messages(on_step=on_step))
    assert telemetry.reboot_count == 0
    for timestamp in np.arange(0, 6, 0.1):
        assert_on_track(telemetry.get_pose(timestamp), timestamp)
