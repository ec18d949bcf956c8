"""Data for the report's charts, in the user's units."""

from __future__ import annotations

from typing import Any

import numpy as np

from standcount.review.agronomy.spacing import MISS_RATIO, MULTIPLE_RATIO, Spacing
from standcount.review.analysis import Analysis
from standcount.review.health import build_health_series, is_timed
from standcount.review.units import Units

_MAX_POINTS = 400
_HEALTH_CHARTS = {  # title, and the scale factor to the title's unit
    "fps": ("Frames per second", 1),
    "frames_dropped": ("Frames dropped", 1),
    "blur_px": ("Motion blur, pixels", 1),
    "registration_error_m": ("Registration error, cm", 100),
    "link_age_s": ("Age of the last telemetry, s", 1),
    "link_bytes_per_s": ("Sent by radio, bytes per second", 1),
    "temperature_c": ("Computer temperature, °C", 1),
}


def build_chart_data(analysis: Analysis, units: Units) -> dict[str, Any]:
    series = build_health_series(analysis.flights)
    readings = {
        title: (_downsample_points(series[name]) * (1, factor)).round(2).T.tolist()
        for name, (title, factor) in _HEALTH_CHARTS.items()
        if name in series
    }
    constant = {title: ys[0] for title, (_, ys) in readings.items() if min(ys) == max(ys)}
    data: dict[str, Any] = {
        "healthAxis": "seconds" if is_timed(analysis.flights) else "frame",
        "health": [{"title": t, "points": xy} for t, xy in readings.items() if t not in constant],
        "constant": constant,
    }
    if analysis.spacing is not None:
        data["spacing"] = _build_histogram(analysis.spacing, units)
        data["rows"] = _build_row_series(analysis.spacing, units)
    if analysis.hand_counts is not None:
        comparison = analysis.hand_counts.to_dict()
        pairs = comparison["pairs"]
        data["hand"] = {
            **{key: [pair[key] for pair in pairs] for key in ("hand", "drone")},
            **{key: comparison[key] for key in ("slope", "intercept")},
            "names": [pair["name"] for pair in pairs],
        }
    return data


def _downsample_points(points: np.ndarray) -> np.ndarray:
    """Keep the point furthest from the median in each chunk, which preserves spikes."""
    if len(points) <= _MAX_POINTS:
        return points
    median = np.median(points[:, 1])
    chunks = np.array_split(points, _MAX_POINTS)
    return np.array([chunk[np.abs(chunk[:, 1] - median).argmax()] for chunk in chunks])


def _build_histogram(spacing: Spacing, units: Units) -> dict[str, Any]:
    edges = np.linspace(0, 4, 41)  # in target spacings; the last bin includes longer steps
    steps = np.minimum(spacing.rows.step_m / spacing.target_m, 4)
    centres = (edges[1:] + edges[:-1]) / 2
    return {
        "x": (centres * spacing.target_m * (100 / 2.54 if units.is_us else 100)).round(2).tolist(),
        "percent": (100 * np.histogram(steps, edges)[0] / len(steps)).round(2).tolist(),
        "band": np.digitize(centres, (MULTIPLE_RATIO, MISS_RATIO)).tolist(),
        "unit": "in" if units.is_us else "cm",
    }


def _build_row_series(spacing: Spacing, units: Units) -> list[list[float]]:
    """Return row numbers and plants per unit length."""
    metrics = spacing.measure_groups(spacing.rows.row, spacing.rows.count)
    long = np.flatnonzero(metrics["length_m"] > 10 * spacing.target_m)
    density = 100 * units.metres_per_unit / metrics["mean_spacing_cm"][long]
    return _downsample_points(np.column_stack([long + 1, density])).round(2).T.tolist()
