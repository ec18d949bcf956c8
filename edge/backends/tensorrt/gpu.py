"""The thread that owns the CUDA context. CUDA handles are invalid on any other thread."""

from __future__ import annotations

import contextlib
import importlib
import logging
import queue
import re
import threading
from collections import deque
from concurrent.futures import Future
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Callable, TypeVar

from standcount.edge.errors import StandcountError

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_MIN_TENSORRT_VERSION = (8, 5)  # the first with uint8 inputs and tensors by name
_MAX_LOG_LINES = 5000
_INSTALL_REMEDIES = {
    "tensorrt": "Install JetPack's own with 'sudo apt install python3-libnvinfer', never pip's,"
    " and make the virtual environment with --system-site-packages. systemd/install.sh does both.",
    "pycuda.driver": "Run systemd/install.sh, or 'pip install pycuda' with nvcc on PATH.",
}


class Gpu:
    def __init__(self) -> None:
        self.trt, self.cuda = _import_runtime("tensorrt"), _import_runtime("pycuda.driver")
        version = self.trt.__version__
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < _MIN_TENSORRT_VERSION:
            remedy = "Flash JetPack 5.1 or newer."
            raise StandcountError("TensorRT", f"version {version} is too old", remedy)
        # TensorRT keeps the first logger that it is given for the life of the process.
        self.log_lines: deque[str] = deque(maxlen=_MAX_LOG_LINES)
        self.logger = _create_logger(self.trt, self.log_lines)
        self._jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        started: Future[dict[str, str]] = Future()
        # A daemon thread, unlike an executor's, lets the process exit while the GPU hangs.
        threading.Thread(target=self._run_jobs, args=[started], name="cuda", daemon=True).start()
        self.identity = started.result()

    def submit(self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
        future: Future[Result] = Future()
        self._jobs.put(partial(_resolve_future, future, self._run_in_context, job, *arguments))
        return future

    def _run_jobs(self, started: Future[dict[str, str]]) -> None:
        _resolve_future(started, self._initialize_cuda)
        while not started.exception():
            self._jobs.get()()

    def _initialize_cuda(self) -> dict[str, str]:
        """Initialise CUDA and return the identity of the platform that engines are built for."""
        try:
            self.cuda.init()
            device = self.cuda.Device(0)
            self._context = device.retain_primary_context()  # the one that TensorRT uses
        except self.cuda.Error as error:
            remedy = "Join the groups video and render, then log in again."
            raise StandcountError("CUDA", f"initialisation failed ({error})", remedy) from error
        return {
            "tensorrt": self.trt.__version__,
            "gpu": device.name(),
            "compute_capability": "{}.{}".format(*device.compute_capability()),
            "cuda": str(self.cuda.get_driver_version()),
            "board": read_board_model(),  # every Orin's GPU has the same name
            # An Orin's power mode changes this count, and an engine is built for one value.
            "multiprocessors": str(
                device.get_attribute(self.cuda.device_attribute.MULTIPROCESSOR_COUNT)
            ),
        }

    def _run_in_context(self, job: Callable[..., Result], *arguments: Any) -> Result:
        # pycuda aborts the process at exit if a context is left current.
        try:
            self._context.push()
            try:
                return job(*arguments)
            finally:
                self.cuda.Context.pop()
        except self.cuda.Error as error:
            remedy = "Check the power supply and free memory. If it recurs, restart the Jetson."
            raise StandcountError("CUDA", str(error), remedy) from error


@lru_cache(maxsize=None)
def get_gpu() -> Gpu:
    return Gpu()


def read_board_model() -> str:
    with contextlib.suppress(OSError):
        return Path("/proc/device-tree/model").read_text().strip("\0\n")
    return ""


def check_result(result: Result, operation: str) -> Result:
    """Return `result`, or raise if it is None or False, which is how TensorRT reports failure."""
    if result is None or result is False:
        remedy = "See TensorRT's message above. 'standcount engine --rebuild' makes a new engine."
        raise StandcountError("TensorRT", f"could not {operation}", remedy)
    return result


def _create_logger(trt: Any, lines: deque[str]) -> Any:
    """Return a TensorRT logger that appends to `lines`, and logs warnings and errors."""

    def log_message(_: object, severity: Any, message: str) -> None:
        if severity.name != "VERBOSE":
            lines.append(f"{severity.name}: {message}")
        if severity.name not in ("VERBOSE", "INFO"):
            log.warning("TensorRT: %s", message)

    return type("Logger", (trt.ILogger,), {"log": log_message})()


def _resolve_future(future: Future[Result], job: Callable[..., Result], *arguments: Any) -> None:
    try:
        future.set_result(job(*arguments))
    except Exception as error:
        future.set_exception(error)


def _import_runtime(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        remedy = f"{_INSTALL_REMEDIES[module]} Away from a Jetson, use --backend onnxruntime."
        if "libnvdla_compiler" in str(error):  # absent from some JetPack 6 images
            remedy = "Run: sudo apt install nvidia-l4t-dla-compiler && sudo ldconfig"
        raise StandcountError(module, f"the module cannot be loaded ({error})", remedy) from error
