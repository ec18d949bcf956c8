"""The `[guidance]` section of the config, which `rows` also takes as flags."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real

from standcount.edge.errors import StandcountError

FITS = ("robust", "least-squares")
POINTS = ("auto", "plants", "vegetation")

_RANGES = {
    "height_m": (0.1, 50.0),
    "pitch_deg": (5.0, 90.0),
    "fov_deg": (10.0, 150.0),
    "row_spacing_cm": (5.0, 300.0),
    "tool_offset_cm": (-500.0, 500.0),
    "curve_warning_deg": (0.1, 90.0),
    "min_confidence": (0.0, 1.0),
    "smoothing_s": (0.0, 5.0),
}


@dataclass(frozen=True)
class GuidanceSettings:
    enabled: bool = False  # the daemon reports the navigation line instead of counting
    height_m: float | None = None  # of the lens above the ground
    pitch_deg: float | None = None  # of the optical axis below the horizon; 90 looks straight down
    fov_deg: float | None = None  # across the image; a lens file replaces it
    row_spacing_cm: float | None = None
    tool_offset_cm: float = 0.0  # how far right of the camera the tool runs
    points: str = "auto"  # the source of the points that rows are fitted to
    fit: str = "robust"
    curve_warning_deg: float = 5.0
    min_confidence: float = 0.5  # below it there is no line
    smoothing_s: float = 0.15  # time constant, for video and cameras

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and low <= float(value) <= high):
                remedy = f"Give a number from {low:g} to {high:g}."
                raise StandcountError(name, f"{value!r} is out of range", remedy)
        for name, choices in (("points", POINTS), ("fit", FITS)):
            if getattr(self, name) not in choices:
                cause = f"{getattr(self, name)!r} is not known"
                raise StandcountError(name, cause, f"Choose from {', '.join(choices)}.")
