"""The options of `count`."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from pathlib import Path

from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.errors import StandcountError, check_type, convert_path

DEFAULT_DETECTOR = DetectorSettings()  # as a default, it yields to the config's [detector]
_RANGES = {
    "gsd_cm": (0.01, 50),
    "height_m": (0.01, 10_000),
    "start_s": (-1e11, 1e11),
    "time_offset_s": (-1e11, 1e11),
}


@dataclass(frozen=True)
class CountSettings:
    detector: DetectorSettings = DEFAULT_DETECTOR
    gsd_cm: float | None = None  # ground sample distance, for images that do not state theirs
    height_m: float | None = None  # above the ground; overrides the photos' tags
    lens: Path | None = None  # OpenCV YAML; overrides the photos' tags
    config: Path | None = None  # the daemon's TOML file: detector, lens, mount and latency
    log: Path | None = None  # .tlog, .bin, .ulg or geotag table with the poses of the images
    start_s: float | None = None  # the first image's time: seconds into the log, or unix time
    time_offset_s: float | None = None  # the log's clock minus the camera's
    separate: bool = False  # ignore geotags and logs: no two images show the same plant
    annotate: bool = False
    labels: bool = False
    scheduler: str | None = None  # a Dask scheduler's address

    def __post_init__(self) -> None:
        check_type("detector", self.detector, DetectorSettings)
        check_type("scheduler", self.scheduler, str, type(None))
        for name in ("separate", "annotate", "labels"):
            check_type(name, getattr(self, name), bool)
        for name in ("lens", "config", "log"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, convert_path(name, getattr(self, name)))
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
            if value is not None and not (is_number and low <= value <= high):
                remedy = f"Give a number from {low:g} to {high:g}."
                raise StandcountError(name, f"got {value!r:.60}", remedy)
