"""The daemon's process under test. Its parent injects faults into the devices that it uses."""

from __future__ import annotations

import enum
import errno
import logging
import os
import shutil
import sqlite3
import sys
import time
from pathlib import Path
from typing import Any
from unittest import mock

import standcount.edge.pipeline.registration_mapper  # noqa: F401  (loaded before the forks)
from standcount.edge.backends.onnxruntime import OnnxRuntimeBackend
from standcount.edge.cameras.device import RawFrame
from standcount.edge.cameras.live import LiveCamera
from standcount.edge.config import Config
from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import store
from standcount.edge.process_settings import configure_process
from standcount.flying import fly
from standcount.simulation.strip import BAYER, Strip, StripCamera

_YEAR_S = 365 * 86_400


class Fault(enum.IntEnum):
    NONE = 0
    CAMERA_UNPLUGGED = enum.auto()
    CAMERA_FROZEN = enum.auto()
    BACKEND_HANGS = enum.auto()
    BACKEND_THROWS = enum.auto()
    DISK_FULL = enum.auto()
    DISK_STALLED = enum.auto()
    CLOCK_STEPS = enum.auto()


def run_daemon(config: Config, strip: Strip, zero_time: float, fault: Any, directory: Path) -> None:
    """`fault` is a shared integer that holds a `Fault`."""
    os.environ["NOTIFY_SOCKET"] = str(directory / "notify")
    logging.basicConfig(filename=directory / "journal.txt", level=logging.INFO)
    configure_process("run")
    _inject_backend_faults(fault)
    _inject_disk_faults(fault)
    _inject_clock_faults(fault)
    try:
        camera = LiveCamera("camera", lambda: _FaultyCamera(strip, zero_time, fault), config.camera)
        fly(config, camera=camera)
    except StandcountError as error:
        logging.exception("%s", error)
        sys.exit(1)


class _FaultyCamera(StripCamera):
    last_raw: Any = None  # a frozen camera stays frozen when it is opened again

    def __init__(self, strip: Strip, zero_time: float, fault: Any) -> None:
        super().__init__(strip, zero_time)
        self._fault = fault
        self._check_connection()

    def grab_frame(self, timeout_s: float) -> RawFrame | None:
        self._check_connection()
        raw_frame = super().grab_frame(timeout_s)
        if raw_frame is not None and self._fault.value == Fault.CAMERA_FROZEN:
            return RawFrame(_FaultyCamera.last_raw, BAYER, raw_frame.time)
        if raw_frame is not None:
            _FaultyCamera.last_raw = raw_frame.raw
        return raw_frame

    def _check_connection(self) -> None:
        if self._fault.value == Fault.CAMERA_UNPLUGGED:
            raise OSError(errno.ENODEV, "No such device")


def _inject_backend_faults(fault: Any) -> None:
    original = OnnxRuntimeBackend.infer

    def infer(self: OnnxRuntimeBackend, *arguments: Any) -> Any:
        while fault.value == Fault.BACKEND_HANGS:
            time.sleep(3600)
        if fault.value == Fault.BACKEND_THROWS:
            raise RuntimeError("an illegal memory access was encountered")
        return original(self, *arguments)

    mock.patch.object(OnnxRuntimeBackend, "infer", infer).start()


def _inject_disk_faults(fault: Any) -> None:
    write, write_file, usage = store.Store.write, store.write_atomically, shutil.disk_usage

    def check_disk(disk_full_error: Exception) -> None:
        while fault.value == Fault.DISK_STALLED:
            time.sleep(0.02)
        if fault.value == Fault.DISK_FULL:
            raise disk_full_error

    def write_rows(self: store.Store, rows: Any) -> None:
        check_disk(sqlite3.OperationalError("database or disk is full"))
        write(self, rows)

    def write_snapshot(path: Path, data: bytes) -> None:
        check_disk(OSError(errno.ENOSPC, "No space left on device"))
        write_file(path, data)

    def disk_usage(path: Path) -> Any:
        return usage(path)._replace(free=0) if fault.value == Fault.DISK_FULL else usage(path)

    mock.patch.object(store.Store, "write", write_rows).start()
    mock.patch.object(store, "write_atomically", write_snapshot).start()
    mock.patch.object(shutil, "disk_usage", disk_usage).start()


def _inject_clock_faults(fault: Any) -> None:
    original = time.time

    def get_time() -> float:
        years = (-30, 7)[int(original() * 2) % 2] if fault.value == Fault.CLOCK_STEPS else 0
        return original() + years * _YEAR_S

    time.time, time.time_ns = get_time, lambda: int(get_time() * 1e9)
