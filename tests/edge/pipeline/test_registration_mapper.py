"""Simulated flights with known plants through `RegistrationMapper`, in each fault scenario."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest

from standcount.edge.errors import StandcountError
from standcount.edge.frame import Frame
from standcount.edge.mapping.filter.kalman_filter import KalmanFilter
from standcount.edge.mapping.heading import Heading
from standcount.edge.mapping.placement import Placement
from standcount.edge.mapping.plane import wrap_radians
from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.records import FrameStatus
from standcount.simulation.track import Waypoint
from tests.doubles.replay import Replay, SownFlight, apply_between, remove_velocity, reverse_yaw

EVERY_FRAME = MappingSettings(schedule=False)


def drop_frame(frame, pose):
    return None


def shift_position(frame, pose):
    return frame, replace(pose, lon=pose.lon + 2.5e-5)


def build_route(*waypoints):
    return {"route": tuple(Waypoint(*waypoint) for waypoint in waypoints)}


def assert_counted_once(replay, area_error=0.04):
    assert replay.duplicate_fraction <= 0.003
    assert replay.missed_fraction < 0.015
    assert abs(replay.area_error) < area_error
    assert replay.pipeline.get_totals().plants == len(replay.identities)


SCENARIOS = {
    "turns in wind": ({"passes": 3, "wind_deg": 3.0, "latency_s": 0.08}, None),
    "hover": (build_route((0, 0), (4, 0, 1, 15), (9, 0)), None),
    "climb": (build_route((0, 0), (3, 0), (3, 0, 1.6), (7, 0, 1.6), (7, 2.5), (0, 2.5)), None),
    "second visit": (build_route((0, 0), (6, 0), (6, 2.1), (0, 2.1), (0, 0.5), (6, 0.5)), None),
    "dropped frames": ({}, apply_between(4.5, 6.2, drop_frame)),
    "GNSS jump": ({}, apply_between(2, math.inf, shift_position)),
    "GNSS jump and back": ({}, apply_between(2, 5, shift_position)),
    "yaw 180 degrees wrong": ({}, reverse_yaw),
    "yaw 180 degrees wrong for a while": ({}, apply_between(2, 5, reverse_yaw)),
    "camera mounted sideways": ({"mount_deg": (90, 0, 0), "sidelap": 0.5}, None),
    "camera mounted backwards": ({"mount_deg": (180, 0, 0), "wind_deg": 2.5, "fps": 10.0}, None),
    "camera mounted askew": ({"mount_deg": (8, 4, -3)}, None),
    "antimeridian": ({"origin": (-17.0, 179.99999)}, None),
    "field above the take-off point": ({"rise_m": 0.8}, None),
    "field below the take-off point": ({"rise_m": -0.8}, None),
    "slow shutter": ({"readout_s": 0.05, "speed_m_s": 3.0}, None),
}


@pytest.mark.parametrize("name", SCENARIOS)
def test_each_plant_is_counted_once(name):
    plan, corrupt = SCENARIOS[name]
    replay = Replay(SownFlight(**plan), corrupt=corrupt)
    assert_counted_once(replay)
    assert replay.get_registration_fraction("plants") > 0.9


def test_telemetry_alone_counts_plants_twice():
    replay = Replay(SownFlight(latency_s=0.08), MappingSettings(register=False))
    assert replay.get_registration_fraction("telemetry") == 1
    assert replay.duplicate_fraction > 0.01


def test_registration_recovers_from_gnss_jump_during_dropped_frames():
    def corrupt(frame, pose):
        return (
            None if 3 < frame.time < 5 else apply_between(4, math.inf, shift_position)(frame, pose)
        )

    assert_counted_once(Replay(SownFlight(seed=1), corrupt=corrupt))


@pytest.mark.parametrize("drift_deg", [1e-5, -1e-5])
def test_gnss_drift_between_visits_does_not_change_yaw(drift_deg):
    def corrupt(frame, pose):
        if frame.time < 4:
            return frame, pose
        return None if frame.time < 9 else (frame, replace(pose, lon=pose.lon + drift_deg))

    route = build_route((0, 0), (8, 0), (8, 0.3), (0, 0.3))
    replay = Replay(SownFlight(bearing_deg=0, **route), corrupt=corrupt)
    yaw_offsets = [Placement.from_record(r).view.telemetry.yaw_offset for r in replay.counted]
    assert not any(yaw_offsets)
    assert replay.duplicate_fraction <= 0.003


def test_self_crossing_track_counts_plants_once():
    flight = SownFlight(
        seed=2, speed_m_s=3.0, **build_route((0, 0), (14, 0), (14, 14), (3, 14), (3, -4))
    )
    assert_counted_once(Replay(flight))


@pytest.mark.parametrize("seed", range(3))
def test_evenly_spaced_maize_does_not_alias(seed):
    plan = {"size_wh": (1536, 1024), "length_m": 12.0, "speed_m_s": 3.0, "fps": 2.0}
    replay = Replay(SownFlight(crop="maize", spread=0.1, latency_s=0.05, seed=seed, **plan))
    assert_counted_once(replay, area_error=0.05)


def test_bare_ground_registers_by_texture():
    flight = SownFlight(
        soil=True, sown=lambda along, _: (along < -0.5) | (along > 4.5), length_m=4.5, fps=2.0
    )
    replay = Replay(flight, misses=0)
    assert_counted_once(replay, area_error=0.05)
    assert replay.get_registration_fraction("texture") > 0.2
    assert replay.get_registration_fraction("telemetry") == 0
    assert max(record.registration_error_m for record in replay.counted[1:]) < 0.01


def test_textureless_ground_uses_telemetry_and_warns():
    replay = Replay(SownFlight(sown=lambda along, _: (along < 1) | (along > 5)))
    assert_counted_once(replay)
    unregistered = [record for record in replay.counted if record.registration == "telemetry"]
    assert len(unregistered) > 3
    assert all(record.registration_error_m is None for record in unregistered)
    assert "Frames not registering: count is less sure" in replay.warnings


def test_wrong_yaw_is_corrected_in_geotags():
    replay = Replay(SownFlight(rtk=True), corrupt=reverse_yaw)
    for record in replay.counted[2:]:
        assert (
            abs(wrap_radians(Placement.from_record(record).view.yaw - record.pose.yaw - math.pi))
            < 0.1
        )
    assert np.median(replay.compute_geotag_errors_m(replay.records)) < 0.1


def test_missing_heading_is_estimated():
    def remove_heading(frame, pose):
        frame, pose = remove_velocity(frame, pose)
        return frame, replace(pose, yaw=0.0, pitch=0.0, roll=0.0, yaw_known=False)

    plan = {"size_wh": (640, 480), "length_m": 3.0, "passes": 1, "fps": 2.0, "bearing_deg": 130.0}
    replay = Replay(SownFlight(soil=True, rtk=True, **plan), EVERY_FRAME, remove_heading)
    assert replay.duplicate_fraction == 0
    assert math.degrees(Placement.from_record(replay.records[-1]).view.yaw) == pytest.approx(
        130, abs=8
    )


@pytest.mark.parametrize("lost", [(0, 0), (3.5, 5)], ids=["at once", "after a gap"])
def test_restart_counts_no_plant_again(lost):
    replay = Replay(SownFlight(), corrupt=apply_between(*lost, drop_frame), restart_at=20)
    assert_counted_once(replay)
    assert [record.index for record in replay.records] == list(range(len(replay.records)))
    assert replay.pipeline.get_totals().frames == len(replay.records)


@pytest.mark.parametrize(
    "change",
    [None, {"lat": 0.0, "lon": 0.0}, {"lat": math.nan}, {"yaw": math.inf}, {"height_m": 1e9}],
    ids=str,
)
def test_invalid_pose_gives_no_coverage(change):
    corrupt = apply_between(1, 1.6, lambda frame, pose: (frame, change and replace(pose, **change)))
    replay = Replay(SownFlight(passes=1), corrupt=corrupt)
    unposed = [record for record in replay.records if 1 <= record.time < 1.6]
    assert [record.status for record in unposed] == ["no_pose"] * 3
    for record in unposed:
        assert record.reason
        assert not (record.pose or record.coverage or record.area_m2 or len(record.lat_lon))
    assert replay.duplicate_fraction <= 0.003


@pytest.mark.parametrize("change", [{"height_m": 0.3}, {"roll": 0.9}], ids=str)
def test_low_or_tilted_frames_are_uncountable(change):
    replay = Replay(
        SownFlight(passes=1), corrupt=lambda frame, pose: (frame, replace(pose, **change))
    )
    assert {record.status for record in replay.records} == {"uncountable"}
    assert replay.pipeline.get_totals().area_m2 == 0


def test_unreadable_frame_is_named_and_covered_by_neighbours():
    def raise_read_error():
        raise StandcountError("00004.jpg", "the file is truncated", "Copy it again.")

    corrupt = apply_between(
        1, 1.2, lambda frame, pose: (Frame(frame.name, frame.time, raise_read_error), pose)
    )
    replay = Replay(SownFlight(passes=1), EVERY_FRAME, corrupt)
    assert replay.records[4].status == "unreadable"
    assert "00004.jpg" in replay.records[4].reason
    assert replay.missed_fraction < 0.015


def test_degenerate_fit_loses_only_one_registration(monkeypatch):
    tied = KalmanFilter.update_state

    def raise_singular_once(estimate, *arguments):
        if estimate.view.telemetry.time == 1:
            raise np.linalg.LinAlgError("Singular matrix")
        return tied(estimate, *arguments)

    monkeypatch.setattr(KalmanFilter, "update_state", raise_singular_once)
    replay = Replay(SownFlight(passes=1), EVERY_FRAME)
    assert [r.time for r in replay.records if r.registration == "telemetry"] == [0, 1]
    assert replay.duplicate_fraction < 0.01


def test_failed_fit_leaves_heading_state_unchanged(monkeypatch):
    followed, states = Heading.correct_from_previous, []

    def fail_after_mutation(heading, before, estimate, *arguments):
        states.append(getattr(heading, "is_corrupt", False))
        if estimate.view.telemetry.time == 1:
            heading.is_corrupt = True
            raise ZeroDivisionError
        return followed(heading, before, estimate, *arguments)

    monkeypatch.setattr(Heading, "correct_from_previous", fail_after_mutation)
    replay = Replay(SownFlight(passes=1), EVERY_FRAME)
    assert replay.records[4].registration == "telemetry"
    assert len(states) > 4 and not any(states)


def test_incomplete_placement_reads_as_none():
    record = Replay(SownFlight(passes=1, length_m=1.0)).counted[0]
    assert Placement.from_record(record) is not None
    for missing in record.placement:
        arrays = {name: array for name, array in record.placement.items() if name != missing}
        assert Placement.from_record(replace(record, placement=arrays)) is None


def test_frame_status_prints_and_serialises_as_its_value():
    status = FrameStatus.NO_POSE
    assert f"{status}" == str(status) == status == "no_pose"
    assert json.dumps({status: status}) == '{"no_pose": "no_pose"}'


def test_scale_does_not_drift_along_straight_pass():
    plan = {"size_wh": (512, 384), "length_m": 60.0, "passes": 1, "wind_deg": 0.0, "fps": 3.0}
    replay = Replay(SownFlight(rtk=True, readout_s=0.0, **plan))
    assert abs(replay.area_error) < 0.025


def test_reported_height_is_used_without_scale_correction():
    replay = Replay(SownFlight(rise_m=0.8), MappingSettings(correct_scale=False))
    assert replay.area_error > 0.15


def test_rangefinder_gives_scale_in_hover():
    def use_rangefinder(frame, pose):
        return frame, replace(pose, height_m=pose.height_m - 0.6, height_source="rangefinder")

    flight = SownFlight(rtk=True, rise_m=0.6, wind_deg=0.2, **build_route((0, 0, 1, 3)))
    assert_counted_once(Replay(flight, corrupt=use_rangefinder))


def test_spot_samples_are_all_inferred_without_gap_warnings():
    flight = SownFlight(rtk=True, length_m=30.0, passes=1, fps=0.3)
    replay = Replay(flight, MappingSettings(spot_sampling=True))
    assert len(replay.counted) == len(replay.records) == 5
    assert_counted_once(replay)
    assert replay.warnings == []
