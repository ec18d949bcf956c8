"""Estimating a video's start in a log by matching image motion to the aircraft's motion.

An error of one second gives the wrong speed in every turn, and therefore the wrong area.
"""

from __future__ import annotations

import itertools
from typing import Iterable, Iterator

import cv2
import numpy as np

from standcount.edge.detection.resampling import resize_image
from standcount.edge.frame import Frame
from standcount.edge.mapping.plane import LocalPlane
from standcount.ingest.posed_photos import Locator

_WIDTH_PX = 320
_STEP_S = 0.1
_MIN_MOTIONS, _MAX_MOTIONS = 30, 400
_INITIAL_MOTIONS = 100  # motions; each further attempt uses four times as many
_MIN_SEPARATION_S = 1.0  # starts further apart than this are separate hypotheses
_MAX_RESIDUAL_RATIO = 0.7  # the best residual divided by the second best
_MAX_RESIDUAL = 0.4  # as a fraction of the motion


class GroundTrack:
    """The ground point at the image centre, from log timestamp `first` to `last`."""

    def __init__(self, locate: Locator, first: float, last: float) -> None:
        self.times = np.arange(first, last, _STEP_S / 2)
        poses = (locate(time).pose for time in self.times.tolist())
        rows = [
            (p.lat, p.lon, p.height_m, p.yaw, p.pitch, p.roll) if p else (np.nan,) * 6
            for p in poses
        ]
        lat, lon, height, yaw, pitch, roll = np.reshape(rows, (-1, 6)).T
        is_valid = np.isfinite(lat)
        plane = LocalPlane(*(axis[is_valid][0] if is_valid.any() else 0 for axis in (lat, lon)))
        tilt_offset = (np.tan(pitch) - 1j * (np.tan(roll) / np.cos(pitch))) * np.exp(1j * yaw)
        self._centre = plane.to_points(lat, lon) + height * tilt_offset
        self._height, self._heading = np.maximum(height, 1), np.exp(1j * yaw)

    def compute_residual(self, motions: np.ndarray, start: float) -> float:
        """Return the mean relative error of `motions` at `start`, allowing a height scale error."""
        times, (shift, rotation) = motions[:, :2].T + start, motions[:, 2:].T
        centre, height, heading = (
            np.interp(times, self.times, values, np.nan, np.nan)
            for values in (self._centre, self._height, self._heading)
        )
        log_shift = np.abs(centre[1] - centre[0]) / height[0]
        is_valid = np.isfinite(log_shift)
        if is_valid.mean() < 0.5:
            return np.inf
        log_shift, shift = log_shift[is_valid], shift[is_valid]
        log_shift *= np.clip(shift.sum() / (log_shift.sum() + 1e-9), 0.5, 2)
        log_rotation = np.angle(heading[1][is_valid] * heading[0][is_valid].conj())
        errors = np.abs(log_shift - shift) + np.abs(log_rotation - rotation[is_valid]) / 2
        return float(errors.mean() / (np.mean(motions[:, 2] + np.abs(rotation) / 2) + 1e-9))


def find_start(
    frames: Iterable[Frame], focal_px: float, track: GroundTrack, start_range: tuple[float, float]
) -> float | None:
    """Return the first frame's log timestamp within `start_range`, or None if it is ambiguous.

    Timestamps of `frames` start at zero. Only as many frames as needed are decoded.
    """
    pending = _measure_motions(frames, focal_px)
    motions: list[tuple[float, ...]] = []
    while batch := list(itertools.islice(pending, 3 * len(motions) or _INITIAL_MOTIONS)):
        motions += batch
        stride = -(-len(motions) // _MAX_MOTIONS)
        start = _select_start(np.array(motions[::stride]), track, start_range)
        if start is not None:
            return start
    return None


def _select_start(
    motions: np.ndarray, track: GroundTrack, start_range: tuple[float, float]
) -> float | None:
    candidates = np.arange(*start_range, _STEP_S)
    if len(motions) < _MIN_MOTIONS or not len(candidates):
        return None
    residuals = np.array([track.compute_residual(motions, start) for start in candidates])
    refined = candidates[residuals.argmin()] + np.linspace(-_STEP_S, _STEP_S, 21)
    residual, best = min((track.compute_residual(motions, t), float(t)) for t in refined)
    second_residual = residuals[np.abs(candidates - best) > _MIN_SEPARATION_S].min(initial=np.inf)
    return best if residual < min(_MAX_RESIDUAL_RATIO * second_residual, _MAX_RESIDUAL) else None


def _measure_motions(frames: Iterable[Frame], focal_px: float) -> Iterator[tuple[float, ...]]:
    """Yield (start time, end time, centre shift, heading change) in seconds and radians."""
    previous, previous_time = None, -np.inf
    for frame in frames:
        if frame.time - previous_time < 0.9 * _STEP_S:
            continue
        scale = _WIDTH_PX / frame.load_bgr().shape[1]
        grey = resize_image(cv2.extractChannel(frame.load_bgr(), 1), scale)
        affine = None if previous is None else _estimate_affine(previous, grey)
        if affine is not None:
            centre = np.divide(grey.shape[::-1], 2)
            shift = float(np.linalg.norm(affine @ (*centre, 1) - centre)) / (scale * focal_px)
            yield previous_time, frame.time, shift, float(np.arctan2(affine[0, 1], affine[0, 0]))
        previous, previous_time = grey, frame.time


def _estimate_affine(previous: np.ndarray, current: np.ndarray) -> np.ndarray | None:
    corners = cv2.goodFeaturesToTrack(previous, 60, 0.01, 12)
    if corners is None or len(corners) < 12 or previous.shape != current.shape:
        return None
    tracked = cv2.calcOpticalFlowPyrLK(previous, current, corners, None, winSize=(15, 15))[0]
    affine, inliers = cv2.estimateAffinePartial2D(corners, tracked, ransacReprojThreshold=1.5)
    return affine if affine is not None and inliers.mean() > 0.4 else None
