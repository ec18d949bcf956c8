import numpy as np
import pytest

from standcount.edge.detection.cluster_splitting import split_clusters
from standcount.edge.detection.colour_balance import measure_soil_colour
from standcount.edge.detection.detections import Detections
from standcount.edge.detection.row_context import measure_row_pattern
from standcount.edge.detection.stand_decoding import decode_in_context
from standcount.edge.detection.stand_profile import Stand
from standcount.simulation.field import render_field


def build_boxes(xy, size_px=20, score=0.6):
    xywh = np.c_[xy, np.ones((len(xy), 2)) * np.reshape(size_px, (-1, 1))].astype(np.float32)
    return Detections(xywh, np.full(len(xy), score, np.float32), np.zeros(len(xy), np.int32))


def build_rows(angle=0.0):
    points = np.add.outer(120j * np.arange(4), 40 * np.arange(12)).ravel() * np.exp(1j * angle)
    return np.c_[points.real, points.imag]


@pytest.mark.parametrize("seed", range(8))
def test_row_direction_is_found_at_any_angle(seed):
    rng = np.random.default_rng(seed)
    angle = rng.uniform(0, np.pi)
    pattern = measure_row_pattern(build_rows(angle) + rng.normal(0, 2, (48, 2)), 20)
    assert abs((pattern.direction / np.exp(1j * angle)).imag) < 0.05
    assert pattern.aligned_fraction > 0.9
    assert measure_row_pattern(rng.uniform(0, 600, (90, 2)), 20).aligned_fraction < 0.45


def test_small_plant_is_crop_in_row_and_weed_between_rows():
    boxes = build_boxes(np.r_[build_rows(), [(220, 120), (220, 60)]], [20] * 48 + [8, 8])
    _, is_weed, _ = decode_in_context(boxes, np.full(50, 0.1), Stand(20, 40, 0.6, 48))
    assert np.flatnonzero(is_weed).tolist() == [49]


def test_uncertain_plants_in_no_rows_are_weeds():
    boxes = build_boxes(np.random.default_rng(0).uniform(0, 600, (80, 2)), score=0.5)
    assert decode_in_context(boxes, np.full(80, 0.3), Stand(20, 40, 0.5, 80))[1].all()


def test_cluster_is_split_by_its_density():
    xy = build_rows()[:6]
    density = np.c_[xy, [1, 1, 2, 1, 3, 1]].astype(np.float32)
    plants = split_clusters(build_boxes(xy), density, 20, 1)
    assert plants.xy[:, 0].tolist() == [0, 40, 75.5, 84.5, 120, 151, 160, 169, 200]


@pytest.mark.parametrize("seed", range(4))
def test_soil_colour_follows_channel_gains(seed):
    bgr = render_field(320, 320, seed=seed).bgr
    gains = np.random.default_rng(seed).uniform(0.6, 1, 3)
    cast = (bgr * gains + 0.5).astype(np.uint8)
    assert measure_soil_colour(cast) == pytest.approx(measure_soil_colour(bgr) * gains, rel=0.02)
