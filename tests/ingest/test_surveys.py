import dataclasses
import math

import pytest

from standcount.edge.flightlog import open_flight
from standcount.edge.images import write_image
from standcount.ingest.pose_resolver import PoseResolver
from standcount.review.summary import review_flight
from standcount.simulation.autopilot import EPOCH_UNIX_S, Vehicle, write_tlog
from tests.ingest.makers import (
    read_csv_rows,
    run_count,
    write_dataflash,
    write_photo,
    write_subtitles,
    write_ulog,
    write_video,
)


@pytest.fixture(scope="module")
def images(short_flight):
    return [short_flight.render(time) for time in short_flight.frame_times]


@pytest.fixture(scope="module")
def lens(short_flight, tmp_path_factory):
    path = tmp_path_factory.mktemp("lens") / "lens.yaml"
    short_flight.lens.save(path)
    return path


def write_geotagged_photos(directory, short_flight, images, xmp=True, orientations=(1,)):
    for index, (time, bgr) in enumerate(zip(short_flight.frame_times, images)):
        pose = short_flight.get_reported_pose(time)
        angles = {"Yaw": pose.yaw, "Pitch": pose.pitch, "Roll": pose.roll}
        values = {f"Camera:{name}": math.degrees(angle) for name, angle in angles.items()}
        values["Camera:AboveGroundAltitude"] = pose.height_m
        write_photo(
            directory / f"{index:02d}.jpg",
            bgr,
            values if xmp else None,
            (pose.lat, pose.lon),
            EPOCH_UNIX_S + time,
            orientation=orientations[index % len(orientations)],
        )
    return directory


def assert_counted_once(result, short_flight):
    truth = short_flight.compute_ground_truth()
    assert not result.problems
    assert result.plants == pytest.approx(truth.plants, rel=0.08)
    assert result.plants / result.area_m2 == pytest.approx(truth.plants / truth.area_m2, rel=0.2)
    assert len(read_csv_rows(result.out / "detections.csv")) == result.plants


def test_geotagged_photos_give_reviewable_flight(tmp_path, short_flight, images, lens):
    directory = write_geotagged_photos(
        tmp_path / "in", short_flight, images, orientations=(1, 6, 1, 3, 8)
    )
    result = run_count(directory, tmp_path / "out", lens=lens)
    assert_counted_once(result, short_flight)
    summary = review_flight(tmp_path / "out", tmp_path / "report")
    assert summary["plants"] == pytest.approx(result.plants, rel=0.02)


def test_plain_exif_requires_height(tmp_path, short_flight, images, lens):
    directory = write_geotagged_photos(tmp_path / "in", short_flight, images, xmp=False)
    rejected = run_count(directory, tmp_path / "rejected", lens=lens)
    assert rejected.plants is None and rejected.detections and not rejected.flights
    assert "--height" in rejected.problems[0]
    given = run_count(
        directory, tmp_path / "out", lens=lens, height_m=short_flight.get_true_pose(0).height_m
    )
    assert_counted_once(given, short_flight)
    assert run_count(directory / "00.jpg", tmp_path / "one").plants
    assert run_count(directory, tmp_path / "apart", separate=True).plants == rejected.detections


def test_unposed_or_unreadable_photo_has_no_coverage(tmp_path, short_flight, images):
    directory = write_geotagged_photos(tmp_path / "in", short_flight, images[:3])
    write_photo(directory / "01.jpg", images[1], position=(0, 0), time=EPOCH_UNIX_S)
    data = (directory / "02.jpg").read_bytes()
    (directory / "02.jpg").write_bytes(data[: data.index(b"\xff\xda") + 14])
    result = run_count(
        directory,
        tmp_path / "out",
        gsd_cm=100 * short_flight.get_reported_pose(0).height_m / short_flight.lens.focal_px,
    )
    records = open_flight(tmp_path / "out").records
    assert [record.status for record in records] == ["counted", "no_pose", "unreadable"]
    assert "no GPS position" in records[1].reason and "02.jpg" in result.problems[0]
    assert result.plants == len(records[0].counted) < result.detections


