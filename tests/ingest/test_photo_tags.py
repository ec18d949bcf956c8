import contextlib
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from standcount.edge.errors import StandcountError
from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.mapping.view import build_rotation
from standcount.ingest.photos import parse_photo
from standcount.ingest.posed_photos import build_tagged_flights
from standcount.ingest.tags import Tags, parse_xmp, read_tags
from tests.ingest.makers import make_xmp_packet, write_photo

POSITION = (46.8430, -91.9939)
FOCAL_35, FOCAL, WIDTH, HEIGHT, RESOLUTION, UNIT = 0xA405, 0x920A, 0xA002, 0xA003, 0xA20E, 0xA210


def read_photo(path, height_m=None):
    return parse_photo(path, read_tags(path), height_m)


def make_dji_xmp(yaw=0, pitch=-90, roll=0, **extra_tags):
    values = {"GimbalYawDegree": yaw, "GimbalPitchDegree": pitch, "GimbalRollDegree": roll}
    values = {key: f"{value:+.2f}" for key, value in values.items()}
    values = {**values, "RelativeAltitude": "+12.50", "FlightYawDegree": "+77.0", **extra_tags}
    return {f"drone-dji:{key}": value for key, value in values.items()}


def get_attitude_degrees(pose):
    return np.degrees([pose.yaw, pose.pitch, pose.roll])


@pytest.mark.parametrize(
    ("gimbal", "carrier"),
    [((43.8, -90, 0), (43.8, 0, 0)), ((30, -90, 180), (-150, 0, 0)), ((-90, -60, 0), (-90, 30, 0))],
)
def test_dji_gimbal_angles_give_pose(tmp_path, gimbal, carrier):
    pose = read_photo(
        write_photo(tmp_path / "a.JPG", xmp=make_dji_xmp(*gimbal), position=POSITION)
    ).pose
    assert get_attitude_degrees(pose) == pytest.approx(carrier, abs=1e-6)
    assert (pose.lat, pose.lon, pose.height_m) == pytest.approx((*POSITION, 12.5))
    assert pose.gimballed and not pose.rtk


def test_zero_gimbal_angles_give_nadir_pose_at_flight_heading(tmp_path):
    xmp = make_dji_xmp(0, 0, 0, FlightPitchDegree="-1.60", FlightRollDegree="+0.60")
    pose = read_photo(write_photo(tmp_path / "a.jpg", xmp=xmp, position=POSITION)).pose
    assert get_attitude_degrees(pose) == pytest.approx((77, 0, 0))


def test_dji_rtk_position_is_read_and_dewarp_data_is_rescaled(tmp_path):
    xmp = make_dji_xmp(
        GpsLatitude="24.67974247",
        GpsLongtitude="120.95147418",
        RtkFlag="50",
        CalibratedOpticalCenterX="2000.0",
        DewarpData=" 2018-09-07;3000,3010,-40,20,-0.26,0.11,0.001,0.002,-0.03",
    )
    photo = read_photo(write_photo(tmp_path / "a.jpg", xmp=xmp))
    assert photo.position == (24.67974247, 120.95147418) and photo.pose.rtk
    assert photo.lens.matrix[:2].ravel() == pytest.approx([300, 0, 195.5, 0, 301, 151.5])
    assert photo.lens.distortion == pytest.approx([-0.26, 0.11, 0.001, 0.002, -0.03])
    xmp.update({"drone-dji:DewarpFlag": "1", "drone-dji:CalibratedFocalLength": "3100"})
    undistorted = read_photo(write_photo(tmp_path / "b.jpg", xmp=xmp)).lens
    assert undistorted.focal_px == 310 and not undistorted.distortion.any()


