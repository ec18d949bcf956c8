"""Tests against the GenICam committee's simulated producer."""

import itertools
import shutil
import time
from contextlib import closing
from pathlib import Path

import pytest

from standcount.edge.cameras import gentl, open_camera
from standcount.edge.cameras.pixels import convert_to_bgr
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.errors import StandcountError

PRODUCER = Path(pytest.importorskip("genicam").__file__).with_name("viky.cti")


@pytest.fixture(autouse=True)
def hide_installed_producers(monkeypatch):
    monkeypatch.delenv("GENICAM_GENTL64_PATH", raising=False)
    monkeypatch.setattr(gentl, "_MVS_DIRECTORIES", ())


@pytest.mark.parametrize("pixel_format", [None, "mono8"])
def test_device_yields_frames_of_region(pixel_format):
    start = time.monotonic()
    settings = CameraSettings(region=(0, 0, 320, 240), pixel_format=pixel_format, stall_s=10)
    with closing(gentl.GenTLDevice(str(PRODUCER), settings)) as camera:
        first, second = itertools.islice(filter(None, (camera.grab_frame(1) for _ in range(60))), 2)
    assert first.pixel_format.name == ("Mono8" if pixel_format else "RGBa8")
    assert first.raw.shape == (240, 320, first.pixel_format.channels)
    assert first.raw.std() > 0
    assert start < first.time < second.time < time.monotonic()


def test_producer_is_found_through_environment_variable(monkeypatch):
    monkeypatch.setenv("GENICAM_GENTL64_PATH", str(PRODUCER.parent))
    with closing(gentl.GenTLDevice("", CameraSettings())) as camera:
        assert camera.get_feature("Width") == 800


@pytest.mark.parametrize(("serial", "channel"), [("0", 2), ("2", 0)])
def test_colour_channels_are_in_bgr_order(serial, channel):
    with closing(gentl.GenTLDevice(f"{PRODUCER}#{serial}", CameraSettings())) as camera:
        raw_frame = next(filter(None, (camera.grab_frame(1) for _ in range(60))))
    assert convert_to_bgr(raw_frame.raw, raw_frame.pixel_format).mean((0, 1)).argmax() == channel


def test_stopped_stream_is_reopened(monkeypatch):
    devices, open_device = [], gentl.GenTLDevice._open_camera
    monkeypatch.setattr(
        gentl.GenTLDevice, "_open_camera", lambda *a: devices.append(a[0]) or open_device(*a)
    )
    with closing(open_camera(f"gentl:{PRODUCER}")) as camera:
        devices[0]._nodes.AcquisitionStop.execute()
        frames = itertools.islice(camera.read_frames(), 200)
        assert any(frame and len(devices) > 1 for frame in frames)
    camera._workers[-1].join()  # a process can load the producer only once at a time


def test_missing_producer_or_camera_is_named_in_error(tmp_path):
    with pytest.raises(StandcountError, match="there is no GenTL producer"):
        open_camera("gentl:")
    with pytest.raises(StandcountError, match="finds no such camera"):
        open_camera(f"gentl:{PRODUCER}#00000")
    shutil.copy(__file__, tmp_path / "text.cti")
    with pytest.raises(StandcountError, match=r"text\.cti"):
        open_camera(f"gentl:{tmp_path / 'text.cti'}")


def test_undecodable_producer_text_is_named_in_error(monkeypatch):
    monkeypatch.setattr("harvesters.core.Harvester.create", lambda *_: b"\xff".decode())
    with pytest.raises(StandcountError, match=r"Python 3\.11.*Use aravis:"):
        gentl.GenTLDevice(str(PRODUCER), CameraSettings())
