"""Decoding of the `heat` and `box` outputs, with no limit on the number of detections."""

from __future__ import annotations

import cv2
import numpy as np

from standcount.edge.detection.tiling import Tile
from standcount.edge.model import BOX_STRIDE, HEAT_STRIDE

SIZE_UNIT_PX = 16.0  # the network predicts log(size / SIZE_UNIT_PX)
_LOG_SIZE_LIMIT = 5.0
_MIN_CELL_MASS = 0.03
_HEAT_CELLS = BOX_STRIDE // HEAT_STRIDE
_POOL_KERNEL = np.ones((_HEAT_CELLS, _HEAT_CELLS), np.uint8)
# A cell next to a higher one is usually a duplicate, but can be a touching plant.
_NON_PEAK_WEIGHT = 0.7
_MAX_NON_PEAK_PX = 32  # larger plants are far enough apart to have separate peaks


def find_peaks(heat: np.ndarray, box: np.ndarray, min_score: float, tile: Tile) -> np.ndarray:
    """Return rows (cell x, cell y, score, `box` values) for candidates in the core of `tile`."""
    left, top, right, bottom = np.subtract(tile.core_xyxy, tile.xyxy[:2] * 2) // HEAT_STRIDE
    core = np.s_[top:bottom:_HEAT_CELLS, left:right:_HEAT_CELLS]
    heatmap = heat[0].astype(np.float32, copy=False)
    # Max-pool the heat cells of each box cell.
    pooled = cv2.dilate(heatmap, _POOL_KERNEL, anchor=(0, 0))[core]
    peaks = cv2.compare(heatmap, cv2.dilate(heatmap, None), cv2.CMP_GE)
    rows, columns = np.divmod(np.flatnonzero(pooled >= min_score), pooled.shape[1])
    score = pooled[rows, columns]
    is_peak = cv2.dilate(peaks, _POOL_KERNEL, anchor=(0, 0))[core][rows, columns]
    rows, columns = rows + top // _HEAT_CELLS, columns + left // _HEAT_CELLS
    values = box[:, rows, columns]
    is_small = np.maximum(values[2], values[3]) < np.log(_MAX_NON_PEAK_PX / SIZE_UNIT_PX)
    score = np.where(is_peak, 1, _NON_PEAK_WEIGHT * is_small) * score
    cell = [columns + tile.xyxy[0] // BOX_STRIDE, rows + tile.xyxy[1] // BOX_STRIDE]
    return np.concatenate([[*cell, score], values], dtype=np.float32).T[score >= min_score]


def find_density_cells(heat: np.ndarray, tile: Tile) -> np.ndarray:
    """Return rows (x, y, plant count) for the box cells in the core of `tile` that hold plants."""
    if len(heat) < 2:  # the model has no density output
        return np.empty((0, 3), np.float32)
    left, top, right, bottom = np.subtract(tile.core_xyxy, tile.xyxy[:2] * 2) // HEAT_STRIDE
    density = heat[1, top:bottom, left:right].astype(np.float32, copy=False)
    size_wh = (right - left) // _HEAT_CELLS, (bottom - top) // _HEAT_CELLS
    mass = cv2.resize(density, size_wh).ravel() * _HEAT_CELLS**2
    cells = np.flatnonzero(mass > _MIN_CELL_MASS)
    xy = (np.stack(np.divmod(cells, size_wh[0])[::-1], 1) + 0.5) * BOX_STRIDE + tile.core_xyxy[:2]
    return np.column_stack([xy, mass[cells]]).astype(np.float32)


def decode_peaks(peaks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the xywh boxes, scores and class probabilities of rows from `find_peaks`."""
    centre = (peaks[:, :2] + 0.5 + peaks[:, 3:5]) * BOX_STRIDE
    size = np.exp(peaks[:, 5:7].clip(-_LOG_SIZE_LIMIT, _LOG_SIZE_LIMIT)) * SIZE_UNIT_PX
    odds = np.exp(peaks[:, 7:] - peaks[:, 7:].max(1, keepdims=True))
    return np.hstack([centre, size]), peaks[:, 2], odds / odds.sum(1, keepdims=True)
