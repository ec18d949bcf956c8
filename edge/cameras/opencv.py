"""V4L2 devices and GStreamer pipelines (a Jetson's CSI cameras) through OpenCV."""

from __future__ import annotations

import os
import time

import cv2

from standcount.edge.cameras.device import ArrivalClock, RawFrame
from standcount.edge.cameras.exposure import Exposure
from standcount.edge.cameras.pixels import FORMATS
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.errors import StandcountError

_SINK = " ! videoconvert ! video/x-raw,format=BGR ! appsink drop=true max-buffers=2 sync=false"
_V4L2_EXPOSURE_MANUAL = 1
_V4L2_EXPOSURE_UNIT_US = 100
_FORMATS_BY_CHANNELS = {1: FORMATS["Mono8"], 3: FORMATS["BGR8"], 4: FORMATS["BGRa8"]}


class _CaptureDevice:
    def __init__(self, name: str, capture: cv2.VideoCapture, settings: CameraSettings) -> None:
        self.description = name
        self._capture, self._region = capture, settings.region
        self._clock = ArrivalClock()

    def grab_frame(self, timeout_s: float) -> RawFrame | None:
        if not self._capture.grab():
            raise OSError("the camera stopped sending frames")
        arrival = self._clock.get_arrival_time(self._get_age_s())
        is_decoded, raw = self._capture.retrieve()
        if not is_decoded:  # one corrupt JPEG
            return None
        if self._region:
            x, y, width, height = self._region
            if x + width > raw.shape[1] or y + height > raw.shape[0]:
                cause = f"{self._region} does not fit in {raw.shape[1]} x {raw.shape[0]} pixels"
                raise StandcountError("camera.region", cause, "Make it smaller.")
            raw = raw[y : y + height, x : x + width]
        pixel_format = _FORMATS_BY_CHANNELS[raw.shape[2] if raw.ndim == 3 else 1]
        return RawFrame(raw, pixel_format, arrival, is_developed=True)

    def _get_age_s(self) -> float:
        return 0.0

    def set_exposure(self, requested: Exposure) -> Exposure | None:
        return None

    def close(self) -> None:
        self._capture.release()


class PipelineDevice(_CaptureDevice):
    """The pipeline itself sets size, rate and exposure."""

    def __init__(self, pipeline: str, settings: CameraSettings) -> None:
        if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            remedy = "Run 'pip uninstall opencv-python opencv-python-headless' to use the system's."
            raise StandcountError(pipeline, "this OpenCV was built without GStreamer", remedy)
        sink = "" if "appsink" in pipeline else _SINK
        capture = cv2.VideoCapture(pipeline + sink, cv2.CAP_GSTREAMER)
        if not capture.isOpened():
            remedy = "Try it in gst-launch-1.0, ending in fakesink."
            raise StandcountError(pipeline, "the pipeline does not start", remedy)
        super().__init__(f"GStreamer {pipeline.split()[0]}", capture, settings)


class V4L2Device(_CaptureDevice):
    def __init__(self, path: str, settings: CameraSettings) -> None:
        fourcc = (settings.pixel_format or "MJPG").upper()  # raw video is slow on USB 2
        if len(fourcc) != 4:
            cause = f"{fourcc} is not a V4L2 code"
            raise StandcountError("camera.pixel_format", cause, "Give one such as MJPG or YUYV.")
        if not os.access(path, os.R_OK | os.W_OK):
            cause = "permission is denied" if os.path.exists(path) else "there is no such device"
            remedy = "Plug it in, and join the group video. /dev/v4l/by-id/ has stable names."
            raise StandcountError(path, cause, remedy)
        os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", "2")  # seconds; default 10
        capture = cv2.VideoCapture(path, cv2.CAP_V4L2)
        if not capture.isOpened():
            remedy = "Close other programs that use it, or choose another /dev/video number."
            raise StandcountError(path, "the device is busy, or is not a camera", remedy)
        super().__init__(f"V4L2 {path}", capture, settings)
        width, height = settings.size or (16384, 16384)  # the driver selects the nearest size
        capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter_fourcc(*fourcc))
        capture.set(cv2.CAP_PROP_FRAME_WIDTH, width)
        capture.set(cv2.CAP_PROP_FRAME_HEIGHT, height)
        if settings.frame_rate:
            capture.set(cv2.CAP_PROP_FPS, settings.frame_rate)
        if settings.balance_ratios or settings.white_balance == "once":
            capture.set(cv2.CAP_PROP_AUTO_WB, 0)  # OpenCV raises TypeError for a bool
        elif settings.white_balance == "auto":
            capture.set(cv2.CAP_PROP_AUTO_WB, 1)
        self._original_mode = capture.get(cv2.CAP_PROP_AUTO_EXPOSURE)
        self._is_manual = capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, _V4L2_EXPOSURE_MANUAL)

    def _get_age_s(self) -> float:
        """Return the age of the buffer, whose timestamp is on the monotonic clock."""
        return float(time.monotonic() - self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)

    def set_exposure(self, requested: Exposure) -> Exposure | None:
        """Set the exposure time only, since V4L2 defines no unit for gain."""
        steps = max(1, int(requested.time_us / _V4L2_EXPOSURE_UNIT_US))
        if self._is_manual and self._capture.set(cv2.CAP_PROP_EXPOSURE, steps):
            steps = max(1, self._capture.get(cv2.CAP_PROP_EXPOSURE))
            return Exposure(steps * _V4L2_EXPOSURE_UNIT_US, 0.0)
        self._capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, self._original_mode)
        return None

    def close(self) -> None:
        self._capture.set(cv2.CAP_PROP_AUTO_EXPOSURE, self._original_mode)
        super().close()
