"""Tests against the in-process fake camera of the real Aravis library."""

import itertools
import time
from contextlib import closing
from unittest import mock

import numpy as np
import pytest

from standcount.edge.cameras import aravis as driver
from standcount.edge.cameras import open_camera
from standcount.edge.cameras.aravis import AravisDevice, load_aravis
from standcount.edge.cameras.exposure import Exposure
from standcount.edge.cameras.pixels import FORMATS, convert_to_bgr
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.errors import StandcountError

pytest.importorskip("gi")

SMALL_SETTINGS = {"region": (0, 0, 256, 64), "frame_rate": 100}


@pytest.fixture(autouse=True)
def aravis():
    library = load_aravis()
    for interface in ("GigEVision", "USB3Vision"):  # discovery would broadcast
        library.disable_interface(interface)
    return library


def open_device(**settings):
    return closing(AravisDevice("Fake_1", CameraSettings(**{**SMALL_SETTINGS, **settings})))


def grab_frames(camera):
    return filter(None, (camera.grab_frame(1) for _ in range(60)))


def test_open_camera_yields_full_size_frames_on_monotonic_clock():
    start = time.monotonic()
    settings = CameraSettings(region=(0, 0, 3072, 2048), frame_rate=2, stall_s=10)
    with closing(open_camera("aravis:Fake_1", settings)) as camera:
        frame = next(filter(None, camera.read_frames()))
    assert (camera.is_live, camera.size_wh) == (True, (3072, 2048))
    assert camera.description == "Aravis Fake BayerRG8"
    assert start - 0.01 < frame.time < time.monotonic()
    assert frame.load_bgr().shape == (2048, 3072, 3)  # the pixels outlive the camera
    assert frame.load_bgr().any()


# The fake renders BayerRG8 and BayerBG8 with red and blue exchanged, unlike GenICam's definition.
@pytest.mark.parametrize("mosaic", ["BayerGR8", "BayerGB8"])
def test_debayered_colours_match_camera_rgb(aravis, mosaic):
    def measure_colour(name):
        with open_device(pixel_format=name) as camera:
            camera.set_exposure(Exposure(5000, 0))  # the test ramp then ends before red
            raw_frame = next(itertools.islice(grab_frames(camera), 6, None))
        return convert_to_bgr(raw_frame.raw, raw_frame.pixel_format).mean((0, 1))

    assert FORMATS[mosaic].code == getattr(aravis, f"PIXEL_FORMAT_BAYER_{mosaic[5:7]}_8")
    blue, _, red = expected = measure_colour("RGB8")
    assert blue > red + 50
    assert measure_colour(mosaic) == pytest.approx(expected, abs=3)


def test_referenced_frame_is_not_overwritten():
    with open_device() as camera:
        stream = grab_frames(camera)
        retained = next(stream).raw
        copy = retained.copy()
        assert sum(1 for _ in itertools.islice(stream, 20)) == 20
        assert np.array_equal(retained, copy)
        assert len(camera._memory) <= 8  # the other buffers are reused


def test_settings_are_applied_to_camera():
    with open_device(
        region=(32, 16, 128, 96), frame_rate=20, features=("TestBoolean=true",)
    ) as camera:
        names = ("OffsetX", "OffsetY", "AcquisitionFrameRate", "TestBoolean")
        assert [camera.get_feature(name) for name in names] == [32, 16, 20, True]
        assert next(grab_frames(camera)).raw.shape == (96, 128, 1)
        assert camera.set_exposure(Exposure(400, 3)) == (400, 3)
        assert camera.set_exposure(Exposure(0.1, 99)) == (10, 10)  # clamped to the camera's range


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"pixel_format": "BayerRG12"}, "camera.pixel_format.*Choose from: BayerRG8"),
        ({"features": ("Colour=red",)}, "camera.features: this camera has no Colour"),
        ({"features": ("Width=wide",)}, "camera.features: the camera refused Width=wide"),
        ({"white_balance": "auto"}, "camera.white_balance: this camera has no BalanceWhiteAuto"),
    ],
)
def test_unsupported_setting_is_named_in_error(settings, message):
    with pytest.raises(StandcountError, match=message):
        open_camera("aravis:Fake_1", CameraSettings(**settings))


def test_missing_camera_error_has_remedy():
    with pytest.raises(StandcountError, match=r"aravis:Fake_9: .*not found.*USB 3 port"):
        open_camera("aravis:Fake_9")


def test_stopped_stream_is_reopened(monkeypatch):
    devices, start = [], AravisDevice._start_stream
    monkeypatch.setattr(AravisDevice, "_start_stream", lambda *a: (start(*a), devices.append(a[0])))
    with closing(open_camera("aravis:Fake_1", CameraSettings(**SMALL_SETTINGS))) as camera:
        devices[0]._stream.stop_thread(True)
        frames = itertools.islice(camera.read_frames(), 200)
        assert any(frame and len(devices) > 1 for frame in frames)


@pytest.mark.parametrize(("micro_version", "is_async"), [(20, False), (27, False), (28, True)])
def test_asynchronous_usb_requires_fixed_release(aravis, monkeypatch, micro_version, is_async):
    set_usb_mode = mock.Mock()
    assert driver.read_aravis_version() >= (0, 8, 20)
    monkeypatch.setattr(driver, "read_aravis_version", lambda: (0, 8, micro_version))
    monkeypatch.setattr(aravis.Camera, "is_uv_device", lambda _: True)
    monkeypatch.setattr(aravis.Camera, "uv_set_usb_mode", set_usb_mode)
    with open_device():
        assert set_usb_mode.called == is_async
