"""The `[log]` section of the config."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class LogSettings:
    out: str = "flights"  # each flight gets a new subdirectory
    evidence_mb: float = 200.0  # for one flight's snapshots; 0 keeps none
    crop_interval_s: float = 2.0
    crop_px: int = 512
    frame_interval_s: float = 60.0  # whole frames, for labelling; 0 keeps none
    reserve_mb: float = 200.0  # with less free disk space, snapshots are not kept

    def __post_init__(self) -> None:
        for name in ("evidence_mb", "crop_interval_s", "frame_interval_s", "reserve_mb"):
            if getattr(self, name) < 0:
                raise ValueError(f"{name} must be >= 0, got {getattr(self, name)}")
        if self.crop_px < 32:
            raise ValueError(f"crop_px must be at least 32, got {self.crop_px}")
