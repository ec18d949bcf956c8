"""Test harness: the daemon's process, a simulated autopilot and a fake systemd notify socket."""

from __future__ import annotations

import contextlib
import math
import multiprocessing
import os
import re
import signal
import socket
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Iterator, TypeVar

from standcount.edge.config import Config
from standcount.edge.flightlog import Flight, find_flights, open_flight
from standcount.edge.link import reports
from standcount.edge.link.transports import Transport, UdpTransport
from standcount.simulation.autopilot import Autopilot
from standcount.simulation.strip import Strip
from tests.support.faults.aircraft import Fault, run_daemon
from tests.support.faults.log_comparison import LogComparison
from tests.support.mavlink_peers import ArduPilot
from tests.support.serial_line import SerialLine

TIMEOUT_S = 60.0  # for any wait, even on a loaded computer
BAUD = 57_600
T = TypeVar("T")

# The fork server starts processes in milliseconds, and has no threads of its own.
process_context = multiprocessing.get_context("forkserver")
process_context.set_forkserver_preload(["tests.support.faults.aircraft"])


def wait_until(condition: Callable[[], T | None], description: str) -> T:
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out after {TIMEOUT_S:g} s waiting for {description}")
        time.sleep(0.03)
    return value


def read_memory_mb(pid: int | str = "self", peak: bool = False) -> float:
    name = "VmHWM" if peak else "VmRSS"
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{name}:\s*(\d+)", status)[0]) * 1.024e-3


class FaultHarness:
    def __init__(self, strip: Strip, serial: bool = False, radio: Transport | None = None) -> None:
        self.strip = strip
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="bench-")
        self.directory = Path(self._temporary_directory.name)
        self.output_directory = self.directory / "flights"
        self.transport: Any
        if serial:
            self.transport = SerialLine(self.directory / "tty", BAUD)
            address = f"{self.transport.name},{BAUD}"
        else:
            self.transport = UdpTransport(("127.0.0.1", 0), is_server=True)
            address = f"udpout:127.0.0.1:{self.transport.port}"
        self.config = (
            Config()
            .with_values("detector", backend="onnxruntime", threads=1)
            .with_values("link", mavlink=address)
            .with_values("lens", file=str(self.directory / "lens.yaml"))
            .with_values("log", out=str(self.output_directory), crop_interval_s=0.5, reserve_mb=1)
        )
        strip.lens.save(self.directory / "lens.yaml")
        self.vehicle = ArduPilot(strip.get_pose)
        self.autopilot = Autopilot(self.vehicle, self.transport, radio=radio)
        self._fault = process_context.RawValue("i", Fault.NONE)
        self._notify_socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._notify_socket.bind(str(self.directory / "notify"))
        self._notify_socket.setblocking(False)
        self._notification_times: dict[str, float] = {}
        self.daemon: Any = None

    def __enter__(self) -> FaultHarness:
        return self

    def __exit__(self, exception_type: object, *_: object) -> None:
        if self.daemon is not None:
            self.kill()
        if exception_type is not None:
            print(self.read_journal()[-4000:])
        self.autopilot.close()
        self._notify_socket.close()
        self._temporary_directory.cleanup()

    @property
    def time_s(self) -> float:
        return self.autopilot.time_s

    @property
    def position_m(self) -> float:
        return self.time_s * self.strip.speed_m_s

    def start(self) -> None:
        self.get_notification_time("")
        self._notification_times.clear()
        arguments = self.config, self.strip, self.autopilot.zero_time, self._fault, self.directory
        self.daemon = process_context.Process(target=run_daemon, args=arguments, daemon=True)
        self.daemon.start()

    def kill(self) -> None:
        self.daemon.kill()
        self.daemon.join()

    def stop(self) -> float:
        """Send SIGTERM, and return the seconds until the process exited."""
        start_time = time.monotonic()
        os.kill(self.daemon.pid, signal.SIGTERM)
        self.daemon.join(TIMEOUT_S)
        return time.monotonic() - start_time

    @contextlib.contextmanager
    def inject_fault(self, fault: Fault) -> Iterator[None]:
        self._fault.value = fault
        yield
        self._fault.value = Fault.NONE

    def get_notification_time(self, notification: str) -> float | None:
        """Return when `notification` was last read from this daemon's notify socket, or None."""
        with contextlib.suppress(BlockingIOError):
            while True:
                self._notification_times[self._notify_socket.recv(4096).decode()] = time.monotonic()
        return self._notification_times.get(notification)

    def read_journal(self) -> str:
        return "".join(file.read_text() for file in self.directory.glob("journal.txt"))

    def get_reported_total(self) -> int:
        """Return the last plant count that the ground station received."""
        return round([0, *self.autopilot.get_named_values(reports.PLANTS)][-1])

    def has_status_text(self, text: str) -> bool:
        return any(text in message.text for message in self.autopilot.get_messages("STATUSTEXT"))

    def wait_for_count_increase(self) -> None:
        """Wait until the ground station's plant count increases."""
        initial_count = self.get_reported_total()
        wait_until(lambda: self.get_reported_total() > initial_count, "the count to rise")

    def wait_for_logged_frame(self, counted: bool = True) -> None:
        """Wait until the log has a frame taken after this call, a counted one if `counted`."""
        now_s = self.time_s

        def is_logged() -> bool:
            time.sleep(0.2)  # reading the log is expensive
            if not find_flights(self.output_directory):
                return False
            comparison = self.compare_log()
            return (
                comparison.find_next_counted_time(now_s) < math.inf
                if counted
                else comparison.last_time_s > now_s
            )

        wait_until(is_logged, "a new frame in the log")

    def read_flight(self) -> Flight:
        return open_flight(find_flights(self.output_directory)[-1])

    def compare_log(self) -> LogComparison:
        return LogComparison(self.read_flight(), self.strip, self.autopilot.zero_time)
