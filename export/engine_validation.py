"""Validation of a new engine against onnxruntime, and its latency."""

from __future__ import annotations

import statistics
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from standcount.edge.backends import Backend
from standcount.edge.backends.tensorrt import TensorRTBackend
from standcount.edge.backends.tensorrt.cache import Engine
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.detection.tiling import GRID_PX, MAX_TILE_PX
from standcount.edge.errors import StandcountError
from standcount.export.agreement import compare_detections, open_reference_detector
from standcount.export.builder import TYPICAL_TILE_HW
from standcount.export.calibration_set import ImageSet

_MAX_COUNT_CHANGE = 0.01
_MIN_AGREEMENT_F1 = 0.975
# Relative L2 error of each output, which detects faults even on images without plants.
_MAX_OUTPUT_ERROR = {"fp32": 0.02, "fp16": 0.05, "int8": 0.25}
_TILE_SHAPES = ((GRID_PX, GRID_PX), (96, 416), TYPICAL_TILE_HW, (MAX_TILE_PX, MAX_TILE_PX))
_TIMED_TILES, _TIMED_ROUNDS = 6, 5


class EngineValidator:
    """Compares engines with onnxruntime's results for `model_path` on `images`."""

    def __init__(self, model_path: Path, images: ImageSet) -> None:
        self._model_path, self._images = model_path, images
        with open_reference_detector(model_path.read_bytes()) as detector:
            self._expected_plants = images.detect_plants(detector)
            source_tile = detector.extract_tiles(images.bgr[0], images.gsd_cm)[0]
            self._tiles = [_repeat_tile(source_tile, shape) for shape in _TILE_SHAPES]
            self._expected_outputs = list(detector.backend.infer(self._tiles))
        self._timed_tiles = [self._tiles[_TILE_SHAPES.index(TYPICAL_TILE_HW)]] * _TIMED_TILES

    def validate_engine(self, engine: Engine) -> dict[str, Any]:
        """Return the metrics of `engine`, or raise StandcountError if it exceeds a limit."""
        with closing(TensorRTBackend(self._model_path, engine)) as backend:
            error = self._measure_output_error(backend)
            if not error <= _MAX_OUTPUT_ERROR[engine.precision]:  # negated so that NaN fails
                raise _build_validation_error(
                    f"the outputs differ from onnxruntime's by {error:.0%}"
                )
            detector = Detector(DetectorSettings(str(self._model_path)), backend)
            agreement = compare_detections(
                self._expected_plants, self._images.detect_plants(detector)
            )
            if not agreement.is_within(_MAX_COUNT_CHANGE, _MIN_AGREEMENT_F1):
                raise _build_validation_error(f"the engine finds {agreement}")
            times_ms = [self._time_tile_ms(backend) for _ in range(_TIMED_ROUNDS)]
        tile_ms = round(statistics.median(times_ms), 3)
        return {"tile_ms": tile_ms, "output_error": round(error, 5), **agreement.to_dict()}

    def _measure_output_error(self, backend: Backend) -> float:
        errors = [
            np.linalg.norm(actual - expected) / max(float(np.linalg.norm(expected)), 1.0)
            if actual.shape == expected.shape
            else np.inf
            for tile, reference in zip(self._tiles, self._expected_outputs)
            for outputs in backend.infer([tile])  # separately, so that no tile is padded
            for actual, expected in zip(outputs, reference)
        ]
        return float(np.max(errors))

    def _time_tile_ms(self, backend: Backend) -> float:
        start = time.perf_counter()
        tile_count = sum(1 for _ in backend.infer(self._timed_tiles))
        return 1000 * (time.perf_counter() - start) / tile_count


def _repeat_tile(tile: np.ndarray, shape_hw: tuple[int, int]) -> np.ndarray:
    rows, columns = (np.arange(side) % length for side, length in zip(shape_hw, tile.shape))
    return tile[rows][:, columns]


def _build_validation_error(cause: str) -> StandcountError:
    return StandcountError("engine", cause, "Use another precision.")
