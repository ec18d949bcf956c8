"""The TensorRT engine for a model on this GPU: cached, or else built, validated and cached."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any, Iterator

from standcount.edge import watchdog
from standcount.edge.backends.tensorrt.cache import (
    Engine,
    get_build_log_path,
    get_cache_directory,
    get_engine_path,
    load_engine,
    save_engine,
)
from standcount.edge.backends.tensorrt.gpu import Gpu, get_gpu
from standcount.edge.errors import StandcountError
from standcount.edge.files import write_atomically
from standcount.edge.health import check_onnxruntime_safety
from standcount.edge.model import MODEL_REMEDY

_BUILD_TIMEOUT_S = 45 * 60


def ensure_engine(
    model_path: Path,
    precision: str = "auto",
    calibration: Path | None = None,
    gsd_cm: float | None = None,
    rebuild: bool = False,
) -> dict[str, Any]:
    """Return the engine's report. `rebuild`, `calibration` or a cache miss causes a build."""
    if not model_path.is_file():
        raise StandcountError(model_path, "there is no such model file", MODEL_REMEDY)
    gpu = get_gpu()

    def load_cached() -> Engine | None:
        engine = None if rebuild or calibration else load_engine(model_path, gpu.identity)
        return engine if engine and precision in ("auto", engine.precision) else None

    engine, is_built = load_cached(), False
    if engine is None:
        check_onnxruntime_safety()  # it is the reference for the new engine
        from standcount.export.engine_selector import EngineSelector  # slow to import

        watchdog.extend_start_timeout("Building the TensorRT engine", _BUILD_TIMEOUT_S)
        with _hold_build_lock():
            engine = load_cached()  # another process may have built it meanwhile
            if engine is None:
                selector = EngineSelector(gpu, model_path, calibration, gsd_cm)
                with _record_build_log(gpu, model_path):
                    engine = selector.select_engine(precision)
                save_engine(model_path, gpu.identity, engine)
                is_built = True
    engine_path = get_engine_path(model_path, gpu.identity)
    if not engine_path.exists():  # built by release 0.1: assign it to the current power mode
        save_engine(model_path, gpu.identity, engine)
    return {
        "engine": str(engine_path),
        "precision": engine.precision,
        "built": is_built,
        **gpu.identity,
        "candidates": engine.report,
    }


def format_engine_report(report: dict[str, Any]) -> str:
    template = "{tile_ms:.2f} ms a tile; {plants} plants for onnxruntime's {reference_plants}"
    lines = [
        f"{name}: {result.get('problem') or template.format(**result)}"
        for name, result in report["candidates"].items()
    ]
    state = "Built" if report["built"] else "Already built:"
    summary = "{precision} for {gpu} and TensorRT {tensorrt}, in {engine}".format(**report)
    return "\n".join([*lines, f"{state} {summary}"])


@contextlib.contextmanager
def _record_build_log(gpu: Gpu, model_path: Path) -> Iterator[None]:
    """Save TensorRT's messages beside the engine, also if the build fails."""
    gpu.log_lines.clear()
    try:
        yield
    finally:
        text = "\n".join(list(gpu.log_lines))
        write_atomically(get_build_log_path(model_path, gpu.identity), text.encode())


@contextlib.contextmanager
def _hold_build_lock() -> Iterator[None]:
    """Serialise builds, which would otherwise exhaust memory and distort each other's timings."""
    import fcntl

    get_cache_directory().mkdir(parents=True, exist_ok=True)
    descriptor = os.open(get_cache_directory(), os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
