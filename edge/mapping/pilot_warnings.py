"""Rate-limited messages that tell the pilot what degrades the count and what to change."""

from __future__ import annotations

import cmath
import math
import textwrap
from collections import Counter

import shapely

from standcount.edge.mapping.keyframe import Keyframe
from standcount.edge.mapping.mapper import Mapper
from standcount.edge.mapping.plane import make_polygon

_MAX_CHARACTERS = 50  # of a STATUSTEXT
_REPEAT_INTERVAL_S = 20.0  # between two messages of one kind
_MIN_STREAKS = {"tilt": 10, "countability": 3, "blur": 3, "gap": 1, "registration": 3, "side": 3}
_SAMPLE_SPACING_RADII = 6  # frames further apart are spot samples, not a gap


class PilotWarnings:
    def __init__(self, spot_sampling: bool) -> None:
        self._spot_sampling = spot_sampling
        self._messages: dict[str, str] = {}
        self._report_times: dict[str, float] = {}
        self._streaks: Counter[str] = Counter()  # consecutive frames with each kind of fault
        self._side_check_position = 0j

    def pop_messages(self) -> list[str]:
        messages, self._messages = self._messages, {}
        return list(messages.values())

    def check_tilt(self, time: float, is_tilted: bool) -> None:
        self._update_streak("tilt", is_tilted, time, "Camera tilted too far to count")

    def check_blur(self, time: float, is_blurred: bool, blur_px: float) -> None:
        text = f"Blur {min(blur_px, 999):.0f} px: slow down or shorten the exposure"
        self._update_streak("blur", is_blurred, time, text)

    def check_countability(self, time: float, reason: str, max_height_m: float | None) -> None:
        """`max_height_m` is given only if the camera is above it."""
        text = f"Not counting: {reason}"
        if max_height_m:
            text = f"Too high to count: descend below {max_height_m:.0f} m"
        self._update_streak("countability", bool(reason), time, text)

    def check_coverage(
        self, time: float, registration: str, previous: Keyframe | None, mapper: Mapper
    ) -> None:
        current = mapper.last_keyframe
        if self._spot_sampling or previous is None or current is None:
            return
        position, is_lost = current.view.position, registration == "telemetry"
        overlaps = not is_lost or make_polygon(current.outline).intersects(
            make_polygon(previous.outline)
        )
        distance_m = abs(position - previous.view.position)
        has_gap = not overlaps and distance_m < _SAMPLE_SPACING_RADII * current.radius_m
        self._update_streak("gap", has_gap, time, "Gaps between frames: slow down or climb")
        text = "Frames not registering: count is less sure"
        self._update_streak("registration", is_lost and overlaps, time, text)
        if abs(position - self._side_check_position) > current.radius_m / 2:
            self._side_check_position = position
            has_gap = _has_side_gap(current, mapper.coverage)
            self._update_streak("side", has_gap, time, "Gaps between passes: fly them closer")

    def _update_streak(self, kind: str, has_fault: bool, time: float, text: str) -> None:
        self._streaks[kind] = self._streaks[kind] + 1 if has_fault else 0
        is_due = abs(time - self._report_times.get(kind, -math.inf)) > _REPEAT_INTERVAL_S
        if is_due and self._streaks[kind] >= _MIN_STREAKS[kind]:
            self._report_times[kind] = time
            self._messages[kind] = textwrap.shorten(text, _MAX_CHARACTERS, placeholder="...")


def _has_side_gap(keyframe: Keyframe, coverage: shapely.Geometry) -> bool:
    """Return whether a line across the track leaves `coverage` and enters it again."""
    view = keyframe.view
    if not view.telemetry.velocity:
        return False
    across = cmath.rect(2 * keyframe.radius_m, cmath.phase(1j * view.telemetry.velocity))
    ends = view.position - across, view.position + across
    line = shapely.LineString([(end.real, end.imag) for end in ends])
    return bool(shapely.get_num_geometries(line & coverage) > 1)
