"""Point-set registration of plant positions: Hough voting, then ICP over a growing region.

Periodic rows cause aliasing, so a match must be significantly better than the other Hough peaks.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Iterator, NamedTuple

import numpy as np
import shapely

from standcount.edge.mapping.plane import Similarity, contains_points
from standcount.edge.mapping.registration.grid_index import GridIndex
from standcount.edge.mapping.registration.hough_voting import HoughPeak, SearchRange, find_peaks
from standcount.edge.mapping.registration.warp import Match, build_design_matrix, solve_ridge

_MIN_MATCHES, _PATCH_SIZE, _SAMPLE_SIZE = 10, 28, 160  # points in a match, a vote and ICP
_EDGE_PATCH_ASPECT = 4
_MAX_PATCH_CELLS = 400  # a larger patch is sparse weeds, too distorted for a rigid transform
_TOLERANCE_WIDTHS = 0.28  # the inlier distance, in plant widths
_MIN_VOTES, _MIN_VOTE_FRACTION, _MIN_INLIER_FRACTION = 5, 0.3, 0.25
_UNAMBIGUOUS_RATIO = 0.5  # of the outlier counts of the best two peaks
_ICP_ITERATIONS, _ICP_TOLERANCES, _BASELINE_TOLERANCES, _MAX_PREDICTION_SIGMAS = 7, 1.4, 1.5, 3
_MEDIAN_MULTIPLE, _MIN_TOLERANCES = 2.5, 0.5  # of the adaptive inlier threshold
# Bounds on the inlier fraction of a false match; a small sample underestimates it along a row.
_MIN_BASELINE, _MIN_FALSE_MATCH_PROBABILITY, _MAX_BASELINE = 0.15, 0.3, 0.99
_MIN_Z_SCORE, _OUTLIER_RATIO_INTERCEPT, _OUTLIER_RATIO_RANGE = 4.2, 0.8, (0.15, 0.55)


class _Hypothesis(NamedTuple):
    """The earlier points that one Hough peak predicts inside this frame."""

    earlier_indices: np.ndarray
    predicted: np.ndarray
    later_indices: np.ndarray  # of the nearest point to each prediction
    distances_m: np.ndarray

    def compute_inlier_fraction(self, threshold_m: float) -> float:
        return np.count_nonzero(self.distances_m < threshold_m) / (len(self.distances_m) + 1)


class PointMatcher:
    """Registers earlier points to `points`, the plants detected in this frame's `region`."""

    def __init__(
        self, points: np.ndarray, region: shapely.Geometry, plant_m: float, height_m: float
    ) -> None:
        self.points, self.plant_m = points, plant_m
        self._region, self._height_m = region, height_m
        self._tolerance_m = _TOLERANCE_WIDTHS * plant_m

    @cached_property
    def grid_index(self) -> GridIndex:
        return GridIndex(self.points, self._tolerance_m)

    def match_points(
        self, earlier: np.ndarray, prior: Similarity, search: SearchRange
    ) -> Match | None:
        if min(len(earlier), len(self.points)) < _MIN_MATCHES:
            return None
        source = prior(earlier)
        is_inside = contains_points(self._region, source)
        for patch in self._select_patches(source, is_inside, search.patch_count):
            voters = source[patch]
            voters = voters[np.abs(voters - voters[0]) < _MAX_PATCH_CELLS * self._tolerance_m]
            peaks = find_peaks(voters, self.points, search, self._tolerance_m)
            if peaks[0].votes < max(_MIN_VOTES, _MIN_VOTE_FRACTION * len(voters)):
                continue
            if search.patch_count > 1:
                is_inside = contains_points(self._region, peaks[0].transform(source))
            sample = _sample_overlap(patch, is_inside)
            best = self._verify_peaks(peaks, len(voters), source[sample], sample, len(patch))
            if best is not None:
                inliers = best.distances_m < self._tolerance_m
                later = self.points[best.later_indices[inliers]]
                pairs = earlier[best.earlier_indices[inliers]], later
                return Match.fit("plants", *pairs, self._height_m, self._tolerance_m / 3)
        return None

    def _select_patches(
        self, source: np.ndarray, is_inside: np.ndarray, count: int
    ) -> Iterator[np.ndarray]:
        """Yield index arrays: the centre of the overlap, then others in case the prior is poor."""
        overlap = np.flatnonzero(is_inside)
        if len(overlap) >= _MIN_MATCHES:
            yield overlap[_find_patch(source[overlap], source[overlap].sum() / len(overlap))]
        if count > 1:
            # Along the edge that faces this frame, because the overlap can be a thin strip.
            centre = self.points.mean()
            offsets = (source - centre) * np.exp(-1j * np.angle(source.mean() - centre))
            yield _find_patch(offsets.real + 1j * offsets.imag / _EDGE_PATCH_ASPECT, 0)
        if count > 2:
            yield _find_patch(source, centre)
        if count > 2 and len(overlap) >= 3 * _PATCH_SIZE:
            for seed in overlap[np.linspace(0, len(overlap) - 1, count).astype(int)[1:-1]]:
                yield overlap[_find_patch(source[overlap], source[seed])]

    def _verify_peaks(
        self, peaks: list[HoughPeak], voters: int, start: np.ndarray, sample: np.ndarray, seeds: int
    ) -> _Hypothesis | None:
        """Refine the best peak, or all if ambiguous; return the best result if significant."""
        (first, second), tolerance_m = peaks[:2], self._tolerance_m
        is_unambiguous = voters - first.votes + 2 < _UNAMBIGUOUS_RATIO * (voters - second.votes + 2)
        starts = (peak.transform(start) for peak in peaks[: 1 if is_unambiguous else None])
        hypotheses = list(filter(None, (self._run_icp(each, sample, seeds) for each in starts)))
        if not hypotheses:
            return None
        best = max(hypotheses, key=lambda each: each.compute_inlier_fraction(tolerance_m / 2))
        # Compare at the best hypothesis's own noise level, where a false match has no advantage.
        distances_m = np.sort(best.distances_m[best.distances_m < tolerance_m])
        scale = _MEDIAN_MULTIPLE * distances_m[len(distances_m) // 2] / tolerance_m
        threshold_m = float(np.clip(scale, _MIN_TOLERANCES, 1)) * tolerance_m
        others = [each for each in hypotheses if not _is_duplicate(each, best, tolerance_m)]
        if others:
            baseline = max(each.compute_inlier_fraction(threshold_m) for each in others)
        else:
            shifted = best.predicted + second.transform.shift - first.transform.shift
            baseline = self._measure_baseline(shifted, threshold_m)
        fraction = best.compute_inlier_fraction(threshold_m)
        return best if _is_significant(fraction, baseline, len(best.distances_m)) else None

    def _run_icp(self, start: np.ndarray, sample: np.ndarray, seeds: int) -> _Hypothesis | None:
        """Fit a warp to the first `seeds` points of `start`, then add well-predicted points."""
        noise = self._tolerance_m / 3 / self._height_m
        design = build_design_matrix((start - start[0]) / self._height_m)
        active, predicted = np.arange(seeds), start
        for _ in range(_ICP_ITERATIONS):
            indices, distances_m = self.grid_index.find_nearest(predicted[active])
            is_inlier = distances_m < _ICP_TOLERANCES * self._tolerance_m
            inliers = active[is_inlier]
            if len(inliers) < max(_MIN_VOTES, _MIN_INLIER_FRACTION * len(active)):
                return None
            residuals = self.points[indices[is_inlier]] - start[inliers]
            coefficients, covariance = solve_ridge(design[inliers], residuals, noise)
            predicted = start + design @ coefficients
            variances = np.einsum("ij,ij->i", design @ covariance, design)
            reliable = np.flatnonzero(variances < _MAX_PREDICTION_SIGMAS**2)
            if len(reliable) <= len(active) or len(reliable) == len(start):
                break
            active = reliable
        visible = reliable[contains_points(self._region, predicted[reliable])]
        indices, distances_m = self.grid_index.find_nearest(predicted[visible])
        if np.count_nonzero(distances_m < self._tolerance_m) < _MIN_MATCHES:
            return None
        return _Hypothesis(sample[visible], predicted[visible], indices, distances_m)

    def _measure_baseline(self, shifted: np.ndarray, threshold_m: float) -> float:
        """Return the inlier fraction of wrongly `shifted` points, with their mean error removed."""
        indices, distances_m = self.grid_index.find_nearest(shifted)
        is_near = distances_m < _BASELINE_TOLERANCES * self._tolerance_m
        offsets = self.points[indices[is_near]] - shifted[is_near]
        centred = offsets - offsets.sum() / max(len(offsets), 1)
        return np.count_nonzero(np.abs(centred) < threshold_m) / len(shifted)


def _find_patch(points: np.ndarray, centre: complex) -> np.ndarray:
    """Return the indices of the point nearest to `centre` (first) and of its nearest neighbours."""
    distances = np.abs(points - points[np.abs(points - centre).argmin()])
    return distances.argpartition((0, min(_PATCH_SIZE, len(points) - 1)))[:_PATCH_SIZE]


def _sample_overlap(patch: np.ndarray, is_inside: np.ndarray) -> np.ndarray:
    is_candidate = is_inside.copy()
    is_candidate[patch] = False
    others = np.flatnonzero(is_candidate)
    return np.concatenate([patch, others[:: len(others) // _SAMPLE_SIZE + 1]])


def _is_duplicate(first: _Hypothesis, second: _Hypothesis, tolerance_m: float) -> bool:
    """Return whether two Hough peaks converged to the same match."""
    if first is second:
        return True
    _, i, j = np.intersect1d(first.earlier_indices, second.earlier_indices, True, True)
    distances_m = np.abs(first.predicted[i] - second.predicted[j])
    return bool(2 * np.count_nonzero(distances_m < tolerance_m) > len(distances_m))


def _is_significant(inlier_fraction: float, baseline: float, sample_size: int) -> bool:
    """Test `inlier_fraction` against `baseline`, that of a false match, with a binomial z-test."""
    baseline = min(max(baseline, _MIN_BASELINE), _MAX_BASELINE)
    probability = max(baseline, _MIN_FALSE_MATCH_PROBABILITY)
    scale = math.sqrt(sample_size / (probability * (1 - probability)))
    # The more regular the rows, the likelier that an untested false match beats the baseline.
    max_ratio = float(np.clip(_OUTLIER_RATIO_INTERCEPT - baseline, *_OUTLIER_RATIO_RANGE))
    outlier_ratio = (1 - inlier_fraction) / (1 - baseline)
    return (inlier_fraction - probability) * scale > _MIN_Z_SCORE and outlier_ratio < max_ratio
