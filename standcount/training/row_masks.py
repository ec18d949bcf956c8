"""The crop row mask of one nadir image, and the labels that remain visible."""

from __future__ import annotations

import math

import cv2
import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.rows.nadir import Rows, find_rows

_HALF_WIDTHS = (0.12, 0.2)  # band limits, in row spacings; wider bands would mask most weeds
_MAX_AREA = 0.41
_MIN_VISIBLE = 0.3  # the unmasked fraction that a box needs to keep its label
_MAX_SIDE_PX = 2048  # larger images are downsampled for colour segmentation


def detect_green_patches(bgr: np.ndarray) -> Detections:
    """Approximate plant boxes from colour alone. A closed row is split into several boxes."""
    step = math.ceil(max(bgr.shape[:2]) / _MAX_SIDE_PX)
    reduced = cv2.blur(bgr, (step + 2, step + 2))[::step, ::step]
    blue, green, red = (plane.astype(np.float32) for plane in cv2.split(reduced))
    greenness = (green - 0.7 * red - 0.3 * blue) / (blue + green + red + 40)
    soil_level = np.percentile(greenness[::4, ::4], 30)
    contrast = np.percentile(greenness[::2, ::2], 99.8) - soil_level
    threshold = soil_level + max(0.02, 0.35 * contrast)
    foliage = ((greenness > threshold) & (green > 0.97 * np.maximum(red, blue))).astype(np.uint8)
    foliage = cv2.morphologyEx(foliage, cv2.MORPH_OPEN, np.ones((2, 2), np.uint8))
    if not foliage.any() or foliage.all():
        return Detections.empty()
    distance = cv2.distanceTransform(foliage, cv2.DIST_L2, 3)
    side = max(9, int(4 * np.percentile(distance[foliage > 0], 90)) | 1)
    cover = cv2.GaussianBlur(foliage.astype(np.float32), (0, 0), side / 4)
    cover += np.random.default_rng(0).random(cover.shape, np.float32) * 1e-4  # breaks ties
    y, x = np.nonzero((cover == cv2.dilate(cover, np.ones((side, side)))) & (cover > 0.15))
    size = np.full(len(x), 1.5 * side)
    xywh = np.column_stack([x + 0.5, y + 0.5, size, size]).astype(np.float32) * step
    return Detections(xywh, cover[y, x], np.zeros(len(x), np.int32))


def build_row_mask(plants: Detections, shape: tuple[int, int]) -> np.ndarray | None:
    """Return a mask with a band along each row of `plants`, or None if they form no rows."""
    rows = find_rows(plants.xy)
    if rows is None:
        return None
    lines = _fit_centre_lines(rows, math.hypot(*shape))
    if len(lines) < 2:
        return None
    in_row = rows.row >= 0
    radius = np.abs(rows.offset[in_row]) + plants.xywh[in_row, 2:].max(axis=1) / 2
    half_width = np.clip(np.percentile(radius, 98) / rows.pattern.spacing, *_HALF_WIDTHS)
    width = 2 * half_width * rows.pattern.spacing
    mask = _draw_bands(lines, width, shape)
    # A plot cropped close to its outer rows has little inter-row area, so narrow the bands.
    area = mask.mean()
    return mask if area <= _MAX_AREA else _draw_bands(lines, width * _MAX_AREA / area, shape)


def _draw_bands(lines: list[np.ndarray], width: float, shape: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(shape, np.uint8)
    cv2.polylines(mask, lines, False, 1, max(1, int(width) - 1))
    return mask.view(bool)


def _fit_centre_lines(rows: Rows, diagonal: float) -> list[np.ndarray]:
    """Return each row's polyline in pixels, extended to the image edges."""
    spacing = rows.pattern.spacing
    cos, sin = math.cos(rows.pattern.direction_rad), math.sin(rows.pattern.direction_rad)
    plant_counts = np.bincount(rows.row + 1, minlength=len(rows.centres) + 1)[1:]
    is_dense = plant_counts >= 0.3 * np.percentile(plant_counts, 75)
    lines = []
    for row in np.flatnonzero(plant_counts):
        # Accept a sparse row only at a multiple of the row spacing, as in an image corner.
        steps = np.abs(rows.centres[is_dense] - rows.centres[row]).min() / spacing
        if abs(steps - round(steps)) > 0.2:
            continue
        along, across = rows.along[rows.row == row], rows.across[rows.row == row]
        length = np.ptp(along) / spacing
        degree = 0 if len(along) < 8 or length < 2 else 1 if length < 15 else 2
        curve = np.polynomial.Polynomial.fit(along, across, degree, domain=(-diagonal, diagonal))
        samples = np.linspace(along.min(), along.max(), 12)
        along = np.concatenate([[-2 * diagonal], samples, [2 * diagonal]])
        across = curve(along.clip(samples[0], samples[-1]))
        lines.append(np.column_stack([along * cos - across * sin, along * sin + across * cos]))
    return [line.astype(np.int32) for line in lines]


def mask_boxes(mask: np.ndarray, boxes: Detections) -> None:
    for left, top, right, bottom in _round_boxes(boxes, mask.shape):
        mask[top:bottom, left:right] = True


def is_masked(mask: np.ndarray, xy: np.ndarray) -> np.ndarray:
    x, y = xy.astype(np.int64).clip(0, np.array(mask.shape[::-1]) - 1).T
    return mask[y, x]


def select_visible_labels(mask: np.ndarray, boxes: Detections) -> Detections:
    """Extend `mask` over each box centred under it, so that no unlabelled leaf remains.

    Return the other `boxes`, cropped to their visible pixels.
    """
    while True:  # masking one box can hide its neighbour
        corners = _round_boxes(boxes, mask.shape)
        visible = [~mask[top:bottom, left:right] for left, top, right, bottom in corners]
        hidden = is_masked(mask, boxes.xy) | (
            np.array([pixels.mean() for pixels in visible]) < _MIN_VISIBLE
        )
        if not hidden.any():
            break
        mask_boxes(mask, boxes[hidden])
        boxes = boxes[~hidden]
    xywh = boxes.xywh.copy()
    for box, (left, top, _, _), pixels in zip(xywh, corners, visible):
        if not pixels.all():
            x, y, width, height = cv2.boundingRect(pixels.astype(np.uint8))
            box[:] = left + x + width / 2, top + y + height / 2, width, height
    return Detections(xywh, boxes.score, boxes.class_id)


def _round_boxes(boxes: Detections, shape: tuple[int, ...]) -> list[list[int]]:
    size = np.array(shape[::-1])
    low = np.floor(boxes.xyxy[:, :2]).clip(0, size - 1)
    high = np.ceil(boxes.xyxy[:, 2:]).clip(low + 1, size)
    return np.hstack([low, high]).astype(np.int64).tolist()
