"""Checks of the camera, lens and detector, whose measurements the flight plan checks use."""

from __future__ import annotations

import time
import timeit
from collections import deque
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Iterator

import numpy as np

from standcount.edge.backends import choose_backend
from standcount.edge.cameras import Camera, open_camera
from standcount.edge.cameras.device import RawFrame
from standcount.edge.cameras.live import LiveCamera, LiveFrame
from standcount.edge.cameras.pixels import FORMATS
from standcount.edge.config import Config
from standcount.edge.detection.detector import Detector
from standcount.edge.doctor.check_result import SERVICE_HINT, CheckResult
from standcount.edge.doctor.image import check_image
from standcount.edge.errors import StandcountError
from standcount.edge.frame import Frame
from standcount.edge.health import check_onnxruntime_safety
from standcount.edge.lens import Lens
from standcount.edge.model import SHIPPED_MODEL, ModelInfo, read_model_info

_SAMPLE_S = 2.0
_MAX_FRAMES = 60
_KEPT_FRAMES = 3
_TIMED_FRAMES = 4  # the first are slow while the back end warms up
DEFAULT_SIZE_WH = (3072, 2048)  # assumed if the camera is unavailable


class Payload:
    """Each check stores its measurements in attributes, which stay None if it fails."""

    def __init__(self, config: Config, height_m: float | None) -> None:
        self._config, self._height_m = config, height_m
        self.image: np.ndarray | None = None
        self.raw_frames: list[RawFrame] = []  # the last few; `image` is the last one
        self.camera_fps: float | None = None
        self.detector_fps: float | None = None
        self.controls_exposure = False
        self.unity_gain_us: float | None = None  # the exposure that the scene requires at 0 dB
        self.lens: Lens | None = None
        self.model: ModelInfo | None = None

    def run_checks(self) -> Iterator[CheckResult]:
        checks = self._check_camera, self._check_lens, self._check_engine
        for name, check in zip(("camera", "lens", "engine"), checks):
            try:
                yield check()
            except StandcountError as error:
                may_be_locked = name == "camera" and self._config.camera.source
                yield CheckResult.from_error(name, error, SERVICE_HINT if may_be_locked else "")
            except Exception as error:  # a driver's own exception must not hide the other checks
                remedy = "Run doctor with --bundle FILE, and report the fault with that file."
                yield CheckResult(name, "fail", f"{type(error).__name__}: {error}", remedy)
        if self.image is not None:
            yield from check_image(self.image, self.model)

    def _check_camera(self) -> CheckResult:
        settings = self._config.camera
        if settings.source is None:
            raise StandcountError("camera", "camera.source is not set", "Set it, or give --camera.")
        with closing(open_camera(settings.source, settings)) as camera:
            timestamps, last_frames = _sample_frames(camera)
            if not last_frames:
                raise StandcountError(settings.source, "no frames arrive", "Plug it in again.")
            self.image = last_frames[-1].load_bgr()
            self.raw_frames = [_get_raw_frame(frame) for frame in last_frames]
        detail = "{} x {}".format(*camera.size_wh)
        if len(timestamps) > 1:
            self.camera_fps = (len(timestamps) - 1) / (timestamps[-1] - timestamps[0])
            detail += f" at {self.camera_fps:.1f} frames/s"
        if isinstance(camera, LiveCamera):
            detail = f"{camera.description}, {detail}"
            if camera.exposure:
                self.controls_exposure = True
                self.unity_gain_us = camera.exposure.time_us * 10 ** (camera.exposure.gain_db / 20)
                detail += ", {:.0f} µs, {:.1f} dB".format(*camera.exposure)
            if camera.developer and camera.developer.tables is not None:
                detail += f", {camera.developer.format_settings()}"
        return CheckResult.from_conditions(
            "camera",
            f"{detail}; {camera.dropped_count} frames lost" if camera.dropped_count else detail,
            "Use a short USB 3 cable with no hub, or lower camera.frame_rate.",
            warn=camera.dropped_count > len(timestamps) / 10,
            size_wh=list(camera.size_wh),
            fps=self.camera_fps,
        )

    def _check_lens(self) -> CheckResult:
        if self.image is not None:
            size_wh = self.image.shape[1], self.image.shape[0]
        elif self._config.camera.region:
            size_wh = self._config.camera.region[2:]
        else:
            file = self._config.lens.file
            size_wh = Lens.load(file).size_wh if file else DEFAULT_SIZE_WH
        self.lens = self._config.open_lens(size_wh)
        if self.lens is None:
            remedy = "Give --lens FILE, or focal_mm and pixel_um under [lens] in the config."
            status = "warn" if self._config.guidance.enabled else "fail"
            return CheckResult("lens", status, "no lens is configured", remedy)
        return CheckResult.from_conditions(
            "lens",
            "focal length {:.0f} px on {} x {}".format(self.lens.focal_px, *size_wh),
            "The distortion is unknown. Measure it with 'standcount calibrate lens'.",
            warn=self._config.lens.file is None,
        )

    def _check_engine(self) -> CheckResult:
        settings = self._config.detector
        self.model = read_model_info(Path(settings.model or SHIPPED_MODEL))
        if choose_backend(settings.backend) == "onnxruntime":
            check_onnxruntime_safety()
        image = self.image
        if image is None:
            width, height = self.lens.size_wh if self.lens else DEFAULT_SIZE_WH
            image = np.zeros((height, width, 3), np.uint8)
        # At a greater height, the image is enlarged and yields more tiles.
        gsd_cm = self.model.gsd_cm
        if self.lens and self._height_m:
            gsd_cm = 100 * self._height_m / self.lens.focal_px
        with closing(Detector(settings)) as detector:
            detect = partial(detector.detect, image, gsd_cm)
            self.detector_fps = 1 / min(timeit.repeat(detect, number=1, repeat=_TIMED_FRAMES))
            runtime = f"{detector.backend.name} {getattr(detector.backend, 'precision', '')}"
        detail = f"{detector.path.name} on {runtime.strip()}, {self.detector_fps:.1f} frames/s"
        values = {"backend": detector.backend.name, "fps": self.detector_fps}
        return CheckResult("engine", "ok", detail, values=values)


def _sample_frames(camera: Camera) -> tuple[list[float], deque[Frame]]:
    """Read frames until the exposure has settled; return their timestamps and the last frames."""
    timestamps: list[float] = []
    last_frames: deque[Frame] = deque(maxlen=_KEPT_FRAMES)
    deadline = time.monotonic() + _SAMPLE_S
    for frame in camera.read_frames():
        if frame is not None:
            timestamps.append(frame.time)
            last_frames.append(frame)
        if time.monotonic() > deadline or len(timestamps) >= _MAX_FRAMES:
            break
    return timestamps, last_frames


def _get_raw_frame(frame: Frame) -> RawFrame:
    raw_frame = frame.raw_frame if isinstance(frame, LiveFrame) else None
    return raw_frame or RawFrame(frame.load_bgr(), FORMATS["BGR8"], frame.time, is_developed=True)
