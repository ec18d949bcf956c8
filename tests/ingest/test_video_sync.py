import dataclasses
from functools import partial

import pytest

from standcount.edge.frame import Frame
from standcount.ingest.posed_photos import PoseLookup
from standcount.ingest.video_sync import GroundTrack, find_start
from standcount.simulation.flight import FlightPlan, SimulatedFlight


@pytest.fixture(scope="module")
def flight():
    return SimulatedFlight(FlightPlan((320, 240), length_m=3.0, speed_m_s=1.0, fps=10.0, seed=3))


@pytest.fixture(scope="module")
def frames(flight):
    """A video that begins 1.37 s into the flight."""
    times = flight.frame_times[:45]
    return [Frame("", time, partial(flight.render, time + 1.37)) for time in times]


def find_video_start(flight, frames, get_pose):
    track = GroundTrack(lambda time: PoseLookup(get_pose(time - 100)), 98, 100 + flight.duration_s)
    return find_start(frames, flight.lens.focal_px, track, (95, 100 + flight.duration_s))


def test_find_start_tolerates_height_error(flight, frames):
    def get_biased_pose(time):
        pose = flight.get_reported_pose(time)
        return dataclasses.replace(pose, height_m=1.3 * pose.height_m)

    assert find_video_start(flight, frames, get_biased_pose) == pytest.approx(101.37, abs=0.06)


def test_find_start_rejects_unrelated_log(flight, frames):
    assert find_video_start(flight, frames, lambda time: flight.get_reported_pose(0)) is None
    assert find_video_start(flight, frames, lambda time: None) is None


def test_find_start_rejects_too_few_frames(flight, frames):
    assert find_video_start(flight, frames[:5], flight.get_reported_pose) is None
