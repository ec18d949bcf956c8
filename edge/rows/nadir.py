"""Rows among plant positions seen from above, in any one unit: metres, or pixels."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

MIN_PLANTS = 10
ROW_HALF_WIDTH = 0.3  # in row spacings; a plant further from every row is in none

_MAX_QUERIES, _NEIGHBOURS = 1000, 300  # enough neighbours to reach the next row of dense soybean
_CELLS = 256
_MIN_POWER = 0.1  # a strip of scattered plants has side lobes of 0.05
_MIN_RAYLEIGH = 12.0  # plants x power is about 1 for scattered plants, and rarely exceeds 10
_SMALL_SAMPLE_POWER, _STRONG_PEAK_FRACTION, _FREQUENCY_MARGIN = 0.85, 0.4, 1.1
_MIN_SPACING_RATIO, _SPACING_TOLERANCE = 1.2, 0.25  # against the plant spacing; a given spacing
_DRIFT_GATE, _NEW_ROW_GATE = 0.45, 0.55  # in row spacings
_EPSILON, _TIE_BREAK = 1e-9, 1e-12


class RowPattern(NamedTuple):
    direction_rad: float  # from +x towards +y, in [0, pi)
    spacing: float
    strength: float  # 1 for exact rows; falls with position noise and plants between rows


@dataclass(frozen=True)
class Rows:
    pattern: RowPattern
    along: np.ndarray  # (plants,) position along the rows: x cos + y sin
    across: np.ndarray  # (plants,) position across them: y cos - x sin
    row: np.ndarray  # (plants,) index into `centres`, or -1 for a plant between rows
    offset: np.ndarray  # (plants,) signed distance from the nearest row, which may bend
    centres: np.ndarray  # (rows,) ascending `across`, less shared bends; an empty row has none


def find_rows(xy: np.ndarray, spacing: float | None = None) -> Rows | None:
    """Assign the plants at `xy` to rows; return None if they have no row pattern.

    A known `spacing` narrows the search; the result still holds the measured one.
    """
    xy = np.asarray(xy, np.float64)
    pattern = find_pattern(xy, spacing)
    return None if pattern is None else assign_rows(xy, pattern)


def find_pattern(xy: np.ndarray, spacing: float | None = None) -> RowPattern | None:
    """Estimate direction and spacing from the spectrum of displacements between nearby plants.

    Short displacements are insensitive to bends, uneven planter passes and map drift.
    """
    if len(xy) < MIN_PLANTS:
        return None
    steps, radius, nearest = _find_neighbour_steps(xy)
    if radius <= 0:
        return None
    cell = 2 * radius / _CELLS
    window = np.clip(1 - (steps**2).sum(axis=1) / radius**2, 0, None)
    if not window.any():
        return None
    size = 2 * _CELLS
    index = np.rint(steps / cell).astype(np.int64) % size
    counts = np.bincount(index[:, 1] * size + index[:, 0], window, size * size)
    power = (np.fft.fft2(counts.reshape(size, size)).real / window.sum()).astype(np.float32)
    power = np.fft.fftshift(power)
    v, u = np.nonzero((power == cv2.dilate(power, np.ones((5, 5)))) & (power > _MIN_POWER))
    peak = power[v, u]
    waves = (np.column_stack([u, v]) - _CELLS) / (size * cell)
    frequency = np.hypot(*waves.T)
    usable = (frequency > 0) & (peak * len(xy) > min(_MIN_RAYLEIGH, _SMALL_SAMPLE_POWER * len(xy)))
    # Rows are further apart than the plants in a row, which excludes most spurious peaks.
    usable &= frequency * max(_MIN_SPACING_RATIO * nearest, 4 * cell) < 1
    if spacing is not None:
        usable &= np.abs(frequency * spacing - 1) < _SPACING_TOLERANCE
    if not usable.any():
        return None
    # Harmonics, and an even planter's spacing along the row, have higher frequencies.
    strong = np.flatnonzero(usable & (peak > _STRONG_PEAK_FRACTION * peak[usable].max()))
    coarse = strong[frequency[strong] < _FREQUENCY_MARGIN * frequency[strong].min()]
    best = coarse[peak[coarse].argmax()]
    wave = _refine_peak(waves[best], steps, window)
    direction = math.atan2(-wave[0], wave[1]) % math.pi
    return RowPattern(direction, 1 / math.hypot(*wave), min(1.0, float(peak[best])))


def _find_neighbour_steps(xy: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return displacements to nearby plants, their cutoff and the median nearest distance."""
    from scipy.spatial import cKDTree

    queries = np.random.default_rng(0).choice(len(xy), min(len(xy), _MAX_QUERIES), replace=False)
    tree = cKDTree(xy, balanced_tree=False, compact_nodes=False)
    distance, neighbour = tree.query(xy[queries], min(len(xy), _NEIGHBOURS))
    radius = float(np.median(distance[:, -1]))
    steps = xy[neighbour] - xy[queries, None]
    return steps[(distance > 0) & (distance < radius)], radius, float(np.median(distance[:, 1]))


