import pickle

import cv2
import numpy as np
import pytest

from standcount.edge.errors import StandcountError
from standcount.edge.lens import MAX_FILE_BYTES, Lens

MATRIX = np.array([[1300.0, 0, 810], [0, 1310, 618], [0, 0, 1]])
LENS = Lens((1640, 1232), MATRIX, np.array([-0.12, 0.05, 0.002, -0.001, 0.01]))
ROS_YAML = """image_width: 1640
image_height: 1232
camera_name: down
camera_matrix:
  rows: 3
  cols: 3
  data: [1300, 0, 810, 0, 1310, 618, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [-0.12, 0.05, 0.002, -0.001, 0.01]
"""


@pytest.mark.parametrize("term_count", [5, 8, 12])
def test_rays_match_opencv_projection(term_count):
    rng = np.random.default_rng(term_count)
    distortion = rng.normal(0, 1, 12) * [0.05, 0.02, 0.002, 0.002, *[0.005] * 4, *[0.001] * 4]
    lens = Lens(LENS.size_wh, MATRIX, distortion[:term_count])
    rays = rng.uniform(-1, 1, (50, 2)) * (0.6, 0.45)
    points = np.column_stack([rays, np.ones(50)])
    pixels = cv2.projectPoints(points, np.zeros(3), np.zeros(3), MATRIX, lens.distortion)[0][:, 0]
    np.testing.assert_allclose(lens.project_rays(rays), pixels + 0.5, atol=0.01)
    np.testing.assert_allclose(lens.unproject_pixels(pixels + 0.5), rays, atol=2e-5)


def test_non_monotonic_distortion_gives_bounded_outline():
    lens = Lens(LENS.size_wh, MATRIX, np.array([0.17, -0.22, 0, 0, -0.61]))
    assert 0.75 < lens.half_diagonal < 1.0


def test_resize_keeps_field_of_view_and_rejects_crop():
    np.testing.assert_allclose(LENS.resize_to((820, 616)).outline, LENS.outline, atol=1e-9)
    with pytest.raises(StandcountError, match="1640 x 1232"):
        LENS.resize_to((1640, 922))


def test_lens_round_trips_through_file_dict_and_pickle(tmp_path):
    LENS.save(tmp_path / "lens.yaml")
    assert Lens.load(tmp_path / "lens.yaml") == LENS
    assert Lens.from_dict(LENS.to_dict()) == pickle.loads(pickle.dumps(LENS)) == LENS


@pytest.mark.parametrize(
    "text", [ROS_YAML, "\ufeff\n" + ROS_YAML.replace("\n", "\r\n")], ids=["ROS", "Notepad"]
)
def test_load_reads_ros_and_notepad_files(tmp_path, text):
    (tmp_path / "lens.yaml").write_bytes(text.encode())
    assert Lens.load(tmp_path / "lens.yaml") == LENS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "lens.yaml"),
        (ROS_YAML.replace("image_width", "width"), "image_width"),
        (ROS_YAML.replace("1310, ", ""), "camera_matrix"),
        (ROS_YAML.replace("1300", "-1300"), "above zero"),
        (ROS_YAML.replace("plumb_bob", "equidistant"), "fisheye"),
        (ROS_YAML + " " * MAX_FILE_BYTES, "limit"),
        *[("a: " + token * 200_000, "not an OpenCV") for token in ("[", "- ", "a:")],
    ],
    ids=range(9),
)
def test_load_reports_cause_of_invalid_file(tmp_path, text, cause):
    (tmp_path / "lens.yaml").write_text(text)
    with pytest.raises(StandcountError, match=cause):
        Lens.load(tmp_path / "lens.yaml")


def test_load_reads_or_rejects_corrupt_file(tmp_path):
    rng, path, rejected_count = np.random.default_rng(0), tmp_path / "lens.yaml", 0
    for _ in range(200):
        data = np.frombuffer(ROS_YAML.encode(), np.uint8).copy()
        data[rng.integers(len(data), size=2)] = rng.choice(list(b"[]{}:,-\n e9\0\xff"), 2)
        path.write_bytes(data.tobytes())
        try:
            assert Lens.load(path).focal_px > 0
        except StandcountError:
            rejected_count += 1
    assert 50 < rejected_count < 200
