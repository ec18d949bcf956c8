"""Gaps, doubles and evenness along the rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from standcount.review.agronomy.rows import FieldRows

MULTIPLE_RATIO, MISS_RATIO = 0.5, 1.5  # target spacings, in the style of ISO 7256-1
_DEFAULT_GAP_M = 0.3


@dataclass(frozen=True)
class Spacing:
    rows: FieldRows
    target_m: float
    is_target_given: bool  # True if from the seeding rate, False if the median step
    gap_m: float

    @property
    def gaps(self) -> np.ndarray:
        """Indices into the rows' steps."""
        return np.flatnonzero(self.rows.step_m > self.gap_m)

    @property
    def longest_gaps(self) -> np.ndarray:
        """`gaps`, sorted by decreasing length."""
        return self.gaps[np.argsort(-self.rows.step_m[self.gaps])]

    def measure_groups(self, group: np.ndarray, group_count: int) -> dict[str, np.ndarray]:
        """Return metrics per `group` (each plant's row or plot, or -1); NaN without steps."""
        member = group[self.rows.steps[:, 0]]
        step, member = self.rows.step_m[member >= 0], member[member >= 0]

        def sum_groups(values: np.ndarray) -> np.ndarray:
            return np.bincount(member, values, group_count)

        def compute_std(mask: np.ndarray) -> np.ndarray:
            count, length = sum_groups(mask), sum_groups(step * mask)
            squares = np.maximum(sum_groups(step**2 * mask) - length**2 / count, 0)
            return np.sqrt(squares / (count - 1))

        ones, gap = np.ones(len(step)), step > self.gap_m
        multiple = step <= MULTIPLE_RATIO * self.target_m
        miss = step > MISS_RATIO * self.target_m
        single = ~multiple & ~miss
        steps, length = sum_groups(ones), sum_groups(step)
        with np.errstate(divide="ignore", invalid="ignore"):
            return {
                "length_m": length.round(2),
                "gaps": sum_groups(gap).astype(int),
                "gap_length_m": sum_groups(step * gap).round(2),
                "doubles": sum_groups(multiple).astype(int),
                "mean_spacing_cm": (100 * length / steps).round(2),
                "spacing_cv": (compute_std(ones) * steps / length).round(4),
                "miss_index": (sum_groups(miss) / steps).round(4),
                "multiple_index": (sum_groups(multiple) / steps).round(4),
                "quality_index": (sum_groups(single) / steps).round(4),
                "precision_index": (compute_std(single) / self.target_m).round(4),
            }

    def to_dict(self) -> dict[str, Any]:
        rows = self.rows
        metrics = self.measure_groups(np.zeros(len(rows.xy), np.int64), 1)
        return {
            "target_spacing_cm": round(100 * self.target_m, 2),
            "target_from": "seeding rate" if self.is_target_given else "median spacing",
            "gap_over_cm": round(100 * self.gap_m, 2),
            "longest_gap_m": round(float(rows.step_m[self.gaps].max(initial=0)), 2),
            **{name: values[0].item() for name, values in metrics.items()},
        }


def measure_spacing(
    rows: FieldRows | None, seeding_rate_per_ha: float | None, gap_m: float | None
) -> Spacing | None:
    if rows is None or not rows.step_m.any():
        return None
    if seeding_rate_per_ha:
        target_m = 1e4 / (seeding_rate_per_ha * rows.spacing_m)
    else:
        target_m = float(np.median(rows.step_m[rows.step_m > 0]))
    # Scale the default: at a seed spacing of 30 cm, a step of 31 cm is not a gap.
    gap_m = gap_m or max(_DEFAULT_GAP_M, round(MISS_RATIO * target_m, 2))
    return Spacing(rows, target_m, bool(seeding_rate_per_ha), gap_m)
