"""Reconnection and exposure control, against a fake driver with injected faults."""

import itertools
import queue
import threading
import time
from contextlib import closing

import numpy as np
import pytest

from standcount.edge.cameras import live
from standcount.edge.cameras.device import ArrivalClock, LossCounter, RawFrame
from standcount.edge.cameras.live import LiveCamera
from standcount.edge.cameras.pixels import FORMATS
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.errors import StandcountError

TIMEOUT_S = 30


class FakeDevice:
    """A driver whose pixel level is `luminance` times the exposure, plus noise."""

    description = "fake camera"

    def __init__(self):
        self.fault, self.luminance, self.side_px = None, 0.22, 80
        self.connection_count = 0
        self.released = threading.Event()
        self._rng = np.random.default_rng(0)

    def connect(self):
        if self.fault == "unplugged":
            raise OSError("no such device")
        self.connection_count += 1
        return self

    def grab_frame(self, timeout_s):
        time.sleep(0.002)
        if self.fault == "unplugged":
            raise OSError("no such device")
        if self.fault == "blocked":
            self.released.wait(TIMEOUT_S)
        if self.fault == "silent":
            return None
        if self.fault != "frozen":
            level = self.luminance * self.exposure.time_us * 10 ** (self.exposure.gain_db / 20)
            noise = self._rng.normal(level, 2, (self.side_px, self.side_px, 1))
            self._raw = noise.clip(0, 255).astype(np.uint8)
        return RawFrame(self._raw, FORMATS["Mono8"], time.monotonic(), is_developed=True)

    def set_exposure(self, requested):
        self.exposure = requested
        return requested

    def close(self):
        pass


@pytest.fixture
def device(monkeypatch):
    monkeypatch.setattr(live, "_RETRY_S", 0.01)
    device = FakeDevice()
    yield device
    device.released.set()


def open_live_camera(device, **settings):
    return closing(LiveCamera("fake", device.connect, CameraSettings(stall_s=0.25, **settings)))


def read_until(camera, predicate):
    deadline, frames = time.monotonic() + TIMEOUT_S, []
    for frame in camera.read_frames():
        frames += [frame] if frame else []
        if predicate(frame):
            return frames
        assert time.monotonic() < deadline


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("unplugged", "no such device"),
        ("silent", "no frames arrive"),
        ("frozen", "frozen"),
        ("blocked", "driver is blocked"),
    ],
)
def test_fault_is_logged_and_camera_recovers(device, caplog, fault, cause):
    with open_live_camera(device) as camera:
        device.fault = fault
        frames = read_until(camera, lambda _: cause in caplog.text)
        device.fault, restored_at = None, time.monotonic()
        frames += read_until(
            camera, lambda frame: frame and frame.time > restored_at and device.connection_count > 1
        )
    assert len({frame.load_bgr().tobytes() for frame in frames}) == len(frames)
    assert len({frame.name for frame in frames}) == len(frames)
    assert (np.diff([frame.time for frame in frames]) > 0).all()


def test_repeatedly_blocked_driver_raises_error(device, monkeypatch):
    monkeypatch.setattr(live, "_MAX_BLOCKED_THREADS", 2)
    with open_live_camera(device) as camera, pytest.raises(
        StandcountError, match="blocks repeatedly"
    ):
        device.fault = "blocked"
        read_until(camera, lambda _: False)


def test_missing_camera_raises_error_immediately(device):
    device.fault = "unplugged"
    with pytest.raises(StandcountError, match=r"fake: no such device\. Check its cable"):
        open_live_camera(device)


def test_frames_of_changed_size_are_rejected(device, caplog):
    with open_live_camera(device) as camera:
        device.side_px = 64
        frames = read_until(camera, lambda _: "size changed" in caplog.text)
    assert {frame.load_bgr().shape for frame in frames} == {(80, 80, 3)}


def test_saturated_image_is_not_reported_as_frozen(device):
    device.luminance = 20
    with open_live_camera(device) as camera:
        frames = read_until(camera, lambda frame: frame and 95 < frame.load_bgr().mean() < 125)
    frame_ids = [int(frame.name) for frame in frames]
    assert frame_ids[-1] > 9  # saturated frames are yielded, so that they can be flagged


def test_speed_caps_exposure_and_gain_compensates(device):
    device.luminance = 0.1
    with open_live_camera(device) as camera:
        read_until(camera, lambda frame: frame and frame.exposure_s > 900e-6)
        camera.limit_exposure(speed_m_s=10, gsd_cm=0.4)
        read_until(
            camera,
            lambda frame: frame and frame.exposure_s <= 400e-6 and frame.load_bgr().mean() > 95,
        )
        assert camera.exposure.gain_db > 6


def test_every_frame_is_yielded_or_counted_as_dropped(device):
    raw_frames = queue.SimpleQueue()
    grab_calls = threading.Semaphore(0)

    def grab(timeout_s):
        grab_calls.release()
        return raw_frames.get()

    def send_frame(value, lost_count=0):
        raw = np.full((8, 8, 1), value, np.uint8)
        raw_frames.put(RawFrame(raw, FORMATS["Mono8"], time.monotonic(), lost_count, True))

    device.grab_frame = grab
    send_frame(1)
    with closing(LiveCamera("fake", device.connect, CameraSettings(stall_s=TIMEOUT_S))) as camera:
        frames = camera.read_frames()
        next(frames)
        for value in range(2, 9):
            send_frame(value, lost_count=value == 4)
        assert all(grab_calls.acquire(timeout=TIMEOUT_S) for _ in range(9))
        assert [frame.load_bgr()[0, 0, 0] for frame in itertools.islice(frames, 3)] == [6, 7, 8]
        assert camera.dropped_count == 4 + 1
        raw_frames.put(None)
    assert not any(frames)


def test_frame_id_wrap_or_restart_counts_no_loss():
    counter = LossCounter()
    frame_ids = (65530, 65531, 65534, 65535, 1, 2, 0, 1)
    assert [counter.count_lost(frame_id) for frame_id in frame_ids] == [0, 0, 2, 0, 0, 0, 0, 0]


@pytest.mark.parametrize("age_s", [-3e8, 3e8, float("nan")])
def test_wall_clock_step_does_not_shift_arrival_time(age_s):
    clock = ArrivalClock()
    clock.get_arrival_time(0.04)
    before, timestamp, after = time.monotonic(), clock.get_arrival_time(age_s), time.monotonic()
    assert before - 0.04 <= timestamp <= after - 0.04
