import importlib.util
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from standcount.edge.backends import open_backend
from standcount.edge.backends.inference_pool import InferencePool
from standcount.edge.backends.onnxruntime import OnnxRuntimeBackend
from standcount.edge.backends.openvino import _CompiledModel
from tests.doubles.model import save_dot_model


class LazyRuntime:
    """Holds its first call open, and records whether another call starts during it."""

    def __init__(self):
        self._first_call = threading.Lock()
        self._second_call_started = threading.Event()
        self.has_raced = None

    def run_task(self):
        if self._first_call.acquire(blocking=False):
            self.has_raced = self._second_call_started.wait(timeout=0.3)
        else:
            self._second_call_started.set()


@pytest.mark.parametrize(
    ("name", "tile_runner"), [("onnxruntime", OnnxRuntimeBackend), ("openvino", _CompiledModel)]
)
def test_backend_runs_first_tile_alone(tmp_path, monkeypatch, name, tile_runner):
    if not importlib.util.find_spec(name):
        pytest.skip(f"{name} is not installed")
    runtime = LazyRuntime()
    monkeypatch.setattr(tile_runner, "infer_tile", lambda *_: runtime.run_task())
    with closing(open_backend(save_dot_model(tmp_path / "model.onnx"), name, 2)) as backend:
        assert len(list(backend.infer([np.zeros((32, 32, 3), np.uint8)] * 3))) == 3
    assert runtime.has_raced is False


def test_pools_do_not_run_first_tasks_together():
    runtime = LazyRuntime()

    def run_in_new_pool(_):
        with InferencePool(2) as pool:
            list(pool.run_tasks([runtime.run_task]))

    with ThreadPoolExecutor(2) as callers:
        list(callers.map(run_in_new_pool, range(2)))
    assert runtime.has_raced is False


def test_pool_runs_later_tasks_concurrently_and_keeps_order():
    barrier = threading.Barrier(2, timeout=30)
    tasks = [lambda: "first", lambda: (barrier.wait(), "a")[1], lambda: (barrier.wait(), "b")[1]]
    with InferencePool(2) as pool:
        assert list(pool.run_tasks([])) == []
        assert list(pool.run_tasks(tasks)) == ["first", "a", "b"]
        assert list(pool.run_tasks(tasks[1:])) == ["a", "b"]
