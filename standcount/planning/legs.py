"""Where images are needed. A leg is a (start, end) pair of points; a sample's are equal."""

from __future__ import annotations

import math

import numpy as np
import shapely

from standcount.edge.errors import StandcountError

MAX_LEGS = 20_000
_MIN_PASS_M = 0.5  # a shorter pass is covered by the perimeter legs
_MIN_SAVING_M = 0.1
_GRID_ATTEMPTS = 200


def build_survey_legs(region: shapely.Polygon, spacing_m: float, bearing_deg: float) -> np.ndarray:
    """Return `region`'s edges, and parallel passes between them.

    Every point of `region` is within `spacing_m` / 2 of a leg: its perpendicular to the nearest
    pass either reaches that pass or crosses an edge first.
    """
    axes = _build_axes(bearing_deg)
    rotated = shapely.transform(region, lambda xy: xy @ axes.T)
    left, bottom, right, top = rotated.bounds
    offsets = np.linspace(left, right, math.ceil((right - left) / spacing_m) + 1)[1:-1]
    lines = [shapely.LineString([(x, bottom - 1), (x, top + 1)]) for x in offsets]
    passes = shapely.get_parts(shapely.intersection(np.array(lines, object), rotated))
    legs = [shapely.bounds(passes[shapely.length(passes) > _MIN_PASS_M]).reshape(-1, 2, 2) @ axes]
    for ring in shapely.get_rings(region):
        xy = shapely.get_coordinates(ring)
        legs.append(np.stack([xy[:-1], xy[1:]], axis=1))
    if (leg_count := sum(map(len, legs))) > MAX_LEGS:
        cause = f"the survey has {leg_count:,} legs, past the limit of {MAX_LEGS:,}"
        raise StandcountError("boundary", cause, "Divide the field, or give --samples.")
    return np.concatenate(legs)


def allocate_samples(regions: list[shapely.Polygon], sample_count: int) -> np.ndarray:
    """Divide `sample_count` among `regions` in proportion to their areas."""
    cumulative_m2 = np.cumsum([0, *shapely.area(regions)])
    return np.diff(np.round(sample_count * cumulative_m2 / cumulative_m2[-1])).astype(int)


def build_sample_legs(region: shapely.Polygon, sample_count: int, bearing_deg: float) -> np.ndarray:
    """Return `sample_count` points of a square grid with a seeded random origin, as legs."""
    axes, rng = _build_axes(bearing_deg), np.random.default_rng(0)
    rotated = shapely.transform(region, lambda xy: xy @ axes.T)
    shapely.prepare(rotated)
    low, high = np.reshape(rotated.bounds, (2, 2))
    pitch_m = math.sqrt(region.area / max(sample_count, 1))
    best, attempt_count = None, 0
    while best is None or (len(best) > sample_count and attempt_count < _GRID_ATTEMPTS):
        origin = low + rng.random(2) * pitch_m
        x, y = np.meshgrid(*(np.arange(start, stop, pitch_m) for start, stop in zip(origin, high)))
        points = np.stack([x, y], axis=-1)[shapely.contains_xy(rotated, x, y)]
        if len(points) >= sample_count and (best is None or len(points) < len(best)):
            best = points
        pitch_m *= 1.005 if len(points) > sample_count else 0.995
        attempt_count += 1
    points = rng.permutation(best)[:sample_count] @ axes
    return np.stack([points, points], axis=1)


def order_legs(legs: np.ndarray, start_xy: np.ndarray) -> np.ndarray:
    """Return `legs` in nearest-neighbour order from `start_xy`, reversed where that is nearer."""
    endpoints = legs[..., 0] + 1j * legs[..., 1]
    ordered, position = np.empty_like(legs), complex(*start_xy)
    for rank in range(len(legs)):
        index, end = divmod(int(np.abs(endpoints - position).argmin()), 2)
        ordered[rank] = legs[index, ::-1] if end else legs[index]
        position = endpoints[index, 1 - end]
        endpoints[index] = np.inf
    return ordered


def shorten_tour(legs: np.ndarray, start_xy: np.ndarray) -> np.ndarray:
    """Reorder the sample `legs` by 2-opt, for a tour that starts and ends at `start_xy`."""
    tour, is_improved = np.vstack([start_xy, legs[:, 0], start_xy]) @ (1, 1j), True
    while is_improved:
        is_improved = False
        for index in range(1, len(tour) - 2):
            before, first, lasts, afters = (
                tour[index - 1],
                tour[index],
                tour[index:-1],
                tour[index + 1 :],
            )
            removed_m = abs(first - before) + np.abs(afters - lasts)
            savings_m = removed_m - np.abs(lasts - before) - np.abs(afters - first)
            if savings_m.max() > _MIN_SAVING_M:
                stop = index + savings_m.argmax() + 1
                tour[index:stop], is_improved = tour[index:stop][::-1], True
    points = np.column_stack([tour.real, tour.imag])[1:-1]
    return np.stack([points, points], axis=1)


def _build_axes(bearing_deg: float) -> np.ndarray:
    """Return the unit vectors across and along `bearing_deg`, as rows of (east, north)."""
    sine, cosine = math.sin(math.radians(bearing_deg)), math.cos(math.radians(bearing_deg))
    return np.array([[cosine, -sine], [sine, cosine]])
