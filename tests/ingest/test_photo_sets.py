"""Directories with several cameras, geotag tables and files that cannot be decoded."""

import pyproj
import pytest

from standcount.counting import CountSettings
from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import open_flight
from standcount.ingest.cameras import find_unusable_photos
from standcount.ingest.inputs import collect_inputs
from standcount.ingest.pairing import group_photos
from tests.ingest.makers import read_csv_rows, run_count, write_photo

FOCAL, FOCAL_35 = 0x920A, 0xA405
START_S = 1_780_308_000
POSITIONS = [(41 + index * 0.512 / 111_054, -93.0) for index in range(3)]  # 128 px apart
HEIGHT_M = 0.004 * 400 * 100 / 43.267  # 0.4 cm/px for 320 x 240 pixels at 100 mm
NADIR = {"Camera:Yaw": 0, "Camera:Pitch": 0, "Camera:AboveGroundAltitude": HEIGHT_M}


def write_survey(directory, ground, name="{}.jpg", has_position=True, xmp=NADIR, **options):
    options = {"exif": {FOCAL_35: 100}, **options}
    for index, position in enumerate(POSITIONS):
        bgr = ground[256 - 128 * index :][:240, :320]
        position = position if has_position else None
        write_photo(
            directory / name.format(index), bgr, xmp, position, START_S + 2 * index, **options
        )
    return directory


def read_positions(paths, **options):
    photos = collect_inputs(paths, CountSettings(**options)).photos
    return [photo.position and pytest.approx(photo.position, abs=1e-8) for photo in photos]


def test_other_cameras_and_raw_files_do_not_change_count(tmp_path, ground):
    directory = write_survey(tmp_path / "in", ground)
    expected = run_count(directory, tmp_path / "alone")
    assert expected.area_m2 == pytest.approx(496 * 320 * 0.004**2, rel=0.05)
    assert [r.time for r in open_flight(expected.out).records] == [START_S + s for s in (0, 2, 4)]
    write_survey(directory, ground[..., 1], "{}_G.jpg")
    write_survey(directory, ground, "{}_NDVI.jpg", xmp={**NADIR, "Camera:BandName": "Red, NIR"})
    write_survey(directory, ground[99:], "{}_Z.jpg", exif={FOCAL: 30.0, FOCAL_35: 200})
    (directory / "0.DNG").write_bytes(b"II*\0")
    (directory / "9.DNG").write_bytes(b"II*\0")
    result = run_count(directory, tmp_path / "out")
    assert (result.plants, result.area_m2) == (expected.plants, expected.area_m2)
    rows = read_csv_rows(tmp_path / "out/images.csv")
    assert sorted(row["image"] for row in rows) == sorted(path.name for path in directory.iterdir())
    assert result.by_status == {"counted": 3, "uncountable": 6, "skipped": 4, "unreadable": 1}
    assert len(result.problems) == 1 and "9.DNG" in result.problems[0]


def test_aircraft_that_fly_at_once_are_separate_groups(tmp_path):
    for index in range(6):
        position, camera = (41 + index % 2 / 100, -93), ("DJI", f"M{index % 2}")
        write_photo(
            tmp_path / f"{index}.jpg", None, NADIR, position, START_S + index, camera=camera
        )
    groups = group_photos(collect_inputs([tmp_path], CountSettings()), separate=False)
    assert [[photo.path.stem for photo in group.photos] for group in groups] == [[*"024"], [*"135"]]


def test_zero_pitch_is_horizon_for_camera_that_writes_gimbal_pitch(tmp_path, reference):
    for index, pitch in enumerate((-90, 0)):
        write_photo(tmp_path / f"{index}.jpg", None, {**NADIR, "Camera:Pitch": pitch}, POSITIONS[0])
    photos = collect_inputs([tmp_path], CountSettings()).photos
    assert list(find_unusable_photos(photos, reference.info)) == [1]


