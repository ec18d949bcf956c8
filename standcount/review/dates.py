"""Groups flights by the local date on which they were flown."""

from __future__ import annotations

from datetime import datetime, timezone
from typing import Mapping

from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import Flight

_MIN_TIME, _MAX_TIME = 1e9, 4e9  # outside this range, the clock was not set
_SECONDS_PER_DEGREE = 240  # of longitude
_MIN_NIGHT_S = 4 * 3600  # a camera clock in another time zone can pass midnight between flights


def get_local_time(flight: Flight) -> float | None:
    """Return the median frame time of `flight` as local seconds since 1970, or None if unknown."""
    records = flight.records
    # The log has no time zone, so solar time stands in for it.
    offset_s = next((_SECONDS_PER_DEGREE * item.pose.lon for item in records if item.pose), 0)
    times = [item.unix_time + offset_s for item in records if item.unix_time]
    # A photo's EXIF time without a zone is stored as the frame time, and is already local.
    for candidates in (times, [item.time for item in records]):
        if valid := sorted(time for time in candidates if _MIN_TIME < time < _MAX_TIME):
            return valid[len(valid) // 2]
    return None


def get_date(flight: Flight) -> str | None:
    """Return the local date of `flight` in ISO 8601, or None if unknown."""
    time = get_local_time(flight)
    return None if time is None else _format_date(time)


def group_by_date(flights: Mapping[str, Flight]) -> dict[str | None, dict[str, Flight]]:
    """Return the named `flights` by date, all oldest first. Undated ones join the only date."""
    times = {name: time for name, flight in flights.items() if (time := get_local_time(flight))}
    groups: dict[str | None, dict[str, Flight]] = {}
    date, previous_time = None, 0.0
    for name in sorted(times, key=times.__getitem__):
        if times[name] - previous_time > _MIN_NIGHT_S:
            date = _format_date(times[name])
        groups.setdefault(date, {})[name] = flights[name]
        previous_time = times[name]
    for name, flight in flights.items():
        if name not in times:
            if len(groups) > 1:
                cause = f"it has no date, and the other flights are of {len(groups)} dates"
                raise StandcountError(flight.directory, cause, "Review each date by itself.")
            groups.setdefault(date, {})[name] = flight
    return groups


def _format_date(time: float) -> str:
    return datetime.fromtimestamp(time, timezone.utc).date().isoformat()
