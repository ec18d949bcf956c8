"""Selects the corridor between two fitted rows, if its score is high enough."""

from __future__ import annotations

from typing import Iterable, NamedTuple

import numpy as np

from standcount.edge.rows.corridor_score import CorridorScore, score_corridor
from standcount.edge.rows.fitting import FAR_EXTENT, NEAR_EXTENT, FittedRows, fit_rows
from standcount.edge.rows.points import Points, Vegetation
from standcount.edge.rows.search import RowModel

MAX_OFFSET = 0.75  # in row spacings; a corridor further from the middle is not selected
HIGH_CONFIDENCE = 0.9  # from this confidence, no other hypothesis is tested
_MAX_CLEAN_CLUTTER, _MAX_CLUTTER = 0.2, 0.6  # clutter can be a weak row between two corridors
_MAX_WIDTH_RATIO = 1.5  # between two hypotheses of the same corridor
_ROW_BAND, _GAP_CENTRE, _GAP_BAND, _MIN_ROW_CONTRAST = 0.2, 0.4, 0.1, 0.15


class Corridor(NamedTuple):
    rows: FittedRows
    left: int  # the index of its left row
    score: CorridorScore
    points: Points

    @property
    def width(self) -> float:
        return float(self.rows.start[self.left + 1] - self.rows.start[self.left])

    @property
    def offset(self) -> float:
        """The x of the midline at the bottom edge."""
        return float(self.rows.start[self.left]) + self.width / 2

    def get_middle_x(self, t: np.ndarray) -> np.ndarray:
        return (self.rows.get_x(self.left, t) + self.rows.get_x(self.left + 1, t)) / 2

    def blend_with(self, other: Corridor, fraction: float) -> Corridor:
        """Move both rows by `fraction` of their distance to those of `other`."""
        pair, other_pair = slice(self.left, self.left + 2), slice(other.left, other.left + 2)
        start, slope = self.rows.start.copy(), self.rows.slope.copy()
        start[pair] += fraction * (other.rows.start[other_pair] - start[pair])
        slope[pair] += fraction * (other.rows.slope[other_pair] - slope[pair])
        bend = self.rows.bend + fraction * (other.rows.bend - self.rows.bend)
        return self._replace(rows=self.rows._replace(start=start, slope=slope, bend=bend))


def find_corridor(
    points: Points,
    models: Iterable[RowModel],
    vegetation: Vegetation,
    min_confidence: float,
    target_x: float,
) -> Corridor | None:
    """Return the corridor nearest to `target_x`, for the first unambiguous one of `models`."""

    def find_nearest(rows: FittedRows | None, threshold: float) -> Corridor | None:
        if rows is None:
            return None
        midlines = (rows.start[1:] + rows.start[:-1]) / 2
        for left in np.argsort(np.abs(midlines - target_x))[:2].tolist():
            if abs(midlines[left]) < MAX_OFFSET * (rows.start[left + 1] - rows.start[left]):
                score = score_corridor(points, rows, left, vegetation, threshold)
                if score is not None:
                    return Corridor(rows, left, score, points)
        return None

    candidates: list[Corridor] = []
    has_leaves = len(points.x) > points.plant_id.max() + 1  # only leaves can occlude the near rows
    for model in models:
        best = find_nearest(fit_rows(points, model), min_confidence)
        is_confident = best is not None and best.score.confidence >= HIGH_CONFIDENCE
        if has_leaves and model.taper > NEAR_EXTENT and not is_confident and not candidates:
            threshold = min_confidence if best is None else best.score.confidence
            best = find_nearest(fit_rows(points, model, FAR_EXTENT), threshold) or best
        if best is None:
            continue
        if best.score.confidence >= HIGH_CONFIDENCE and best.score.clutter < _MAX_CLUTTER:
            return best
        candidates.append(best)
    if len(candidates) == 1 and candidates[0].score.clutter > _MAX_CLEAN_CLUTTER:
        halved = candidates[0].rows.model._replace(spacing=candidates[0].width / 2)
        candidates += filter(None, [find_nearest(fit_rows(points, halved), HIGH_CONFIDENCE)])
    # A double-width corridor has a crop row on its midline, so an ambiguous width gives no line.
    if candidates and candidates[0].width > _MAX_WIDTH_RATIO * candidates[-1].width:
        wide, narrow = candidates[0].score, candidates[-1].score
        if narrow.confidence < HIGH_CONFIDENCE:
            return None
        return candidates[-1] if wide.clutter > narrow.clutter else None
    return max(candidates, key=lambda each: each.score.confidence, default=None)


def find_visible_rows(corridor: Corridor) -> list[int]:
    """Return the indices of the corridor's rows and of others that contrast with the ground."""
    rows, points = corridor.rows, corridor.points.select(corridor.points.t < corridor.rows.top)
    lines = rows.start[:, None] + rows.slope[:, None] * points.t + rows.get_bend_x(points.t)
    distance = np.abs(points.x - lines) / (corridor.width * (1 - rows.model.taper * points.t))
    contrast = (distance < _ROW_BAND) @ points.weight
    contrast -= (np.abs(distance - _GAP_CENTRE) < _GAP_BAND) @ points.weight
    pair = [corridor.left, corridor.left + 1]
    visible = np.flatnonzero(contrast > _MIN_ROW_CONTRAST * abs(contrast[pair].mean()))
    return sorted({*pair, *visible.tolist()})
