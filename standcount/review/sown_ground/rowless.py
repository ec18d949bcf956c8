"""Classifies the ground without rows as a verge, a road, failed crop or ambiguous."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from standcount.review.sown_ground.raster import Raster

_WINDOW_M, _GREEN_WINDOW_M = 3.0, 1.5
_MIN_GREEN, _MIN_GREEN_RATIO = 0.25, 1.5  # the ratio is to the ground with rows
_MIN_STRAY_COUNT, _MIN_STRAY_RATIO = 4, 3  # in a window; the ratio is to the ground with rows
_MIN_STRAYS_PER_WEED = 0.3  # fewer are the misclassified weeds of a weedy field
_MAX_STRAY_DENSITY = 0.6  # of the crop's density; more may be a crop without visible rows
_VERGE_CLOSING_M, _MIN_VERGE_SPAN = 6.0, 0.7  # the span is a fraction of the coverage's side
_MIN_BARE_RADIUS_M = 0.75  # a narrower strip beside a verge is the field's margin
_MIN_HULL_FRACTION = 0.9
_MAX_ROAD_WIDTH_M, _MIN_ROAD_ASPECT, _MIN_ROAD_FILL = 15.0, 3.0, 0.8
_MIN_CROSSING_RAD = np.radians(15)
_ROW_MARGIN_CELLS = 20
_MIN_EXPECTED_WEEDS, _MAX_ROAD_WEED_RATIO = 20, 0.1


@dataclass(frozen=True)
class Evidence:
    """Rasters of what the flight saw."""

    row_mask: np.ndarray
    row_plant_counts: np.ndarray
    row_directions: np.ndarray  # complex, at twice the angle, so that opposite directions add up
    stray_counts: np.ndarray  # crop detections that line up with no other
    weed_counts: np.ndarray
    green_samples: np.ndarray  # the number of green cover samples
    green_sums: np.ndarray  # the sum of their green fractions


def find_verges(raster: Raster, evidence: Evidence) -> np.ndarray:
    """Return the vegetation without rows that runs along a side of the coverage."""
    rowless = raster.covered & ~evidence.row_mask
    seeds = rowless & (_find_green(raster, evidence) | _find_strays(raster, evidence))
    vegetated = raster.close_mask(seeds, _VERGE_CLOSING_M) & rowless
    verges = np.zeros_like(rowless)
    for window, region in raster.find_regions(rowless):
        # Weeds also take over a failed patch, but such a patch does not span the coverage.
        rows, columns = np.nonzero(region & seeds[window])
        if len(rows) and _measure_span(raster, rows, columns) > _MIN_VERGE_SPAN:
            verges[window] |= region & vegetated[window]
    crop_density = evidence.row_plant_counts[evidence.row_mask].mean()
    if verges.any() and evidence.stray_counts[verges].mean() > _MAX_STRAY_DENSITY * crop_density:
        verges &= raster.close_mask(_find_green(raster, evidence), _VERGE_CLOSING_M)
    if not verges.any():
        return verges
    # Bare ground behind a verge, or in a thin strip beside it, is not part of the field.
    bare = raster.open_mask(rowless & ~verges, _MIN_BARE_RADIUS_M)
    failed = raster.select_adjacent(bare, evidence.row_mask)
    return raster.select_adjacent(rowless & ~failed, verges)


def classify_bare_ground(
    raster: Raster, evidence: Evidence, bare: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the roads and the ambiguous ground in `bare`. The remainder is failed crop."""
    roads, ambiguous = np.zeros_like(bare), np.zeros_like(bare)
    hull = raster.fill_hull(evidence.row_mask)
    outside = np.pad(~(evidence.row_mask | bare), 1, constant_values=True)
    border = raster.measure_distances_m(outside)[1:-1, 1:-1] < 2 * raster.cell_m
    weed_density = evidence.weed_counts[evidence.row_mask].mean()
    for window, region in raster.find_regions(bare):
        if region.sum() < 3 or not border[window][region].any():
            continue  # rows enclose it
        if hull[window][region].mean() < _MIN_HULL_FRACTION:
            ambiguous[window] |= region
        elif _is_through_strip(raster, region, border[window]):
            expected = weed_density * region.sum()
            weed_count = evidence.weed_counts[window][region].sum()
            is_weed_free = expected > max(_MIN_EXPECTED_WEEDS, weed_count / _MAX_ROAD_WEED_RATIO)
            # A planter fails along its rows, and leaves the weeds.
            is_road = is_weed_free or _is_across_rows(evidence, window, region)
            (roads if is_road else ambiguous)[window] |= region
    return roads, ambiguous


def _find_green(raster: Raster, evidence: Evidence) -> np.ndarray:
    sums, samples = evidence.green_sums, evidence.green_samples
    field_green = sums[evidence.row_mask].sum() / max(samples[evidence.row_mask].sum(), 1)
    sums, samples = (
        raster.sum_windows(values * ~evidence.row_mask, _GREEN_WINDOW_M)
        for values in (sums, samples)
    )
    return (samples > 0.5) & (sums > max(_MIN_GREEN, _MIN_GREEN_RATIO * field_green) * samples)


def _find_strays(raster: Raster, evidence: Evidence) -> np.ndarray:
    """Return the cells of the false crop plants that grass causes, where they are frequent."""
    expected = evidence.stray_counts[evidence.row_mask].mean() * (_WINDOW_M / raster.cell_m) ** 2
    strays, weeds = (
        raster.sum_windows(counts * ~evidence.row_mask, _WINDOW_M)
        for counts in (evidence.stray_counts, evidence.weed_counts)
    )
    is_frequent = strays >= _MIN_STRAY_COUNT + _MIN_STRAY_RATIO * expected
    return (evidence.stray_counts > 0) & is_frequent & (strays > _MIN_STRAYS_PER_WEED * weeds)


def _measure_span(raster: Raster, rows: np.ndarray, columns: np.ndarray) -> float:
    return float(max(np.ptp(rows) / raster.shape[0], np.ptp(columns) / raster.shape[1]))


def _measure_axis(region: np.ndarray) -> tuple[np.ndarray, complex]:
    """Return the (width, length) in cells and the axis of `region`, from its moments."""
    variances, axes = np.linalg.eigh(np.cov(np.argwhere(region)[:, ::-1].T))
    return np.sqrt(12 * np.abs(variances)), complex(*axes[:, 1])


def _is_through_strip(raster: Raster, region: np.ndarray, border: np.ndarray) -> bool:
    """Return whether `region` is a straight, narrow strip with both ends on `border`."""
    (width, length), axis = _measure_axis(region)
    ends = np.argwhere(region & border) @ (axis.imag, axis.real)
    return bool(
        _MIN_ROAD_ASPECT * width < length
        and width * raster.cell_m < _MAX_ROAD_WIDTH_M
        and region.sum() > _MIN_ROAD_FILL * raster.fill_hull(region).sum()
        and np.ptp(ends) > _MIN_ROAD_FILL * length
    )


def _is_across_rows(evidence: Evidence, window: tuple[slice, ...], region: np.ndarray) -> bool:
    """Return whether the strip `region` is at an angle to the rows around its `window`."""
    margins = tuple(
        slice(max(part.start - _ROW_MARGIN_CELLS, 0), part.stop + _ROW_MARGIN_CELLS)
        for part in window
    )
    doubled_angle = np.angle(evidence.row_directions[margins].sum() / _measure_axis(region)[1] ** 2)
    return bool(abs(doubled_angle) > 2 * _MIN_CROSSING_RAD)