def test_sensefly_elements_are_read_and_lens_is_rescaled(tmp_path):
    values = {"Heading": 28.9, "PitchAngle": -1, "RollAngle": -10.8, "Height": 74.2}
    values.update(Latitude=41.03, Longitude=-83.3, UTCTime="2013-06-04T17:38:16")
    packet = make_xmp_packet({f"sensefly:{key}": value for key, value in values.items()}, True)
    exif = {FOCAL: 4.3, WIDTH: 4000, HEIGHT: 3000, RESOLUTION: 16393.44, UNIT: 2}
    photo = read_photo(write_photo(tmp_path / "a.jpg", xmp=packet, exif=exif, time=1370353062))
    assert get_attitude_degrees(photo.pose) == pytest.approx([28.9, -1, -10.8])
    assert photo.lens.focal_px == pytest.approx(277.5, abs=0.1)
    assert (photo.time, photo.unix_time) == (1370353062, 1370367496)


def test_camera_xmp_parses_fractions_and_ignores_light_sensor(tmp_path):
    values = {"Yaw": "1234/10", "Pitch": 2, "Roll": -3, "AboveGroundAltitude": "900/100"}
    values.update(PerspectiveFocalLength=5, PrincipalPoint="2.1,1.5")
    values["PerspectiveDistortion"] = "<rdf:Seq>{}</rdf:Seq>".format(
        "".join(f"<rdf:li>{term}</rdf:li>" for term in (0.1, 0.2, 0.3, 0.004, 0.005))
    )
    xmp = make_xmp_packet({**{f"Camera:{k}": v for k, v in values.items()}, "DLS:Yaw": 1.5}, True)
    exif = {RESOLUTION: 100.0, UNIT: 4}
    photo = read_photo(write_photo(tmp_path / "a.jpg", xmp=xmp, position=POSITION, exif=exif))
    assert get_attitude_degrees(photo.pose) == pytest.approx([123.4, 2, -3])
    assert photo.gsd_cm == pytest.approx(1.8, rel=0.005)
    assert photo.lens.matrix[:2, 2] == pytest.approx([209.5, 149.5])
    assert photo.lens.distortion == pytest.approx([0.1, 0.2, 0.004, 0.005, 0.3])


def test_gps_altitude_is_not_used_as_height(tmp_path):
    path = write_photo(tmp_path / "a.jpg", position=(-31.5, 35.5), gps={5: b"\x01", 6: 400.0})
    assert read_photo(path).pose is None
    assert "no height" in read_photo(path).pose_error
    pose = read_photo(path, height_m=8).pose
    assert (pose.lat, pose.height_m, pose.altitude_m) == (-31.5, 8, -400)
    assert pose.height_source == "given" and not pose.yaw_known


@pytest.mark.parametrize(
    "tags", [{"position": (0, 0)}, {"position": POSITION, "gps": {9: "V"}}, {}]
)
def test_photo_without_gnss_fix_has_no_pose(tmp_path, tags):
    assert read_photo(write_photo(tmp_path / "a.jpg", xmp=make_dji_xmp(), **tags)).pose is None


def test_stale_sensor_tags_fall_back_to_35mm_focal_length(tmp_path):
    exif = {FOCAL: 4.5, FOCAL_35: 24, WIDTH: 400, HEIGHT: 300, RESOLUTION: 414.9, UNIT: 4}
    lens = read_photo(write_photo(tmp_path / "a.jpg", exif=exif)).lens
    assert lens.focal_px == pytest.approx(24 / math.hypot(36, 24) * 500)


@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (3, 2), (8, 3)])
def test_exif_orientation_preserves_pixel_rays(tmp_path, orientation, turns):
    xmp = make_dji_xmp(20, -80, 5, DewarpData="d;300,305,-9,6,-0.2,0.05,0.004,-0.007,0")
    photo = read_photo(
        write_photo(tmp_path / "a.jpg", None, xmp, POSITION, orientation=orientation)
    )
    mapping = MappingSettings(mount_yaw_deg=10, mount_pitch_deg=7)
    [[frame]] = build_tagged_flights([photo], mapping)

    def compute_world_ray(lens, pose, xy):
        right, down = lens.unproject_pixels(np.array(xy, float)).ravel()
        mount = build_rotation(*np.radians(mapping.mount_deg))
        return build_rotation(pose.yaw, pose.pitch, pose.roll) @ mount @ (-down, right, 1)

    upright = {1: (300 - 40, 70), 2: (400 - 70, 300 - 40), 3: (40, 400 - 70)}[turns]
    stored = compute_world_ray(photo.lens, photo.pose, (70, 40))
    assert compute_world_ray(frame.lens, frame.pose, upright) == pytest.approx(stored, abs=1e-6)


