"""The interface of a live camera's driver, on which reconnection and exposure are built."""

from __future__ import annotations

import time
from typing import NamedTuple, Protocol

import numpy as np

from standcount.edge.cameras.exposure import Exposure
from standcount.edge.cameras.pixels import PixelFormat


class RawFrame(NamedTuple):
    raw: np.ndarray  # uint8; the driver does not overwrite it while it is referenced
    pixel_format: PixelFormat
    time: float  # arrival at the host, by time.monotonic()
    lost_count: int = 0  # frames lost since the previous frame
    is_developed: bool = False  # False for linear sensor values without white balance


class Device(Protocol):
    """An open connection, used from one thread. Any exception ends it."""

    description: str

    def grab_frame(self, timeout_s: float) -> RawFrame | None: ...

    def set_exposure(self, requested: Exposure) -> Exposure | None:
        """Apply `requested`; return the actual exposure, or None if it cannot be set."""

    def close(self) -> None: ...


class ArrivalClock:
    """Derives arrival times from driver timestamps, which may be absent or on a stepping clock."""

    _age_s = 0.0

    def get_arrival_time(self, age_s: float) -> float:
        if 0 <= age_s < 1:
            self._age_s = age_s
        return time.monotonic() - self._age_s


class LossCounter:
    """Counts the gaps in a camera's frame numbers, which wrap and restart."""

    _last_id: int | None = None

    def count_lost(self, frame_id: int) -> int:
        gap = 0 if self._last_id is None else frame_id - self._last_id - 1
        self._last_id = frame_id
        return gap if 0 < gap < 1000 else 0
