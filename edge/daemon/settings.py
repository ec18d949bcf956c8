"""The `[flight]` and `[lens]` sections of the config."""

from __future__ import annotations

from dataclasses import dataclass

START_MODES = ("armed", "capture", "always")


@dataclass(frozen=True)
class FlightSettings:
    start: str | None = None  # "armed" when counting and "always" when guiding, by default
    resume_within_s: float = 120.0  # after a restart in the air; 0 always starts a new flight

    def __post_init__(self) -> None:
        if self.start not in (None, *START_MODES):
            raise ValueError(f"start must be one of {', '.join(START_MODES)}, got {self.start!r}")
        if self.resume_within_s < 0:
            raise ValueError(f"resume_within_s cannot be negative, got {self.resume_within_s}")


@dataclass(frozen=True)
class LensSettings:
    file: str | None = None  # OpenCV YAML; without one, the next two describe the lens
    focal_mm: float | None = None
    pixel_um: float | None = None

    def __post_init__(self) -> None:
        if (self.focal_mm is None) != (self.pixel_um is None):
            raise ValueError("focal_mm and pixel_um must be given together")
        if not 0.5 <= (1 if self.focal_mm is None else self.focal_mm) <= 1000:
            raise ValueError(f"focal_mm must be from 0.5 to 1000, got {self.focal_mm}")
        if not 0.3 <= (1 if self.pixel_um is None else self.pixel_um) <= 100:
            raise ValueError(f"pixel_um must be from 0.3 to 100, got {self.pixel_um}")
