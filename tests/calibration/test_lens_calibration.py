import json
from pathlib import Path

import cv2
import numpy as np
import pytest

from standcount.calibration.board import Board
from standcount.calibration.lens import LensCalibration, calibrate_lens, save_calibration
from standcount.cli import main
from standcount.edge.errors import StandcountError
from standcount.edge.images import write_image
from standcount.edge.lens import Lens

SIZE_WH = (640, 480)
TRUE_LENS = Lens(SIZE_WH, [[560, 0, 326], [0, 560, 235], [0, 0, 1]], [-0.15, 0.04, 0, 0, 0])
SQUARE_PX = 60


def draw_chessboard(columns=10, rows=7):
    squares = np.indices((rows, columns)).sum(0) % 2 * 255
    return np.kron(squares, np.ones((SQUARE_PX, SQUARE_PX))).astype(np.uint8)


def draw_charuco(legacy):
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_100)
    board = cv2.aruco.CharucoBoard((8, 6), 1.0, 0.75, dictionary)
    board.setLegacyPattern(legacy)
    return board.generateImage((8 * SQUARE_PX, 6 * SQUARE_PX))


def render_views(directory, pattern, tilt=0.45, count=8):
    """Write `count` views of `pattern` with OpenCV's lens model, not the product's."""
    rng = np.random.default_rng(1)
    pixels = np.indices(SIZE_WH[::-1])[::-1].reshape(2, -1).T[:, None].astype(np.float32)
    rays = cv2.undistortPoints(pixels, TRUE_LENS.matrix, TRUE_LENS.distortion).reshape(-1, 2)
    rays = np.column_stack([rays, np.ones(len(rays))])
    blurred = cv2.GaussianBlur(cv2.copyMakeBorder(pattern, *[40] * 4, 0, value=255), (0, 0), 0.9)
    for index in range(count):
        azimuth = 2 * np.pi * index / count
        tilt_vector = tilt * np.array([np.cos(azimuth * 3), np.sin(azimuth * 3), 0])
        rotation = cv2.Rodrigues(tilt_vector + np.array([0, 0, rng.uniform(-0.15, 0.15)]))[0]
        centre = (
            np.array([0.17 * np.cos(azimuth), 0.13 * np.sin(azimuth), 1]) * 1.55 * len(pattern[0])
        )
        board_points = rays @ np.linalg.inv(np.column_stack([rotation[:, :2], centre])).T
        pixel_map = board_points[:, :2] / board_points[:, 2:] + np.divide(blurred.shape[::-1], 2)
        pixel_map = pixel_map.reshape(*SIZE_WH[::-1], 2).astype(np.float32)
        image = cv2.remap(blurred, pixel_map, None, cv2.INTER_LINEAR, borderValue=140)
        write_image(directory / f"{index}.png", image)
    return directory


@pytest.fixture(scope="module")
def image_directory(tmp_path_factory):
    directory = render_views(tmp_path_factory.mktemp("board"), draw_chessboard())
    write_image(directory / "floor.png", np.full((480, 640), 90, np.uint8))
    (directory / "broken.jpg").write_bytes(b"not an image")
    return directory


def assert_is_true_lens(lens):
    assert lens.focal_px == pytest.approx(560, rel=0.01)
    assert lens.matrix[:2, 2] == pytest.approx([326, 235], abs=4)
    edge = np.array([[100.0, 80.0]])
    assert np.ptp(
        lens.unproject_pixels(np.vstack([edge, SIZE_WH - edge])), axis=0
    ) == pytest.approx(
        np.ptp(TRUE_LENS.unproject_pixels(np.vstack([edge, SIZE_WH - edge])), axis=0), rel=0.01
    )


def test_chessboard_of_unknown_size_gives_opencv_yaml(image_directory, tmp_path, capsys):
    output_path = tmp_path / "camera.yaml"
    assert (
        main(["calibrate", "lens", str(image_directory), "--out", str(output_path), "--json"]) == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert_is_true_lens(Lens.load(output_path))
    assert result["reprojection_error_px"] < 0.2
    assert len(result["views"]) == 8
    assert result["left_out"][str(image_directory / "floor.png")] == "no board was found"
    assert sorted(Path(name).name for name in result["left_out"]) == ["broken.jpg", "floor.png"]
    assert 0 < result["focal_doubt"] < 0.02
    storage = cv2.FileStorage(str(output_path), cv2.FILE_STORAGE_READ)
    assert storage.getNode("avg_reprojection_error").real() == result["reprojection_error_px"]


@pytest.mark.parametrize(("legacy", "squares"), [(False, (8, 6)), (True, (6, 8))])
def test_charuco_board_needs_only_square_count(tmp_path, legacy, squares):
    if not hasattr(getattr(cv2, "aruco", None), "CharucoParameters"):  # as on JetPack 5
        with pytest.raises(StandcountError, match="cannot find ChArUco"):
            calibrate_lens(
                [render_views(tmp_path, draw_chessboard())], Board(charuco_squares=squares)
            )
        return
    directory = render_views(tmp_path, draw_charuco(legacy))
    assert_is_true_lens(calibrate_lens([directory], Board(charuco_squares=squares)).lens)


def test_untilted_views_are_rejected(tmp_path):
    directory = render_views(tmp_path, draw_chessboard(), tilt=0.0, count=5)
    with pytest.raises(StandcountError, match="not tilted enough"):
        calibrate_lens([directory], Board((9, 6)))


def make_calibration(error_px):
    return LensCalibration(TRUE_LENS, error_px, 0.001, 0.9, {}, {})


def test_save_calibration_keeps_every_earlier_calibration(tmp_path):
    path, contents = tmp_path / "camera.yaml", []
    for error_px in (0.1, 0.2, 0.3):
        save_calibration(make_calibration(error_px), path)
        contents.append(path.read_bytes())
    names = ["camera-1.yaml", "camera-2.yaml", "camera.yaml"]
    assert len(set(contents)) == 3
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == dict(
        zip(names, contents)
    )


@pytest.mark.parametrize("is_lens_file", [False, True])
def test_save_calibration_does_not_replace_foreign_file(tmp_path, is_lens_file):
    path = tmp_path / "camera.yaml"
    path.write_text("serial: 42\n")
    if is_lens_file:
        TRUE_LENS.save(path)
    content = path.read_bytes()
    with pytest.raises(StandcountError, match="does not overwrite"):
        save_calibration(make_calibration(0.1), path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], content)


def test_too_few_images_write_no_file(image_directory, tmp_path, capsys):
    output_path = tmp_path / "camera.yaml"
    paths = [str(image_directory / name) for name in ("0.png", "1.png", "floor.png")]
    assert main(["calibrate", "lens", *paths, "--board", "9x6", "--out", str(output_path)]) == 1
    assert "only 2 of 3 images" in capsys.readouterr().err
    assert not output_path.exists()
