"""The result of refining a flight, which review and the mount calibration read."""

from __future__ import annotations

from dataclasses import dataclass, field
from statistics import median
from typing import Any, Sequence

from standcount.edge.records import FrameRecord


@dataclass(frozen=True)
class Refinement:
    records: list[FrameRecord]
    estimates: dict[str, float] = field(default_factory=dict)  # observable settings, by config key
    sigmas: dict[str, float] = field(default_factory=dict)  # their standard deviations
    residuals_m: Sequence[float] = ()  # of each registration
    warning: str | None = None  # set if the adjustment failed
    area_error: float | None = None  # relative standard error; None without registrations

    @property
    def registration_count(self) -> int:
        return len(self.residuals_m)

    def to_dict(self) -> dict[str, Any]:
        return {
            **self.estimates,
            "sigmas": {key: round(sigma, 4) for key, sigma in self.sigmas.items()},
            "registrations": self.registration_count,
            "residual_m": round(median(self.residuals_m), 4) if self.residuals_m else None,
            "area_error": self.area_error and round(self.area_error, 4),
            **({"warning": self.warning} if self.warning else {}),
        }
