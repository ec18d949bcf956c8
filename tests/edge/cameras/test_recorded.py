import cv2
import numpy as np
import pytest

from standcount.edge.cameras import open_camera
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.errors import StandcountError
from standcount.edge.images import write_image

VALID_TABLE = "image,unix_time\na.png,1700000000.25\nb é.PNG,1700000001.5\n"


@pytest.fixture
def table_path(tmp_path):
    for name, level in (("a.png", 10), ("b é.PNG", 20)):
        write_image(tmp_path / "frames" / name, np.full((6, 8, 3), level, np.uint8))
    return tmp_path / "frames.csv"


def load_frames(table_path, text):
    table_path.write_bytes(text.encode())
    return list(open_camera(str(table_path)).read_frames())


@pytest.mark.parametrize(
    "text",
    [
        VALID_TABLE,
        "\ufeff" + VALID_TABLE.replace("\n", "\r\n"),
        "Flight 3;\n\nUnix Time;IMAGE\n1700000001,5;b é.PNG\n;\n1.700.000.000,25;a.png",
        "image\tunix_time\tnote\nframes\\a.png\t1700000000.25\tx\nb é.PNG\t1700000001.5\n",
        VALID_TABLE + VALID_TABLE,
        VALID_TABLE + "Total,3400000001.75\n",
    ],
)
def test_table_variants_yield_same_frames(table_path, text):
    actual = [(frame.time, frame.load_bgr()[0, 0, 0]) for frame in load_frames(table_path, text)]
    assert actual == [(1700000000.25, 10), (1700000001.5, 20)]
    assert open_camera(str(table_path.parent)).size_wh == (8, 6)


@pytest.mark.parametrize("row_index", [1, 2, 3])
def test_invalid_row_is_logged_and_other_rows_are_read(table_path, caplog, row_index):
    lines = VALID_TABLE.splitlines()
    lines.insert(row_index, "c.png,soon")
    assert len(load_frames(table_path, "\n".join(lines))) == 2
    assert f"line {row_index + 1}: unix_time is 'soon'" in caplog.text


def test_missing_image_fails_only_when_decoded(table_path):
    missing, *remaining = load_frames(table_path, VALID_TABLE + "gone.png,1699999999\n")
    assert [frame.load_bgr().shape for frame in remaining] == [(6, 8, 3)] * 2
    with pytest.raises(StandcountError, match=r"gone\.png"):
        missing.load_bgr()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no line names the columns image, unix_time"),
        ("image,unix_time\n", "lists no frames"),
        ("image,unix_time\na.png,2024-06-01 10:00\n", "line 2: unix_time is"),
        ("image,unix_time\na.png,1.7E+09\nb é.PNG,1.7E+09\n", "may have rounded"),
        ("image,unix_time\ngone.png,5\n", "a directory named frames"),
    ],
)
def test_unusable_table_is_rejected_with_cause(table_path, text, cause):
    with pytest.raises(StandcountError, match=cause):
        load_frames(table_path, text)


def test_video_timestamps_start_at_start_time(tmp_path):
    path = tmp_path / "pass.avi"
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"MJPG"), 10, (64, 48))
    for level in (40, 80, 120, 160):
        writer.write(np.full((48, 64, 3), level, np.uint8))
    writer.release()
    camera = open_camera(str(path), CameraSettings(video_start_time=1000))
    frames = list(camera.read_frames())
    assert (camera.is_live, camera.size_wh, camera.dropped_count) == (False, (64, 48), 0)
    assert [frame.time for frame in frames] == pytest.approx([1000, 1000.1, 1000.2, 1000.3])
    assert [frame.load_bgr().mean() for frame in frames] == pytest.approx([40, 80, 120, 160], abs=4)
    assert frames[2].name == "pass.avi#2"


def test_non_video_file_is_rejected(tmp_path):
    (tmp_path / "pass.mp4").write_bytes(b"not a video")
    with pytest.raises(StandcountError, match="damaged, or not a video"):
        open_camera(str(tmp_path / "pass.mp4"))
