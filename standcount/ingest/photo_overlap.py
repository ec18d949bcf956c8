"""Detects a survey among photos that have no positions, whose counts must not be added up."""

from __future__ import annotations

import contextlib
from typing import Sequence

import cv2
import numpy as np

from standcount.edge.errors import StandcountError
from standcount.edge.images import read_image
from standcount.ingest.photos import Photo

_MAX_INTERVAL_S = 10.0
_PAIR_COUNT = 5
_THUMBNAIL_PX = 800
_FEATURE_COUNT = 1500
_MIN_INLIER_COUNT = 25


def find_overlapping_pair(photos: Sequence[Photo]) -> tuple[Photo, Photo] | None:
    """Sample pairs that were taken seconds apart. Return one if half of them share ground."""
    timed = sorted((photo for photo in photos if photo.time), key=lambda photo: photo.time or 0)
    pairs = [
        (a, b)
        for a, b in zip(timed, timed[1:])
        if 0 < (b.time or 0) - (a.time or 0) <= _MAX_INTERVAL_S
    ]
    sample = pairs[:: -(-len(pairs) // _PAIR_COUNT) or 1]
    overlapping = [pair for pair in sample if _count_inliers(*pair) >= _MIN_INLIER_COUNT]
    return overlapping[0] if overlapping and 2 * len(overlapping) >= len(sample) else None


def _count_inliers(first: Photo, second: Photo) -> int:
    with contextlib.suppress(StandcountError):  # the pipeline has reported an unreadable file
        (points_a, codes_a), (points_b, codes_b) = map(_detect_features, (first, second))
        if min(len(points_a), len(points_b)) < _MIN_INLIER_COUNT:
            return 0
        matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(codes_a, codes_b)
        xy = np.array([(points_a[m.queryIdx].pt, points_b[m.trainIdx].pt) for m in matches])
        xy = xy[np.abs(xy[:, 0] - xy[:, 1]).max(axis=1) > 2]  # a watermark or frame does not move
        if len(xy) >= _MIN_INLIER_COUNT:
            inliers = cv2.estimateAffinePartial2D(xy[:, 0].copy(), xy[:, 1].copy())[1]
            return int(np.count_nonzero(inliers))
    return 0


def _detect_features(photo: Photo) -> tuple[Sequence[cv2.KeyPoint], np.ndarray]:
    grey = cv2.cvtColor(read_image(photo.path), cv2.COLOR_BGR2GRAY)
    zoom = min(_THUMBNAIL_PX / max(grey.shape), 1)
    if min(grey.shape) * zoom < 64:  # smaller than ORB's borders
        return (), np.empty(0)
    grey = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    return cv2.ORB_create(_FEATURE_COUNT, fastThreshold=5).detectAndCompute(grey, None)
