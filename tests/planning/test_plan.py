"""The command and its files, read back by pymavlink and MAVSDK and flown in the simulator."""

import contextlib
import json
import socket

import numpy as np
import pytest
import shapely
from pymavlink.dialects.v20 import common as mavlink

from standcount import PlanSettings, StandcountError, plan_survey, read_image
from standcount.cli import main
from standcount.review.plane import Plane
from tests.planning.fields import (
    FIELDS,
    PLANE,
    fly_mission,
    read_items,
    read_route,
    write_inputs,
    write_plan,
)

FIELD = FIELDS["with a hole"]
TAKEOFF, WAYPOINT, SPEED, TRIGGER_DISTANCE, CAPTURE, RETURN = 22, 16, 178, 206, 203, 20


def get_params(item):
    return [item.param1, item.param2, item.param3, item.param4, item.x, item.y, item.z]


def test_command_writes_survey(tmp_path, capsys):
    boundary, lens = write_inputs(tmp_path, FIELD)
    output = tmp_path / "out"
    assert main(["plan", str(boundary), f"--lens={lens}", "--crop=corn", f"--out={output}"]) == 0
    assert "0.44 ha (100.0%) is seen" in capsys.readouterr().out
    assert read_image(output / "preview.png").std() > 10
    summary = json.loads((output / "plan.json").read_text())
    home, *items = read_items(output / "survey.waypoints")
    assert [home.x, home.y] == summary["flights"][0]["home"]
    assert [item.command for item in items[:3]] == [TAKEOFF, WAYPOINT, SPEED]
    assert get_params(items[2])[:3] == [1, summary["speed_m_s"], -1]
    assert items[-1].command == RETURN
    triggers = [item.param1 for item in items if item.command == TRIGGER_DISTANCE]
    assert triggers == [summary["trigger_distance_m"], 0]
    for item in items:
        expected = (3, summary["height_m"]) if item.command in (TAKEOFF, WAYPOINT) else (2, 0)
        assert (item.frame, item.z) == expected
    xy = read_route(output / "survey.waypoints")[1]
    assert FIELD.buffer(-2.95).covers(shapely.LineString(xy))
    assert xy[0] == pytest.approx(xy[-1])


def test_samples_are_captured_in_hover(tmp_path):
    write_plan(tmp_path, FIELD, sample_count=9)
    items = read_items(tmp_path / "out/survey.waypoints")
    indices = [index for index, item in enumerate(items) if item.command == CAPTURE]
    assert len(indices) == 9
    for before, capture, after in (items[index - 1 : index + 2] for index in indices):
        assert get_params(capture) == [0, 0, 0, 0, 1, 0, 0]
        assert (before.x, before.y) == (after.x, after.y)
        assert min(before.param1, after.param1) >= 1 and before.param1 + after.param1 >= 5


@pytest.fixture(scope="module")
def mission_reader():
    """Yield MAVSDK's mission plugin, which needs an autopilot's heartbeat on loopback."""
    mavsdk = pytest.importorskip("mavsdk")
    plugin = pytest.importorskip("mavsdk.plugins.mission_raw")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        host, port = probe.getsockname()
    role = mavsdk.ComponentType.GROUND_STATION
    with contextlib.ExitStack() as stack:
        sdk = mavsdk.Mavsdk(mavsdk.Configuration.create_with_component_type(role))
        stack.callback(sdk.destroy)
        sdk.add_any_connection(f"udpin://{host}:{port}")
        sender = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
        sender.bind((host, 0))
        encoder = mavlink.MAVLink(None, 1, 1)
        heartbeat = encoder.heartbeat_encode(2, mavlink.MAV_AUTOPILOT_PX4, 0, 0, 3)
        sender.sendto(heartbeat.pack(encoder), (host, port))
        yield plugin.MissionRaw(sdk.first_autopilot(20.0))


@pytest.mark.parametrize("sample_count", [None, 6])
def test_mavsdk_and_pymavlink_read_same_mission(tmp_path, mission_reader, sample_count):
    write_plan(tmp_path, FIELD, sample_count=sample_count)
    expected_items = read_items(tmp_path / "out/survey.waypoints")[1:]
    plan = mission_reader.import_qgroundcontrol_mission(str(tmp_path / "out/survey.plan"))
    assert len(plan.mission_items) == len(expected_items)
    for item, expected in zip(plan.mission_items, expected_items):
        assert (item.command, item.frame) == (expected.command, expected.frame)
        actual, has_position = get_params(item), item.frame == 3
        assert np.isnan(actual[3]) == has_position  # PX4 takes a yaw of 0 as north
        scale = [1, 1, 1, 1, 1e7, 1e7, 1] if has_position else 1
        assert np.nan_to_num(actual) / scale == pytest.approx(get_params(expected), abs=1e-6)


def test_simulated_flight_sees_field_and_avoids_hole(tmp_path):
    field = shapely.box(0, 0, 30, 24) - shapely.box(20, 16, 30, 24) - shapely.box(8, 8, 12, 12)
    write_plan(tmp_path, field)
    result = fly_mission(tmp_path / "out/survey.waypoints", field)
    assert result["seen"] >= 0.995 and result["plants_found"] >= 0.99
    assert result["outside_m"] == 0


