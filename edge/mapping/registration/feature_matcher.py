"""Registration by ORB or SIFT features and RANSAC, for frames with too few plants."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
import shapely

from standcount.edge.mapping.plane import as_xy, contains_points, make_polygon
from standcount.edge.mapping.registration.warp import Match
from standcount.edge.mapping.view import View

_SIDE_PX, _MAX_FEATURES, _MIN_MATCHES = 800, 2000, 14
_ORB_BYTES, _ORB_LEVEL_SCALE, _SIFT_OFFSET_PX = 32, 1.2, 0.25
_LOWE_RATIO = 0.85
_SIMILARITY_INLIER_PX, _INLIER_PX, _MIN_SPREAD_PX = 20, 2.5, 20
_MIN_SCALE, _MAX_SCALE, _MIN_MOTION_HEIGHTS = 0.6, 1.6, 0.1
_MAX_ERROR_M, _MAX_ERROR_PER_STEP, _MAX_ERROR_PER_HEIGHT = 3, 0.35, 0.15  # against telemetry
_MAX_PLANAR_HEIGHT_M = 25.0  # from higher up, most features are on trees and roofs
_MIN_HULL_FRACTION, _HULL_MARGIN_HEIGHTS = 0.35, 0.02


class Features(NamedTuple):
    rays: np.ndarray
    descriptors: np.ndarray
    pixel_size: float  # of the downscaled image, in ray units

    @classmethod
    def from_image(cls, bgr: np.ndarray, view: View, is_photo: bool) -> Features:
        grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
        scale = min(_SIDE_PX / max(grey.shape), 1.0)
        grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        # Without equalisation, one high-contrast road or roof takes every feature.
        grey = cv2.createCLAHE(clipLimit=3.0, tileGridSize=(4, 4)).apply(grey)
        # Photos have wide baselines and need SIFT. Video has short ones and needs ORB's speed.
        if is_photo:
            detector = cv2.SIFT_create(_MAX_FEATURES, contrastThreshold=0.02)
        else:
            detector = cv2.ORB_create(_MAX_FEATURES, nlevels=4, edgeThreshold=19, fastThreshold=10)
        keypoints, descriptors = detector.detectAndCompute(grey, None)
        if not keypoints:
            return cls(np.empty((0, 2), np.float32), np.empty((0, _ORB_BYTES), np.uint8), 0.0)
        # ORB scales a pyramid level's pixel index, which omits half of that level's pixel.
        # SIFT's upsampled first octave is a quarter of a pixel from OpenCV's pixel centres.
        xy, octaves = cv2.KeyPoint_convert(keypoints), [[each.octave] for each in keypoints]
        xy += _SIFT_OFFSET_PX if is_photo else _ORB_LEVEL_SCALE ** np.array(octaves) / 2
        lens = view.telemetry.lens
        rays = lens.unproject_pixels(xy / scale).astype(np.float32)
        return cls(rays, descriptors.astype(np.uint8), 1 / scale / lens.focal_px)


def match_features(
    earlier: Features, earlier_view: View, later: Features, view: View, is_heading_confirmed: bool
) -> Match | None:
    """Register `earlier` to `later`, at any rotation but a distance and scale near telemetry's.

    If `is_heading_confirmed` for the earlier frame, the direction of motion must also agree.
    """
    if min(len(earlier.rays), len(later.rays)) < _MIN_MATCHES:
        return None
    pairs = _match_descriptors(earlier.descriptors, later.descriptors)
    if len(pairs) < _MIN_MATCHES:
        return None
    source = earlier_view.to_ground(earlier.rays[list(pairs.values())].astype(float))
    target = view.to_ground(later.rays[list(pairs)].astype(float))
    pixel_m = later.pixel_size * view.height_m
    xy = as_xy(source - earlier_view.position), as_xy(target - view.position)
    # A similarity needs two points, so its RANSAC tolerates more outliers than a homography's.
    threshold_m = _SIMILARITY_INLIER_PX * pixel_m
    similarity, mask = cv2.estimateAffinePartial2D(*xy, ransacReprojThreshold=threshold_m)
    if similarity is None or mask.sum() < _MIN_MATCHES:
        return None
    inliers = np.flatnonzero(mask)
    _, mask = cv2.findHomography(xy[0][inliers], xy[1][inliers], cv2.RANSAC, _INLIER_PX * pixel_m)
    if mask is None or mask.sum() < _MIN_MATCHES:
        return None
    inliers = inliers[mask.ravel() > 0]
    for _ in range(3):
        match = Match.fit("texture", source[inliers], target[inliers], view.height_m, pixel_m / 3)
        inliers = np.flatnonzero(np.abs(match(source) - target) < _INLIER_PX * pixel_m)
        if len(inliers) < _MIN_MATCHES:
            return None
    is_plausible = _is_plausible(match, earlier_view, view, pixel_m, is_heading_confirmed)
    return match if is_plausible and _is_well_spread(match, earlier_view, later, view) else None


def _match_descriptors(earlier: np.ndarray, later: np.ndarray) -> dict[int, int]:
    """Map indices in `later` to indices in `earlier`, for matches that pass the ratio test."""
    if earlier.shape[1] != later.shape[1]:
        return {}
    norm, dtype = (cv2.NORM_HAMMING, "u1") if later.shape[1] == _ORB_BYTES else (cv2.NORM_L2, "f4")
    pairs = cv2.BFMatcher(norm).knnMatch(earlier.astype(dtype), later.astype(dtype), k=2)
    return {a.trainIdx: a.queryIdx for a, b in pairs if a.distance < _LOWE_RATIO * b.distance}


def _is_plausible(match: Match, earlier: View, view: View, pixel_m: float, has_yaw: bool) -> bool:
    observed = match.similarity.inverse()(view.position) - earlier.position
    reported = view.position - earlier.position
    if abs(observed) < 2 * pixel_m and abs(reported) > _MIN_MOTION_HEIGHTS * view.height_m:
        return False  # static features: dirt on the lens, a landing leg or a frozen camera
    return (
        _MIN_SCALE < abs(match.similarity.factor) < _MAX_SCALE
        and abs(observed - reported if has_yaw else abs(observed) - abs(reported))
        < _MAX_ERROR_M + _MAX_ERROR_PER_STEP * abs(reported) + _MAX_ERROR_PER_HEIGHT * view.height_m
        and float(np.std(match.later)) > _MIN_SPREAD_PX * pixel_m
    )


def _is_well_spread(match: Match, earlier_view: View, later: Features, view: View) -> bool:
    """Return whether the inliers span the overlap; one similar patch alone is a false match."""
    if view.height_m > _MAX_PLANAR_HEIGHT_M:
        return True
    points = view.to_ground(later.rays.astype(float))
    points = points[
        contains_points(make_polygon(match.similarity(earlier_view.get_outline())), points)
    ]
    hull = shapely.multipoints(as_xy(match.later)).convex_hull
    is_inside = contains_points(hull.buffer(_HULL_MARGIN_HEIGHTS * view.height_m), points)
    return bool(np.count_nonzero(is_inside) > _MIN_HULL_FRACTION * len(points))
