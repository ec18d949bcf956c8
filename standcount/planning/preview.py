"""A north-up map of the field, the ground that will be seen, and each flight's route."""

from __future__ import annotations

import math

import cv2
import numpy as np
import shapely

from standcount.planning.field import get_holes
from standcount.planning.flights import Flight

_MAP_PX, _MARGIN_PX, _LINE_PX = 1100, 60, 28
_TEXT_BGR, _SEEN_BGR, _UNSEEN_BGR = (40, 40, 40), (205, 235, 210), (170, 215, 250)
_HOLE_BGR = (175, 175, 175)
_FLIGHT_BGR = ((178, 114, 0), (0, 94, 213), (115, 128, 0), (167, 81, 174), (60, 60, 60))


def draw_preview(
    field: shapely.Geometry, coverage: shapely.Geometry, flights: list[Flight], title: str
) -> np.ndarray:
    xy = np.concatenate([shapely.get_coordinates(field), *(flight.xy for flight in flights)])
    centre, extent_m = (xy.min(axis=0) + xy.max(axis=0)) / 2, np.ptp(xy, axis=0)
    px_per_m = _MAP_PX / extent_m.max()
    width, height = _MAP_PX + 2 * _MARGIN_PX, round(extent_m[1] * px_per_m) + 4 * _MARGIN_PX
    image = np.full((height, width, 3), 255, np.uint8)

    def convert_to_pixels(points: np.ndarray) -> np.ndarray:
        pixels = (points - centre) * (px_per_m, -px_per_m) + (width / 2, height / 2)
        return pixels.round().astype(np.int32)

    def convert_rings(shape: shapely.Geometry) -> list[np.ndarray]:
        rings = shapely.get_rings(shapely.get_parts(shape))
        return [convert_to_pixels(shapely.get_coordinates(ring)) for ring in rings]

    def draw_text(text: str, x: int, y: int) -> None:
        cv2.putText(image, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.6, _TEXT_BGR, 1, cv2.LINE_AA)

    layers = (
        ("not seen", field, _UNSEEN_BGR),
        ("seen", coverage, _SEEN_BGR),
        ("hole", get_holes(field), _HOLE_BGR),
    )
    legend_y = height - _LINE_PX
    for index, (label, shape, colour) in enumerate(layers):
        cv2.fillPoly(image, convert_rings(shape), colour)
        x = _MARGIN_PX + 140 * index
        cv2.rectangle(image, (x, legend_y - 16), (x + 18, legend_y + 2), colour, cv2.FILLED)
        draw_text(label, x + 26, legend_y)
    cv2.polylines(image, convert_rings(field), True, _TEXT_BGR, 2, cv2.LINE_AA)
    numbers_by_home: dict[tuple[int, int], list[int]] = {}
    for index, flight in enumerate(flights):
        colour, route = _FLIGHT_BGR[index % len(_FLIGHT_BGR)], convert_to_pixels(flight.xy)
        cv2.polylines(image, [route], False, colour, 1, cv2.LINE_AA)
        for point in route[flight.capture_indices].tolist() if flight.is_sampling else ():
            cv2.circle(image, point, 3, colour, cv2.FILLED, cv2.LINE_AA)
        numbers_by_home.setdefault(tuple(route[0].tolist()), []).append(index + 1)
    for (x, y), numbers in numbers_by_home.items():
        cv2.circle(image, (x, y), 8, (0, 0, 220), cv2.FILLED, cv2.LINE_AA)
        suffix = f"-{numbers[-1]}" if len(numbers) > 1 else ""
        draw_text(f"take-off {numbers[0]}{suffix}", min(x + 10, width - 160), y + _LINE_PX)

    draw_text(title, _MARGIN_PX, _LINE_PX + 8)
    draw_text("North is up. Terrain and obstacles are not known.", _MARGIN_PX, 2 * _LINE_PX + 8)
    bar_m = 10 ** math.floor(math.log10(extent_m.max() / 3))
    bar_x = width - _MARGIN_PX - round(bar_m * px_per_m)
    cv2.line(image, (bar_x, legend_y), (width - _MARGIN_PX, legend_y), _TEXT_BGR, 3)
    draw_text(f"{bar_m:g} m", bar_x, legend_y - 10)
    return image