def test_new_plan_leaves_no_previous_flight(tmp_path):
    assert len(write_plan(tmp_path, FIELD, battery_minutes=3)["flights"]) > 2
    assert (tmp_path / "out/survey-2.plan").is_file()
    write_plan(tmp_path, FIELD)
    assert [path.name for path in tmp_path.glob("out/*.plan")] == ["survey.plan"]


def test_config_sets_swath_and_speed(tmp_path):
    config = tmp_path / "standcount.toml"
    config.write_text("camera.frame_rate = 0.5\nmapping.mount_yaw_deg = 90")
    summary = write_plan(tmp_path, FIELD, config=config, height_m=13.28)
    assert summary["swath_m"] == pytest.approx(2048 * 0.004, rel=0.01)
    assert summary["speed_m_s"] == 3.0  # half of a 12.3 m footprint per frame


def test_interval_narrows_with_more_samples(tmp_path):
    field = shapely.box(0, 0, 300, 200)
    few, many, full = (
        write_plan(tmp_path, field, sample_count=count)["expected_interval"]
        for count in (9, 36, None)
    )
    assert few["sampling_margin"] == pytest.approx(2.306 * 0.154 / 3, rel=0.03)
    assert few["margin"] > many["margin"] > full["margin"] > 0


def test_home_outside_field_is_first_and_last_waypoint(tmp_path):
    write_plan(tmp_path, FIELD, home=PLANE.to_lat_lon(np.array([40.0, -20.0])).tolist())
    xy = read_route(tmp_path / "out/survey.waypoints")[1]
    assert xy[[0, -1]] == pytest.approx(np.array([[40, -20]] * 2), abs=0.02)
    assert FIELD.covers(shapely.LineString(xy[1:-1]))


def test_field_on_antimeridian(tmp_path):
    plane = Plane(-16.8, 179.9997)
    boundary, lens = write_inputs(tmp_path, FIELD, plane=plane)
    data = json.loads(boundary.read_text())
    data["coordinates"] = [[[(x + 180) % 360 - 180, y] for x, y in r] for r in data["coordinates"]]
    boundary.write_text(json.dumps(data))
    plan_survey(boundary, tmp_path / "out", PlanSettings(lens, "maize"))
    items, xy = read_route(tmp_path / "out/survey.waypoints", plane)
    assert all(abs(item.y) <= 180 for item in items)
    assert FIELD.covers(shapely.LineString(xy))


@pytest.mark.parametrize("name", ["obstacle", "plot"])
def test_inner_polygons_are_avoided_or_reported(tmp_path, name):
    field, inner = (
        shapely.box(0, 0, 80, 60),
        [shapely.box(x, 24, x + 6, 36) for x in (10, 28, 46, 64)],
    )
    boundary, lens = write_inputs(tmp_path, field)
    features = [
        {"type": "Feature", "properties": {"name": label}, "geometry": shape.__geo_interface__}
        for label, shape in zip(["north"] + [name] * 4, PLANE.shapes_to_lon_lat([field, *inner]))
    ]
    boundary.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    summary = plan_survey(boundary, tmp_path / "out", PlanSettings(lens, "maize"))
    route = shapely.LineString(read_route(tmp_path / "out/survey.waypoints")[1])
    is_reported = any("does not avoid" in warning for warning in summary["warnings"])
    assert route.intersects(shapely.union_all(inner)) == is_reported == (name == "plot")


def test_narrow_swath_keeps_clearance_beyond_gnss_error(tmp_path):
    summary = write_plan(tmp_path, FIELD, size_wh=(1024, 768))
    assert summary["clearance_m"] == 1.8 and summary["seen_fraction"] >= 0.995


def test_large_clearance_warns_of_unseen_ground(tmp_path):
    summary = write_plan(tmp_path, FIELD, clearance_m=8)
    assert summary["seen_fraction"] < 0.95 and "cannot be seen" in summary["warnings"][0]


@pytest.mark.parametrize(
    ("field", "settings", "message"),
    [
        (FIELD, {"height_m": 60}, "resolution: .* Fly at about"),
        (FIELD, {"height_m": 3, "speed_m_s": 15}, "overlap: "),
        (FIELD, {"speed_m_s": float("nan")}, "speed_m_s: nan is out of range"),
        (FIELD, {"crop": "weed"}, "no such crop"),
        (FIELD, {"sample_count": 100}, "samples would overlap"),
        (FIELD, {"home": (-93.7, 42.0)}, "latitude, then longitude"),
        (FIELD, {"home": (42.1, -93.7)}, "from the field"),
        (FIELD, {"home": PLANE.to_lat_lon(np.array([42, 30])).tolist()}, "beside a hole"),
        (shapely.box(0, 0, 4, 50), {}, "no part of"),
        (shapely.box(0, 0, 20_000, 50), {}, "past the limit"),
        (shapely.box(0, 0, 9000, 9000), {}, "limit of 200 flights"),
        (shapely.box(0, 0, 3000, 20), {}, "too few to work"),
    ],
)
def test_invalid_plan_is_refused_and_writes_nothing(tmp_path, field, settings, message):
    with pytest.raises(StandcountError, match=message):
        write_plan(tmp_path, field, **settings)
    assert not (tmp_path / "out").exists()
