"""Converts a corridor to the offset, heading and tool position for a weeder's controller."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from standcount.edge.rows.corridor import Corridor, find_visible_rows
from standcount.edge.rows.perspective import Perspective
from standcount.edge.rows.settings import GuidanceSettings

_MIN_BEND_SIGMAS = 4.5  # noise bends a straight row of few plants by up to 3.5 standard errors


@dataclass(frozen=True)
class Guidance:
    """Lines are (x_top, y_top, x_bottom, y_bottom) in pixels. Right is positive throughout."""

    image: str
    rows: tuple[tuple[float, ...], ...] = ()
    line: tuple[float, ...] | None = None
    heading_deg: float | None = None  # of the line: on the ground if the lens is known
    offset_cm: float | None = None  # of the line from the middle of the image's bottom edge
    offset_rows: float | None = None  # the same, in row spacings
    tool_xy: tuple[float, ...] | None = None  # the pixel on that edge furthest from both rows
    tool_shift_cm: float | None = None  # the move that brings the tool to `tool_xy`
    clearance_cm: float | None = None  # from `tool_xy` to the nearer row
    bend_deg: float | None = None  # between the near and far halves of the rows
    curve_warning: bool = False
    confidence: float = 0.0
    points: str | None = None  # "plants" or "vegetation"

    def to_dict(self) -> dict[str, Any]:
        return {name: _to_json_value(value) for name, value in vars(self).items()}


def _to_json_value(value: object) -> object:
    if isinstance(value, tuple):
        return [_to_json_value(each) for each in value]
    return round(float(value), 3) if isinstance(value, float) else value


def build_guidance(
    image: str, corridor: Corridor, points: str, view: Perspective, settings: GuidanceSettings
) -> Guidance:
    rows, left, taper = corridor.rows, corridor.left, corridor.rows.model.taper
    ends = np.array([rows.top, 0])

    def to_line(x: np.ndarray) -> tuple[float, ...]:
        return tuple(view.to_pixels(x, ends).ravel().tolist())

    def get_angle(x: np.ndarray, t: np.ndarray = ends) -> float:
        far, near = view.project_to_ground(x, t, taper)
        return math.atan2(*(far - near))

    middle = corridor.get_middle_x(ends)
    heading, offset = get_angle(middle), float(middle[1])
    far, near = (
        get_angle(corridor.get_middle_x(t) + rows.get_bend_x(t), t)
        for t in ((ends + rows.top) / 2, ends / 2)
    )
    is_bent = abs(rows.bend) > _MIN_BEND_SIGMAS * corridor.score.error * corridor.width
    bend = far - near if is_bent else 0.0
    # In the image a lateral offset also tilts the line, so subtract that component.
    yaw = heading if view.is_calibrated else get_angle(middle - offset * (1 - taper * ends))

    # The nearer row is furthest away where the perpendicular distances to the two are equal.
    cos_left, cos_right = (math.cos(get_angle(rows.get_x(row, ends))) for row in (left, left + 1))
    gap = corridor.width * cos_right / (cos_left + cos_right)
    tool = float(rows.start[left]) + gap
    edge_cm = view.compute_width_cm(taper, corridor.width, heading)
    cosine = cos_left if view.is_calibrated else 1.0
    return Guidance(
        image=image,
        rows=tuple(to_line(rows.get_x(row, ends)) for row in find_visible_rows(corridor)),
        line=to_line(middle),
        heading_deg=math.degrees(heading),
        offset_cm=None if edge_cm is None else offset * edge_cm,
        offset_rows=offset / corridor.width,
        tool_xy=tuple(view.to_pixels(np.array([tool]), np.zeros(1))[0].tolist()),
        tool_shift_cm=None if edge_cm is None else tool * edge_cm - settings.tool_offset_cm,
        clearance_cm=None if edge_cm is None else gap * cosine * edge_cm,
        bend_deg=math.degrees(bend),
        curve_warning=math.degrees(max(abs(yaw), abs(bend))) >= settings.curve_warning_deg,
        confidence=corridor.score.confidence,
        points=points,
    )
