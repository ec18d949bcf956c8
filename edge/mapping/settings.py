"""The `[mapping]` section of the config."""

from __future__ import annotations

from dataclasses import dataclass

from standcount.edge.errors import StandcountError

_RANGES = {
    "mount_yaw_deg": (-360, 360),
    "mount_pitch_deg": (-90, 90),
    "mount_roll_deg": (-90, 90),
    "latency_s": (-2, 2),
    "readout_s": (-0.2, 0.2),
    "min_height_m": (0.1, 500),
    "max_tilt_deg": (1, 60),
    "min_overlap": (0.1, 0.9),
    "edge_loss": (0, 1),
}


@dataclass(frozen=True)
class MappingSettings:
    # The camera's rotation on its carrier. At zero it looks down, with the image top forward.
    mount_yaw_deg: float = 0.0  # the image top rotated to the right
    mount_pitch_deg: float = 0.0  # looking ahead
    mount_roll_deg: float = 0.0  # looking to the left
    latency_s: float = 0.0  # delay of frame timestamps; the remainder is estimated in flight
    readout_s: float = 0.0  # rolling shutter, top row to bottom row; also an initial value
    gimbal: bool = False  # the camera is held level, even if no gimbal reports its attitude
    spot_sampling: bool = False  # every frame is a sample: none is skipped, and gaps are intended
    register: bool = True  # off: frames are located by telemetry alone
    correct_scale: bool = True  # off: the reported height is taken as true
    schedule: bool = True  # off: every tile of every frame is inferred
    min_overlap: float = 0.3  # fraction of a frame that the scheduler keeps for registration
    edge_loss: float = 0.002  # fraction of a frame that may go uncovered at the swath's edge
    min_height_m: float = 1.0
    max_tilt_deg: float = 35.0

    def __post_init__(self) -> None:
        for key, (low, high) in _RANGES.items():
            if not low <= getattr(self, key) <= high:
                cause = f"{getattr(self, key)} is out of range"
                raise StandcountError(f"mapping.{key}", cause, f"Use a value in [{low}, {high}].")

    @property
    def mount_deg(self) -> tuple[float, float, float]:
        return self.mount_yaw_deg, self.mount_pitch_deg, self.mount_roll_deg
