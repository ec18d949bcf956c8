"""Flight health: frame rate, drops, blur, registration, link and temperature."""

from __future__ import annotations

from collections import Counter
from typing import Any, Iterable, Iterator

import numpy as np

from standcount.edge.flightlog import Flight
from standcount.review.flights import Flights

_TIMED_SOURCES = ("daemon", "video")
_NOTE_METRICS = ("frames_dropped", "link_age_s", "link_bytes_per_s", "temperature_c")
_RATE_WINDOW_S, _MAX_STEP_S = 2.0, 600


def build_health_series(flights: Flights) -> dict[str, np.ndarray]:
    """Return (n, 2) seconds and values for each recorded metric, with `flights` concatenated."""
    segments: dict[str, list[np.ndarray]] = {}
    elapsed = 0.0
    for flight in flights.by_name.values():
        times = _compute_elapsed_times(flight)
        for name, pairs in _extract_readings(flight, times):
            points = np.array(pairs, float).reshape(-1, 2)
            points = points[np.isfinite(points).all(axis=1)]
            if len(points):
                segments.setdefault(name, []).append(points + np.array([elapsed, 0]))
        elapsed += times.max(initial=0)
    return {name: np.concatenate(points) for name, points in segments.items()}


def is_timed(flights: Flights) -> bool:
    """Return whether frames have timestamps. Otherwise each frame counts as one second."""
    return all(flight.header.source in _TIMED_SOURCES for flight in flights.by_name.values())


def _compute_elapsed_times(flight: Flight) -> np.ndarray:
    if flight.header.source not in _TIMED_SOURCES or not flight.records:
        return np.arange(len(flight.records), dtype=float)
    # Clip the steps: the clock resets at a reboot, and time on the ground is excluded.
    steps = np.diff([record.time for record in flight.records])
    return np.cumsum([0, *np.clip(steps, 0, _MAX_STEP_S)])


def _extract_readings(flight: Flight, times: np.ndarray) -> Iterator[tuple[str, Any]]:
    records = flight.records
    if flight.header.source == "daemon" and len(times) > 2 and times[-1] > 0:
        windows = int(np.clip(times[-1] // _RATE_WINDOW_S, 1, len(times) // 2))
        ends = np.linspace(0, len(times) - 1, windows + 1).astype(int)
        rates = np.diff(ends) / np.where(np.diff(times[ends]) > 0, np.diff(times[ends]), np.nan)
        yield "fps", list(zip(times[ends[1:]], rates))
    for name in ("blur_px", "registration_error_m"):
        yield name, [(time, getattr(record, name)) for time, record in zip(times, records)]
    notes = [note.values for note in flight.notes if note.kind == "health"]
    if notes and records:
        clock = np.array([note.get("time") for note in notes], float)
        steps = np.clip(np.diff(clock), 0, _MAX_STEP_S)
        timestamps = np.cumsum([max(0, clock[0] - records[0].time), *steps])
        for name in _NOTE_METRICS:
            yield name, [(timestamp, note.get(name)) for timestamp, note in zip(timestamps, notes)]


def summarise_health(flights: Flights) -> dict[str, Any]:
    frames = flights.plant_map.frames
    warnings = [n for f in flights.by_name.values() for n in f.notes if n.kind == "warning"]
    ranges = {
        name: dict(zip(("min", "median", "max"), np.quantile(points[:, 1], (0, 0.5, 1)).round(4)))
        for name, points in build_health_series(flights).items()
    }
    gsds_cm = [frame.gsd_cm for frame in frames if frame.gsd_cm and frame.status == "counted"]
    return {
        "frames_by_status": _count_names(frame.status for frame in frames),
        "frames_by_registration": _count_names(f.registration for f in frames if f.registration),
        "gsd_cm": round(float(np.median(gsds_cm)), 3) if gsds_cm else None,
        "pilot_warnings": _count_names(str(note.values.get("text")) for note in warnings),
        **ranges,
    }


def _count_names(names: Iterable[str]) -> dict[str, int]:
    return dict(Counter(names).most_common())
