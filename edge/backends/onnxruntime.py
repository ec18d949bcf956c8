"""The portable back end, and the reference for validating the others."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Iterator, Sequence

import numpy as np
import onnxruntime

from standcount.edge.backends.inference_pool import InferencePool
from standcount.edge.detection.colour_balance import apply_gains
from standcount.edge.detection.tiling import MAX_TILE_PX
from standcount.edge.errors import StandcountError
from standcount.edge.model import MODEL_REMEDY


def open_session(path: Path, content: bytes) -> onnxruntime.InferenceSession:
    """Load `content`, the model at `path`, into a single-threaded ONNX Runtime session."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # a pattern retains a memory block per tile shape
    try:
        return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions have no narrower base class
        cause = f"the file is damaged, or not ONNX ({str(error).split(' : ')[-1].strip()})"
        raise StandcountError(path, cause, MODEL_REMEDY) from error


class OnnxRuntimeBackend:
    """Runs one tile per thread, which for a small network is faster than intra-op threading."""

    name = "onnxruntime"
    tile_px = MAX_TILE_PX

    def __init__(self, model_path: Path, threads: int) -> None:
        content = model_path.read_bytes()
        self._session: onnxruntime.InferenceSession = open_session(model_path, content)
        self._pool = InferencePool(threads, "inference")

    def infer(
        self, tiles: Sequence[np.ndarray], gains: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        return self._pool.run_tasks([partial(self.infer_tile, tile, gains) for tile in tiles])

    def infer_tile(
        self, tile: np.ndarray, gains: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        image = np.ascontiguousarray(apply_gains(tile, gains))[None]
        heat, box = self._session.run(["heat", "box"], {"image": image})
        return heat[0], box[0]

    def close(self) -> None:
        self._pool.shutdown()
