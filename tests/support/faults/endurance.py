"""A long flight, replayed at maximum speed."""

from __future__ import annotations

import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, Iterator

from standcount.edge.cameras.pixels import convert_to_bgr
from standcount.edge.config import Config
from standcount.edge.frame import Frame
from standcount.flying import fly
from standcount.simulation.autopilot import EPOCH_UNIX_S, Vehicle, write_tlog
from standcount.simulation.strip import BAYER, Strip
from tests.support.faults.bench import process_context, read_memory_mb
from tests.support.faults.scenario_result import ScenarioResult
from tests.support.recording import RecordedCamera


def run_long_flight(strip: Strip, full: bool) -> ScenarioResult:
    """One hour of flight"""
    result, duration_s = ScenarioResult(), 3600 if full else 90
    strip = Strip(strip.size_wh, speed_m_s=1.0, fps=5.0)
    with tempfile.TemporaryDirectory() as directory, process_context.Pool(1) as pool:
        write_tlog(Path(directory, "flight.tlog"), Vehicle(strip.get_pose), duration_s)
        totals, memory_samples = pool.apply(_replay_flight, (strip, duration_s, Path(directory)))
    decile = len(memory_samples) // 10
    early, late = (
        statistics.median(memory_samples[decile : 2 * decile]),
        statistics.median(memory_samples[-decile:]),
    )
    result.add_check(f"memory goes from {early:.0f} to {late:.0f} MB", late <= 1.1 * early)
    area_ratio = totals["area_m2"] / (
        strip.width_m * (duration_s * strip.speed_m_s + strip.frame_m)
    )
    text = f"{totals['plants']:,} plants in {totals['frames']:,} frames"
    result.add_check(f"{text}, on {area_ratio:.1%} of the area", abs(area_ratio - 1) < 0.05)
    return result


def _replay_flight(
    strip: Strip, duration_s: float, directory: Path
) -> tuple[dict[str, Any], list[float]]:
    memory_samples = []

    def generate_frames() -> Iterator[Frame]:
        for index in range(round(duration_s * strip.fps)):
            if index % 5 == 0:
                memory_samples.append(read_memory_mb())
            decode = partial(convert_to_bgr, strip.get_raw_frame(index), BAYER)
            yield Frame(f"{index:06d}", EPOCH_UNIX_S + index / strip.fps, decode)

    strip.lens.save(directory / "lens.yaml")
    config = (
        Config()
        .with_values("detector", backend="onnxruntime", threads=1)
        .with_values("link", mavlink=str(directory / "flight.tlog"))
        .with_values("lens", file=str(directory / "lens.yaml"))
        .with_values("log", out=str(directory))
    )
    return fly(config, camera=RecordedCamera(strip.size_wh, generate_frames())), memory_samples
