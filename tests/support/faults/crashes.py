"""Scenarios in which the daemon's process starts, exits, is killed or hangs."""

from __future__ import annotations

import os
import random
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2

from standcount.edge.flightlog import LOG_NAME, Flight, find_flights, open_flight
from standcount.simulation.strip import Strip
from tests.support.faults.aircraft import Fault
from tests.support.faults.bench import FaultHarness, wait_until
from tests.support.faults.scenario_result import ScenarioResult

_UNIT_PATH = Path(__file__).parents[3] / "systemd" / "standcount.service"
_KILLS_PER_FLIGHT = 10
_CONCURRENT_FLIGHTS = 5


def run_sigkill(strip: Strip, full: bool) -> ScenarioResult:
    """SIGKILLs at random times, each followed by a restart; a truncated write-ahead file"""
    result = ScenarioResult()
    flight_count, kill_count = (20, _KILLS_PER_FLIGHT) if full else (1, 2)
    with ThreadPoolExecutor(_CONCURRENT_FLIGHTS) as pool:
        runs = list(
            pool.map(
                lambda seed: _kill_repeatedly(strip, kill_count, seed, result), range(flight_count)
            )
        )
    plants, duplicates = map(sum, zip(*runs))
    result.add_check(f"the log opened after each of {flight_count * kill_count} kills", True)
    result.add_check(
        f"{duplicates / plants:.2%} of {plants:,} plants counted twice", duplicates <= 0.01 * plants
    )
    return result


def _kill_repeatedly(
    strip: Strip, kill_count: int, seed: int, result: ScenarioResult
) -> tuple[int, float]:
    rng, previous_rows = random.Random(seed), []
    # A slow aircraft restarts over counted ground, and its frames stay pending longest.
    with FaultHarness(Strip(strip.size_wh, speed_m_s=0.4) if seed % 2 else strip) as bench:
        for kill_index in range(kill_count):
            bench.start()
            is_starting = (
                kill_index % 5 == 4
            )  # one kill in five occurs during start-up or resumption
            if not is_starting:
                bench.wait_for_logged_frame(counted=False)
            time.sleep(rng.uniform(0, 0.5 if is_starting else 1.2))
            killed_s = bench.time_s
            bench.kill()
            comparison = bench.compare_log()
            if not is_starting:
                result.add_timing("most lost", killed_s - comparison.last_time_s, 1)
            rows = _summarise_records(comparison.flight)
            result.add_check(
                "earlier records are preserved", rows[: len(previous_rows)] == previous_rows
            )
            result.add_check(
                "a killed flight is not marked complete", not comparison.flight.clean_end
            )
            truncated = _summarise_records(
                _copy_with_truncated_wal(comparison.flight, bench.directory / "copy", rng)
            )
            result.add_check(
                "a truncated WAL gives the start of the flight", truncated == rows[: len(truncated)]
            )
            previous_rows = rows
        result.add_check("the log has one flight", len(find_flights(bench.output_directory)) == 1)
    return comparison.plant_count, comparison.measure_duplicate_fraction() * comparison.plant_count


def _summarise_records(flight: Flight) -> list[tuple[int, float, int]]:
    return [(record.index, record.time, len(record.counted)) for record in flight.records]


def _copy_with_truncated_wal(flight: Flight, copy_directory: Path, rng: random.Random) -> Flight:
    shutil.rmtree(copy_directory, ignore_errors=True)
    shutil.copytree(flight.directory, copy_directory)
    wal_path = copy_directory / f"{LOG_NAME}-wal"
    if wal_path.exists():
        os.truncate(wal_path, rng.randint(0, wal_path.stat().st_size))
    return open_flight(copy_directory)


