"""The result of `run`: totals over all of its flights."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any, Sequence


class RunTotals:
    def __init__(self, classes: Sequence[str]) -> None:
        self._sums = Counter(dict.fromkeys(("frames", "frames_dropped", "plants", "area_m2"), 0))
        self._by_class = Counter(dict.fromkeys(classes, 0))
        self._by_status: Counter[str] = Counter()
        self._flights: list[str] = []
        self._log_errors: list[str] = []
        self.frames_outside_flights = 0  # captured while no flight was active

    def add_flight(self, directory: Path, totals: dict[str, Any], log_error: str | None) -> None:
        self._by_class.update(totals.pop("by_class", {}))
        self._by_status.update(totals.pop("by_status", {}))
        self._sums.update(totals)
        self._flights.append(str(directory))
        self._log_errors += [log_error] if log_error else []

    def to_dict(self) -> dict[str, Any]:
        return {
            **self._sums,
            "area_m2": round(self._sums["area_m2"], 2),
            "by_class": dict(self._by_class),
            "by_status": dict(self._by_status),
            "frames_outside_flights": self.frames_outside_flights,
            "flight": self._flights[-1] if self._flights else None,
            "flights": self._flights,
            "log_errors": self._log_errors,
        }


def format_totals(result: dict[str, Any]) -> str:
    frames = f"{result['frames']:,} frames ({result['frames_dropped']:,} dropped)"
    if "lines" in result:
        lines = [f"A navigation line in {result['lines']:,} of {frames}"]
    elif result["area_m2"] > 0:
        classes = ", ".join(f"{count:,} {name}" for name, count in result["by_class"].items())
        lines = [
            f"{result['plants']:,} plants ({classes}) on {result['area_m2']:,.1f} m², {frames}"
        ]
    else:
        lines = [f"No ground was counted in {frames}"]
    uncounted = [
        f"{count:,} {status.replace('no_pose', 'without a pose')}"
        for status, count in result["by_status"].items()
        if status not in ("counted", "skipped")
    ]
    if uncounted:
        lines.append(f"Frames not counted: {', '.join(uncounted)}")
    return "\n".join([*lines, *(f"Flight: {directory}" for directory in result["flights"])])
