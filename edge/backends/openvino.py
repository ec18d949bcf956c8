"""The fastest back end on x86 laptops and servers."""

from __future__ import annotations

import sys
import threading
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any, Iterator, Sequence

import cv2
import numpy as np

from standcount.edge.backends.inference_pool import InferencePool
from standcount.edge.detection.colour_balance import apply_gains
from standcount.edge.detection.tiling import MAX_TILE_PX, PADDING_BGR
from standcount.edge.errors import StandcountError
from standcount.edge.model import BOX_STRIDE, HEAT_STRIDE, MODEL_REMEDY

_CONVERTER_MODULE = "openvino.tools.ovc"
_IMPORT_LOCK = threading.Lock()
_SMALL_TILE_PX = 640
_HEIGHTS_PX, _WIDTHS_PX = (768, 928, 1088, MAX_TILE_PX), (768, 960, 1120, MAX_TILE_PX)
_NO_INT8_KERNELS = {"LP_TRANSFORMS_MODE": "NO"}
_INT8_TOLERANCE = 0.08  # fraction of the maximum score
_SHAPE_CACHE_SIZE = 4
_KERNEL_CACHE_SIZE = 200  # each dynamic shape adds kernels; the default is 5,000


def import_openvino() -> ModuleType:
    """Import OpenVINO without its model converter, which sends telemetry on import."""
    with _IMPORT_LOCK:
        if "openvino" not in sys.modules:
            sys.modules[_CONVERTER_MODULE] = None  # type: ignore[assignment]
            try:
                import openvino  # noqa: F401
            finally:
                del sys.modules[_CONVERTER_MODULE]
        return sys.modules["openvino"]


class OpenVINOBackend:
    """Pads large tiles to one of a few fixed shapes, each compiled on first use.

    A fixed shape runs nearly twice as fast, but compiling costs as much as one frame. The shape
    depends only on the tile's size, so an image's result is independent of earlier images.
    """

    name = "openvino"
    tile_px = MAX_TILE_PX

    def __init__(self, model_path: Path, threads: int) -> None:
        core = import_openvino().Core()
        settings = {
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # capture and output share these cores
            "CPU_RUNTIME_CACHE_CAPACITY": _KERNEL_CACHE_SIZE,
        }
        core.set_property("CPU", settings)
        with _translate_errors(model_path):
            model = core.read_model(model_path)
            if _has_int8_mismatch(core, model):
                core.set_property("CPU", _NO_INT8_KERNELS)
        compile_model = partial(_CompiledModel, core, model, model_path)
        self._compile_model = lru_cache(_SHAPE_CACHE_SIZE)(compile_model)
        self._pool = InferencePool(threads, "inference")

    def infer(
        self, tiles: Sequence[np.ndarray], gains: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        tasks = [
            partial(self._compile_model(_get_fixed_shape(t)).infer_tile, t, gains) for t in tiles
        ]
        return self._pool.run_tasks(tasks)

    def close(self) -> None:
        self._pool.shutdown()
        self._compile_model.cache_clear()


class _CompiledModel:
    """The model compiled for `shape` (height, width), or for a dynamic shape if that is None."""

    def __init__(self, core: Any, model: Any, path: Path, shape: tuple[int, ...] | None) -> None:
        self._is_padded = shape is not None
        with _translate_errors(path):
            if shape:
                model = model.clone()
                model.reshape([1, *shape, 3])
            self._compiled = core.compile_model(model, "CPU")
        self._thread_local = threading.local()

    def infer_tile(
        self, tile: np.ndarray, gains: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        if not hasattr(self._thread_local, "request"):
            self._thread_local.request = self._compiled.create_infer_request()
        request, (height, width) = self._thread_local.request, tile.shape[:2]
        image = request.get_input_tensor()
        if not self._is_padded:
            image.shape = [1, height, width, 3]
        pixels = image.data[0]
        apply_gains(tile, gains, pixels[:height, :width])
        pixels[height:] = pixels[:, width:] = PADDING_BGR[0]
        outputs = request.infer()
        return (
            outputs["heat"][0, :, : height // HEAT_STRIDE, : width // HEAT_STRIDE],
            outputs["box"][0, :, : height // BOX_STRIDE, : width // BOX_STRIDE],
        )


def _has_int8_mismatch(core: Any, model: Any) -> bool:
    """Compare outputs with and without INT8 kernels, which lose detections in some deep models."""
    if not any(node.get_type_name() == "FakeQuantize" for node in model.get_ops()):
        return False
    rng = np.random.default_rng(0)
    image = cv2.blur(rng.integers(60, 160, (256, 256, 3), np.uint8), (3, 3))
    for x, y, radius in rng.integers((0, 0, 3), (256, 256, 9), (60, 3)).tolist():
        cv2.circle(image, (x, y), radius, (60, 140, 80), -1)
    model = model.clone()
    model.reshape([1, *image.shape])
    int8_heat, float_heat = (
        core.compile_model(model, "CPU", settings)(image[None])["heat"]
        for settings in ({}, _NO_INT8_KERNELS)
    )
    return bool(np.abs(int8_heat - float_heat).max() > _INT8_TOLERANCE * float_heat.max())


def _get_fixed_shape(tile: np.ndarray) -> tuple[int, ...] | None:
    if min(tile.shape[:2]) <= _SMALL_TILE_PX:
        return None
    choices = zip((_HEIGHTS_PX, _WIDTHS_PX), tile.shape)
    return tuple(min(side for side in sides if side >= length) for sides, length in choices)


@contextmanager
def _translate_errors(model_path: Path) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        remedy = f"Try --backend onnxruntime. {MODEL_REMEDY}"
        raise StandcountError(model_path, "OpenVINO cannot compile the model", remedy) from error
