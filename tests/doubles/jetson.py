"""A fixture that replaces the TensorRT and pycuda modules with their doubles."""

import importlib.machinery
import sys
import types

import pytest

from standcount.edge.backends.tensorrt.gpu import get_gpu
from standcount.export import engine_validation
from tests.doubles import cuda, tensorrt


class Jetson:
    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch
        self.machine, self.trt = cuda.Machine(), tensorrt.Behaviour()
        monkeypatch.setattr(cuda, "machine", self.machine)
        monkeypatch.setattr(tensorrt, "behaviour", self.trt)
        driver = types.ModuleType("pycuda.driver")
        vars(driver).update({name: getattr(cuda, name) for name in cuda.__all__})
        self._install_module(types.ModuleType("pycuda"))
        self._install_module(driver)
        # Engines are timed by the double's clock, so that CPU load has no effect.
        clock = types.SimpleNamespace(perf_counter=lambda: self.trt.clock_s)
        monkeypatch.setattr(engine_validation, "time", clock)
        monkeypatch.setattr(engine_validation, "_TIMED_ROUNDS", 1)
        monkeypatch.setattr(engine_validation, "_TIMED_TILES", 1)
        self.boot()

    def boot(self, version="8.5.2.2"):
        self._install_module(tensorrt.build_module(version))
        get_gpu.cache_clear()

    def _install_module(self, module):
        module.__spec__ = importlib.machinery.ModuleSpec(module.__name__, None)
        self._monkeypatch.setitem(sys.modules, module.__name__, module)


@pytest.fixture
def jetson(monkeypatch, tmp_path):
    monkeypatch.setenv("STANDCOUNT_CACHE", str(tmp_path / "engines"))
    yield Jetson(monkeypatch)
    get_gpu.cache_clear()
