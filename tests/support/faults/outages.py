"""Scenarios in which a dependency of the daemon fails and then recovers."""

from __future__ import annotations

import contextlib
import random
import time
from typing import Callable, ContextManager, Iterator

from standcount.edge.flightlog import find_flights
from standcount.edge.link.dialect import mavlink
from standcount.simulation.strip import Strip
from tests.support.faults.aircraft import Fault
from tests.support.faults.bench import FaultHarness, read_memory_mb, wait_until
from tests.support.faults.scenario_result import ScenarioResult

_FAULT_DELAY_S = 0.5  # upper bound on the delay until a fault affects the daemon


def run_camera_unplugged(strip: Strip, full: bool) -> ScenarioResult:
    """The camera is unplugged"""
    return _run_outage(
        strip, full, lambda bench: bench.inject_fault(Fault.CAMERA_UNPLUGGED), "Camera gives no"
    )


def run_camera_frozen(strip: Strip, full: bool) -> ScenarioResult:
    """The camera repeats one image"""
    return _run_outage(
        strip, full, lambda bench: bench.inject_fault(Fault.CAMERA_FROZEN), "Camera gives no"
    )


def run_serial_lost(strip: Strip, full: bool) -> ScenarioResult:
    """The serial device disappears"""

    @contextlib.contextmanager
    def unplug_serial(bench: FaultHarness) -> Iterator[None]:
        bench.transport.close()
        yield
        bench.transport.connect()

    return _run_outage(strip, full, unplug_serial, "link lost", serial=True)


def run_gps_lost(strip: Strip, full: bool) -> ScenarioResult:
    """The GNSS fix is lost"""

    @contextlib.contextmanager
    def drop_fix(bench: FaultHarness) -> Iterator[None]:
        bench.vehicle.has_fix = False
        yield
        bench.vehicle.has_fix = True

    return _run_outage(strip, full, drop_fix, "no 3D GNSS fix")


def _run_outage(
    strip: Strip,
    full: bool,
    outage: Callable[[FaultHarness], ContextManager[None]],
    warning: str,
    serial: bool = False,
) -> ScenarioResult:
    result, gaps = ScenarioResult(), []
    with FaultHarness(strip, serial) as bench:
        bench.start()
        bench.wait_for_logged_frame()
        for _ in range(2 if full else 1):
            with outage(bench):
                lost_s = bench.time_s
                time.sleep(3.2 if full else 2.2)
                wait_until(lambda: warning in bench.read_journal(), "a warning")
                gaps.append((lost_s, bench.time_s))
            bench.wait_for_logged_frame()
        result.add_check(
            "the pilot is warned", wait_until(lambda: bench.has_status_text(warning), "a warning")
        )
        bench.stop()
        comparison = bench.compare_log()
    for lost_s, restored_s in gaps:
        result.add_timing(
            "return to next counted frame",
            comparison.find_next_counted_time(restored_s) - restored_s,
            3,
        )
        gap_m = (
            (lost_s + _FAULT_DELAY_S) * strip.speed_m_s + strip.frame_m / 2 + 0.1,
            (restored_s - _FAULT_DELAY_S) * strip.speed_m_s - strip.frame_m / 2 - 0.1,
        )
        is_uncovered = gap_m[0] < gap_m[1] and not comparison.measure_coverage_m(*gap_m)
        result.add_check(
            "the gap is reported as not covered",
            is_uncovered and not comparison.count_plants_between(*gap_m),
        )
    result.check_duplicates(comparison)
    return result


