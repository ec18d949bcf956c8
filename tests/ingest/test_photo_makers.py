"""Attitude, zoom, crop and lens tags as each maker writes them."""

import math
from pathlib import Path

import numpy as np
import pytest

from standcount.edge.errors import StandcountError
from standcount.edge.images import read_image
from standcount.ingest.photos import parse_photo
from standcount.ingest.tags import Tags, parse_xmp, read_tags
from tests.ingest.makers import make_xmp_packet, write_photo

HEIC_PATH = Path(__file__).parent / "data/rotated.heic"  # 96 x 64, green top left, orientation 6
POSITION = {"drone:GpsLatitude": "41", "drone:GpsLongitude": "-93"}
PX_PER_35MM = 5000 / math.hypot(36, 24)  # of 4000 x 3000 pixels


def parse_values(values, size_wh=(4000, 3000)):
    return parse_photo(None, Tags(size_wh, {**POSITION, **values}), height_m=10)


def make_angles(template, *degrees):
    return {template.format(axis): value for axis, value in zip(("Yaw", "Pitch", "Roll"), degrees)}


@pytest.mark.parametrize(
    ("values", "expected_deg"),
    [
        ({"Model": "XL715", **make_angles("camera:{}", 30, -90, 0)}, (30, 0, 0)),
        ({"Make": "Autel Robotics", **make_angles("camera:{}", 30, -30, 0)}, (30, 60, 0)),
        ({"Make": "Autel Robotics", **make_angles("camera:{}", 30, 2, 0)}, (30, 2, 0)),
        ({"Make": "Sentera", **make_angles("camera:{}", 30, -12, 4)}, (30, -12, 4)),
        ({"Make": "senseFly", **make_angles("camera:{}", 30, 3, 4)}, (30, 3, -4)),
        (make_angles("drone:Camera{}Degree", 170, -80, 0), (170, 10, 0)),
        ({"drone:GimbalPitchDegree": -45}, (0, 45, 0)),  # oblique, although the yaw is unknown
    ],
)
def test_attitude_follows_convention_of_maker(values, expected_deg):
    pose = parse_values(values).pose
    assert np.degrees([pose.yaw, pose.pitch, pose.roll]) == pytest.approx(expected_deg, abs=1e-6)
    assert pose.yaw_known == bool(expected_deg[0])


@pytest.mark.parametrize("layout", ["attributes", "elements", "description"])
def test_skydio_structures_give_attitude_and_lens(layout):
    def format_structure(name, **fields):
        name, fields = f"drone-skydio:{name}", fields.items()
        attributes = " ".join(f'drone-skydio:{key}="{value}"' for key, value in fields)
        elements = "".join(f"<drone-skydio:{k}>{v}</drone-skydio:{k}>" for k, v in fields)
        return {
            "attributes": f"<{name} {attributes}/>",
            "elements": f'<{name} rdf:parseType="Resource">{elements}</{name}>',
            "description": f"<{name}><rdf:Description {attributes}/></{name}>",
        }[layout]

    structures = format_structure("CameraOrientationNED", Roll=0, Pitch=-85, Yaw=127)
    structures += format_structure("CameraOrientationFLU", Roll=1, Pitch=85, Yaw=-37)
    structures += format_structure("CalibratedFocalLength", X=2376, Y=2380)
    packet = make_xmp_packet({"drone-skydio:DewarpData": "0.13, -0.24, 0.104"})
    packet = packet.replace(b"</rdf:Description>", f"{structures}</rdf:Description>".encode())
    photo = parse_values(parse_xmp(packet))
    assert np.degrees([photo.pose.yaw, photo.pose.pitch]) == pytest.approx([127, 5])
    assert photo.lens.matrix.diagonal() == pytest.approx([2376, 2380, 1])
    assert photo.lens.distortion == pytest.approx([0.13, -0.24, 0, 0, 0.104])


@pytest.mark.parametrize(
    ("make", "focal_mm", "focal_35mm", "zoom", "expected_35mm"),
    [
        ("DJI", 6.72, 24, 2, 48),
        ("DJI", 6.72, 48, 2, 48),
        ("DJI", 6.72, 24, 0, 24),
        ("Apple", 3.99, 55, 1.951, 55),
        ("Apple", 1.54, 20, 1.5, 20),
        ("DJI", 8.6, 48, 2, None),  # an optical zoom at 48 mm, or 24 mm doubled
    ],
)
def test_digital_zoom_is_applied_once(make, focal_mm, focal_35mm, zoom, expected_35mm):
    values = {"Make": make, "FocalLength": focal_mm, "FocalLengthIn35mmFilm": focal_35mm}
    photo = parse_values({**values, "DigitalZoomRatio": zoom})
    if expected_35mm:
        assert photo.lens.focal_px == pytest.approx(expected_35mm * PX_PER_35MM)
    else:
        assert photo.lens is None and "DigitalZoomRatio" in photo.lens_error


