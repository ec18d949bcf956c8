"""Projection, the local plane, and the components of registration."""

import math

import numpy as np
import pytest
import shapely

from standcount.edge.lens import Lens
from standcount.edge.mapping.keyframe import Keyframe
from standcount.edge.mapping.keyframe_store import KeyframeStore
from standcount.edge.mapping.plane import LocalPlane, Similarity, as_points
from standcount.edge.mapping.registration.grid_index import GridIndex
from standcount.edge.mapping.registration.hough_voting import SearchRange
from standcount.edge.mapping.registration.point_matcher import PointMatcher
from standcount.edge.mapping.view import CORRECTION_SIZE, PlanePose, View
from standcount.edge.pose import Pose
from standcount.simulation.field import sample_row_positions

LENS = Lens.from_focal(8.0, 8.0, (1000, 800))  # 1,000 px of focal length


def make_view(position=0j, correction=None, mount_deg=(0.0, 0.0, 0.0), **pose):
    pose = Pose(**{"lat": 1, "lon": 1, "height_m": 10, "yaw": 0, "pitch": 0, "roll": 0, **pose})
    plane_pose = PlanePose(0.0, pose, position, LENS, mount_deg)
    return View(plane_pose, np.zeros(CORRECTION_SIZE) if correction is None else correction)


def make_random_view(rng, perturbation=0.0):
    yaw, pitch, roll = rng.uniform(-1, 1, 3) * (math.pi, 0.3, 0.3)
    motion = {"velocity_ned": tuple(rng.normal(0, 3, 3)), "rates_ypr": tuple(rng.normal(0, 0.2, 3))}
    correction = rng.normal(0, 0.01, CORRECTION_SIZE) + perturbation
    return make_view(
        3 + 4j, correction, (5.0, 2.0, -3.0), yaw=yaw, pitch=pitch, roll=roll, **motion
    )


@pytest.mark.parametrize(
    ("pose", "pixel", "expected"),
    [
        ({}, (500, 0), 4 + 0j),
        ({}, (1000, 400), 5j),
        ({"yaw": math.pi / 2}, (500, 0), 4j),
        ({"pitch": math.atan(0.1)}, (500, 400), 1 + 0j),  # nose up looks ahead
        ({"roll": math.atan(0.1)}, (500, 400), -1j),  # right wing down looks left
        ({"mount_deg": (90.0, 0.0, 0.0)}, (500, 0), 4j),
    ],
)
def test_projection_follows_attitude_and_mount(pose, pixel, expected):
    assert make_view(**pose).to_ground(LENS.unproject_pixels(pixel))[0] == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_unprojection_inverts_projection(seed):
    rng = np.random.default_rng(seed)
    view, rays = make_random_view(rng), LENS.unproject_pixels(rng.uniform(0, (1000, 800), (20, 2)))
    np.testing.assert_allclose(view.to_rays(view.to_ground(rays)), rays, atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_jacobian_matches_finite_differences(seed):
    view, rays = make_random_view(np.random.default_rng(seed)), LENS.outline
    for column, step in zip(view.compute_jacobian(rays).T, np.eye(CORRECTION_SIZE) * 1e-6):
        change = make_random_view(np.random.default_rng(seed), step).to_ground(
            rays
        ) - view.to_ground(rays)
        assert np.abs(change / 1e-6 - column).max() < 0.1 * np.abs(column).max() + 1e-3


@pytest.mark.parametrize("origin", [(42, -93.7), (-17, 179.9999), (70, -180), (0.001, 0)])
def test_local_plane_matches_geodesic_distances(origin):
    plane, points = LocalPlane(*origin), np.array([300 + 400j, -500j, 500])
    lat, lon = plane.to_lat_lon(points).T
    assert (np.abs(lon) <= 180).all()
    np.testing.assert_allclose(plane.to_points(lat, lon), points, atol=1e-6)
    geod = pytest.importorskip("pyproj").Geod(ellps="WGS84")
    metres = geod.inv(np.full(3, origin[1]), np.full(3, origin[0]), lon, lat)[2]
    np.testing.assert_allclose(metres, 500, atol=0.05)


def test_grid_index_matches_brute_force():
    rng = np.random.default_rng(0)
    plants = as_points(np.mgrid[:20, :20].reshape(2, -1).T * 0.1 + rng.uniform(0, 0.03, (400, 2)))
    queries = as_points(rng.uniform(-0.5, 2.5, (3000, 2)))
    distances = np.abs(queries[:, None] - plants)
    grid_index, nearest, nearest_m = GridIndex(plants, 0.015), distances.argmin(1), distances.min(1)
    index, actual_m = grid_index.find_nearest(queries)
    assert np.array_equal(actual_m < 0.015, nearest_m < 0.015)
    assert np.array_equal(index[nearest_m < 0.015], nearest[nearest_m < 0.015])
    assert np.array_equal(grid_index.find_within(queries, 0.028), nearest[nearest_m < 0.028])


def generate_rows(rng, spread):
    rows = [
        sample_row_positions(5, 0.08, spread, 0.9, rng) + 1j * east
        for east in np.arange(0.2, 5, 0.38)
    ]
    points = np.concatenate(rows)
    return points + 1j * rng.normal(0, 0.028 * spread, len(points))


def make_matcher(points):
    return PointMatcher(points, shapely.box(0, 0, 5, 5), 0.055, 8.0)


@pytest.mark.parametrize("seed", range(5))
def test_point_matcher_tolerates_missing_plants_and_poor_prior(seed):
    rng = np.random.default_rng(seed)
    plants, transform = (
        generate_rows(rng, 0.2),
        Similarity(np.exp(0.05j), complex(*rng.uniform(-0.5, 0.5, 2))),
    )
    earlier, later = (plants[rng.random(len(plants)) > 0.08] for _ in range(2))
    later = later + as_points(rng.normal(0, 0.003, (len(later), 2)))
    match = make_matcher(later).match_points(
        transform.inverse()(earlier), Similarity(), SearchRange(1.0, 5.0, 2)
    )
    assert np.abs(match(transform.inverse()(earlier)) - earlier).max() < 0.01


@pytest.mark.parametrize("spread", [0.08, 0.15, 0.4])
def test_point_matcher_rejects_unrelated_rows(spread):
    rng = np.random.default_rng(0)
    for _ in range(8):
        later, earlier = generate_rows(rng, spread), generate_rows(rng, spread)
        assert (
            make_matcher(later).match_points(earlier, Similarity(), SearchRange(1.0, 3.0, 3))
            is None
        )


def test_keyframe_store_evicts_and_reloads_keyframes():
    store = KeyframeStore()
    for index in range(600):
        store.add_keyframe(Keyframe.from_detections(index, make_view(index * 2 + 0j), None, {}))
        store.find_nearby(index * 2 + 0j, 10)
    assert len(store._cache) < 90
    assert set(store.find_nearby(100 + 0j, 10)) == set(range(42, 59))
