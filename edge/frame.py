"""A timestamped image from a camera or a recording, decoded on first use."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Callable

import numpy as np


@dataclass
class Frame:
    name: str  # what plants.csv cites: the file's name, or a running number for a live camera
    time: float  # mid-exposure; time.monotonic() when live, else the recording's clock
    decode: Callable[[], np.ndarray]  # reads, decompresses or debayers; may raise StandcountError
    exposure_s: float | None = None
    path: str | None = None  # the file that contains the image, if any
    _pixels: np.ndarray | None = field(default=None, init=False, repr=False)

    def load_bgr(self) -> np.ndarray:
        """Return upright uint8 pixels, height x width x (blue, green, red)."""
        if self._pixels is None:
            self._pixels = self.decode()
        return self._pixels
