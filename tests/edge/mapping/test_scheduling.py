"""Which frames and tiles are inferred, and which warnings the pilot gets."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import shapely

from standcount.edge.mapping.blur import measure_blur
from standcount.edge.mapping.plane import make_polygon
from standcount.edge.mapping.settings import MappingSettings
from standcount.simulation.ground import render_ground
from standcount.simulation.track import Waypoint
from tests.doubles.replay import Replay, SownFlight, apply_between


def set_exposure(seconds):
    return lambda frame, pose: (replace(frame, exposure_s=seconds), pose)


def test_scheduler_infers_few_pixels_and_covers_all_ground():
    flight = SownFlight(fps=29.0, speed_m_s=2.5, length_m=8.0)
    replay = Replay(flight, misses=0)
    assert replay.detector.pixel_count < 0.25 * len(replay.records) * np.prod(flight.plan.size_wh)
    assert replay.missed_fraction < 0.015
    assert replay.duplicate_fraction <= 0.003
    rings = [flight.plane.to_points(*record.coverage[0].T) for record in replay.counted]
    coverage = shapely.union_all([make_polygon(ring) for ring in rings])
    assert coverage.geom_type == "Polygon"
    assert not coverage.interiors
    assert replay.warnings == []


def test_record_lists_inferred_regions():
    replay = Replay(SownFlight(passes=1))
    partial_records = [record for record in replay.counted if record.inferred_xyxy]
    assert partial_records
    for record in partial_records:
        boxes, xy = np.array(record.inferred_xyxy)[:, None], record.detections.xy
        assert ((xy >= boxes[..., :2]) & (xy < boxes[..., 2:])).all(2).any(0).all()


def test_hover_inference_rate_decreases():
    replay = Replay(SownFlight(route=(Waypoint(0, 0, hover_s=30),), fps=10.0))
    late = [record for record in replay.counted if record.time > 15]
    assert len(late) < len(replay.counted) / 2 < 20


def test_blurred_frame_is_replaced_by_sharp_frame():
    def blur_every_third_frame(frame, pose):
        return set_exposure(0.05 if round(frame.time * 12) % 3 == 1 else 0.001)(frame, pose)

    replay = Replay(SownFlight(passes=1, fps=12.0, length_m=8.0), corrupt=blur_every_third_frame)
    assert "blurred" in {record.status for record in replay.records}
    assert all(record.blur_px < 7 for record in replay.counted[2:-1])
    assert replay.missed_fraction < 0.03


def test_uniformly_blurred_frames_are_counted_with_warning():
    replay = Replay(SownFlight(passes=1), corrupt=set_exposure(0.03))
    assert replay.missed_fraction < 0.02
    assert any(text.startswith("Blur 1") for text in replay.warnings)


@pytest.mark.parametrize("blur_px", [1, 7, 15])
def test_blur_is_measured_from_image(blur_px):
    soil = render_ground(400, 300, 0.4, np.random.default_rng(0), 0.1)
    expected = 0 if blur_px == 1 else blur_px
    assert measure_blur(cv2.blur(soil, (1, blur_px))) == pytest.approx(expected, abs=1)


@pytest.mark.parametrize(
    ("plan", "text"),
    [
        ({"passes": 1, "length_m": 14.0, "fps": 0.6}, "Gaps between frames: slow down or climb"),
        ({"sidelap": -0.2, "length_m": 8.0}, "Gaps between passes: fly them closer"),
        (
            {"route": (Waypoint(0, 0, 2.6), Waypoint(8, 0, 2.6))},
            "Too high to count: descend below 7 m",
        ),
    ],
    ids=["speed", "spacing", "height"],
)
def test_pilot_warning_is_sent_once(plan, text):
    assert Replay(SownFlight(**plan)).warnings == [text]


def test_too_high_pass_has_no_coverage_until_reflown():
    path = (Waypoint(0, 0, 2.6), Waypoint(8, 0, 2.6), Waypoint(8, 0), Waypoint(0, 0))
    replay = Replay(SownFlight(route=path))
    high = [record for record in replay.records if 1 < record.time < 4]
    assert {record.status for record in high} == {"uncountable"}
    assert not any(record.coverage or record.area_m2 for record in high)
    assert sum(record.area_m2 for record in replay.records if record.time > 8) > 10
    assert replay.duplicate_fraction <= 0.003


def test_records_are_one_per_frame_in_order():
    corrupt = apply_between(1, 1.5, lambda frame, pose: (frame, None))
    replay = Replay(SownFlight(passes=1, fps=15.0), MappingSettings(), corrupt)
    assert [record.time for record in replay.records] == replay.flight.frame_times.tolist()
