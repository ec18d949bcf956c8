import math

import pytest

from standcount.edge.link import reports
from standcount.edge.link.dialect import mavlink
from standcount.edge.link.send_queue import Priority, SendQueue
from standcount.edge.link.settings import LinkSettings
from standcount.edge.link.streams import StreamRequests
from standcount.edge.pose import Pose

CODEC = mavlink.MAVLink(None, 1, 100)


@pytest.mark.parametrize("budget", [150, 300, 2000])
def test_queue_respects_budget_and_never_starves_heartbeat(budget):
    send_queue, sent = SendQueue(budget), []
    geotag = reports.build_image_captured(0, reports.Geotag("a.jpg", Pose(1, 2, 3, 0, 0, 0), 1, 1))
    for step in range(1000):
        now = step / 50
        send_queue.put_message(Priority.GEOTAG, geotag)
        if step % 50 == 0:
            send_queue.put_message(Priority.HEARTBEAT, reports.build_heartbeat(True), "heartbeat")
        send_queue.send_pending(
            now,
            lambda message: message.pack(CODEC),
            lambda packet, now=now: sent.append((now, len(packet))),
        )
    bytes_per_second = [
        sum(size for timestamp, size in sent if 0 <= timestamp - start <= 1) for start, _ in sent
    ]
    assert 0.6 * budget < max(bytes_per_second) <= budget
    assert sum(size == 21 for _, size in sent) >= 19
    assert send_queue.count_pending() <= 257


def test_newer_value_replaces_pending_value():
    send_queue, sent = SendQueue(300), []
    for total in (1, 2, 3):
        send_queue.put_message(
            Priority.REPORT, reports.build_named_value("PLANTS", total, 0), "PLANTS"
        )
    send_queue.send_pending(0, lambda message: message.pack(CODEC), sent.append)
    assert [CODEC.decode(bytearray(packet)).value for packet in sent] == [3]


def test_report_omits_density_without_coverage_and_fits_one_message():
    assert reports.DENSITY not in reports.build_count_report(0, 0, 0.0).values
    report = reports.build_count_report(16_000_000, 1_000_000, 500_000.0)
    assert report.values[reports.DENSITY] == 300_000
    assert len(report.text) <= 50
    assert math.isnan(reports.build_row_report(None, None, None, 0.3).values[reports.ROW_OFFSET])


def test_streams_are_requested_again_only_after_slowdown_or_reboot():
    streams, requested = StreamRequests(LinkSettings(), gimbal=False), {}
    messages = {
        1: CODEC.global_position_int_encode(*[0] * 9),
        2: CODEC.attitude_encode(*[0] * 7),
        3: CODEC.gps_raw_int_encode(*[0] * 10),
        4: CODEC.system_time_encode(0, 0),
        5: CODEC.gps2_raw_encode(*[0] * 12),
        6: CODEC.distance_sensor_encode(*[0] * 8),
    }
    for step in range(400):
        timestamp = step / 20
        for key, message in messages.items():
            if not (key == 2 and 6 < timestamp < 8):  # a ground station lowers the attitude's rate
                streams.record_message(message, timestamp, reboot_count=int(timestamp >= 15))
        if requests := streams.build_due_requests(timestamp, (1, 1)):
            requested[timestamp] = list(requests)
    assert list(requested) == [0, 8, 15]
    assert requested[8] == ["ATTITUDE"]
    assert requested[0] == requested[15]

    streams.record_message(CODEC.command_ack_encode(511, mavlink.MAV_RESULT_UNSUPPORTED), 30, 1)
    assert {message.get_type() for message in streams.build_due_requests(30, (1, 1)).values()} == {
        "REQUEST_DATA_STREAM"
    }


@pytest.mark.parametrize("name", ["DISTANCE_SENSOR", "GIMBAL_DEVICE_ATTITUDE_STATUS", "GPS2_RAW"])
def test_missing_sensor_stream_is_requested_again_with_its_own_backoff(name):
    streams, sensor_times, attitude_times = StreamRequests(LinkSettings(), gimbal=True), [], []
    heartbeat, attitude = CODEC.heartbeat_encode(*[0] * 5), CODEC.attitude_encode(*[0] * 7)
    for step in range(20 * 100):
        timestamp = step / 20
        streams.record_message(heartbeat if 70 < timestamp < 72 else attitude, timestamp, 0)
        requests = streams.build_due_requests(timestamp, (1, 1))
        sensor_times += [timestamp] * (name in requests)
        attitude_times += [timestamp] * ("ATTITUDE" in requests)
    assert sensor_times == [0, 2, 6, 14, 30, 60, 90]
    assert attitude_times == [0, 72]
