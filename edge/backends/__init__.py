"""Inference runtimes behind one interface."""

from __future__ import annotations

import importlib.util
import logging
import os
from pathlib import Path
from typing import Iterator, Protocol, Sequence

import numpy as np

from standcount.edge.detection.settings import BACKENDS
from standcount.edge.errors import StandcountError

log = logging.getLogger(__name__)


class Backend(Protocol):
    name: str
    tile_px: int  # the maximum tile side

    def infer(
        self, tiles: Sequence[np.ndarray], gains: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield `heat` and `box` per uint8 BGR tile, in order, each valid until the next.

        The channel `gains` are applied while a tile is copied to the input buffer.
        """

    def close(self) -> None: ...


def is_tensorrt_available() -> bool:
    """True on any Jetson, even without the bindings, so that it never falls back to the CPU."""
    return Path("/etc/nv_tegra_release").exists() or all(map(_is_installed, ("tensorrt", "pycuda")))


def choose_backend(name: str) -> str:
    if name not in BACKENDS:
        raise StandcountError("backend", f"{name!r} is unknown", f"Use {', '.join(BACKENDS)}.")
    if name != "auto":
        return name
    if is_tensorrt_available():
        return "tensorrt"
    return "openvino" if _is_installed("openvino") else "onnxruntime"


def open_backend(model_path: Path, name: str = "auto", threads: int | None = None) -> Backend:
    backend_name = choose_backend(name)
    threads = threads or count_usable_cores()
    backend: Backend
    if backend_name == "tensorrt":
        from standcount.edge.backends.tensorrt import TensorRTBackend

        backend = TensorRTBackend(model_path)
    elif backend_name == "openvino":
        from standcount.edge.backends.openvino import OpenVINOBackend

        backend = OpenVINOBackend(model_path, threads)
    else:
        from standcount.edge.backends.onnxruntime import OnnxRuntimeBackend

        backend = OnnxRuntimeBackend(model_path, threads)
    log.info("Running %s on %s", model_path.name, backend.name)
    return backend


def count_usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None
