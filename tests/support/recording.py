"""A simulated flight as a recording, in files or in memory."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Iterable, Iterator

import cv2

from standcount.edge.frame import Frame
from standcount.simulation.autopilot import EPOCH_UNIX_S, Vehicle, write_tlog
from standcount.simulation.flight import SimulatedFlight


def write_recording(flight: SimulatedFlight, directory: Path) -> None:
    """Write frames/, frames.csv, flight.tlog and camera.yaml to `directory`."""
    (directory / "frames").mkdir(parents=True)
    lines = ["image,unix_time"]
    for frame, _ in flight.generate_frames():
        cv2.imwrite(str(directory / "frames" / frame.name), frame.load_bgr())
        lines.append(f"{frame.name},{EPOCH_UNIX_S + frame.time:.4f}")
    (directory / "frames.csv").write_text("\n".join(lines) + "\n")
    write_tlog(directory / "flight.tlog", Vehicle(flight.get_reported_pose), flight.duration_s)
    flight.lens.save(directory / "camera.yaml")


@dataclass
class RecordedCamera:
    """A recorded camera that yields `source_frames`."""

    size_wh: tuple[int, int]
    source_frames: Iterable[Frame]
    is_live: bool = False
    dropped_count: int = 0

    def read_frames(self) -> Iterator[Frame]:
        return iter(self.source_frames)

    def limit_exposure(self, speed_m_s: float, gsd_cm: float) -> None:
        """Do nothing: the frames are already recorded."""

    def close(self) -> None:
        """Do nothing: no resource is open."""
