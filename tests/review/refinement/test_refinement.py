import copy
from dataclasses import replace

import numpy as np
import pytest

from standcount.edge.mapping.settings import MappingSettings
from standcount.review.refinement import adjustment, refine_flight
from tests.doubles.replay import Replay, SownFlight, apply_between, remove_velocity, reverse_yaw


def refine_replay(replay):
    return refine_flight(replay.header, replay.records)


def sum_area_m2(result):
    return sum(record.area_m2 for record in result.records)


@pytest.fixture(scope="module")
def replay():
    plan = {"latency_s": 0.08, "rise_m": 0.5, "readout_s": 0.03, "mount_deg": (0, 2, -1.5)}
    return Replay(SownFlight(passes=3, rtk=True, wind_deg=3.0, **plan))


def test_rtk_positions_are_within_centimetres(replay):
    result = refine_replay(replay)
    error_m = np.median(replay.compute_geotag_errors_m(result.records))
    assert error_m < min(0.05, np.median(replay.compute_geotag_errors_m(replay.records)))
    assert sum_area_m2(result) == pytest.approx(replay.truth.area_m2, rel=0.02)
    assert result.to_dict()["residual_m"] < 0.003
    assert result.warning is None


def test_latency_readout_and_mount_are_estimated(replay):
    estimates = refine_replay(replay).estimates
    assert estimates["latency_s"] == pytest.approx(0.08, abs=0.012)
    assert estimates["readout_s"] == pytest.approx(0.03, abs=0.004)
    assert estimates["mount_pitch_deg"] == pytest.approx(2, abs=0.7)
    assert estimates["mount_roll_deg"] == pytest.approx(-1.5, abs=0.7)


def test_input_records_and_count_are_unchanged(replay):
    before = copy.deepcopy(replay.records)
    for original, live, refined in zip(before, replay.records, refine_replay(replay).records):
        assert np.array_equal(original.lat_lon, live.lat_lon)
        assert all(
            np.array_equal(original.placement[key], live.placement[key])
            for key in original.placement
        )
        assert np.array_equal(original.counted, refined.counted)


def test_position_error_without_rtk_is_within_gnss_error():
    replay = Replay(SownFlight(seed=3))
    flight = replay.flight
    reported, actual = (
        np.array(
            [
                flight.plane.to_points(pose.lat, pose.lon)
                for pose in map(get_pose, flight.frame_times)
            ]
        )
        for get_pose in (flight.get_reported_pose, flight.get_true_pose)
    )
    error_m = np.median(replay.compute_geotag_errors_m(refine_replay(replay).records))
    assert error_m < np.median(np.abs(reported - actual)) + 0.05


def test_yaw_correction_propagates_to_first_frames():
    replay = Replay(SownFlight(rtk=True), corrupt=reverse_yaw)
    assert replay.compute_geotag_errors_m(replay.records).max() > 1
    assert replay.compute_geotag_errors_m(refine_replay(replay).records).max() < 0.15


def test_yaw_error_in_flight_is_not_attributed_to_mount():
    replay = Replay(SownFlight(wind_deg=0.0), corrupt=apply_between(2, 99, reverse_yaw))
    assert abs(refine_replay(replay).estimates["mount_yaw_deg"]) < 3


def test_gnss_glitch_leaves_no_step_in_map():
    glitch = apply_between(2, 4, lambda frame, pose: (frame, replace(pose, lat=pose.lat + 5e-5)))
    replay = Replay(SownFlight(), corrupt=glitch)
    assert np.ptp(replay.compute_geotag_errors_m(refine_replay(replay).records)) < 0.3


def test_rolling_shutter_photos_keep_scale():
    flight = SownFlight(size_wh=(1024, 768), rtk=True, readout_s=0.03, length_m=9.0, fps=1.5)
    replay = Replay(flight, MappingSettings(schedule=False), remove_velocity)
    result = refine_replay(replay)
    assert result.registration_count > 10
    assert sum_area_m2(result) == pytest.approx(replay.truth.area_m2, rel=0.04)


def test_false_registration_is_down_weighted(replay):
    records = copy.deepcopy(replay.records)
    corrupted = [record for record in records if record.placement][20]
    corrupted.placement["ties"][:8, 4] += 0.38 / 3.3  # by one row
    assert (
        np.median(replay.compute_geotag_errors_m(refine_flight(replay.header, records).records))
        < 0.05
    )


@pytest.mark.parametrize("fault", ["first_solve", "second_solve", "residual"])
def test_failed_adjustment_keeps_records_and_warns(replay, monkeypatch, fault):
    solve_blocks = adjustment.solve_blocks

    def solve_or_raise(frame_count, blocks):
        has_level_constraint = len(blocks) > 3
        if fault == ("second_solve" if has_level_constraint else "first_solve"):
            raise RuntimeError("Factor is exactly singular")
        return solve_blocks(frame_count, blocks)

    monkeypatch.setattr(adjustment, "solve_blocks", solve_or_raise)
    monkeypatch.setattr(adjustment, "_MAX_LEVEL_SLOPE", 1.0)
    monkeypatch.setattr(adjustment, "_MAX_RESIDUAL", 0.0)
    result = refine_replay(replay)
    assert all(actual is expected for actual, expected in zip(result.records, replay.records))
    assert ("residual" if fault == "residual" else "singular") in result.warning
    assert result.to_dict()["warning"] == result.warning


def test_flight_without_poses_is_unchanged():
    replay = Replay(SownFlight(passes=1), corrupt=lambda frame, pose: (frame, None))
    assert refine_replay(replay).records == replay.records
