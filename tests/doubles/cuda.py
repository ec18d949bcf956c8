"""A double of pycuda.driver, which .ci/check_bindings.py compares with the real one.

Stream work executes only on synchronisation, so a result that is read early is wrong. Every call
requires the context to be current on the calling thread.
"""

from __future__ import annotations

import enum
import itertools
import threading
import weakref

import numpy as np

from tests.doubles.strict import check_types, create_instance

__all__ = [
    "Context",
    "Device",
    "DeviceAllocation",
    "Error",
    "Event",
    "Stream",
    "device_attribute",
    "event_flags",
    "get_driver_version",
    "init",
    "mem_alloc",
    "memcpy_dtoh_async",
    "memcpy_htod_async",
    "pagelocked_empty",
]


class Machine:
    """The state behind the API, for tests to set and inspect."""

    def __init__(self):
        self.gpu_name = "Xavier"
        self.multiprocessor_count = 6  # an Orin changes it with the power mode
        self.calls = []  # of the functions whose order affects speed
        self.has_gpu_permission = True
        self.is_initialised = False
        self.depth = {}  # context stack depth by thread
        self.memory = weakref.WeakValueDictionary()  # by address
        self.pinned = weakref.WeakValueDictionary()
        self.streams = weakref.WeakValueDictionary()
        self.addresses = itertools.count(1 << 40, 1 << 30)

    def require_context(self):
        if not self.depth.get(threading.get_ident()):
            raise Error("invalid resource handle")


machine = Machine()


class Error(Exception):
    pass


class device_attribute(enum.IntEnum):
    MULTIPROCESSOR_COUNT = 16


class event_flags(enum.IntEnum):
    BLOCKING_SYNC = 1


@check_types
def init():
    if not machine.has_gpu_permission:
        raise Error("cuInit failed: no CUDA-capable device is detected")
    machine.is_initialised = True


@check_types
def get_driver_version():
    return 11040


@check_types
class Device:
    def __init__(self, number: int):
        if not machine.is_initialised:
            raise Error("cuDeviceGet failed: initialization error")

    def name(self):
        return machine.gpu_name

    def compute_capability(self):
        return 7, 2

    def get_attribute(self, attribute: device_attribute):
        return machine.multiprocessor_count

    def retain_primary_context(self):
        return create_instance(Context)


@check_types
class Context:
    def push(self):
        machine.depth[threading.get_ident()] = machine.depth.get(threading.get_ident(), 0) + 1

    @staticmethod
    def pop():
        machine.require_context()
        machine.depth[threading.get_ident()] -= 1


@check_types
class Stream:
    def __init__(self):
        machine.require_context()
        self._pending_work = []
        machine.streams[self.handle] = self

    @property
    def handle(self):
        return id(self)


@check_types
class Event:
    def __init__(self, flags: int):
        machine.require_context()
        self._recorded_work = []

    def record(self, stream: object):
        machine.require_context()
        self._stream_work, self._recorded_work = stream._pending_work, stream._pending_work[:]
        return self

    def synchronize(self):
        machine.require_context()
        machine.calls.append("synchronize")
        for work in self._recorded_work:
            if work in self._stream_work:  # an earlier event may have completed it
                self._stream_work.remove(work)
                work()
        self._recorded_work = []
        return self


class DeviceAllocation:
    def __int__(self):
        return self._address


@check_types
def mem_alloc(size: int):
    machine.require_context()
    address = next(machine.addresses)
    memory = machine.memory[address] = np.full(size, 0xFF, np.uint8)  # NaN, as a float
    return create_instance(DeviceAllocation, address=address, memory=memory)


@check_types
def pagelocked_empty(shape: object, dtype: object):
    machine.require_context()
    array = np.empty(shape, dtype)
    array.view(np.uint8)[:] = 0xFF
    machine.pinned[id(array)] = array
    return array


@check_types
def memcpy_htod_async(dest: object, src: object, stream: object):
    host, device = _view_pinned_bytes(src), machine.memory[int(dest)]
    stream._pending_work.append(lambda: np.copyto(device[: host.size], host))


@check_types
def memcpy_dtoh_async(dest: object, src: object, stream: object):
    host, device = _view_pinned_bytes(dest), machine.memory[int(src)]
    stream._pending_work.append(lambda: np.copyto(host, device[: host.size]))


def _view_pinned_bytes(array):
    machine.require_context()
    if not array.flags.c_contiguous:
        raise ValueError("ndarray is not contiguous")
    if id(array if array.base is None else array.base) not in machine.pinned:
        raise Error("an asynchronous copy needs page-locked memory")
    return array.reshape(-1).view(np.uint8)