def run_disk_failure(strip: Strip, full: bool) -> ScenarioResult:
    """The disk stalls, and later is full"""
    result = ScenarioResult()
    with FaultHarness(strip) as bench:
        bench.start()
        bench.wait_for_logged_frame()
        bench.vehicle.armed = False
        wait_until(lambda: bench.read_flight().clean_end, "the first flight to end")
        bench.vehicle.armed = True
        bench.wait_for_logged_frame()
        earlier_files = _read_first_flight_files(bench)
        wait_until(lambda: bench.read_flight().snapshots, "a snapshot")
        snapshot_paths = [snapshot.path for snapshot in bench.read_flight().snapshots]
        for fault, warning in (
            (Fault.DISK_STALLED, "Disk stalled"),
            (Fault.DISK_FULL, "Disk full"),
        ):
            with bench.inject_fault(fault):
                time.sleep(5 if full else 0)
                result.add_check(
                    "the pilot is warned",
                    wait_until(lambda w=warning: bench.has_status_text(w), warning),
                )
                bench.wait_for_count_increase()
                result.add_check("counts still reach the ground station", True)
            bench.wait_for_logged_frame()
        bench.stop()
        comparison = bench.compare_log()
        records = comparison.flight.records
        result.add_check(
            "this flight's snapshots are deleted", not any(p.exists() for p in snapshot_paths)
        )
        is_complete = [record.index for record in records] == list(range(len(records)))
        total = comparison.flight.notes[-1].values["plants"]
        result.add_check(
            "every count is saved afterwards", is_complete and total == comparison.plant_count
        )
        result.add_check(
            "the earlier flight is untouched",
            earlier_files and _read_first_flight_files(bench) == earlier_files,
        )
    return result


def _read_first_flight_files(bench: FaultHarness) -> dict[str, bytes]:
    directory = find_flights(bench.output_directory)[0]
    wait_until(lambda: not list(directory.glob("*.sqlite-*")), "the log to close")
    return {file.name: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


def run_link_noise(strip: Strip, full: bool) -> ScenarioResult:
    """The wall clock steps by years; garbage and floods on the link"""
    result, rng = ScenarioResult(), random.Random(0)
    other_vehicle = mavlink.MAVLink(None, 7, 1)
    station = mavlink.MAVLink(None, 255, 190)
    request = mavlink.MAV_CMD_REQUEST_MESSAGE, 0, mavlink.MAVLINK_MSG_ID_CAMERA_INFORMATION
    packets = [
        bytes(rng.choice((0xFD, 0xFE, 0, 30, rng.randrange(256))) for _ in range(1400)),
        other_vehicle.global_position_int_encode(1, 10**8, 10**8, 0, 9000, 0, 0, 0, 0).pack(
            other_vehicle
        )
        * 9,
        station.command_long_encode(1, 100, *request, 0, 0, 0, 0, 0, 0).pack(station) * 9,
    ]
    lap_count = 8 if full else 1
    with FaultHarness(strip) as bench:
        bench.start()
        bench.wait_for_logged_frame()
        baseline_start_m = bench.position_m
        wait_until(
            lambda: bench.position_m > baseline_start_m + lap_count * strip.lap_m,
            "the baseline laps",
        )
        memory_before, sent_bytes = read_memory_mb(bench.daemon.pid), 0
        with bench.inject_fault(Fault.CLOCK_STEPS):
            while bench.position_m < baseline_start_m + 2 * lap_count * strip.lap_m:
                for data in (*packets, rng.getrandbits(8 * 1400).to_bytes(1400, "big")):
                    bench.transport.write(data)
                    sent_bytes += len(data)
                time.sleep(0.005 if full else 0.02)
            bench.wait_for_logged_frame()
        growth = read_memory_mb(bench.daemon.pid) - memory_before
        bench.stop()
        comparison = bench.compare_log()
    edges = [baseline_start_m + step * lap_count * strip.lap_m for step in range(3)]
    baseline, noisy = (  # a busy computer drops frames, which is not the fault under test
        round(
            comparison.count_plants_between(*ends)
            * lap_count
            * strip.lap_m
            / comparison.measure_coverage_m(*ends)
        )
        for ends in (edges[:2], edges[1:])
    )
    text = f"the same ground gives {noisy:,} plants under {sent_bytes / 1e6:.1f} MB of noise"
    result.add_check(
        f"{text}, and {baseline:,} without", abs(noisy - baseline) <= baseline * 0.08 / lap_count
    )
    result.add_check(f"memory grows by {growth:.1f} MB", growth < 20)
    result.check_duplicates(comparison)
    return result