def test_recording_directory_is_read_as_flight(tmp_path, short_flight, images):
    directory = tmp_path / "in"
    lines = ["image,unix_time"]
    for index, (time, bgr) in enumerate(zip(short_flight.frame_times, images)):
        write_image(directory / f"frames/{index}.jpg", bgr)
        lines.append(f"{index}.jpg,{EPOCH_UNIX_S + time}")
    (directory / "frames.csv").write_text("\n".join(lines))
    assert run_count(directory, tmp_path / "unlocated").plants is None
    write_tlog(
        directory / "flight.tlog", Vehicle(short_flight.get_reported_pose), short_flight.duration_s
    )
    short_flight.lens.save(directory / "camera.yaml")
    result = run_count(directory, tmp_path / "out")
    assert_counted_once(result, short_flight)
    assert (
        run_count([directory / "frames", directory / "flight.tlog"], tmp_path / "b").plants
        == result.plants
    )


def test_photos_with_wrong_clock_use_trigger_times(tmp_path, short_flight, images, lens):
    for index, (time, bgr) in enumerate(zip(short_flight.frame_times, images)):
        write_photo(tmp_path / f"in/{index:02d}.jpg", bgr, time=EPOCH_UNIX_S + time - 5000.3)
    log = write_dataflash(
        tmp_path / "a.bin",
        short_flight.get_reported_pose,
        short_flight.duration_s,
        EPOCH_UNIX_S,
        short_flight.frame_times,
    )
    assert_counted_once(
        run_count(tmp_path / "in", tmp_path / "out", log=log, lens=lens), short_flight
    )
    times = [record.time - EPOCH_UNIX_S for record in open_flight(tmp_path / "out").records]
    assert times == pytest.approx(short_flight.frame_times, abs=0.002)


def test_short_video_requires_start(tmp_path, short_flight, images, lens):
    path = write_video(tmp_path / "a.avi", images, 2)
    log = write_ulog(
        tmp_path / "a.ulg", short_flight.get_reported_pose, short_flight.duration_s, EPOCH_UNIX_S
    )
    assert "--start" in run_count([path, log], tmp_path / "out", lens=lens).problems[0]
    assert "outside" in run_count([path, log], tmp_path / "out", lens=lens, start_s=900).problems[0]
    assert_counted_once(
        run_count([path, log], tmp_path / "out", lens=lens, start_s=2.0), short_flight
    )


def test_dji_video_is_located_by_subtitles(tmp_path, short_flight, images):
    path = write_video(tmp_path / "DJI_0001.avi", images, 2)
    focal = short_flight.lens.focal_px * math.hypot(36, 24) / 800
    cues = [
        (
            time,
            f"[focal_len: {focal:.2f}] [latitude: {pose.lat:.6f}] [longitude: {pose.lon:.6f}]"
            f" [rel_alt: {pose.height_m:.3f} abs_alt: 250.000]"
            f" [gb_yaw: {math.degrees(pose.yaw):.1f} gb_pitch: -90.0 gb_roll: 0.0]",
        )
        for time, pose in zip(
            short_flight.frame_times, map(short_flight.get_reported_pose, short_flight.frame_times)
        )
    ]
    subtitles = write_subtitles(path.with_suffix(".SRT"), cues)
    assert_counted_once(run_count([path, subtitles], tmp_path / "out"), short_flight)
    write_subtitles(subtitles, [(0, "Our farm in May")])
    unlocated = run_count(write_video(path, images[:2], 2), tmp_path / "out")
    assert unlocated.plants is None and unlocated.detections and "latitude" in unlocated.problems[0]


def test_flight_without_posed_photo_is_reported(tmp_path, short_flight, images, lens, monkeypatch):
    by_tags = PoseResolver.resolve_from_tags

    def remove_poses(resolver, photos):
        flights = by_tags(resolver, photos)
        return [[dataclasses.replace(each, pose=None) for each in flight] for flight in flights]

    monkeypatch.setattr(PoseResolver, "resolve_from_tags", remove_poses)
    directory = write_geotagged_photos(tmp_path / "in", short_flight, images[:2])
    result = run_count(directory, tmp_path / "out", lens=lens)
    assert result.plants is None and "has a pose" in result.problems[0]
