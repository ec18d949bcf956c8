import math

import pytest

from standcount.edge.link import reports
from standcount.edge.link.camera import CameraComponent, Optics
from standcount.edge.link.dialect import mavlink
from standcount.edge.pose import Pose

START, STOP, DIGICAM, REQUEST = 2000, 2001, 203, 512
AUTOPILOT, STATION = (7, 1), (255, 190)
POSE = Pose(-31.0778650, 149.25, 12.5, 0.0, 0.0, 0.0, altitude_m=-20.0)


@pytest.fixture
def camera():
    return CameraComponent(100, Optics((3072, 2048), 8.0, 2.4))


def deliver_message(camera, message, timestamp, sender, is_trusted=True):
    codec = mavlink.MAVLink(None, *sender)
    received = codec.decode(bytearray(message.pack(codec)))
    replies = [
        reply for _, reply in camera.handle_message(received, timestamp, 7, 50.0, is_trusted)
    ]
    return [codec.decode(bytearray(reply.pack(codec))) for reply in replies]


def send_command(
    camera,
    command,
    *values,
    timestamp=1.0,
    target=(7, 100),
    sender=STATION,
    confirmation=0,
    is_trusted=True,
):
    values = [*values, *[math.nan] * 7][:7]
    message = mavlink.MAVLink_command_long_message(*target, command, confirmation, *values)
    return deliver_message(camera, message, timestamp, sender, is_trusted)


def list_capture_times(camera, duration_s=5.0):
    timestamps = [step / 10 for step in range(round(duration_s * 10))]
    return [timestamp for timestamp in timestamps if camera.triggers.match_frame(timestamp)]


@pytest.mark.parametrize("parameters", [(REQUEST, 259), (521, 1)])
def test_information_request_is_acknowledged_then_answered(camera, parameters):
    ack, information = send_command(camera, *parameters)
    assert (ack.result, ack.target_system, ack.target_component) == (0, *STATION)
    assert information.flags & mavlink.CAMERA_CAP_FLAGS_CAPTURE_IMAGE
    assert (information.resolution_h, information.sensor_size_h) == pytest.approx((3072, 7.3728))


def test_broadcast_command_is_executed_but_never_rejected(camera):
    assert (
        send_command(camera, mavlink.MAV_CMD_NAV_LAND)[0].result == mavlink.MAV_RESULT_UNSUPPORTED
    )
    assert not send_command(camera, mavlink.MAV_CMD_NAV_LAND, target=(7, 0))
    assert not send_command(camera, REQUEST, 148, target=(0, 0))
    for other in ((8, 100), (7, 101), (7, 1)):
        assert not send_command(camera, START, 0, 0, 1, target=other)
    assert not send_command(
        camera, START, 2, 0, 1, target=(0, 0)
    )  # for the autopilot's second camera
    assert send_command(camera, START, 0, 0, 1, target=(0, 0), timestamp=2.0)[0].result == 0
    assert list_capture_times(camera) == [2.0]


def test_trigger_sent_as_three_messages_is_one_capture(camera):
    for timestamp in (1.0, 1.2):
        deliver_message(camera, mavlink.MAVLink_camera_trigger_message(0, 1), timestamp, AUTOPILOT)
        send_command(
            camera, START, 0, 0, 1, timestamp * 10, timestamp=timestamp + 0.01, sender=AUTOPILOT
        )
        send_command(camera, DIGICAM, 0, 0, 0, 0, 1, timestamp=timestamp + 0.02, sender=AUTOPILOT)
    assert list_capture_times(camera) == [1.0, 1.2]


def test_repeated_command_is_acknowledged_but_executed_once(camera):
    for timestamp in (1.0, 1.5):
        assert send_command(camera, START, 0, 0, 1, 9, timestamp=timestamp)[0].result == 0
    send_command(camera, START, 0, 0, 1, 0, timestamp=2.0)
    send_command(camera, START, 0, 0, 1, 0, timestamp=2.5, confirmation=1)
    send_command(camera, START, 0, 0, 1, 0, timestamp=3.0)  # sequence 0 is unnumbered
    assert list_capture_times(camera) == [1.0, 2.0, 3.0]


def test_schedule_ends_by_count_or_stop_command(camera):
    send_command(camera, START, 0, 0.5, 2, timestamp=0.0)
    send_command(camera, START, 0, 1.0, 0, timestamp=1.0)
    assert send_command(camera, REQUEST, 262)[1].image_interval == 1
    send_command(camera, STOP, 0, timestamp=3.5)
    assert list_capture_times(camera) == [0.0, 0.5, 1.0, 2.0, 3.0]


def list_running_times(camera):
    timestamps = []
    for step in range(60):
        camera.triggers.match_frame(step / 2)
        timestamps += [step / 2] * camera.triggers.is_running
    return timestamps


@pytest.mark.parametrize(
    ("sender", "trigger_times", "expected"),
    [
        (AUTOPILOT, (1, 2, 3, 20, 21), [2, 2.5, 3, 3.5, 4, 21, 21.5, 22]),  # two survey lines
        (AUTOPILOT, (1, 11, 21), []),  # spot samples
        (STATION, (1, 2, 3), []),
    ],
)
def test_consecutive_autopilot_triggers_form_series(camera, sender, trigger_times, expected):
    for sequence, timestamp in enumerate(trigger_times, 1):
        options = {"timestamp": timestamp, "sender": sender, "target": (0, 0)}
        send_command(camera, START, 0, 0, 1, sequence, **options)
    assert list_running_times(camera) == expected
    assert camera.triggers.interval_s is None  # a restart must not resume it as a schedule


def test_expired_trigger_does_not_match_later_frame(camera):
    send_command(camera, START, 0, 0, 1, timestamp=1.0)
    assert camera.triggers.expire_triggers(9.0) == 1
    assert camera.triggers.match_frame(9.1) is None


def test_untrusted_channel_cannot_trigger(camera):
    assert (
        send_command(camera, START, 0, 0, 1, is_trusted=False)[0].result
        == mavlink.MAV_RESULT_DENIED
    )
    assert send_command(camera, REQUEST, 259, is_trusted=False)[0].result == 0
    assert not list_capture_times(camera)


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ((REQUEST, 263, 2, 0), [2]),
        ((REQUEST, 263, 1, 3), [1, 2, 3]),
        ((REQUEST, 263, 3, -1), [3, 4]),
        ((REQUEST, 263, -1), [0, 1, 2, 3, 4]),
        ((2002, 0), [0]),
        ((REQUEST, 263, 5), []),
    ],
)
def test_requested_geotags_are_retransmitted(camera, parameters, expected):
    for index in range(5):
        camera.record_capture(reports.Geotag(f"{index}.jpg", POSE, 1.0, None))
    ack, *retransmitted = send_command(camera, *parameters)
    assert [(message.image_index, message.file_url) for message in retransmitted] == [
        (i, f"{i}.jpg") for i in expected
    ]
    assert ack.result == (0 if expected else mavlink.MAV_RESULT_DENIED)


def test_geotag_reports_success_only_with_pose(camera):
    message = camera.record_capture(reports.Geotag("é.jpg", POSE, 1.0, 1.7e9))
    assert (message.capture_result, message.lat, message.alt) == (1, -310778650, -20000)
    assert (message.relative_alt, message.time_utc) == (12500, 1.7e15)
    assert message.q == pytest.approx([0.5**0.5, 0, -(0.5**0.5), 0])  # pitched straight down
    assert camera.record_capture(reports.Geotag("b.jpg", None, None, None)).capture_result == 0
