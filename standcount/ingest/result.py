"""The result of `count`. A total that could mislead is None, and a note gives the reason."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from standcount.edge.geodesy import wrap_degrees

FLIGHT_PREFIX = "flight-count-"  # differs from the names of the daemon's flights
RESULT_PATTERNS = (
    *("count.json", "detections.csv", "images.csv"),
    *("annotated", "to-correct", f"{FLIGHT_PREFIX}*"),
)
_MAX_OVERLAP = 0.005  # of the smaller source; adjacent tiles of one mosaic only touch


@dataclass
class SourceSummary:
    """One source: a flight of photos, a video, an orthomosaic, or all the separate images."""

    source: str
    name: str
    expected_frames: int = 0  # for the progress line
    by_status: Counter[str] = field(default_factory=Counter)  # frames, photos or windows
    frames_dropped: int = 0
    plant_count: int = 0
    excluded_count: int = 0  # detections in frames with no pose, or with an implausible scale
    by_class: Counter[str] = field(default_factory=Counter)
    area_m2: float | None = None
    has_coverage: bool = False
    is_overlapping: bool = False  # the images overlap by an unknown amount
    flight: str | None = None  # the directory that `review` opens
    extent: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # lat, lon
    extra_values: dict[str, Any] = field(default_factory=dict)

    @property
    def plants(self) -> int | None:
        return self.plant_count if self.has_coverage and not self.is_overlapping else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "name": self.name,
            "frames": sum(self.by_status.values()),
            "plants": self.plants,
            "by_class": {} if self.plants is None else dict(self.by_class),
            "area_m2": None if self.is_overlapping else self.area_m2,
            "flight": self.flight,
            **self.extra_values,
        }


@dataclass(frozen=True)
class CountResult:
    out: Path
    frames: int
    frames_dropped: int
    plants: int | None
    by_class: dict[str, int]
    area_m2: float | None
    detections: int  # rows of detections.csv
    by_status: dict[str, int]
    flights: list[Path]
    parts: list[dict[str, Any]]
    resumed: int  # images or windows that an earlier run had inferred
    notes: list[str]
    problems: list[str]  # files that could not be used, with cause and remedy

    @property
    def written(self) -> bool:
        """Whether results were committed. A job with no readable input leaves `out` unchanged."""
        return bool(self.flights or set(self.by_status) - {"unreadable"})

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "out": str(self.out), "flights": list(map(str, self.flights))}


def build_result(
    out: Path,
    summaries: list[SourceSummary],
    row_count: int,
    resumed: int,
    notes: list[str],
    errors: list[str],
) -> CountResult:
    counted = [summary for summary in summaries if summary.has_coverage]
    mapped = [summary for summary in counted if summary.flight]
    summed, notes = mapped or counted, list(notes)
    excluded_row_count = sum(each.plant_count for each in counted if mapped and not each.flight)
    excluded_row_count += sum(summary.excluded_count for summary in summaries)
    if excluded_row_count:
        notes.append(
            f"{excluded_row_count:,} rows of detections.csv are in no total: their pictures are"
            " uncountable or have no place on the ground."
        )
    if len(mapped) > 1 and _has_overlap(mapped):
        notes.append(
            "These flights may cover the same ground, so they are not added together."
            " `standcount review` merges the flights of one date."
        )
        summed = []
    if any(summary.is_overlapping for summary in summed):
        summed = []
    by_class: Counter[str] = Counter()
    for summary in summed:
        by_class.update(summary.by_class)
    areas = [summary.area_m2 for summary in summed if summary.area_m2 is not None]
    by_status = sum((summary.by_status for summary in summaries), Counter())
    return CountResult(
        out,
        sum(by_status.values()),
        sum(summary.frames_dropped for summary in summaries),
        sum(summary.plant_count for summary in summed) if summed else None,
        dict(by_class),
        sum(areas) if summed and len(areas) == len(summed) else None,
        row_count,
        dict(by_status),
        [out / summary.flight for summary in summaries if summary.flight],
        [summary.to_dict() for summary in summaries],
        resumed,
        notes,
        errors,
    )


def _has_overlap(summaries: list[SourceSummary]) -> bool:
    import shapely

    if not all(len(summary.extent) for summary in summaries):
        return True
    origin = summaries[0].extent[0]
    offsets = [wrap_degrees(summary.extent - origin) for summary in summaries]
    hulls = np.array([shapely.convex_hull(shapely.multipoints(points)) for points in offsets])
    first, second = shapely.STRtree(hulls).query(hulls, "intersects")
    first, second = hulls[first[first < second]], hulls[second[first < second]]
    smaller = np.minimum(shapely.area(first), shapely.area(second))
    return bool((shapely.area(shapely.intersection(first, second)) > _MAX_OVERLAP * smaller).any())
