"""The whole daemon on 3072 x 2048 Bayer frames: python -m benchmarks.daemon_speed [RECORDING]

RECORDING contains frames.csv, flight.tlog and camera.yaml; without one, a flight is simulated.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import dataclasses
import json
import os
import tempfile
import threading
import time
from functools import partial
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence
from unittest import mock

import cv2
import numpy as np

from standcount.commands.options import add_detector_flags, build_detector_settings
from standcount.edge.backends import Backend
from standcount.edge.cameras import open_camera, pixels
from standcount.edge.cameras.development import DISPLAY_GAMMA
from standcount.edge.config import Config
from standcount.edge.daemon.loop import Daemon
from standcount.edge.daemon.resources import Resources
from standcount.edge.detection.colour_balance import apply_gains
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.stand_profile import StandProfile
from standcount.edge.flightlog import FlightWriter, open_flight
from standcount.edge.flightlog.store import Store
from standcount.edge.frame import Frame
from standcount.edge.link.playback import Playback
from standcount.edge.link.transports import UdpTransport
from standcount.edge.pipeline.counting_pipeline import CountingPipeline
from standcount.edge.process_settings import tune_process
from standcount.simulation.flight import FlightPlan, SimulatedFlight
from standcount.simulation.strip import BAYER, SENSITIVITY_BGR, Strip, simulate_raw_mosaic
from tests.support.faults.bench import FaultHarness, read_memory_mb, wait_until
from tests.support.recording import RecordedCamera, write_recording

SIZE_WH = (3072, 2048)
_ROUNDS = 3
_WARM_UP_FRAMES = 4
_LIVE_S = 15.0
_TONE_TABLES = pixels.build_tone_tables(1 / np.array(SENSITIVITY_BGR), DISPLAY_GAMMA)
_STAGES = {
    "telemetry": [(Playback, "advance_to")],
    "debayer": [(pixels, "convert_to_bgr")],
    "tiles and boxes": [(Detector, "analyse_image")],
    "mapping": [(CountingPipeline, "process_frame")],
    "log": [(FlightWriter, "write_record"), (Store, "write")],
    "JPEG": [(Store, "write_snapshot")],
}


class Recording:
    """Linear Bayer frames in memory, replayed through the daemon with every output enabled."""

    def __init__(self, directory: Path, config: Config, temporary_directory: Path) -> None:
        camera = open_camera(str(directory / "frames.csv"))
        self.size_wh = camera.size_wh
        self.raw = [
            (f.name, f.time, simulate_raw_mosaic(f.load_bgr()))
            for f in camera.read_frames()
            if f is not None
        ]
        self._station = UdpTransport(("127.0.0.1", 0), is_server=True)
        address = f"udpout:127.0.0.1:{self._station.port}"
        self._config = (
            config.with_values("link", mavlink=str(directory / "flight.tlog"), send=address)
            .with_values("link", budget_bytes_s=100_000)  # a replay exceeds any radio's rate
            .with_values("lens", file=str(directory / "camera.yaml"))
            .with_values("mapping", schedule=False)
            .with_values("log", out=str(temporary_directory))
        )

    def run_daemon(self, detector: Detector) -> tuple[dict[str, Any], float]:
        """Return the totals, and the milliseconds per frame once the pipeline is full."""
        timestamps = []

        def generate_frames() -> Iterator[Frame]:
            for name, timestamp, raw in self.raw:
                timestamps.append(time.perf_counter())
                yield Frame(
                    name, timestamp, partial(pixels.convert_to_bgr, raw, BAYER, _TONE_TABLES)
                )

        camera = RecordedCamera(self.size_wh, generate_frames())
        with contextlib.closing(Resources(self._config, camera, detector)) as resources:
            result = Daemon(resources, threading.Event()).run()
        return result, 1e3 * np.diff(timestamps[_WARM_UP_FRAMES:]).mean()


def measure_rate(recording: Recording, detector: Detector) -> dict[str, float]:
    """Measure the frame time of the daemon and of the detector alone, best of three."""
    daemon_ms, alone_ms = [], []
    for _ in range(_ROUNDS):
        result, wall_ms = recording.run_daemon(detector)
        daemon_ms.append(wall_ms)
        elapsed_s = []
        for (_, _, raw), record in zip(recording.raw, open_flight(result["flight"]).records):
            # Without a prior, the detector would run a scale probe that the daemon skips.
            prior = StandProfile.from_dict(record.profile) if record.profile else None
            bgr, start_time = pixels.convert_to_bgr(raw, BAYER, _TONE_TABLES), time.perf_counter()
            detector.analyse_image(bgr, record.gsd_cm, prior=prior)
            elapsed_s.append(time.perf_counter() - start_time)
        alone_ms.append(1e3 * np.mean(elapsed_s[_WARM_UP_FRAMES:]))
    return {
        "frames inferred": result["by_status"]["counted"],
        "detector alone, ms": min(alone_ms),
        "whole daemon, ms": min(daemon_ms),
        "share of the detector's rate, %": 100 * min(alone_ms) / min(daemon_ms),
    }


class ReplayBackend:
    """Records outputs. After `rewind` it only copies tiles, as a GPU back end's host does."""

    def __init__(self, real: Backend) -> None:
        self._real, self.name, self.tile_px = real, real.name, real.tile_px
        self._outputs: list[tuple[np.ndarray, np.ndarray]] = []
        self._replayed_outputs: Iterator[tuple[np.ndarray, np.ndarray]] | None = None
        self._pinned = np.empty(3 * real.tile_px**2, np.uint8)

    def rewind(self) -> None:
        self._replayed_outputs = iter(self._outputs)

    def infer(
        self, tiles: Sequence[np.ndarray], gains: np.ndarray | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if self._replayed_outputs is None:
            self._outputs += [
                (heat.copy(), box.copy()) for heat, box in self._real.infer(tiles, gains)
            ]
            return iter(self._outputs[-len(tiles) :])
        for tile in tiles:
            apply_gains(tile, gains, self._pinned[: tile.size].reshape(tile.shape))
        return iter([next(self._replayed_outputs) for _ in tiles])

    def close(self) -> None:
        """Leave the wrapped back end open for its owner."""


def measure_host(recording: Recording, real: Detector) -> dict[str, float]:
    """Measure CPU milliseconds per frame without inference, best of three."""
    backend = ReplayBackend(real.backend)
    detector = Detector(real.settings, backend)
    threads, rounds = cv2.getNumThreads(), []
    cv2.setNumThreads(0)  # its workers' time would be charged to no stage
    recording.run_daemon(detector)
    for _ in range(_ROUNDS):
        backend.rewind()
        start_time = time.process_time()
        with _time_stages() as elapsed_s:
            recording.run_daemon(detector)
        total_s = time.process_time() - start_time
        remainder = {"link and the rest": total_s - sum(elapsed_s.values()), "total": total_s}
        rounds.append({**elapsed_s, **remainder})
    cv2.setNumThreads(threads)
    best = min(rounds, key=lambda stages: stages["total"])
    return {f"{stage}, ms": 1e3 * seconds / len(recording.raw) for stage, seconds in best.items()}


@contextlib.contextmanager
def _time_stages() -> Iterator[dict[str, float]]:
    elapsed_s: dict[str, float] = dict.fromkeys(_STAGES, 0.0)
    charged_s: dict[int, float] = collections.defaultdict(float)  # by thread; stages may nest

    def wrap_with_timer(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            thread = threading.get_ident()
            start_time = time.thread_time() - charged_s[thread]
            try:
                return function(*arguments, **keywords)
            finally:
                own_s = time.thread_time() - charged_s[thread] - start_time
                elapsed_s[stage] += own_s
                charged_s[thread] += own_s

        return call

    with contextlib.ExitStack() as patches:
        for stage, targets in _STAGES.items():
            for owner, name in targets:
                wrapper = wrap_with_timer(stage, getattr(owner, name))
                patches.enter_context(mock.patch.object(owner, name, wrapper))
        yield elapsed_s


def measure_live(config: Config) -> dict[str, float]:
    """Run a 29 fps camera at 13 m and 10 m/s in real time, with scheduling."""
    strip = Strip(SIZE_WH, speed_m_s=10.0, fps=29.0, gsd_cm=0.39, lap_frames=2)
    with FaultHarness(strip) as bench:
        bench.config = dataclasses.replace(bench.config, detector=config.detector)
        bench.start()
        wait_until(bench.get_reported_total, "the first count")
        start_m, cpu_before_s = bench.position_m, _read_cpu_s(bench.daemon.pid)
        time.sleep(_LIVE_S)
        ends_m, memory = (start_m, bench.position_m), read_memory_mb(bench.daemon.pid, peak=True)
        cpu_s = _read_cpu_s(bench.daemon.pid) - cpu_before_s
        bench.stop()
        ground = bench.compare_log()
    frames = ground.flight.records
    error = ground.count_plants_between(*ends_m) / strip.count_plants_between(*ends_m) - 1
    coverage = ground.measure_coverage_m(*ends_m) / (ends_m[1] - ends_m[0])
    return {
        "frames": len(frames),
        "frames inferred": sum(record.status == "counted" for record in frames),
        "frames dropped": ground.flight.frames_dropped,
        "ground seen, %": 100 * coverage,
        "count error, %": 100 * error,
        "counted twice, %": 100 * ground.measure_duplicate_fraction(),
        "hectares an hour, with no side lap": coverage * strip.width_m * strip.speed_m_s * 0.36,
        "CPU, % of one core": 100 * cpu_s / _LIVE_S,
        "peak memory, MB": memory,
    }


def _read_cpu_s(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


BENCHMARKS = {"rate": measure_rate, "host": measure_host, "live": measure_live}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", nargs="?", type=Path)
    parser.add_argument("--only", choices=BENCHMARKS, nargs="+", default=BENCHMARKS)
    parser.add_argument("--json", action="store_true")
    add_detector_flags(parser)
    args = parser.parse_args()
    tune_process()
    config, results = Config(detector=build_detector_settings(args)), {}
    if replayed := [name for name in ("rate", "host") if name in args.only]:
        with tempfile.TemporaryDirectory() as temporary_directory:
            directory = args.recording or Path(temporary_directory, "recording")
            if args.recording is None:
                plan = FlightPlan(SIZE_WH, length_m=16.0, speed_m_s=4.0, fps=5.0)
                write_recording(SimulatedFlight(plan), directory)
            recording = Recording(directory, config, Path(temporary_directory))
            with contextlib.closing(Detector(config.detector)) as detector:
                results.update({name: BENCHMARKS[name](recording, detector) for name in replayed})
    if "live" in args.only:
        results["live"] = measure_live(config)
    if args.json:
        print(json.dumps(results))
        return
    for benchmark, metrics in results.items():
        print(f"{benchmark}: {BENCHMARKS[benchmark].__doc__}")
        print(*(f"  {name:36}{value:9.2f}" for name, value in metrics.items()), sep="\n")


if __name__ == "__main__":
    main()