def test_survey_without_positions_has_total_only_with_geotags(tmp_path, ground):
    directory = write_survey(tmp_path / "in", ground, has_position=False, xmp=None)
    refused = run_count(directory, tmp_path / "refused", height_m=HEIGHT_M)
    assert refused.plants is None and "overlaps" in refused.problems[0]
    lines = [f"{index}.JPG {lon} {lat} 300" for index, (lat, lon) in enumerate(POSITIONS)]
    (directory / "geo.txt").write_text("\n".join(["EPSG:4326", *lines]))
    result = run_count(directory, tmp_path / "out", height_m=HEIGHT_M)
    assert result.area_m2 == pytest.approx(496 * 320 * 0.004**2, rel=0.1)
    assert result.plants < 0.8 * refused.detections


def test_distinct_photos_without_positions_are_summed(tmp_path, ground):
    for index in range(3):
        write_photo(
            tmp_path / f"in/{index}.jpg", ground[:240, 320 * index :][:, :320], time=START_S + index
        )
    result = run_count(tmp_path / "in", tmp_path / "out")
    assert result.plants == result.detections and not result.problems


def test_geotag_table_layouts_give_same_positions(tmp_path, ground):
    directory = write_survey(tmp_path / "in", ground, has_position=False)
    to_utm = pyproj.Transformer.from_crs(4326, 32615).transform
    rows = list(enumerate(POSITIONS))
    tables = {
        "utm.txt": ["WGS84 UTM 15N", *("{}.jpg\t{}\t{}".format(i, *to_utm(*p)) for i, p in rows)],
        "proj.txt": [
            "+proj=tmerc +lat_0=0 +lon_0=-93 +k=0.9996 +x_0=500000 +datum=WGS84",
            *("{}.jpg {} {}".format(i, *to_utm(*p)) for i, p in rows),
        ],
        "windows.csv": ["Lon;Lat;File name", *(f"{p[1]};{p[0]};D:\\a\\{i}.JPG" for i, p in rows)],
        "stems.csv": ["image,latitude,longitude", *(f"{i},{p[0]},{p[1]}" for i, p in rows)],
    }
    for name, lines in tables.items():
        (tmp_path / name).write_text("\n".join(lines))
        assert read_positions([directory], log=tmp_path / name) == POSITIONS
        assert read_positions([directory, tmp_path / name]) == POSITIONS
    (directory / "hand-counts.csv").write_text("lat,lon,count\n41.0,-93.0,12")
    assert read_positions([directory]) == [None] * 3
    (tmp_path / "windows.csv").rename(directory / "ppk.csv")
    assert read_positions([directory]) == POSITIONS
    assert read_positions([directory], separate=True) == [None] * 3


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "image,lat,lon\nother.jpg,41,-93", "none of the photos"),
        ("a.csv", "image,lat,lon\n0.jpg,-93,41", "out of range"),
        ("a.csv", "image,lat,lon\n0.jpg,41,-93\n0.jpg,42,-93", "other values on line 2"),
        ("a.csv", "image,lat,lon\n0.jpg,41.01,-93.02\n1.jpg,41.01,-93.02", "rounded"),
        ("a.csv", "0.jpg,41,-93", "names the columns"),
        ("a.txt", "0.jpg -93 41", "not a coordinate system"),
        ("a.txt", "EPSG:4326\n0.jpg -93", "line 2"),
    ],
)
def test_unusable_geotag_table_is_refused(tmp_path, ground, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(StandcountError, match=cause):
        read_positions([write_survey(tmp_path / "in", ground)], log=tmp_path / name)


def test_repeated_photo_name_needs_directory(tmp_path):
    for name in ("100", "101"):
        write_photo(tmp_path / name / "a.jpg")
    (tmp_path / "geo.txt").write_text("EPSG:4326\n101/a.jpg -93 41")
    assert read_positions([tmp_path]) == [None, (41, -93)]
    (tmp_path / "geo.txt").write_text("EPSG:4326\na.jpg -93 41")
    with pytest.raises(StandcountError, match="could be"):
        read_positions([tmp_path])
