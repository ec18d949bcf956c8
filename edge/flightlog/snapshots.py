"""Select the snapshots to store, so that the disk budget lasts for a flight of any length."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from standcount.edge.flightlog.settings import LogSettings
from standcount.edge.records import FrameRecord


class Snapshot(NamedTuple):
    frame_index: int
    kind: str
    x: int
    y: int
    bgr: np.ndarray

    @property
    def file_name(self) -> str:
        return f"{self.frame_index:07d}-{self.kind}.jpg"


class SnapshotSelector:
    def __init__(self, settings: LogSettings, is_timed: bool) -> None:
        """Unless `is_timed`, frames (photos, mosaic windows) count as one crop interval apart."""
        self._settings, self._is_timed = settings, is_timed
        self._frame_count = 0
        self._last_times = {"crop": -math.inf, "frame": -math.inf}

    def select_snapshots(
        self,
        record: FrameRecord,
        bgr: np.ndarray,
        origin_xy: tuple[int, int],
        used_bytes: int,
        keep_full_frame: bool,
    ) -> list[Snapshot]:
        settings = self._settings
        free_fraction = 1 - used_bytes / max(settings.evidence_mb * 1e6, 1e-9)
        if not settings.evidence_mb or free_fraction <= 0:
            return []
        self._frame_count += 1
        time_s = record.time if self._is_timed else self._frame_count * settings.crop_interval_s
        # Intervals double each time the remaining budget halves, so late frames have snapshots.
        interval_scale = 2 ** math.floor(-math.log2(free_fraction))
        is_counted = record.status == "counted"
        snapshots = []
        if is_counted and self._poll_timer(
            "crop", time_s, settings.crop_interval_s * interval_scale
        ):
            snapshots.append(_crop_snapshot(record, bgr, origin_xy, settings.crop_px))
        if (keep_full_frame and free_fraction > 0.5) or (
            is_counted
            and record.path is None  # otherwise the frame is on disk already
            and settings.frame_interval_s > 0
            and self._poll_timer("frame", time_s, settings.frame_interval_s * interval_scale)
        ):
            snapshots.append(Snapshot(record.index, "frame", *origin_xy, bgr))
        return snapshots

    def _poll_timer(self, kind: str, time_s: float, interval_s: float) -> bool:
        """Return whether `interval_s` has elapsed for `kind`, and restart its timer if so."""
        if abs(time_s - self._last_times[kind]) < interval_s:
            return False
        self._last_times[kind] = time_s
        return True


def _crop_snapshot(
    record: FrameRecord, bgr: np.ndarray, origin_xy: tuple[int, int], side_px: int
) -> Snapshot:
    """Crop `side_px` from the middle of the inferred region, where no plant is undetected."""
    size = np.array(bgr.shape[1::-1])
    points = record.detections.xy - origin_xy
    centre = np.median(points, axis=0) if len(points) else size / 2
    if len(record.counted):  # the new ground may be L-shaped, with its median outside it
        plants = points[record.counted]
        centre = plants[np.abs(plants - centre).sum(axis=1).argmin()]
    low, high = np.zeros(2), size
    if len(points) and (np.ptp(points, axis=0) >= side_px).all():
        low, high = points.min(axis=0), np.minimum(points.max(axis=0), size)
    x, y = np.maximum(np.clip(centre - side_px / 2, low, high - side_px), 0).astype(int).tolist()
    pixels = bgr[y : y + side_px, x : x + side_px].copy()
    return Snapshot(record.index, "crop", x + int(origin_xy[0]), y + int(origin_xy[1]), pixels)
