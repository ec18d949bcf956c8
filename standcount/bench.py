"""Times each stage of a model's inference, and describes the computer that ran it."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import platform
import time
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any, Iterator, Sequence

import cv2
import numpy as np

from standcount.edge.backends import Backend, count_usable_cores
from standcount.edge.backends.tensorrt.gpu import read_board_model
from standcount.edge.cameras.development import DISPLAY_GAMMA
from standcount.edge.cameras.pixels import build_tone_tables, convert_to_bgr
from standcount.edge.detection.detector import Analysis, Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.errors import StandcountError
from standcount.edge.health import read_health
from standcount.edge.images import find_files, read_image
from standcount.edge.pipeline.counting_pipeline import build_pipeline
from standcount.edge.pipeline.inference import LocalInference
from standcount.edge.pipeline.types import LazyImage, SourceFrame, SourceImage, SourceKind
from standcount.engines import prepare_engine
from standcount.simulation.field import render_field
from standcount.simulation.strip import BAYER, sample_bayer_mosaic

_WARM_UP_FRAMES = 3
_MAX_IMAGE_COUNT = 16
_SYNTHETIC_FIELD_PX = 1024
_STAGES = ("debayer", "tile", "infer", "merge", "detect")
_RUNTIMES = ("standcount", "numpy", "onnxruntime", "openvino", "tensorrt", "pycuda", "pymavlink")


class _TimedBackend:
    """Records when the last tiles were submitted, and the time spent waiting for their outputs."""

    def __init__(self, backend: Backend) -> None:
        self._backend, self.name, self.tile_px = backend, backend.name, backend.tile_px
        self.reset_totals()

    def reset_totals(self) -> None:
        self.start_time, self.wait_s, self.tile_count = 0.0, 0.0, 0

    def infer(
        self, tiles: Sequence[np.ndarray], gains: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        request_time = time.perf_counter()
        self.start_time = self.start_time or request_time
        self.tile_count = max(self.tile_count, len(tiles))  # not those of the scale probe
        for outputs in self._backend.infer(tiles, gains):
            self.wait_s += time.perf_counter() - request_time
            yield outputs
            request_time = time.perf_counter()

    def close(self) -> None:
        self._backend.close()


class _TimedDetector(Detector):
    """Times `detect`, whether or not the image is countable."""

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__(settings)
        self.precision = getattr(self.backend, "precision", self.info.precision)
        self.backend = self._timer = _TimedBackend(self.backend)
        self.samples_s: dict[str, list[float]] = {name: [] for name in _STAGES}
        self.plant_counts: list[int] = []
        self.tile_count = 0

    def analyse_image(self, bgr: np.ndarray, gsd_cm: float | None = None, *_: Any) -> Analysis:
        start_time, timer = time.perf_counter(), self._timer
        timer.reset_totals()
        detections = self.detect(bgr, gsd_cm)
        total_s = time.perf_counter() - start_time
        tile_s = timer.start_time - start_time
        durations_s = tile_s, timer.wait_s, total_s - tile_s - timer.wait_s, total_s
        for name, duration_s in zip(_STAGES[1:], durations_s):
            self.samples_s[name].append(duration_s)
        self.plant_counts.append(len(detections))
        self.tile_count = timer.tile_count
        return Analysis(detections)


def load_images(paths: Sequence[Path], size_wh: tuple[int, int]) -> list[np.ndarray]:
    if not paths:
        field = render_field(_SYNTHETIC_FIELD_PX, _SYNTHETIC_FIELD_PX).bgr
        repeats = [-(-side // _SYNTHETIC_FIELD_PX) for side in size_wh[::-1]]
        return [np.tile(field, (*repeats, 1))[: size_wh[1], : size_wh[0]].copy()]
    if files := find_files(paths):
        return [read_image(path) for path in files[:_MAX_IMAGE_COUNT]]
    raise StandcountError(paths[0], "the path contains no image", "Give JPEG, PNG or TIFF files.")


def benchmark_detector(
    settings: DetectorSettings, images: Sequence[np.ndarray], frames: int, gsd_cm: float | None
) -> dict[str, Any]:
    """Time `frames` frames. `fps` is from pixels to merged detections, and excludes debayering."""
    samples = itertools.cycle([(bgr, sample_bayer_mosaic(bgr)) for bgr in images])
    tables = build_tone_tables(np.ones(3), DISPLAY_GAMMA)
    with contextlib.closing(_TimedDetector(prepare_engine(settings))) as detector:
        pipeline = build_pipeline(LocalInference(detector), [])
        for bgr, raw in itertools.islice(samples, _WARM_UP_FRAMES + frames):
            start_time = time.perf_counter()
            convert_to_bgr(raw, BAYER, tables)
            detector.samples_s["debayer"].append(time.perf_counter() - start_time)
            image = LazyImage(partial(SourceImage, bgr))
            pipeline.process_frame(SourceFrame(SourceKind.CAMERA, "bench", image, gsd_cm=gsd_cm))
    ms = {name: 1e3 * np.array(each[_WARM_UP_FRAMES:]) for name, each in detector.samples_s.items()}
    return {
        "fps": round(1e3 / float(np.mean(ms["detect"])), 2),
        "frames": frames,
        "size_wh": bgr.shape[1::-1],
        "tiles": detector.tile_count,
        "plants_per_frame": round(float(np.mean(detector.plant_counts))),
        "stages": {
            name: {
                f"p{percentile}_ms": round(float(np.percentile(each, percentile)), 3)
                for percentile in (50, 99)
            }
            for name, each in ms.items()
        },
        "backend": detector.backend.name,
        "precision": detector.precision,
        "settings": dataclasses.asdict(settings),
        "model": {"sha256": detector.info.sha256, **detector.info.provenance},
        "computer": describe_computer(),
    }


def describe_computer() -> dict[str, Any]:
    processors = _read_lines("/proc/cpuinfo", "model name")
    versions = {"python": platform.python_version(), "opencv": cv2.__version__}
    for name in _RUNTIMES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return {
        "system": platform.platform(),
        "processor": processors[0].partition(":")[2].strip() if processors else platform.machine(),
        "cores": count_usable_cores(),
        "board": read_board_model() or None,
        "jetson_linux": next(iter(_read_lines("/etc/nv_tegra_release")), None),
        "online_cpus": next(iter(_read_lines("/sys/devices/system/cpu/online")), None),
        **read_health().to_dict(),
        "versions": versions,
    }


def format_result(result: dict[str, Any]) -> str:
    width, height = result["size_wh"]
    lines = [
        f"{result['fps']:.1f} frames a second: {width} x {height} px in {result['tiles']} tile(s), "
        f"{result['plants_per_frame']:,} plants, on {result['backend']} ({result['precision']})",
        f"{'':10}{'p50, ms':>10}{'p99, ms':>10}",
    ]
    for name, times in result["stages"].items():
        lines.append(f"{name:10}{times['p50_ms']:10.2f}{times['p99_ms']:10.2f}")
    return "\n".join([*lines, "detect is tile + infer + merge."])


def _read_lines(path: str, prefix: str = "") -> list[str]:
    text = Path(path).read_text() if Path(path).exists() else ""
    return [line for line in text.splitlines() if line.startswith(prefix)]
