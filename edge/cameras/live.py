"""A live camera that recovers from disconnection, frozen images and a blocked driver."""

from __future__ import annotations

import itertools
import logging
import threading
import time
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Callable, Iterator

import numpy as np

from standcount.edge.cameras.development import Developer
from standcount.edge.cameras.device import Device, RawFrame
from standcount.edge.cameras.exposure import Exposure, ExposureControl
from standcount.edge.cameras.pixels import convert_to_bgr
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.errors import StandcountError
from standcount.edge.frame import Frame

log = logging.getLogger(__name__)

_QUEUE_FRAMES = 3
_POLL_S = 0.1
_RETRY_S = 0.2
_CONNECT_TIMEOUT_S = 15.0
_MAX_BLOCKED_THREADS = 3
_SAMPLE_STEP_PX = 37  # odd, so that the sample includes every colour of a Bayer mosaic
_SETTLING_FRAMES = 3  # a new exposure takes effect after the frames already in transit


@dataclass
class LiveFrame(Frame):
    raw_frame: RawFrame | None = None


class LiveCamera:
    """A worker thread calls the driver; the reader replaces that thread if it blocks."""

    is_live = True

    def __init__(self, name: str, connect: Callable[[], Device], settings: CameraSettings) -> None:
        self.size_wh = (0, 0)
        self.dropped_count = 0
        self.description = self._name = name
        self.exposure: Exposure | None = None  # None where the camera chooses its own
        self.developer: Developer | None = None  # created from the first frame
        self._connect, self._settings = connect, settings
        self._control = ExposureControl(settings)
        self._stall_s = max(settings.stall_s, 2.5 / (settings.frame_rate or 10))
        self._queue: deque[Frame] = deque(maxlen=_QUEUE_FRAMES)
        self._condition = threading.Condition()
        self._closed = threading.Event()
        self._frame_ids = itertools.count(1)
        self._is_reading = False
        self._last_time = 0.0
        self._last_raw = np.empty((0, 0), np.uint8)
        self._last_error: StandcountError | None = None
        self._workers: list[threading.Thread] = []
        self._start_worker()
        with self._condition:
            self._condition.wait_for(lambda: self._queue or self._last_error, _CONNECT_TIMEOUT_S)
        if not self._queue:
            self.close()
            raise self._last_error or self._build_error("the camera does not respond")

    def read_frames(self) -> Iterator[Frame | None]:
        self._is_reading = True
        while not self._closed.is_set():
            with self._condition:
                self._condition.wait_for(lambda: self._queue or self._closed.is_set(), 0.25)
                frame = self._queue.popleft() if self._queue else None
            if frame is None and time.monotonic() > self._deadline and not self._closed.is_set():
                self._report_error(self._build_error("the driver is blocked"))
                self._start_worker()
            yield frame

    def limit_exposure(self, speed_m_s: float, gsd_cm: float) -> None:
        self._control.update_cap(speed_m_s, gsd_cm)

    def close(self) -> None:
        self._closed.set()
        with self._condition:
            self._condition.notify_all()
        self._workers[-1].join(0.75)

    def _start_worker(self) -> None:
        blocked = [worker for worker in self._workers if worker.is_alive()]
        if len(blocked) >= _MAX_BLOCKED_THREADS:  # only a new process can free the driver now
            raise self._build_error("the driver blocks repeatedly")
        self._deadline = time.monotonic() + _CONNECT_TIMEOUT_S
        worker = threading.Thread(target=self._run_worker, name="camera", daemon=True)
        self._workers = [*blocked, worker]
        worker.start()

    def _renew_lease(self, timeout_s: float) -> bool:
        """Extend the deadline by `timeout_s`; return False if this worker must exit."""
        if self._closed.is_set() or threading.current_thread() is not self._workers[-1]:
            return False
        self._deadline = time.monotonic() + timeout_s
        with self._condition:  # before Python 3.11, waits time out by the wall clock, which steps
            self._condition.notify_all()
        return True

    def _run_worker(self) -> None:
        while self._renew_lease(_CONNECT_TIMEOUT_S):
            try:
                with closing(self._connect()) as device:
                    self._stream_frames(device)
            except StandcountError as error:
                self._report_error(error)
            except Exception as error:  # each driver has its own exception types
                self._report_error(self._build_error(str(error) or type(error).__name__))
            time.sleep(_RETRY_S)

    def _stream_frames(self, device: Device) -> None:
        self.description = device.description
        self.exposure = device.set_exposure(self.exposure or self._control.get_initial())
        # The first frame has the longest latency, especially at start-up.
        timeout_s = self._stall_s * (1.5 if self._last_time else 5)
        deadline, frame_count = time.monotonic() + timeout_s, 0
        while self._renew_lease(timeout_s + 0.5):
            raw_frame = device.grab_frame(_POLL_S)
            if raw_frame is not None and self._renew_lease(timeout_s + 0.5):
                self.developer = self.developer or Developer(self._settings, raw_frame.is_developed)
                if not self._is_duplicate(raw_frame.raw):
                    self.developer.update_balance(raw_frame)
                    self._enqueue_frame(raw_frame, self.developer.tables)
                    timeout_s = self._stall_s
                    deadline = time.monotonic() + timeout_s
                frame_count += 1
                if frame_count % _SETTLING_FRAMES == 0:
                    self._adjust_exposure(device, self.developer.measure_level(raw_frame))
            if time.monotonic() > deadline:
                raise self._build_error("the image is frozen" if raw_frame else "no frames arrive")

    def _is_duplicate(self, raw: np.ndarray) -> bool:
        """Detect a repeated image, which would count its plants again at a new pose."""
        previous, self._last_raw = self._last_raw, raw
        sample = _subsample(raw)
        is_clipped = sample.min() == 255 or sample.max() == 0  # noise-free, but not frozen
        is_sample_equal = np.array_equal(sample, _subsample(previous))
        return not is_clipped and is_sample_equal and np.array_equal(raw, previous)

    def _adjust_exposure(self, device: Device, level: float) -> None:
        if self.exposure is not None:
            requested = self._control.compute_next(self.exposure, level)
            if requested != self.exposure:
                self.exposure = device.set_exposure(requested)

    def _enqueue_frame(self, raw_frame: RawFrame, tables: np.ndarray | None) -> None:
        size_wh = (raw_frame.raw.shape[1], raw_frame.raw.shape[0])
        if self._last_time and size_wh != self.size_wh:
            raise self._build_error(f"the image size changed from {self.size_wh} to {size_wh}")
        exposure_s = self.exposure.time_us / 1e6 if self.exposure else None
        self._last_time = max(raw_frame.time - (exposure_s or 0) / 2, self._last_time + 1e-6)
        decode = partial(convert_to_bgr, raw_frame.raw, raw_frame.pixel_format, tables)
        name = f"{next(self._frame_ids):08d}"
        frame = LiveFrame(name, self._last_time, decode, exposure_s, raw_frame=raw_frame)
        if self._last_error:
            log.info("%s reconnected.", self._name)
        with self._condition:
            self.size_wh, self._last_error = size_wh, None
            if self._is_reading:
                self.dropped_count += raw_frame.lost_count + (len(self._queue) == _QUEUE_FRAMES)
            self._queue.append(frame)
            self._condition.notify_all()

    def _report_error(self, error: StandcountError) -> None:
        if self._last_time and (self._last_error is None or self._last_error.cause != error.cause):
            log.warning("%s: %s. Reconnecting.", error.subject, error.cause)
        with self._condition:
            # Copy the error: its traceback would keep the driver's handle open.
            self._last_error = StandcountError(error.subject, error.cause, error.remedy)
            self._condition.notify_all()

    def _build_error(self, cause: str) -> StandcountError:
        remedy = "Check its cable and power, and close other programs that use it."
        if "!" in self._name:  # OpenCV blocks without an error on a misspelt element
            remedy += " Try the pipeline in gst-launch-1.0, ending in fakesink."
        return StandcountError(self._name, cause, remedy)


def _subsample(raw: np.ndarray) -> np.ndarray:
    return raw[::_SAMPLE_STEP_PX, ::_SAMPLE_STEP_PX]
