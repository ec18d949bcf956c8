"""Longitude wrapping, and the conversion between degrees and metres on WGS 84."""

from __future__ import annotations

import math
from typing import Any

_SEMI_MAJOR_AXIS_M = 6_378_137.0
_ECCENTRICITY_SQUARED = 6.69437999014e-3


def wrap_degrees(degrees: Any) -> Any:
    """Wrap longitudes, or differences of coordinates, to [-180, 180); a number or an array."""
    return (degrees + 180) % 360 - 180


def compute_metres_per_degree(lat: float) -> tuple[float, float]:
    """Return the (north, east) lengths of a degree of latitude and of longitude at `lat`."""
    divisor = 1 - _ECCENTRICITY_SQUARED * math.sin(math.radians(lat)) ** 2
    prime_vertical_m = math.radians(_SEMI_MAJOR_AXIS_M / math.sqrt(divisor))
    meridian_m = prime_vertical_m * (1 - _ECCENTRICITY_SQUARED) / divisor
    return meridian_m, prime_vertical_m * math.cos(math.radians(lat))