def run_restart(strip: Strip, full: bool) -> ScenarioResult:
    """SIGTERM, and a restart in mid-air"""
    result = ScenarioResult()
    with FaultHarness(Strip(strip.size_wh, speed_m_s=0.4)) as bench:  # restarts over counted ground
        for _ in range(10 if full else 2):
            bench.start()
            bench.wait_for_logged_frame()
            result.add_timing("SIGTERM to exit", bench.stop(), 2)
            result.add_check(
                "the daemon exits cleanly",
                bench.daemon.exitcode == 0 and bench.read_flight().clean_end,
            )
        comparison = bench.compare_log()
        result.add_check("the same flight resumes", len(find_flights(bench.output_directory)) == 1)
        total = comparison.flight.notes[-1].values["plants"]
        result.add_check("the total continues", total == comparison.plant_count)
        result.check_duplicates(comparison)

        bench.vehicle.reboot(bench.time_s)
        bench.start()
        wait_until(lambda: len(find_flights(bench.output_directory)) == 2, "a new flight")
        result.add_check("after a power cycle of the autopilot, a new flight begins", True)
    return result


def run_backend_failure(strip: Strip, full: bool) -> ScenarioResult:
    """The back end hangs, then throws"""
    result = ScenarioResult()
    watchdog_s = float(re.findall(r"WatchdogSec=(\d+)", _UNIT_PATH.read_text())[0])
    with FaultHarness(strip) as bench:
        bench.start()
        bench.wait_for_logged_frame()
        result.add_check(
            "the daemon notifies systemd",
            bench.get_notification_time("READY=1") and bench.get_notification_time("WATCHDOG=1"),
        )
        previous_rows = _summarise_records(bench.read_flight())
        with bench.inject_fault(Fault.BACKEND_HANGS):
            wait_until(lambda: bench.has_status_text("stalled"), "the hang warning")
            last_notified = bench.get_notification_time("WATCHDOG=1")
            time.sleep(watchdog_s if full else 0.6)
            result.add_check(
                "a hang stops watchdog notifications",
                bench.get_notification_time("WATCHDOG=1") == last_notified,
            )
            bench.kill()
        bench.start()
        bench.wait_for_logged_frame()
        with bench.inject_fault(Fault.BACKEND_THROWS):
            wait_until(lambda: not bench.daemon.is_alive(), "the daemon to exit")
        result.add_check("an exception exits with status 1", bench.daemon.exitcode == 1)
        result.add_check(
            "the pilot is warned of both",
            wait_until(lambda: bench.has_status_text("failed"), "a text"),
        )
        bench.start()
        bench.wait_for_logged_frame()
        bench.stop()
        comparison = bench.compare_log()
        result.add_check("the same flight resumes", len(find_flights(bench.output_directory)) == 1)
        result.add_check(
            "nothing logged is lost",
            _summarise_records(comparison.flight)[: len(previous_rows)] == previous_rows,
        )
        result.check_duplicates(comparison)
    return result


def run_start_up(strip: Strip, full: bool) -> ScenarioResult:
    """`standcount run`, from a new process to ready"""
    result = ScenarioResult()
    for _ in range(3 if full else 1):
        with FaultHarness(strip) as bench:
            bench.vehicle.armed = False
            command = [
                sys.executable,
                "-m",
                "standcount",
                "run",
                "--camera",
                _write_recording(bench),
            ]
            command += ["--mavlink", bench.config.link.mavlink, "--lens", bench.config.lens.file]
            environment = {**os.environ, "NOTIFY_SOCKET": str(bench.directory / "notify")}
            start_time = time.monotonic()
            with subprocess.Popen(
                [*command, "--out", bench.output_directory],
                env=environment,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            ) as daemon:
                try:
                    ready_time = wait_until(
                        lambda: bench.get_notification_time("READY=1"), "READY=1"
                    )
                finally:
                    daemon.terminate()
            result.add_timing("start to ready", ready_time - start_time, 3)
            result.add_check("SIGTERM while disarmed exits with status 0", daemon.returncode == 0)
    return result


def _write_recording(bench: FaultHarness) -> str:
    path = bench.directory / "frames" / "first.png"
    path.parent.mkdir()
    cv2.imwrite(str(path), bench.strip.get_raw_frame(0))
    (bench.directory / "frames.csv").write_text("image,unix_time\nfirst.png,1\nfirst.png,100\n")
    return str(bench.directory / "frames.csv")
