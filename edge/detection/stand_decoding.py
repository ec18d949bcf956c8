"""Decoding relative to the stand: its typical score, its plant size and its rows."""

from __future__ import annotations

import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.detection.row_context import (
    RowPattern,
    count_row_neighbours,
    measure_row_pattern,
)
from standcount.edge.detection.stand_profile import Stand

_REFERENCE_SCORE = 0.6  # a stand's lower median score is raised to this
_SCORE_GAIN_RANGE = (1.0, 1.25)
_NO_STAND_GAIN = 0.7  # without a stand, a crop plant needs stronger evidence
_SMALL_PLANT, _UNLIKE_PLANT, _LARGE_PLANT = 0.55, 1.4, 1.6  # of the stand's plant size
_CONFIDENT_SCORE = 0.5
_MIN_ALIGNED_FRACTION = 0.5
_CHANCE_ALIGNED_FRACTION = 0.35
_MIN_SCATTERED = 12
_MIN_ROW_NEIGHBOURS = 2
_MIN_WEED_PROBABILITY = 0.25  # from which size or position can make a plant a weed
_OFF_ROW_GAIN = 0.8
_IN_ROW_WEED_PROBABILITY = 0.8


def decode_in_context(
    boxes: Detections, weed_probability: np.ndarray, stand: Stand | None
) -> tuple[np.ndarray, np.ndarray, RowPattern | None]:
    """Return the adjusted scores of `boxes`, which of them are weeds, and the row pattern.

    Rows are evidence and not a filter: they decide only detections that are small or uncertain.
    """
    is_weed = weed_probability > 0.5
    if stand is None:
        return boxes.score * np.where(is_weed, 1, _NO_STAND_GAIN).astype(np.float32), is_weed, None
    gain = np.clip(_REFERENCE_SCORE / stand.score, *_SCORE_GAIN_RANGE)
    score = np.minimum(boxes.score * np.where(is_weed, 1, gain), 1).astype(np.float32)
    relative_size = boxes.size_px / stand.plant_px
    is_small, may_be_weed = relative_size < _SMALL_PLANT, weed_probability > _MIN_WEED_PROBABILITY
    is_weed |= may_be_weed & (relative_size > _LARGE_PLANT)
    is_unlike = relative_size > _UNLIKE_PLANT
    is_confident = score >= _CONFIDENT_SCORE
    is_anchor = is_confident & ~is_weed & ~is_small
    pattern = measure_row_pattern(boxes.xy[is_anchor], stand.plant_px)
    is_in_row = np.ones(len(boxes), bool)
    if pattern is not None and pattern.aligned_fraction >= _MIN_ALIGNED_FRACTION:
        uncertain = np.flatnonzero((~is_anchor | may_be_weed | is_unlike) & (score > 0))
        neighbour_counts = np.full(len(boxes), _MIN_ROW_NEIGHBOURS)
        neighbour_counts[uncertain] = count_row_neighbours(
            boxes.xy[uncertain], boxes.xy[is_anchor], pattern, stand.plant_px
        )
        is_in_row, is_off_row = neighbour_counts >= _MIN_ROW_NEIGHBOURS, neighbour_counts == 0
        is_crop_size = ~is_small & (relative_size <= _LARGE_PLANT)
        is_weed &= ~(is_in_row & is_crop_size & (weed_probability < _IN_ROW_WEED_PROBABILITY))
        is_weed |= is_off_row & (may_be_weed | is_unlike)
        score[is_off_row & ~is_weed] *= _OFF_ROW_GAIN
    elif (
        pattern is not None
        and pattern.aligned_fraction < _CHANCE_ALIGNED_FRACTION
        and stand.score < _REFERENCE_SCORE
        and is_anchor.sum() >= _MIN_SCATTERED
    ):
        return score, np.ones_like(is_weed), pattern  # uncertain plants in no rows are weeds
    # A confident small plant in a row emerged late. Any other is a weed, or part of a plant.
    is_weed |= is_small & (may_be_weed | is_confident) & ~is_in_row
    score[is_small & ~is_weed & ~(is_in_row & is_confident)] = 0
    return score, is_weed, pattern
