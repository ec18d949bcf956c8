"""Joins legs into flights, each of which fits one battery and the autopilot's mission storage."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely

from standcount.edge.errors import StandcountError
from standcount.planning.legs import order_legs, shorten_tour
from standcount.planning.profile import FlightProfile
from standcount.planning.routing import Router

MAX_MISSION_ITEMS = 500  # PX4's default capacity; ArduPilot's is larger
MAX_FLIGHTS = 200
SETTLE_S, CAPTURE_S = 3, 2  # the daemon takes triggers at most 5 s apart as a series
_FIXED_ITEM_COUNT = 6  # home, take-off, speed, trigger on, trigger off and return
_CORNER_HOLD_S = 1  # ArduPilot stores whole seconds, and cuts a corner that has no hold time
_MAX_CUT_CORNER_DEG = 25
_ACCELERATION_M_S2, _CLIMB_M_S, _DESCENT_M_S = 2.0, 2.0, 1.0
_RETURN_HEIGHT_M = 30  # assumed; the autopilot climbs to its return altitude before it lands
_LANDING_S = 20
_LEGS_PER_BATTERY = 8  # longer legs are divided, so that a flight can end within one
_MIN_STEP_M = 0.02


class Waypoint(NamedTuple):
    xy: np.ndarray
    is_capture: bool = False  # a sample, or an end of a survey leg


@dataclass(frozen=True)
class Flight:
    """`waypoints` start and end above the take-off point."""

    waypoints: list[Waypoint]
    profile: FlightProfile
    is_sampling: bool

    @cached_property
    def xy(self) -> np.ndarray:
        return np.array([waypoint.xy for waypoint in self.waypoints])

    @cached_property
    def capture_indices(self) -> list[int]:
        return [index for index, waypoint in enumerate(self.waypoints) if waypoint.is_capture]

    @cached_property
    def hold_s(self) -> np.ndarray:
        """The hold time at each waypoint: the aircraft stops at both ends and at sharp corners."""
        steps = np.diff(self.xy @ (1, 1j))
        is_sharp = np.abs(np.angle(steps[1:] * steps[:-1].conj(), deg=True)) > _MAX_CUT_CORNER_DEG
        hold_s = np.full(len(self.xy), _CORNER_HOLD_S)
        hold_s[1:-1] *= is_sharp
        if self.is_sampling:
            hold_s[self.capture_indices] = SETTLE_S
        return hold_s

    @property
    def sample_count(self) -> int:
        return len(self.capture_indices) if self.is_sampling else 0

    @property
    def distance_m(self) -> float:
        return float(np.hypot(*np.diff(self.xy, axis=0).T).sum())

    @property
    def duration_s(self) -> float:
        """The estimated time from take-off to landing, in still air."""
        speed_m_s, top_m = self.profile.speed_m_s, max(self.profile.height_m, _RETURN_HEIGHT_M)
        vertical_s = top_m / _CLIMB_M_S + top_m / _DESCENT_M_S + _LANDING_S
        braking_s = np.count_nonzero(self.hold_s) * speed_m_s / _ACCELERATION_M_S2
        hover_s = self.hold_s.sum() + CAPTURE_S * self.sample_count
        return float(self.distance_m / speed_m_s + vertical_s + braking_s + hover_s)

    @property
    def max_item_count(self) -> int:
        return len(self.waypoints) + 2 * self.sample_count + _FIXED_ITEM_COUNT

    def compute_coverage(self) -> shapely.Geometry:
        """Return the ground in the images, for a level camera that follows the route exactly."""
        size_m = self.profile.swath_m, self.profile.footprint_length_m
        ends = np.array(self.capture_indices)
        if not self.is_sampling:
            ends = np.arange(ends[0] + 1, ends[-1] + 1)
        points = self.xy @ (1, 1j)
        forward = np.exp(1j * np.angle(points[ends] - points[ends - 1]))
        starts = ends if self.is_sampling else ends - 1
        offsets = np.array([-1 - 1j, -1 + 1j, 1 + 1j, 1 - 1j]) / 2
        offsets = offsets.real * size_m[1] + 1j * offsets.imag * size_m[0]
        corners = points[np.column_stack([starts, starts, ends, ends])] + np.outer(forward, offsets)
        return shapely.union_all(shapely.polygons(np.stack([corners.real, corners.imag], axis=-1)))


def build_flights(
    region: shapely.Polygon,
    legs: np.ndarray,
    home_xy: np.ndarray,
    profile: FlightProfile,
    battery_s: float,
) -> list[Flight]:
    """Return flights that cover `legs`. Only the approach from `home_xy` can leave `region`."""
    router, is_sampling = Router(region), bool(np.all(legs[:, 0] == legs[:, 1]))
    entry_xy = router.find_nearest_point(home_xy)
    departure = _extend_route([Waypoint(home_xy)], [Waypoint(entry_xy)])

    def add_leg(route: list[Waypoint], leg: np.ndarray) -> list[Waypoint]:
        transit = map(Waypoint, router.find_path(route[-1].xy, leg[0]))
        return _extend_route(route, [*transit, *(Waypoint(xy, True) for xy in leg)])

    def close_route(route: list[Waypoint]) -> Flight | None:
        """Add the return path. Return None if the flight exceeds a limit."""
        path = [*router.find_path(route[-1].xy, entry_xy), home_xy]
        flight = Flight(_extend_route(route, list(map(Waypoint, path))), profile, is_sampling)
        is_valid = flight.duration_s <= battery_s and flight.max_item_count <= MAX_MISSION_ITEMS
        return flight if is_valid else None

    legs = order_legs(legs, entry_xy)
    if is_sampling:
        legs = shorten_tour(legs, entry_xy)
    flights: list[Flight] = []
    route = departure
    max_leg_m = battery_s * profile.speed_m_s / _LEGS_PER_BATTERY
    for leg in _divide_legs(legs, max_leg_m):
        route = add_leg(route, leg)
        if flights and (flight := close_route(route)):
            flights[-1] = flight
            continue
        route = add_leg(departure, leg)
        if (flight := close_route(route)) is None:
            cause = (
                f"{battery_s / 60:g} minutes at {profile.speed_m_s:g} m/s are too few to work"
                f" {math.dist(home_xy, leg[1]):,.0f} m from the take-off point and return"
            )
            remedy = "Give a more central --home or a longer --battery, or divide the field."
            raise StandcountError("battery_minutes", cause, remedy)
        flights.append(flight)
        check_flight_count(len(flights))
    return flights


def check_flight_count(flight_count: float) -> None:
    if flight_count > MAX_FLIGHTS:
        cause = f"the plan needs more than the limit of {MAX_FLIGHTS} flights"
        raise StandcountError("boundary", cause, "Divide the field, or plan a few --samples.")


def _divide_legs(legs: np.ndarray, max_length_m: float) -> list[np.ndarray]:
    pieces = []
    for start, end in legs:
        points = np.linspace(start, end, int(math.dist(start, end) / max_length_m) + 2)
        pieces += list(np.stack([points[:-1], points[1:]], axis=1))
    return pieces


def _extend_route(route: list[Waypoint], waypoints: list[Waypoint]) -> list[Waypoint]:
    """Return `route` plus `waypoints`. Coincident waypoints are merged: they have no heading."""
    route = list(route)
    for waypoint in waypoints:
        if math.dist(route[-1].xy, waypoint.xy) > _MIN_STEP_M:
            route.append(waypoint)
        elif waypoint.is_capture:
            route[-1] = route[-1]._replace(is_capture=True)
    return route