@pytest.mark.parametrize("calibrated_px", [2800, 5600])
def test_digital_zoom_is_applied_once_to_calibration(calibrated_px):
    values = {"FocalLengthIn35mmFilm": 24, "DigitalZoomRatio": 2}
    photo = parse_values({**values, "drone:CalibratedFocalLength": calibrated_px})
    assert photo.lens.focal_px == 5600


@pytest.mark.parametrize(
    ("focal_mm", "sensor_wh", "size_wh"),
    [
        (8.8, (5472, 3648), (5472, 3078)),
        (8.8, (5472, 3648), (4864, 3648)),
        (12.29, (5280, 3956), (5280, 3520)),
        (4.5, (4000, 3000), (4000, 2250)),
        (4.5, (4000, 3000), (3000, 3000)),
        (8.72, (8192, 6144), (8192, 6144)),
    ],
)
def test_aspect_ratio_keeps_focal_length_of_sensor(focal_mm, sensor_wh, size_wh):
    expected_px = 24 * math.hypot(*sensor_wh) / math.hypot(36, 24)
    photo = parse_values({"FocalLength": focal_mm, "FocalLengthIn35mmFilm": 24}, size_wh)
    assert photo.lens.focal_px == pytest.approx(expected_px, rel=0.002)
    centre = {f"drone:CalibratedOpticalCenter{a}": side / 2 for a, side in zip("XY", sensor_wh)}
    assert (
        parse_values({"drone:CalibratedFocalLength": 3000, **centre}, size_wh).lens.focal_px == 3000
    )


def test_edited_photo_has_lens_only_if_scale_is_known():
    values = {"FocalLengthIn35mmFilm": 24, "ExifImageWidth": 4000, "ExifImageHeight": 3000}
    assert parse_values(values, (2000, 1500)).lens.focal_px == pytest.approx(12 * PX_PER_35MM)
    assert parse_values(values, (3000, 3000)).lens.focal_px == pytest.approx(24 * PX_PER_35MM)
    assert "cropped" in parse_values(values, (1500, 1400)).lens_error
    crop = parse_xmp(make_xmp_packet({"crs:HasCrop": True, "crs:AlreadyApplied": True}))
    assert "cropped" in parse_values({**values, **crop}).lens_error


def test_fisheye_calibration_is_fitted_or_refused():
    values = {"camera:ModelType": "fisheye", "FocalLengthIn35mmFilm": 23}
    assert "fisheye" in parse_values(values).lens_error
    values["camera:FisheyePolynomial"] = "0,1,-0.025,0.168"
    assert (
        "wider"
        in parse_values({**values, "camera:FisheyeAffineMatrix": "2000,0,0,2000"}).lens_error
    )
    lens = parse_values({**values, "camera:FisheyeAffineMatrix": "4400,0,0,4400"}).lens
    rays = np.linspace(0, 1.1, 12)
    theta = np.arctan(rays) * 2 / np.pi
    expected_x = 2000 + 4400 * (theta - 0.025 * theta**2 + 0.168 * theta**3)
    assert lens.project_rays(np.column_stack([rays, 0 * rays]))[:, 0] == pytest.approx(
        expected_x, abs=4
    )


def test_scale_of_unmapped_photo_accounts_for_tilt():
    scales_cm = [
        parse_values({"drone:CalibratedFocalLength": 2500, "drone:GimbalPitchDegree": pitch}).gsd_cm
        for pitch in (-90, -60, -30)
    ]
    assert scales_cm == [pytest.approx(0.4), pytest.approx(0.496, abs=0.001), None]


def test_missing_hemisphere_is_named(tmp_path):
    path = write_photo(tmp_path / "a.jpg", position=(12.6, 55.7), gps={1: "", 3: ""})
    photo = parse_photo(path, read_tags(path), 5)
    assert photo.position is None and photo.has_geotag
    assert "GPSLatitudeRef" in photo.pose_error and "GPSLongitudeRef" in photo.pose_error


def test_heic_has_upright_pixels_and_stored_tags(tmp_path):
    bgr, photo = read_image(HEIC_PATH), parse_photo(HEIC_PATH, read_tags(HEIC_PATH))
    assert bgr.shape == (96, 64, 3)
    assert bgr[16, 48].tolist() == pytest.approx([30, 180, 40], abs=8)
    assert (photo.size_wh, photo.quarter_turns) == ((96, 64), 1)
    assert photo.position == pytest.approx((-12.6, -55.7))
    (tmp_path / "cut.heic").write_bytes(HEIC_PATH.read_bytes()[:-60])
    with pytest.raises(StandcountError, match="damaged"):
        read_image(tmp_path / "cut.heic")
