"""An endless straight flight over a periodic field, and a simulated Bayer camera for it.

Frames are slices of one image, so they need no rendering and every pixel's position is exact.
"""

from __future__ import annotations

import math
import time

import cv2
import numpy as np

from standcount.edge.cameras.development import DISPLAY_GAMMA
from standcount.edge.cameras.device import RawFrame
from standcount.edge.cameras.exposure import Exposure
from standcount.edge.cameras.pixels import FORMATS
from standcount.edge.lens import Lens
from standcount.edge.mapping.plane import LocalPlane
from standcount.edge.pose import Pose
from standcount.simulation.field import render_field

BAYER = FORMATS["BayerRG8"]
SENSITIVITY_BGR = (0.5, 1.0, 0.6)  # a silicon sensor in daylight, which gives a green cast
_LENS_BLUR_PX = 0.7  # rendered edges are sharper than a real lens's


def sample_bayer_mosaic(bgr: np.ndarray) -> np.ndarray:
    """Sample `bgr` as a BayerRG8 sensor does."""
    raw = bgr[..., 1].copy()
    raw[::2, ::2], raw[1::2, 1::2] = bgr[::2, ::2, 2], bgr[1::2, 1::2, 0]
    return raw


def simulate_raw_mosaic(
    bgr: np.ndarray, sensitivity_bgr: tuple[float, float, float] = SENSITIVITY_BGR
) -> np.ndarray:
    """Return the linear, unbalanced BayerRG8 mosaic of the developed image `bgr`."""
    tables = 255 * np.linspace(0, 1, 256)[None, :, None] ** DISPLAY_GAMMA * sensitivity_bgr
    return sample_bayer_mosaic(cv2.LUT(bgr, np.rint(tables).astype(np.uint8)))


class Strip:
    """A flight due north from time 0. Positions are metres right and ahead of the start."""

    def __init__(
        self,
        size_wh: tuple[int, int] = (512, 384),
        speed_m_s: float = 2.0,
        fps: float = 10.0,
        gsd_cm: float = 0.4,
        lap_frames: int = 3,
    ) -> None:
        """Render a field with a period of `lap_frames` image heights."""
        self.size_wh, self.speed_m_s, self.fps = size_wh, speed_m_s, fps
        self._gsd_m, self._period_px = gsd_cm / 100, lap_frames * size_wh[1]
        self.lap_m = self._period_px * self._gsd_m
        self.width_m, self.frame_m = (side * self._gsd_m for side in size_wh)
        self.lens = Lens.from_focal(8.0, 7400 / size_wh[0], size_wh)
        self.plane = LocalPlane(42.0, -93.7)
        field = render_field(size_wh[0], self._period_px, gsd_cm)
        sharp = np.vstack([field.bgr, field.bgr[: size_wh[1]]])
        bgr = cv2.GaussianBlur(sharp, (0, 0), _LENS_BLUR_PX)
        self._raw, self._linear_raw = sample_bayer_mosaic(bgr), simulate_raw_mosaic(bgr)
        self._plants_m = self.locate_pixels(0, field.plants.xy)[:, 1] % self.lap_m

    def get_pose(self, time_s: float) -> Pose:
        lat, lon = self.plane.to_lat_lon(np.array([complex(self.speed_m_s * time_s)]))[0].tolist()
        height_m = self.lens.focal_px * self._gsd_m
        velocity = (self.speed_m_s, 0.0, 0.0)
        return Pose(lat, lon, height_m, 0.0, 0.0, 0.0, altitude_m=250.0, velocity_ned=velocity)

    def get_raw_frame(self, index: int, is_linear: bool = False) -> np.ndarray:
        """Return the Bayer mosaic at time `index / fps`, as a sensor gives it if `is_linear`."""
        top = -self._get_offset_px(index) % self._period_px
        return (self._linear_raw if is_linear else self._raw)[top : top + self.size_wh[1]]

    def locate_pixels(self, index: int, xy: np.ndarray) -> np.ndarray:
        right, down = (xy - np.divide(self.size_wh, 2)).T
        return np.column_stack([right, self._get_offset_px(index) - down]) * self._gsd_m

    def count_plants_between(self, start_m: float, end_m: float) -> int:
        before, after = (np.floor((y - self._plants_m) / self.lap_m) for y in (start_m, end_m))
        return int((after - before).sum())

    def _get_offset_px(self, index: int) -> int:
        return 2 * round(index / self.fps * self.speed_m_s / self._gsd_m / 2)  # whole Bayer cells


class StripCamera:
    """A camera device for `strip`, whose time 0 is `zero_time` on time.monotonic()."""

    description = "simulated camera"

    def __init__(self, strip: Strip, zero_time: float) -> None:
        self._strip, self._zero_time = strip, zero_time
        self._next_index = self._get_latest_index() + 1

    def grab_frame(self, timeout_s: float) -> RawFrame | None:
        wait_s = self._zero_time + self._next_index / self._strip.fps - time.monotonic()
        time.sleep(min(max(wait_s, 0), timeout_s))
        if wait_s > timeout_s:
            return None
        index = max(self._next_index, self._get_latest_index() - 3)  # a driver has a few buffers
        lost_count, self._next_index = index - self._next_index, index + 1
        timestamp = self._zero_time + index / self._strip.fps
        raw = self._strip.get_raw_frame(index, is_linear=True)
        return RawFrame(raw, BAYER, timestamp, lost_count)

    def set_exposure(self, exposure: Exposure) -> None:
        """Do nothing: rendered images have no motion blur."""

    def close(self) -> None:
        """Do nothing: no resource is open."""

    def _get_latest_index(self) -> int:
        return math.floor((time.monotonic() - self._zero_time) * self._strip.fps)