def _refine_peak(wave: np.ndarray, steps: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Refine the frequency `wave` to its spectral maximum by Newton's method."""
    for _ in range(4):
        phase = 2 * np.pi * (steps @ wave)
        hessian = (steps.T * (window * np.cos(phase))) @ steps
        if np.linalg.eigvalsh(hessian)[0] <= 0:
            break
        wave = wave - np.linalg.solve(hessian, (window * np.sin(phase)) @ steps) / (2 * np.pi)
    return wave


def assign_rows(xy: np.ndarray, pattern: RowPattern) -> Rows | None:
    """Track each row through short slabs of the field, so its index is constant round a bend."""
    cos, sin = math.cos(pattern.direction_rad), math.sin(pattern.direction_rad)
    along, across = xy @ (cos, sin), xy @ (-sin, cos)
    spacing = pattern.spacing
    slabs = _split_slabs(along, 8 * spacing)
    peaks = [_find_peaks(across[slab], spacing) for slab in slabs]
    drift, tracks, counts = _track_rows(peaks, spacing)
    if len(counts) < 2:
        return None
    corrected = across - np.interp(along, [along[slab].mean() for slab in slabs], drift)
    row, offset = np.empty(len(xy), np.int64), np.empty(len(xy))
    for slab, centres in zip(slabs, tracks):
        row[slab] = _find_nearest(centres, corrected[slab])
        offset[slab] = corrected[slab] - centres[row[slab]]
    row[np.abs(offset) > ROW_HALF_WIDTH * spacing] = -1
    return Rows(pattern, along, across, row, offset, tracks.mean(axis=0))


def _split_slabs(along: np.ndarray, length: float) -> list[np.ndarray]:
    span = np.ptp(along) * (1 + _EPSILON) + _EPSILON
    number = ((along - along.min()) / span * max(1, round(span / length))).astype(np.int64)
    order = np.argsort(number, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(number[order])) + 1)


def _find_peaks(across: np.ndarray, spacing: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the row centres in one slab, and the plant count of each."""
    across = np.sort(across)
    # Clipping wide gaps bounds the histogram's size, whatever the outliers.
    compressed = np.cumsum(np.minimum(np.diff(across, prepend=across[0]) / spacing, 3))
    cell = (compressed * 32).astype(np.int64)
    density = cv2.GaussianBlur(
        np.bincount(cell).astype(np.float64)[None], (0, 0), 4, borderType=cv2.BORDER_CONSTANT
    )
    density += np.arange(density.size) * _TIE_BREAK
    maxima = np.flatnonzero(density == cv2.dilate(density, np.ones((1, 37))))
    peak = _find_nearest(maxima, cell)
    near = np.abs(cell - maxima[peak]) <= 8
    counts = np.bincount(peak[near], minlength=len(maxima))
    sums = np.bincount(peak[near], across[near], len(maxima))
    return sums[counts > 1] / counts[counts > 1], counts[counts > 1]


def _track_rows(
    peaks: list[tuple[np.ndarray, np.ndarray]], spacing: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each slab's drift, the drift-corrected row centres by slab, and plant counts."""
    tracked, drift = np.empty(0), np.zeros(len(peaks))
    observations = []
    for slab, (centres, counts) in enumerate(peaks):
        drift[slab] = drift[slab - 1] if slab else 0
        track = np.full(len(centres), -1)
        if len(tracked) and len(centres):
            shifted = centres - drift[slab]
            residual = shifted - tracked[_find_nearest(tracked, shifted)]
            if (close := np.abs(residual) < _DRIFT_GATE * spacing).any():
                drift[slab] += np.median(residual[close])
            track = _find_nearest(tracked, centres - drift[slab])
            residual = np.abs(centres - drift[slab] - tracked[track])
            track[residual > _NEW_ROW_GATE * spacing] = -1
            kept = (residual < ROW_HALF_WIDTH * spacing) | (track < 0)  # the rest are weeds
            centres, counts, track = centres[kept], counts[kept], track[kept]
        new = track < 0
        track[new] = len(tracked) + np.arange(new.sum())
        tracked = np.concatenate([tracked, centres[new] - drift[slab]])
        tracked[track] += (centres - drift[slab] - tracked[track]) * counts / (counts + 3)
        observations.append(np.c_[track, np.full(len(track), slab), tracked[track], counts])
    table = np.concatenate(observations)
    table = table[np.argsort(table[:, 0], kind="stable")]
    rows = np.split(table, np.flatnonzero(np.diff(table[:, 0])) + 1) if len(table) else []
    rows.sort(key=lambda row: np.average(row[:, 2], weights=row[:, 3]))
    tracks = [np.interp(np.arange(len(peaks)), row[:, 1], row[:, 2]) for row in rows]
    return drift, np.transpose(tracks), np.array([row[:, 3].sum() for row in rows])


def _find_nearest(positions: np.ndarray, values: np.ndarray) -> np.ndarray:
    order = np.argsort(positions)
    ordered = positions[order]
    return order[np.searchsorted((ordered[1:] + ordered[:-1]) / 2, values)]
