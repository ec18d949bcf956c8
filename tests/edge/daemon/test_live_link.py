"""The daemon in its own process, linked to a simulated autopilot."""

import hashlib
import math

from standcount.edge.flightlog import find_flights
from standcount.edge.link import reports
from standcount.edge.link.dialect import mavlink
from standcount.simulation.strip import Strip
from tests.support.faults.aircraft import Fault
from tests.support.faults.bench import FaultHarness, wait_until

ALLOWED_MESSAGE_TYPES = {
    "CAMERA_IMAGE_CAPTURED",
    "CAMERA_INFORMATION",
    "COMMAND_ACK",
    "COMMAND_LONG",
    "HEARTBEAT",
    "NAMED_VALUE_FLOAT",
    "STATUSTEXT",
    "TIMESYNC",
}


def assert_no_vehicle_commands(autopilot):
    assert {message.get_type() for _, message in autopilot.inbox.copy()} <= ALLOWED_MESSAGE_TYPES
    commands = {message.command for message in autopilot.get_messages("COMMAND_LONG")}
    assert commands == {mavlink.MAV_CMD_SET_MESSAGE_INTERVAL}


def test_daemon_follows_mavlink1_autopilot_with_any_id_through_reboot():
    with FaultHarness(Strip()) as bench:
        vehicle = bench.vehicle
        vehicle.codec.srcSystem, vehicle.mavlink1, vehicle.armed = 42, True, False
        bench.start()
        wait_until(lambda: vehicle.rates_hz["ATTITUDE"] == 25, "a faster stream")
        wait_until(lambda: bench.has_status_text("Standcount: ready"), "the ready message")
        wait_until(lambda: vehicle.has_camera, "the camera information")
        assert not find_flights(bench.output_directory)
        vehicle.armed = True
        bench.wait_for_count_increase()
        vehicle.reboot(bench.time_s)
        wait_until(lambda: vehicle.rates_hz["ATTITUDE"] == 25, "a new stream request")
        bench.wait_for_logged_frame()
        value = bench.autopilot.get_messages("NAMED_VALUE_FLOAT")[-1]
        assert (value.get_srcSystem(), value.get_srcComponent()) == (42, 100)
        assert value.get_msgbuf()[0] == mavlink.PROTOCOL_MARKER_V1
        assert bench.autopilot.get_messages("TIMESYNC")
        assert bench.compare_log().measure_duplicate_fraction() <= 0.01
        assert_no_vehicle_commands(bench.autopilot)


def test_camera_failure_is_reported_and_capture_series_survives_restart():
    with FaultHarness(Strip()) as bench:
        bench.config = bench.config.with_values("flight", start="capture")
        bench.start()
        wait_until(lambda: bench.get_notification_time("READY=1"), "the daemon")
        with bench.inject_fault(Fault.CAMERA_UNPLUGGED):
            wait_until(lambda: bench.has_status_text("not ready: no pictures"), "a warning")
        capture_command = mavlink.MAV_CMD_IMAGE_START_CAPTURE, 0, 0, 1.0, 0, 0, 0, 0, 0
        bench.autopilot.send(mavlink.MAVLink_command_long_message(1, 100, *capture_command))
        bench.wait_for_logged_frame()
        bench.stop()
        bench.start()
        bench.wait_for_logged_frame()
        assert len(find_flights(bench.output_directory)) == 1


def test_position_stream_at_1_hz_gives_frames_a_pose():
    with FaultHarness(Strip()) as bench:
        bench.config = bench.config.with_values("link", request_streams=False)
        bench.vehicle.rates_hz["GLOBAL_POSITION_INT"] = 1.0
        bench.start()
        bench.wait_for_count_increase()
        initial_count = len(bench.read_flight().records)
        wait_until(lambda: len(bench.read_flight().records) > initial_count + 20, "more frames")
        has_pose = [
            record.pose is not None for record in bench.read_flight().records[initial_count:]
        ]
    assert sum(has_pose) >= 0.8 * len(has_pose)  # a busy computer may delay the autopilot itself


def test_signing_key_rejects_unsigned_packets_and_signs_output():
    with FaultHarness(Strip()) as bench:
        (bench.directory / "key").write_text("field day\n")
        bench.config = bench.config.with_values(
            "link", signing_key_file=str(bench.directory / "key")
        )
        bench.start()
        wait_until(lambda: len(bench.autopilot.get_messages("HEARTBEAT")) >= 2, "heartbeats")
        assert not find_flights(bench.output_directory)
        signing = bench.vehicle.codec.signing
        signing.secret_key, signing.timestamp = hashlib.sha256(b"field day").digest(), 10**13
        signing.sign_outgoing = True
        bench.wait_for_count_increase()
        assert bench.autopilot.get_messages("NAMED_VALUE_FLOAT")[-1].get_signed()
        bench.stop()
        assert b"field day" not in (bench.read_flight().directory / "flight.sqlite").read_bytes()


def test_guidance_sends_line_withdraws_it_without_frames_and_never_steers():
    with FaultHarness(Strip()) as bench:
        guidance = {"enabled": True, "pitch_deg": 90.0, "row_spacing_cm": 38.0}
        bench.config = bench.config.with_values("guidance", **guidance)
        autopilot = bench.autopilot

        def get_last_value(name):
            return [math.nan, *autopilot.get_named_values(name)][-1]

        bench.start()
        offset_cm = wait_until(
            lambda: [cm for cm in [get_last_value(reports.ROW_OFFSET)] if cm == cm], "a line"
        )
        assert abs(offset_cm[0] - (3 * 38 - 100 * bench.strip.width_m / 2)) < 2
        wait_until(lambda: abs(get_last_value(reports.ROW_HEADING)) < 1, "a heading")
        with bench.inject_fault(Fault.CAMERA_UNPLUGGED):
            wait_until(lambda: bench.has_status_text("Camera gives no"), "a warning")
            wait_until(
                lambda: math.isnan(get_last_value(reports.ROW_OFFSET)), "the line to be withdrawn"
            )
            assert get_last_value(reports.ROW_CONFIDENCE) == 0
        bench.stop()
        logged = [note.values for note in bench.read_flight().notes if note.kind == "guidance"]
        assert any(note["line"] and note["confidence"] > 0.5 and "lat" in note for note in logged)
        assert_no_vehicle_commands(autopilot)
