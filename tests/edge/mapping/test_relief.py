"""Plants with height and sway, and ground that is not flat."""

import itertools

import numpy as np
import pytest
import shapely

from standcount.edge.mapping.plane import Similarity
from standcount.edge.mapping.registration.association import (
    Scatter,
    compute_log_evidence,
    compute_marginals,
    find_pairs,
)
from standcount.edge.mapping.registration.soft_matcher import ShiftPrior, SoftMatcher
from standcount.simulation.field import sample_row_positions
from tests.doubles.replay import Replay, SownFlight

MAIZE = {"crop": "maize", "size_wh": (1536, 1024), "speed_m_s": 4.0, "latency_s": 0.04}
TALL = {"plant_height_m": (0.1, 0.4), "sway_m": 0.03}


def sample_points(rng, count):
    return rng.normal(size=count) + 1j * rng.normal(size=count)


@pytest.mark.parametrize("seed", range(10))
def test_find_pairs_equals_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    first, second = sample_points(rng, 8 * seed), sample_points(rng, 9 * (9 - seed))
    radius_m = rng.uniform(0.05, 1)
    expected = np.argwhere(np.abs(first[:, None] - second) < radius_m).tolist()
    assert sorted(np.transpose(find_pairs(first, second, radius_m)).tolist()) == expected


def test_association_is_exact_on_a_chain():
    rows, columns = np.array([0, 0, 1, 1, 2, 2]), np.array([0, 1, 1, 2, 2, 3])
    odds = np.random.default_rng(0).uniform(0.2, 20, 6)
    masks = np.array(
        [
            mask
            for mask in map(np.array, itertools.product([False, True], repeat=6))
            if len(set(rows[mask])) == len(set(columns[mask])) == mask.sum()
        ]
    )
    weights = np.where(masks, odds, 1).prod(1)
    marginals = compute_marginals(rows, columns, odds)
    assert marginals == pytest.approx(weights @ masks / weights.sum())
    log_evidence = compute_log_evidence(rows, columns, odds, marginals)
    assert log_evidence == pytest.approx(np.log(weights.sum()))


@pytest.mark.parametrize("seed", range(3))
def test_soft_matcher_recovers_shift_and_scatter(seed):
    rng = np.random.default_rng(seed)
    rows = [sample_row_positions(8, 0.17, 0.25, 0.9, rng) + 0.76j * row for row in range(8)]
    earlier = np.concatenate(rows)
    later = earlier + 0.2 + 0.03 * sample_points(rng, len(earlier))
    matcher = SoftMatcher(later, shapely.box(0, -1, 8, 7), 0.12, 7.0)
    soft = matcher.match_points(earlier, Similarity(), ShiftPrior(0j, Scatter(1, 0.15, 0.15)))
    assert abs(np.mean(soft.match(earlier) - earlier) - 0.2) < 0.01
    assert soft.scatter[1:] == pytest.approx((0.03, 0.03), rel=0.2)
    assert soft.log_odds > 5


def test_simulated_plants_project_to_their_tops():
    flight = SownFlight(plant_height_m=(0.3, 0.3), relief_m=0.5, relief_wavelength_m=20.0)
    detections, identities = flight.get_visible_plants(1.0)
    expected = flight.locate_field_pixels(flight.field.plants.xy[identities])
    assert np.abs(flight.locate_pixels(1.0, detections.xy, 0.3) - expected).max() < 0.003
    assert np.abs(flight.locate_pixels(1.0, detections.xy) - expected).max() > 0.1


def test_simulated_sway_has_the_planned_deviation():
    flight = SownFlight(sway_m=0.03)
    detections, identities = flight.get_visible_plants(1.0)
    at_rest = flight.locate_field_pixels(flight.field.plants.xy[identities])
    sway = flight.locate_pixels(1.0, detections.xy) - at_rest
    assert (sway.real.std(), sway.imag.std()) == pytest.approx((0.03, 0.03), rel=0.15)


@pytest.mark.parametrize(
    "plan",
    [
        {**TALL, "soil": True, "length_m": 8.0, "fps": 2.0},
        {**TALL, "length_m": 16.0},
        {"plant_height_m": (0.1, 0.4), "length_m": 16.0},
        {"relief_m": 1.2, "length_m": 24.0, "passes": 3, "seed": 1},
    ],
    ids=["tall", "tall on textureless ground", "tall in still air", "rolling"],
)
def test_each_plant_is_counted_once(plan):
    replay = Replay(SownFlight(**MAIZE, **plan))
    assert replay.duplicate_fraction <= 0.005  # a short flight has about 1,000 plants
    assert replay.missed_fraction < 0.02
    assert abs(replay.area_error) < 0.04
