"""The link thread on loopback sockets, against doubles of ArduPilot, PX4 and QGroundControl."""

import contextlib
import time

import pytest

from standcount.edge.link import reports
from standcount.edge.link.camera import Optics
from standcount.edge.link.dialect import mavlink
from standcount.edge.link.link import Link
from standcount.edge.link.settings import LinkSettings
from standcount.edge.link.telemetry import Telemetry
from standcount.edge.link.transports import UdpTransport
from standcount.edge.pose import Pose
from standcount.simulation.autopilot import Autopilot
from tests.support.faults.bench import wait_until
from tests.support.mavlink_peers import ArduPilot, Px4, QGroundControl, stamp_sender

POSE = Pose(47.5, 8.25, 10.0, 0, 0, 0)


@pytest.fixture
def connect_link():
    """Return a function that links to a vehicle, and returns the link and the autopilot."""
    with contextlib.ExitStack() as stack:

        def connect_link(vehicle, **settings):
            transport = UdpTransport(("127.0.0.1", 0), is_server=True)
            autopilot = stack.enter_context(contextlib.closing(Autopilot(vehicle, transport)))
            settings = LinkSettings(budget_bytes_s=5000, **settings)
            link = Link(settings, Telemetry(), f"udpout:127.0.0.1:{transport.port}", Optics())
            stack.callback(link.close)
            link.start(lambda: reports.build_count_report(10, 1, 2.0))
            return link, autopilot

        yield connect_link


def capture_frame(link, autopilot, name):
    """Wait for a trigger and report its capture, as the frame loop does."""
    wait_until(lambda: link.camera.triggers.match_frame(time.monotonic()), "a trigger")
    # The reply to a later request shows that the autopilot's own report has been received.
    request = mavlink.MAV_CMD_REQUEST_CAMERA_SETTINGS, 0, 1, *[0] * 6
    autopilot.send(mavlink.MAVLink_command_long_message(1, 100, *request))
    wait_until(lambda: autopilot.get_messages("CAMERA_SETTINGS"), "the camera settings")
    link.send_geotag(reports.Geotag(name, POSE, 1.0, None), time.monotonic())


def list_geotag_names(link, autopilot):
    link.send_geotag(reports.Geotag("last", POSE, 1.0, None))

    def get_names():
        return [message.file_url for message in autopilot.get_messages("CAMERA_IMAGE_CAPTURED")]

    wait_until(lambda: "last" in get_names(), "the last geotag")
    return get_names()[:-1]


@pytest.mark.parametrize("vehicle_id", [1, 201])
def test_send_link_never_becomes_command_link(connect_link, vehicle_id):
    with contextlib.closing(UdpTransport(("127.0.0.1", 0), is_server=True)) as wifi:
        vehicle = ArduPilot(lambda _: POSE, vehicle_id)
        connect_link(vehicle, send=f"udpout:127.0.0.1:{wifi.port}")
        parser, sent = mavlink.MAVLink(None), []

        def has_count():
            while data := wifi.read():
                sent.extend(parser.parse_buffer(data))
            return any(message.get_type() == "NAMED_VALUE_FLOAT" for message in sent)

        wait_until(has_count, "a count")

    station = QGroundControl()
    heartbeat = stamp_sender(mavlink.MAVLink_heartbeat_message(2, 3, 0, 0, 4, 3), vehicle_id, 1)
    lost_link_alarms = []
    for now in range(12):
        if not 2 <= now < 8:  # a radio dropout
            station.receive_message("radio", heartbeat, now)
        for message in sent:
            station.receive_message("wifi", message, now)
        lost_link_alarms.append(station.vehicles[vehicle_id].is_link_lost)
    assert station.vehicles[vehicle_id].command_link == "radio"
    assert any(lost_link_alarms)


def test_ardupilot_finds_camera_although_daemon_sends_first(connect_link):
    vehicle = ArduPilot(lambda _: POSE, 42)
    vehicle.armed = False
    connect_link(vehicle)
    wait_until(lambda: (42, 100) in vehicle.routes, "a heartbeat with the vehicle's id")
    cameras = [sender for sender, kind in vehicle.routes.items() if kind == mavlink.MAV_TYPE_CAMERA]
    assert cameras == [(42, 100)]
    assert (1, 100) not in vehicle.routes  # relayed, it would be a station's route to vehicle 1
    wait_until(lambda: vehicle.has_camera, "the camera information")


def test_ardupilot_trigger_is_geotagged_despite_camera_feedback(connect_link):
    vehicle = ArduPilot(lambda _: POSE)
    vehicle.armed = False
    link, autopilot = connect_link(vehicle)
    wait_until(lambda: vehicle.has_camera, "the camera information")
    vehicle.take_picture()
    capture_frame(link, autopilot, "first")
    assert list_geotag_names(link, autopilot) == ["first"]


@pytest.mark.parametrize(("capture_result", "expected"), [(1, []), (-1, ["first"])])
def test_px4_trigger_gets_exactly_one_marker(connect_link, capture_result, expected):
    vehicle = Px4(lambda _: POSE)
    link, autopilot = connect_link(vehicle)
    wait_until(lambda: autopilot.get_messages("COMMAND_LONG"), "a stream request")
    vehicle.take_picture(capture_result)
    capture_frame(link, autopilot, "first")
    assert list_geotag_names(link, autopilot) == expected


def test_px4_clock_filter_receives_no_sample(connect_link):
    vehicle = Px4(lambda _: POSE)
    _, autopilot = connect_link(vehicle)
    wait_until(lambda: len(autopilot.get_named_values(reports.PLANTS)) >= 2, "two reports")
    assert autopilot.get_messages("TIMESYNC")  # our own requests
    assert not vehicle.clock_samples
