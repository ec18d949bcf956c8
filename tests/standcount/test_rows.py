import json
import subprocess
import sys
from types import SimpleNamespace

import cv2
import pytest

from standcount.cli import main
from standcount.edge.frame import Frame
from standcount.edge.images import write_image
from standcount.edge.rows.overlay import open_overlay_video
from tests.support.row_scenes import RowScene, render_rowless_image


def render_image(offset_cm):
    return RowScene(size_wh=(640, 360), offset_cm=offset_cm).render()[0]


def write_video(path, images):
    with open_overlay_video(path, 10, (640, 360)) as write_frame:
        for bgr in images:
            write_frame(bgr)


def run_rows(capsys, *arguments):
    code = main(["rows", *map(str, arguments), "--json"])
    output = capsys.readouterr()
    return code, [json.loads(line) for line in output.out.splitlines()], output.err


def test_directory_images_are_independent_and_corrupt_image_is_reported(tmp_path, capsys):
    for name, bgr in (
        ("a", render_image(-15)),
        ("c", render_image(15)),
        ("d", render_rowless_image("lawn")),
    ):
        write_image(tmp_path / f"{name}.png", bgr)
    (tmp_path / "b.jpg").write_bytes(b"not an image")
    code, results, errors = run_rows(
        capsys, tmp_path, "--row-spacing", 65, "--overlay", tmp_path / "o"
    )
    assert code == 1
    assert "b.jpg" in errors
    assert [each["image"] for each in results] == ["a.png", "b.jpg", "c.png", "d.png"]
    expected = [pytest.approx(-15, abs=2), None, pytest.approx(15, abs=2), None]
    assert [each["offset_cm"] for each in results] == expected
    assert (results[3]["rows"], results[3]["line"], results[3]["heading_deg"]) == ([], None, None)
    assert len(list((tmp_path / "o").iterdir())) == 3


def test_video_gives_result_and_overlay_for_each_frame(tmp_path, capsys):
    write_video(
        tmp_path / "drive.mp4", [render_image(8)] * 3 + [render_rowless_image("covered_lens")]
    )
    (tmp_path / "c.toml").write_text("[guidance]\nheight_m = 3\npitch_deg = 45\nfov_deg = 70\n")
    flags = "--config", tmp_path / "c.toml", "--height", 1.4, "--overlay", tmp_path
    code, results, _ = run_rows(capsys, tmp_path / "drive.mp4", *flags)
    assert code == 0
    assert [each["offset_cm"] for each in results] == [pytest.approx(8, abs=2)] * 3 + [None]
    assert cv2.VideoCapture(str(tmp_path / "drive.rows.mp4")).get(cv2.CAP_PROP_FRAME_COUNT) == 4


def test_camera_timeout_gives_no_line(capsys, monkeypatch):
    frames = [Frame("1", 0.0, lambda: render_image(8)), None]
    camera = SimpleNamespace(read_frames=lambda: frames, close=frames.clear)
    monkeypatch.setattr("standcount.edge.cameras.open_camera", lambda *_: camera)
    code, results, _ = run_rows(capsys, "aravis:", "--points", "vegetation")
    assert (code, frames) == (0, [])
    assert [each["line"] is None for each in results] == [False, True]


@pytest.mark.parametrize("name", [".", "missing.jpg", "missing.mp4"])
def test_source_without_images_is_named_in_error(tmp_path, capsys, name):
    code, results, errors = run_rows(capsys, tmp_path / name, "--points", "vegetation")
    assert (code, results) == (1, [])
    assert str(tmp_path) in errors


@pytest.fixture(params=[("a.png", "a.png.rows.jpg"), ("a.mp4", "a.rows.mp4")])
def overlay_case(request, tmp_path):
    """Return the command's arguments and the path of the overlay that it writes."""
    write_image(tmp_path / "a.png", render_image(8))
    write_video(tmp_path / "a.mp4", [render_image(8)] * 2)
    source, overlay = request.param
    arguments = [tmp_path / source, "--points", "vegetation", "--overlay", tmp_path / "out"]
    return arguments, tmp_path / "out" / overlay


def test_overlay_replaces_own_output_but_not_foreign_file(overlay_case, capsys):
    arguments, overlay = overlay_case
    assert [run_rows(capsys, *arguments)[0] for _ in range(2)] == [0, 0]
    assert cv2.VideoCapture(str(overlay)).read()[1].shape == (360, 640, 3)
    overlay.write_bytes(b"user data")
    code, _, errors = run_rows(capsys, *arguments)
    assert (code, overlay.read_bytes()) == (1, b"user data")
    assert overlay.name in errors


def test_overlay_write_failure_exits_with_error(overlay_case):
    pytest.importorskip("resource")
    arguments, overlay = overlay_case
    script = (
        "import resource, sys; from standcount.cli import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)); sys.exit(main(sys.argv[1:]))"
    )
    command = [sys.executable, "-B", "-c", script, "rows", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 1
    assert "free space" in process.stderr
    assert not list(overlay.parent.iterdir())


def test_interrupted_video_keeps_written_frames(tmp_path):
    path = tmp_path / "camera.rows.mp4"
    with pytest.raises(KeyboardInterrupt), open_overlay_video(path, 10, (640, 360)) as write_frame:
        write_frame(render_image(8))
        raise KeyboardInterrupt
    assert cv2.VideoCapture(str(path)).get(cv2.CAP_PROP_FRAME_COUNT) == 1
