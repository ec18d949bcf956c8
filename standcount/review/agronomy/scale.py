"""The scale of the map, measured against the row spacing that was sown."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import shapely

from standcount.edge.errors import StandcountError
from standcount.review.agronomy.rows import FieldRows
from standcount.review.shapes import locate_points

AREA_ERROR = 0.01  # standard error after the correction: 0.5% in the row spacing
# A larger ratio than these is a wrong row spacing, not a wrong height.
MAX_RATIO_MEASURED, MAX_RATIO_UNMEASURED = 1.35, 1.6
_MAX_REGION_DEVIATION = 0.2  # from the field's ratio
_MIN_REGION_PLANTS = 20
_CM_PER_INCH = 2.54


@dataclass(frozen=True)
class Scale:
    """Mapped metres per true metre. Separate photos each have their own height error."""

    regions: np.ndarray  # the polygons of the coverage
    ratios: np.ndarray  # one per region, then the field's for positions in none
    measured_spacing_m: float

    def get_ratios(self, xy: np.ndarray) -> np.ndarray:
        return self.ratios[locate_points(xy, self.regions)]

    @property
    def density_factor(self) -> float:
        """The mapped area of the coverage over its true area."""
        areas = shapely.area(self.regions)
        return float(areas.sum() / (areas / self.ratios[:-1] ** 2).sum())

    def correct_rows(self, rows: FieldRows) -> FieldRows:
        sown_m = self.measured_spacing_m / float(self.ratios[-1])
        step_m = rows.step_m / self.get_ratios(rows.xy[rows.steps[:, 0]])
        return replace(rows, step_m=step_m, scale=rows.spacing_m / sown_m)


def compute_density_factors(scale: Scale | None, xy: np.ndarray) -> np.ndarray:
    """Return the factor from mapped to true density at each of `xy`."""
    return np.ones(len(xy)) if scale is None else scale.get_ratios(xy) ** 2


def measure_scale(
    rows: FieldRows, coverage: shapely.Geometry, sown_m: float, max_ratio: float
) -> Scale:
    """Return the scale at which `rows` are `sown_m` apart. Raise if it exceeds `max_ratio`."""
    field_ratio = rows.spacing_m / sown_m
    if not 1 / max_ratio <= field_ratio <= max_ratio:
        sown_cm, measured_cm = 100 * sown_m, 100 * rows.spacing_m
        cause = (
            f"{sown_cm:.4g} cm cannot fit rows that measure {measured_cm:.0f} cm"
            f" ({measured_cm / _CM_PER_INCH:.0f} in) apart"
        )
        remedy = "Check the value. If it is right, count again with the right --height."
        if abs(field_ratio / _CM_PER_INCH - 1) < 0.15:
            remedy = f"For inches, give {sown_cm:.4g}in."
        raise StandcountError("--row-spacing", cause, remedy)
    regions, (plants, spacings_m) = shapely.get_parts(coverage), rows.measure_adjacent_spacings_m()
    region, ratio = locate_points(rows.xy[plants], regions), spacings_m / sown_m
    valid = (region >= 0) & (np.abs(ratio / field_ratio - 1) < _MAX_REGION_DEVIATION)
    field_ratio = float(ratio[valid].mean()) if valid.any() else field_ratio
    counts = np.bincount(region[valid], minlength=len(regions) + 1)
    sums = np.bincount(region[valid], ratio[valid], len(regions) + 1)
    ratios = np.where(counts >= _MIN_REGION_PLANTS, sums / np.maximum(counts, 1), field_ratio)
    return Scale(regions, ratios, field_ratio * sown_m)
