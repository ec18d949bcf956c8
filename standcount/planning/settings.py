"""The settings of a plan. The command line imports this module, so it has no heavy imports."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

from standcount.edge.errors import StandcountError, check_type, convert_path

MIN_HEIGHT_M, MAX_HEIGHT_M = 3, 120
MIN_SPEED_M_S = 0.5
_RANGES = {
    "sample_count": (2, 2000),
    "height_m": (MIN_HEIGHT_M, MAX_HEIGHT_M),
    "speed_m_s": (MIN_SPEED_M_S, 15),
    "battery_minutes": (2, 240),
    "clearance_m": (1, 100),
    "bearing_deg": (0, 360),
}


@dataclass(frozen=True)
class PlanSettings:
    lens: Path  # an OpenCV calibration file
    crop: str
    sample_count: int | None = None  # spot samples; default: a full survey
    home: tuple[float, float] | None = None  # latitude and longitude; default: a field corner
    battery_minutes: float = 15.0  # flight time per battery, excluding the reserve
    height_m: float | None = None  # default: the height that gives the model's GSD
    speed_m_s: float | None = None  # default: limited by blur and forward overlap
    clearance_m: float | None = None  # from the boundary and holes; default: from the swath
    bearing_deg: float | None = None  # of the passes; default: the field's long axis
    model: Path | None = None  # default: the config's, or the shipped model
    config: Path | None = None  # the aircraft's config, for the camera's rate, region and mount

    def __post_init__(self) -> None:
        check_type("crop", self.crop, str)
        check_type("sample_count", self.sample_count, Integral, type(None))
        check_type("battery_minutes", self.battery_minutes, Real)
        check_type("home", self.home, Collection, type(None))
        for name, (low, high) in _RANGES.items():
            check_type(name, value := getattr(self, name), Real, type(None))
            if value is not None and not low <= value <= high:
                remedy = f"Give a value from {low:,} to {high:,}."
                raise StandcountError(name, f"{value} is out of range", remedy)
        for name in ("lens", "model", "config"):
            if (path := getattr(self, name)) is not None or name == "lens":
                object.__setattr__(self, name, convert_path(name, path))
        if self.home is not None and not (
            len(self.home) == 2
            and all(isinstance(degrees, Real) for degrees in self.home)
            and abs(self.home[0]) <= 90
            and abs(self.home[1]) <= 180
        ):
            cause = f"{self.home!r} is not a position"
            raise StandcountError("home", cause, "Give latitude, then longitude, in degrees.")
