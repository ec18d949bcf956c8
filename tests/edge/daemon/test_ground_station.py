"""The camera protocol, tested with MAVSDK as an independent ground station."""

import contextlib
import socket

import pytest

from standcount.edge.link import reports
from standcount.edge.link.transports import UdpTransport
from standcount.simulation.strip import Strip
from tests.support.faults.bench import TIMEOUT_S, FaultHarness, wait_until

mavsdk = pytest.importorskip("mavsdk")
protocol = pytest.importorskip("mavsdk.plugins.camera")
direct = pytest.importorskip("mavsdk.plugins.mavlink_direct")

CAMERA_COMPONENT_ID = 100


@pytest.fixture(params=["loopback", "serial at 57600 baud"])
def ground_station(request):
    """Yield the harness and MAVSDK's system. The autopilot relays between the two links."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        host, port = probe.getsockname()
    role = mavsdk.ComponentType.GROUND_STATION
    radio = UdpTransport((host, port), is_server=False)
    with contextlib.ExitStack() as stack:
        sdk = mavsdk.Mavsdk(mavsdk.Configuration.create_with_component_type(role))
        stack.callback(sdk.destroy)
        sdk.add_any_connection(f"udpin://{host}:{port}")
        bench = stack.enter_context(FaultHarness(Strip(), "serial" in request.param, radio))
        bench.config = bench.config.with_values("flight", start="capture")
        bench.start()
        system = sdk.first_autopilot(TIMEOUT_S)
        yield bench, system


def retry_command(command, *arguments):
    """Retry `command` on MAVSDK's 2 s timeout, which a loaded computer can exceed."""

    def is_acknowledged():
        try:
            command(CAMERA_COMPONENT_ID, *arguments)
        except protocol.CameraError as error:
            assert error.result == protocol.CameraResult.TIMEOUT
            return False
        return True

    wait_until(is_acknowledged, "an acknowledgement")


def test_mavsdk_discovers_and_triggers_camera_and_receives_counts_and_geotags(ground_station):
    bench, system = ground_station
    camera, messages = protocol.Camera(system), direct.MavlinkDirect(system)
    captures, values = [], []
    camera.subscribe_capture_info(lambda capture, _: captures.append(capture))
    messages.subscribe_message("NAMED_VALUE_FLOAT", lambda m, _: values.append(m.fields_json))

    (camera_info,) = wait_until(lambda: camera.camera_list().cameras, "the camera")
    assert (camera_info.component_id, camera_info.vendor_name) == (
        CAMERA_COMPONENT_ID,
        "Standcount",
    )
    assert (
        camera_info.horizontal_resolution_px,
        camera_info.vertical_resolution_px,
    ) == bench.strip.size_wh
    assert not bench.output_directory.exists()

    request_position_m = bench.position_m

    def take_photo():  # fails if load delays the simulated autopilot
        previous_count = len(captures)
        retry_command(camera.take_photo)
        capture = wait_until(lambda: captures[previous_count:], "a capture")[0]
        return capture if capture.is_success else None

    first = wait_until(take_photo, "a geotagged capture")
    point = bench.strip.plane.to_points(first.position.latitude_deg, first.position.longitude_deg)
    assert captures[0].index == 0
    assert request_position_m < point.real < bench.position_m and abs(point.imag) < 0.02
    assert first.position.relative_altitude_m == pytest.approx(
        bench.strip.get_pose(0).height_m, 0.01
    )

    retry_command(camera.start_photo_interval, 0.7)
    wait_until(lambda: len(captures) >= 4, "captures at an interval")
    retry_command(camera.stop_photo_interval)
    bench.vehicle.armed = False
    wait_until(lambda: bench.read_flight().clean_end, "the flight to end")
    totals, capture_count = (
        bench.read_flight().notes[-1].values,
        bench.read_flight().notes[-2].values["captures"],
    )
    assert totals["plants"] > 0
    wait_until(lambda: {c.index for c in captures} == set(range(capture_count)), "every capture")
    expected_parts = [f'"{reports.PLANTS}"', str(totals["plants"])]
    wait_until(
        lambda: any(all(part in text for part in expected_parts) for text in values), "the total"
    )
    assert any(snapshot.kind == "frame" for snapshot in bench.read_flight().snapshots)

    received = [(timestamp, len(m.get_msgbuf())) for timestamp, m in bench.autopilot.inbox.copy()]
    bytes_s = sum(size for _, size in received) / (received[-1][0] - received[0][0] + 1)
    assert bytes_s <= 1.1 * bench.config.link.budget_bytes_s
