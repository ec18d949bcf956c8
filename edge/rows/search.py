"""Exhaustive search for the perspective and spacing of the rows, in the Fourier domain.

In a horizontal band of the image, rows are periodic. Perspective sets the change of period between
bands, and heading the change of phase, so two matrix products score every model.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from standcount.edge.rows.points import GRID_WIDTH, GRID_X, Points

SPACING_RANGE = (0.07, 0.88)  # at the bottom edge, in image widths

_BANDS, _PERIOD_RATIO = 24, 1.05
_PERIODS = 0.02 * _PERIOD_RATIO ** np.arange(78)
_TAPERS = np.concatenate(
    [np.arange(0, 0.6, 0.075), np.arange(0.6, 1.19, 0.04), 1.2 * 1.06 ** np.arange(10)]
)
_MIN_SCALE = 0.25  # bands with a smaller perspective scale are ignored
_MAX_SKEW, _SKEW_STEPS = 0.6, 61
_MIN_PEAK_FRACTION, _WEAK_CANDIDATE_COUNT = 0.6, 16
_WINDOW_SIGMAS, _WINDOW_NORM_EXPONENT = np.clip(1.6 * _PERIODS, 0.1, 0.45), 0.75


class RowModel(NamedTuple):
    """Parallel rows in perspective: the one that starts at `x` runs x + (skew - taper x) t."""

    spacing: float  # at the bottom edge
    taper: float  # 1 / the horizon's t; 0 looking straight down
    skew: float

    def get_start_x(self, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        """Return the x at which the row through each (`x`, `t`) meets the bottom edge."""
        return (x - self.skew * t) / (1 - self.taper * t)


class FourierSearch:
    def __init__(
        self,
        tapers: tuple[float, float] | None = None,
        spacings: tuple[float, float] = SPACING_RANGE,
    ) -> None:
        """Search the given ranges; with no `tapers`, any horizon in or above the upper half."""
        self._tapers = _TAPERS if tapers is None else np.linspace(*tapers, 7)
        self._spacings = _PERIODS[np.clip(_PERIODS, *spacings) == _PERIODS]
        # Each period is scored over the few rows near the middle: planter passes are uneven.
        window = np.exp(-0.5 * (GRID_X[:, None] / _WINDOW_SIGMAS) ** 2)
        basis = np.exp(-2j * np.pi * GRID_X[:, None] / _PERIODS)
        basis -= np.average(basis, axis=0, weights=window)  # uniform cover scores zero
        norm = window.sum(axis=0) ** _WINDOW_NORM_EXPONENT
        self._basis = (window * basis / norm).astype(np.complex64)

        t = (np.arange(_BANDS) + 0.5) / _BANDS
        scale = 1 - self._tapers[:, None] * t
        is_visible = scale > _MIN_SCALE
        scale[~is_visible] = 1
        period = self._spacings[:, None] * scale[:, None, :]  # taper, spacing, band
        index = np.rint(np.log(period / _PERIODS[0]) / np.log(_PERIOD_RATIO)).astype(np.int64)
        self._index = index.clip(0, len(_PERIODS) - 1) + np.arange(_BANDS) * len(_PERIODS)

        depth = is_visible * t / scale
        crossings = np.linspace(-6, 6, _SKEW_STEPS) / depth.max(axis=1, keepdims=True)
        phase_shifts = np.exp(2j * np.pi * depth[:, :, None] * crossings[:, None, :])
        weight = is_visible / np.sqrt(is_visible.sum(axis=1, keepdims=True))
        self._phase_shifts = (weight[:, :, None] * phase_shifts).astype(np.complex64)
        self._skews = self._spacings[:, None] * crossings[:, None, :]
        self._skew_mask = (np.abs(self._skews) < _MAX_SKEW).astype(np.float32)

    def find_candidates(self, points: Points) -> list[RowModel]:
        """Return the best three models, widest spacing first, as thin rows have harmonics."""
        score = self._compute_scores(points)
        best = score.max(axis=0).max(axis=1)
        local_max = cv2.dilate(best[None], np.ones((1, 7)))[0]
        peaks = np.flatnonzero((best == local_max) & (best > _MIN_PEAK_FRACTION * best.max()))
        top = sorted(peaks[np.argsort(-best[peaks])][:3], reverse=True)
        return [self._get_model(score, int(score[:, i].argmax()) // _SKEW_STEPS, i) for i in top]

    def find_weak_candidates(self, points: Points) -> list[RowModel]:
        """Return many local maxima, for rows so faint that noise can score higher."""
        score = self._compute_scores(points)
        best = np.take_along_axis(score, score.argmax(axis=2)[:, :, None], 2)[:, :, 0]
        peaks = np.argwhere((best == cv2.dilate(best, np.ones((3, 3)))) & (best > 0))
        strongest = peaks[np.argsort(-best[tuple(peaks.T)])[:_WEAK_CANDIDATE_COUNT]]
        return [self._get_model(score, taper, spacing) for taper, spacing in strongest]

    def _compute_scores(self, points: Points) -> np.ndarray:
        """Return scores indexed by taper, spacing and skew."""
        band = np.clip(points.t * _BANDS, 0, _BANDS - 1).astype(np.int64)
        column = np.clip((points.x + 0.5) * GRID_WIDTH, 0, GRID_WIDTH - 1).astype(np.int64)
        bands = np.bincount(band * GRID_WIDTH + column, points.weight, _BANDS * GRID_WIDTH)
        spectra = bands.reshape(_BANDS, GRID_WIDTH).astype(np.complex64) @ self._basis
        return np.abs(spectra.take(self._index) @ self._phase_shifts) * self._skew_mask

    def _get_model(self, score: np.ndarray, taper: int, spacing: int) -> RowModel:
        skew = self._skews[taper, spacing, score[taper, spacing].argmax()]
        return RowModel(self._spacings[spacing], self._tapers[taper], skew)
