"""The system id of the daemon wherever it must not use the vehicle's.

QGroundControl takes every link that carries a vehicle's system id, or 0, for a route to that
vehicle, and sends its commands there once the radio has timed out.
"""

from __future__ import annotations

_FIRST_ALIAS_ID = 200
_ALIAS_COUNT = 41  # ends below the ids of ground stations; no divisor of _FIRST_ALIAS_ID


def compute_alias_id(vehicle_id: int | None) -> int:
    """Return an id from 200 to 240 that differs from `vehicle_id`; 200 if that is None."""
    return _FIRST_ALIAS_ID + (vehicle_id or 0) % _ALIAS_COUNT
