"""MAVLink mission items for a multirotor, and the two ground stations' file formats."""

from __future__ import annotations

import json
from typing import NamedTuple

from pymavlink.dialects.v20 import common as mavlink

from standcount.planning.flights import CAPTURE_S, Flight
from standcount.review.plane import Plane

_GROUND_SPEED, _KEEP_THROTTLE = 1, -1
_QGC_ALTITUDE_RELATIVE = 1


class MissionItem(NamedTuple):
    command: int
    frame: int
    params: tuple[float | None, ...]  # seven; None leaves the yaw to the autopilot


def build_mission(flight: Flight, plane: Plane) -> list[MissionItem]:
    """Return the items from take-off to return, using commands that ArduPilot and PX4 share."""
    profile, captures = flight.profile, flight.capture_indices
    lat_lon = plane.to_lat_lon(flight.xy).round(7).tolist()

    def build_position_item(command: int, index: int, *params: float) -> MissionItem:
        position = *lat_lon[index], profile.height_m
        frame = mavlink.MAV_FRAME_GLOBAL_RELATIVE_ALT
        return MissionItem(command, frame, (*params, 0, None, *position))

    def build_waypoint(index: int, hold_s: int) -> MissionItem:
        # PX4 starts to turn at the acceptance radius. ArduPilot's Copter ignores this parameter.
        radius_m = min(profile.clearance_m / 2, 1.0)
        return build_position_item(mavlink.MAV_CMD_NAV_WAYPOINT, index, hold_s, radius_m)

    items = [build_position_item(mavlink.MAV_CMD_NAV_TAKEOFF, 0, 0, 0)]
    for index, hold_s in enumerate(flight.hold_s.tolist()):
        items.append(build_waypoint(index, hold_s))
        if index == 0:
            speed = _GROUND_SPEED, profile.speed_m_s, _KEEP_THROTTLE
            items.append(_build_action(mavlink.MAV_CMD_DO_CHANGE_SPEED, *speed))
        if flight.is_sampling:
            if index in captures:
                # An action runs as the next waypoint starts, so that one holds the same position.
                items.append(_build_action(mavlink.MAV_CMD_DO_DIGICAM_CONTROL, 0, 0, 0, 0, 1))
                items.append(build_waypoint(index, CAPTURE_S))
        elif index in (captures[0], captures[-1]):
            distance_m = profile.trigger_distance_m if index == captures[0] else 0
            items.append(_build_action(mavlink.MAV_CMD_DO_SET_CAM_TRIGG_DIST, distance_m, 0, 1))
    # A return flies in a straight line, so the route has already come back to the take-off point.
    return [*items, _build_action(mavlink.MAV_CMD_NAV_RETURN_TO_LAUNCH)]


def _build_action(command: int, *params: float) -> MissionItem:
    """PX4 rejects a command without a position in any frame but MAV_FRAME_MISSION."""
    return MissionItem(command, mavlink.MAV_FRAME_MISSION, (*params, *[0] * 7)[:7])


def format_qgc_plan(items: list[MissionItem], speed_m_s: float) -> str:
    entries = []
    for number, item in enumerate(items, 1):
        entry = {"type": "SimpleItem", "autoContinue": True, "doJumpId": number, **item._asdict()}
        if item.frame != mavlink.MAV_FRAME_MISSION:
            entry.update(
                Altitude=item.params[6],
                AltitudeMode=_QGC_ALTITUDE_RELATIVE,
                AMSLAltAboveTerrain=None,
            )
        entries.append(entry)
    plan = {
        "fileType": "Plan",
        "version": 1,
        "groundStation": "Standcount",
        "mission": {
            "version": 2,
            "firmwareType": mavlink.MAV_AUTOPILOT_GENERIC,
            "vehicleType": mavlink.MAV_TYPE_QUADROTOR,
            "globalPlanAltitudeMode": _QGC_ALTITUDE_RELATIVE,
            "cruiseSpeed": speed_m_s,
            "hoverSpeed": speed_m_s,
            "plannedHomePosition": _get_home(items),
            "items": entries,
        },
        "geoFence": {"version": 2, "circles": [], "polygons": []},
        "rallyPoints": {"version": 2, "points": []},
    }
    return json.dumps(plan, indent=2, allow_nan=False) + "\n"


def format_waypoints(items: list[MissionItem]) -> str:
    """Return Mission Planner's format, whose row 0 is home. ArduPilot ignores the yaw of 0."""
    home_params = 0, 0, 0, 0, *_get_home(items)
    home = MissionItem(mavlink.MAV_CMD_NAV_WAYPOINT, mavlink.MAV_FRAME_GLOBAL, home_params)
    lines = ["QGC WPL 110"]
    for index, item in enumerate([home, *items]):
        params = (f"{value or 0:.7f}" for value in item.params)
        row = index, int(index == 0), item.frame, item.command, *params, 1
        lines.append("\t".join(map(str, row)))
    return "\n".join(lines) + "\n"


def _get_home(items: list[MissionItem]) -> tuple[float | None, ...]:
    """The altitude is a placeholder: the autopilot sets its own home when it is armed."""
    return (*items[0].params[4:6], 0)
