import pytest

from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import open_flight
from standcount.edge.link import reports
from standcount.edge.pose import Pose
from standcount.ingest.ground_station import read_ground_station
from standcount.review.summary import review_flight
from standcount.simulation.autopilot import Vehicle, write_tlog
from tests.ingest.makers import run_count
from tests.support.mavlink_peers import Px4, stamp_sender

POSE = Pose(41.5, -93.25, 12.0, 1.0, 0.05, -0.02)


def build_reports(plants, weeds, area_m2):
    messages = []
    for index, fraction in enumerate((0, 0.5, 1)):
        report = reports.build_count_report(
            int(plants * fraction), int(weeds * fraction), area_m2 * fraction
        )
        values = {**report.values, **report.slow_values}
        messages += [reports.build_named_value(name, value, 0) for name, value in values.items()]
        messages += [
            reports.build_image_captured(index, reports.Geotag(f"{index}.jpg", POSE, 0, 1.7e9))
        ] * 2
    return messages


def write_messages(path, messages):
    autopilot_geotag = reports.build_image_captured(7, reports.Geotag("", POSE, 0, 0))
    sent = [stamp_sender(message, 1, 100) for message in messages]
    return write_received(path, [stamp_sender(autopilot_geotag, 1, 1), *sent])


def write_received(path, messages):
    packets = [bytes(message.get_msgbuf()) for message in messages]
    timestamps = (int(1.7e15 + index * 1e5).to_bytes(8, "big") for index in range(len(packets)))
    path.write_bytes(b"".join(timestamp + packet for timestamp, packet in zip(timestamps, packets)))
    return path


def test_last_totals_and_geotags_are_recovered(tmp_path):
    result = run_count(
        write_messages(tmp_path / "a.tlog", build_reports(5000, 120, 250.0)), tmp_path / "out"
    )
    assert (result.plants, result.area_m2) == (5000, 250)
    assert result.by_class == {"crop": 4880, "weed": 120}
    records = open_flight(tmp_path / "out").records
    assert [each.name for each in records] == ["0.jpg", "1.jpg", "2.jpg"]
    pose = records[0].pose
    assert (pose.lat, pose.lon, pose.height_m, pose.yaw) == pytest.approx((41.5, -93.25, 12, 1))
    for source in (tmp_path / "out", tmp_path / "a.tlog"):
        assert review_flight(source, tmp_path / "report")["plants"] == 5000


def test_total_reset_starts_new_flight(tmp_path):
    path = write_messages(
        tmp_path / "a.tlog", build_reports(5000, 0, 250.0) + build_reports(900, 0, 40.0)
    )
    result = run_count(path, tmp_path / "out")
    assert [part["plants"] for part in result.parts] == [5000, 900]
    assert result.plants is None  # the flights may overlap
    with pytest.raises(StandcountError, match="2 flights"):
        read_ground_station(path)


def test_values_repeated_by_px4_are_not_another_flight(tmp_path):
    px4, received = Px4(lambda _: POSE), []
    for message in build_reports(5000, 120, 250.0):
        received.append(stamp_sender(message, 1, 100))
        if (reply := px4.build_reply(received[-1], 0.0)) is not None:
            received.append(stamp_sender(reply, 1, 1))
    flight = read_ground_station(write_received(tmp_path / "a.tlog", received))
    assert (flight.header.config["totals"]["plants"], len(flight.records)) == (5000, 3)


@pytest.mark.parametrize(("complete_id", "interrupted_id"), [(1, 201), (201, 1)])
def test_reports_by_radio_and_send_link_are_one_flight(tmp_path, complete_id, interrupted_id):
    messages = build_reports(5000, 120, 250.0)
    received = [stamp_sender(message, interrupted_id, 100) for message in messages[:-6]]
    received += [stamp_sender(message, complete_id, 100) for message in messages]
    flight = read_ground_station(write_received(tmp_path / "a.tlog", received))
    assert flight.header.config["totals"]["plants"] == 5000


def test_log_without_counts_has_no_total(tmp_path, short_flight):
    write_tlog(tmp_path / "a.tlog", Vehicle(short_flight.get_reported_pose), 3)
    result = run_count(tmp_path / "a.tlog", tmp_path / "out")
    assert result.plants is None
    assert "5 s of flight path, but no images and no counts" in result.problems[0]
