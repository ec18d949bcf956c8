"""Class-agnostic duplicate suppression: NMS, DIoU-NMS and Soft-NMS."""

from __future__ import annotations

import numpy as np

from standcount.edge.detection.boxes import compute_diou, compute_iou, find_neighbour_pairs

IOU_THRESHOLD = 0.5
SOFT_SIGMA = 0.5
# Bounds the neighbour search, which would be quadratic for a faulty model's very large boxes.
_MAX_RADIUS_PX = 64


def suppress_duplicates(
    xywh: np.ndarray, score: np.ndarray, method: str, min_score: float
) -> np.ndarray:
    """Return the scores after suppression by `method`, with zero for any below `min_score`."""
    # Intersecting boxes are within the larger box's side; with IoU over 0.5, within half of it.
    radii = np.maximum(xywh[:, 2], xywh[:, 3]) * (1.0 if method == "soft" else 0.5)
    radii = np.minimum(radii, _MAX_RADIUS_PX)
    i, j = find_neighbour_pairs(xywh[:, :2], radii, xywh[:, :2])
    is_unique = (radii[i] > radii[j]) | ((radii[i] == radii[j]) & (i < j))
    i, j = i[is_unique], j[is_unique]
    overlap = (compute_diou if method == "diou" else compute_iou)(xywh[i], xywh[j])
    factor = np.exp(-(overlap**2) / SOFT_SIGMA) if method == "soft" else overlap <= IOU_THRESHOLD
    is_suppressing = factor < 1
    i, j, factor = i[is_suppressing], j[is_suppressing], factor[is_suppressing]
    return _apply_factors(score, np.minimum(i, j), np.maximum(i, j), factor, min_score)


def _apply_factors(
    score: np.ndarray, i: np.ndarray, j: np.ndarray, factor: np.ndarray, min_score: float
) -> np.ndarray:
    """Apply greedy suppression in rounds: a box that outscores its pending neighbours is final."""
    score = score.copy()
    while len(i):
        i_wins = score[i] >= score[j]
        winner, loser = np.where(i_wins, i, j), np.where(i_wins, j, i)
        is_pending = np.zeros(len(score), bool)
        is_pending[loser] = True
        is_final = ~is_pending[winner]
        np.multiply.at(score, loser[is_final], factor[is_final].astype(score.dtype))
        remaining = ~is_final & (score[i] >= min_score) & (score[j] >= min_score)
        i, j, factor = i[remaining], j[remaining], factor[remaining]
    return score * (score >= min_score)