def test_time_or_distance_gap_starts_new_flight(tmp_path):
    captures = [
        (POSITION, 0),
        (POSITION, 0),
        (POSITION, 3600),
        (POSITION, 90_000),
        ((47.0, -92.0), 91_000),
    ]
    photos = [
        read_photo(
            write_photo(
                tmp_path / f"{i}.jpg", None, make_dji_xmp(), position, 1.7e9 + s, {FOCAL_35: 24}
            )
        )
        for i, (position, s) in enumerate(captures)
    ]
    flights = build_tagged_flights(photos[::-1], MappingSettings())
    assert [len(flight) for flight in flights] == [3, 1, 1]
    assert (np.diff([frame.time for frame in flights[0]]) > 0).all()


TAG_NAMES = [
    *(f"drone:{name}" for name in ("GimbalYawDegree", "GimbalPitchDegree", "RelativeAltitude")),
    *(f"drone:{name}" for name in ("DewarpData", "CalibratedOpticalCenterX", "GpsLatitude")),
    *(f"camera:{name}" for name in ("PerspectiveFocalLength", "PrincipalPoint", "Yaw", "Pitch")),
    *("drone:GpsLongitude", "sensefly:UTCTime", "GPSLatitude", "GPSLongitude", "GPSTimeStamp"),
    *("GPSDateStamp", "DateTimeOriginal", "SubsecTimeOriginal", "OffsetTimeOriginal"),
    *("FocalLength", "FocalLengthIn35mmFilm", "FocalPlaneXResolution", "ExifImageWidth"),
    *("FocalPlaneResolutionUnit", "Orientation", "GPSAltitude", "GPSAltitudeRef"),
]
NUMBERS = st.floats() | st.integers(-5, 400)
VALUES = NUMBERS | NUMBERS.map(str) | st.text(max_size=8) | st.binary(max_size=4)
VALUES |= st.lists(NUMBERS, max_size=9).map(tuple) | st.just("2024:05:06 07:08:09")


@settings(deadline=None, derandomize=True)
@given(st.fixed_dictionaries({}, optional=dict.fromkeys(TAG_NAMES, VALUES)))
def test_arbitrary_tags_give_valid_pose_or_error(values):
    photo = parse_photo(None, Tags((400, 300), values))
    assert bool(photo.pose_error) == (photo.pose is None)
    if photo.pose:
        assert abs(photo.pose.lat) <= 90 and abs(photo.pose.lon) <= 180 and photo.pose.height_m > 0
    assert photo.lens is None or 80 < photo.lens.focal_px < 20_000


@settings(deadline=None, derandomize=True)
@given(st.integers(0, 900), st.binary(min_size=1, max_size=4))
def test_corrupt_header_is_read_or_rejected(tmp_path_factory, offset, corrupt_bytes):
    path = tmp_path_factory.getbasetemp() / "fuzzed.jpg"
    data = bytearray(
        write_photo(path, np.zeros((8, 8, 3), np.uint8), make_dji_xmp(), POSITION, 1e9).read_bytes()
    )
    data[offset : offset + len(corrupt_bytes)] = corrupt_bytes
    path.write_bytes(data)
    with contextlib.suppress(StandcountError):
        photo = read_photo(path)
        assert photo.pose or photo.pose_error


def test_corrupt_xmp_is_reported():
    values = parse_xmp(b"<x:xmpmeta><a></x:xmpmeta>")
    assert "XMP is damaged" in parse_photo(None, Tags((4, 3), values)).pose_error
