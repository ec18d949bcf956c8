"""The camera model of row guidance: it bounds the search and converts pixels to centimetres."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from standcount.edge.errors import StandcountError
from standcount.edge.rows.points import GRID_HEIGHT, GRID_T, GRID_WIDTH, GRID_X
from standcount.edge.rows.search import SPACING_RANGE, FourierSearch
from standcount.edge.rows.settings import GuidanceSettings

if TYPE_CHECKING:
    from standcount.edge.lens import Lens

_PITCH_OFFSETS_RAD = math.radians(5) * np.array([1, 0, -1])  # pitch variation of a moving machine
_SPACING_TOLERANCE = 1.25
_MAX_TAPER, _MIN_DEPTH = 3.0, 1e-3


class Perspective:
    """For one image size. `x` and `t` are those of a lens without distortion."""

    def __init__(
        self, size_wh: tuple[int, int], settings: GuidanceSettings, lens: Lens | None = None
    ) -> None:
        self.size_wh, self._settings = size_wh, settings
        self._size = np.array(size_wh, np.float64)
        self._lens = lens.resize_to(size_wh) if lens else None
        self._focal_px = self._lens.focal_px if self._lens else None
        if lens is None and settings.fov_deg:
            self._focal_px = size_wh[0] / 2 / math.tan(math.radians(settings.fov_deg) / 2)
        if self._focal_px is None and (settings.height_m or settings.pitch_deg):
            cause = "height_m and pitch_deg need the lens or fov_deg"
            raise StandcountError("guidance", cause, "Give a lens file or the field of view too.")
        self.remap_table = None
        if lens is not None:
            x, t = map(np.ravel, np.meshgrid(GRID_X, GRID_T))
            cells = self.to_pixels(x, t) / self._size * (GRID_WIDTH, GRID_HEIGHT) - 0.5
            self.remap_table = cells.reshape(GRID_HEIGHT, GRID_WIDTH, 2).astype(np.float32)
        self.search = self._build_search()

    def to_pixels(self, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        centred = self._centre_pixels(x, t)
        if self._lens is None:
            return centred + self._size / 2
        return self._lens.project_rays(centred / self._lens.focal_px)

    def from_pixels(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        lens = self._lens
        centred = xy - self._size / 2 if lens is None else lens.unproject_pixels(xy) * lens.focal_px
        return centred[:, 0] / self._size[0], 0.5 - centred[:, 1] / self._size[1]

    def project_to_ground(self, x: np.ndarray, t: np.ndarray, taper: float) -> np.ndarray:
        """Return (right, forward) in camera heights; in pixels if the lens is not known."""
        centred = self._centre_pixels(x, t)
        if self._focal_px is None:
            return centred * (1, -1)
        right, down = centred.T / self._focal_px
        pitch = self._get_pitch_rad(taper, self._focal_px)
        depth = np.maximum(math.sin(pitch) + down * math.cos(pitch), _MIN_DEPTH)
        return np.column_stack([right, math.cos(pitch) - down * math.sin(pitch)]) / depth[:, None]

    def compute_width_cm(self, taper: float, corridor_width: float, heading: float) -> float | None:
        """Return the ground width of the bottom edge, if the height or the spacing is known."""
        if self._settings.height_m:
            return self._project_width_cm(self._settings.height_m, taper)
        if self._settings.row_spacing_cm:
            cosine = math.cos(heading) if self.is_calibrated else 1.0
            return self._settings.row_spacing_cm / cosine / corridor_width
        return None

    @property
    def is_calibrated(self) -> bool:
        return self._focal_px is not None

    def _project_width_cm(self, height_m: float, taper: float) -> float:
        return float(self.project_to_ground(np.ones(1), np.zeros(1), taper)[0, 0]) * height_m * 100

    def _centre_pixels(self, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.column_stack([x, 0.5 - t]) * self._size

    def _get_pitch_rad(self, taper: float, focal_px: float) -> float:
        if self._settings.pitch_deg:
            return math.radians(self._settings.pitch_deg)
        return math.atan2((1 - taper / 2) * self._size[1], taper * focal_px)

    def _build_search(self) -> FourierSearch:
        settings = self._settings
        if not (settings.pitch_deg and self._focal_px):
            return FourierSearch()
        pitch = math.radians(settings.pitch_deg) + _PITCH_OFFSETS_RAD
        horizon = 0.5 + self._focal_px * np.tan(pitch) / self._size[1]
        min_taper, taper, max_taper = np.minimum(1 / horizon, _MAX_TAPER).tolist()
        if not (settings.height_m and settings.row_spacing_cm):
            return FourierSearch((min_taper, max_taper))
        spacing = settings.row_spacing_cm / self._project_width_cm(settings.height_m, taper)
        if not SPACING_RANGE[0] <= spacing <= SPACING_RANGE[1]:
            raise StandcountError(
                "guidance",
                f"the image's bottom edge would span {1 / spacing:.1f} row spacings",
                f"Check the height (m) and spacing (cm), or mount the camera to see "
                f"{1 / SPACING_RANGE[1]:.1f} to {1 / SPACING_RANGE[0]:.0f}.",
            )
        spacings = spacing / _SPACING_TOLERANCE, spacing * _SPACING_TOLERANCE
        return FourierSearch((min_taper, max_taper), spacings)
