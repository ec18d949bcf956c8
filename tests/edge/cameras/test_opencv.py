"""V4L2 and GStreamer, with OpenCV's capture replaced: CI has neither a device nor GStreamer."""

import time
from contextlib import closing
from unittest import mock

import cv2
import numpy as np
import pytest

from standcount.edge.cameras import open_camera
from standcount.edge.cameras.exposure import Exposure
from standcount.edge.cameras.opencv import PipelineDevice, V4L2Device
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.errors import StandcountError

IMAGE = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
APERTURE_PRIORITY = 3


@pytest.fixture
def capture(monkeypatch):
    fake = mock.Mock(spec=cv2.VideoCapture)
    fake.values = {cv2.CAP_PROP_AUTO_EXPOSURE: APERTURE_PRIORITY, cv2.CAP_PROP_POS_MSEC: 0}
    unopened = cv2.VideoCapture()

    def set_property(key, value):
        unopened.set(key, value)  # the real binding checks the argument types
        fake.values[key] = value
        return True

    fake.set.side_effect = set_property
    fake.get.side_effect = fake.values.get
    fake.retrieve.return_value = True, IMAGE
    monkeypatch.setattr(cv2, "VideoCapture", mock.Mock(return_value=fake))
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda backend: True)
    return fake


@pytest.fixture
def device_path(tmp_path):
    (tmp_path / "video0").touch()
    return str(tmp_path / "video0")


def test_v4l2_sets_manual_exposure_and_restores_original_mode(capture, device_path):
    with closing(V4L2Device(device_path, CameraSettings(size=(64, 48)))) as camera:
        assert camera.set_exposure(Exposure(790, 6)) == (
            700,
            0,
        )  # rounded down, to stay under the cap
        assert capture.values[cv2.CAP_PROP_AUTO_EXPOSURE] == 1
    assert capture.values[cv2.CAP_PROP_AUTO_EXPOSURE] == APERTURE_PRIORITY
    capture.release.assert_called_once()


@pytest.mark.parametrize(("mode", "expected"), [("soil", None), ("once", 0), ("auto", 1)])
def test_v4l2_opens_with_each_white_balance(capture, device_path, mode, expected):
    V4L2Device(device_path, CameraSettings(white_balance=mode)).close()
    assert capture.values.get(cv2.CAP_PROP_AUTO_WB) == expected


def test_v4l2_frame_has_driver_timestamp_and_region(capture, device_path):
    camera = V4L2Device(device_path, CameraSettings(region=(8, 4, 32, 16)))
    captured_at = time.monotonic() - 0.01
    capture.get.side_effect = lambda key: 1000 * (time.monotonic() - 0.5)
    raw_frame = camera.grab_frame(1)
    assert captured_at - 0.5 < raw_frame.time < time.monotonic() - 0.25
    assert np.array_equal(raw_frame.raw, IMAGE[4:20, 8:40])
    capture.grab.return_value = False
    with pytest.raises(OSError, match="stopped sending"):
        camera.grab_frame(1)


def test_pipeline_gets_sink_that_drops_old_frames(capture):
    with closing(open_camera("nvarguscamerasrc ! nvvidconv")) as camera:
        assert np.array_equal(next(camera.read_frames()).load_bgr(), IMAGE)
    pipeline, backend = cv2.VideoCapture.call_args[0]
    assert pipeline.startswith("nvarguscamerasrc ! nvvidconv ! videoconvert")
    assert ("appsink drop=true" in pipeline, backend) == (True, cv2.CAP_GSTREAMER)


def test_region_outside_image_is_rejected(capture):
    with pytest.raises(StandcountError, match="does not fit in 64 x 48"):
        PipelineDevice("a ! b", CameraSettings(region=(40, 0, 32, 16))).grab_frame(1)


def test_opencv_without_gstreamer_is_named_in_error(monkeypatch):
    monkeypatch.setattr(cv2.videoio_registry, "hasBackend", lambda backend: False)
    with pytest.raises(StandcountError, match="built without GStreamer"):
        open_camera("videotestsrc ! videoconvert")


@pytest.mark.parametrize(
    ("source", "cause"), [("/dev/video987", "no such device"), ("hikrobot", "neither a file")]
)
def test_missing_source_is_named_in_error(source, cause):
    with pytest.raises(StandcountError, match=f"{source}: .*{cause}"):
        open_camera(source)
