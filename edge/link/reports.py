"""The messages sent to a ground station, as documented in docs/flying.md."""

from __future__ import annotations

import math
from typing import Mapping, NamedTuple

from standcount.edge.link.attitude import compute_camera_quaternion
from standcount.edge.link.dialect import Message, mavlink
from standcount.edge.pose import Pose

# NAMED_VALUE_FLOAT, which Mission Planner shows and ArduPilot logs; exact up to 16 million.
PLANTS = "PLANTS"  # every class
WEEDS = "WEEDS"
DENSITY = "PLANTS_HA"  # crop plants per hectare of covered ground
AREA = "AREA_M2"
ROW_OFFSET = "ROW_OFF_CM"
ROW_OFFSET_ROWS = "ROW_OFF_RS"  # in row spacings, when centimetres are not known
ROW_HEADING = "ROW_HDG"
ROW_CONFIDENCE = "ROW_CONF"

_MAX_TEXT_BYTES = 50
_MAX_URL_BYTES = 48  # of the 205 allowed; the radio is the tighter limit
_INT32_MAX = 2**31 - 1


class Report(NamedTuple):
    values: Mapping[str, float]  # sent every period
    text: str  # sent less often, for stations that show no named values
    slow_values: Mapping[str, float] = {}  # sent with the text


class Geotag(NamedTuple):
    name: str
    pose: Pose | None  # None reports a capture that failed
    uptime_s: float | None
    unix_time: float | None


# A ground station displays the last value received until NaN replaces it.
NO_LINE = Report(
    {ROW_CONFIDENCE: 0.0, ROW_OFFSET: math.nan, ROW_HEADING: math.nan}, "Rows: no line"
)


def build_count_report(plant_count: int, weed_count: int, area_m2: float) -> Report:
    values = {PLANTS: float(plant_count), AREA: area_m2}
    if area_m2 <= 0:  # unseen ground has no density, and zero would read as a failed stand
        return Report(values, "Standcount: no ground counted yet")
    values[DENSITY] = (plant_count - weed_count) / area_m2 * 1e4
    area = f"{area_m2:.0f} m2" if area_m2 < 1e4 else f"{area_m2 / 1e4:.2f} ha"
    text = f"{plant_count} plants, {area}, crop {values[DENSITY]:.0f}/ha"
    return Report(values, text, {WEEDS: float(weed_count)})


def build_row_report(
    offset_cm: float | None, offset_rows: float | None, heading_deg: float | None, confidence: float
) -> Report:
    if offset_rows is None or heading_deg is None:
        return NO_LINE
    name, offset, unit = ROW_OFFSET, offset_cm, "cm"
    if offset is None:
        name, offset, unit = ROW_OFFSET_ROWS, offset_rows, "rows"
    values = {ROW_CONFIDENCE: confidence, name: offset, ROW_HEADING: heading_deg}
    return Report(values, f"Rows: {offset:+.2f} {unit}, {heading_deg:+.1f} deg")


def to_boot_ms(uptime_s: float | None) -> int:
    return int(max(uptime_s or 0, 0) * 1e3) % 2**32


def build_heartbeat(is_healthy: bool, is_camera: bool = True) -> Message:
    state = mavlink.MAV_STATE_ACTIVE if is_healthy else mavlink.MAV_STATE_CRITICAL
    mav_type = mavlink.MAV_TYPE_CAMERA if is_camera else mavlink.MAV_TYPE_ONBOARD_CONTROLLER
    return mavlink.MAVLink_heartbeat_message(
        mav_type, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, state, 3
    )


def build_named_value(name: str, value: float, uptime_s: float | None) -> Message:
    return mavlink.MAVLink_named_value_float_message(to_boot_ms(uptime_s), name.encode(), value)


def build_status_text(text: str, severity: int = mavlink.MAV_SEVERITY_INFO) -> Message:
    encoded = text.encode("ascii", "replace")[:_MAX_TEXT_BYTES]
    return mavlink.MAVLink_statustext_message(severity, encoded)


def build_image_captured(index: int, geotag: Geotag) -> Message:
    pose = geotag.pose
    position, rotation = [0, 0, 0, 0], [1.0, 0.0, 0.0, 0.0]
    if pose is not None:
        scaled = pose.lat * 1e7, pose.lon * 1e7, (pose.altitude_m or 0) * 1e3, pose.height_m * 1e3
        position = [max(-_INT32_MAX, min(round(value), _INT32_MAX)) for value in scaled]
        rotation = compute_camera_quaternion(pose.yaw, pose.pitch, pose.roll)
    return mavlink.MAVLink_camera_image_captured_message(
        to_boot_ms(geotag.uptime_s),
        min(max(int((geotag.unix_time or 0) * 1e6), 0), 2**63),
        0,
        *position,
        rotation,
        index,
        int(pose is not None),  # QGroundControl maps a capture only if this is exactly 1
        geotag.name.encode("ascii", "replace")[-_MAX_URL_BYTES:],
    )
