"""Properties of routes over seeded random polygons."""

import numpy as np
import pytest
import shapely

from standcount.planning.flights import MAX_MISSION_ITEMS
from standcount.planning.mission import build_mission
from standcount.planning.profile import FlightProfile
from standcount.planning.routing import Router
from standcount.planning.settings import PlanSettings
from standcount.planning.survey import plan_flights
from tests.planning.fields import PLANE

PROFILE = FlightProfile(13.2, 5.0, 0.4, 12.2, 8.1, 8.5, 4.0, 3.0, 4.0, 800, 1.0)


def generate_field(seed):
    """Return a concave polygon, less up to three holes that can also notch or divide it."""
    rng = np.random.default_rng(seed)
    count = rng.integers(6, 16)
    angles = (np.arange(count) + rng.uniform(0, 0.6, count)) * 2 * np.pi / count
    points = rng.uniform(60, 150, count) * np.exp(1j * angles)
    field = shapely.Polygon(np.column_stack([points.real, points.imag]))
    for _ in range(rng.integers(4)):
        corners = rng.uniform(-60, 60, 2) + rng.normal(0, 12, (6, 2))
        field -= shapely.MultiPoint(corners).convex_hull
    return field


def check_limits(field, flights, settings):
    for flight in flights:
        route = shapely.LineString(flight.xy)
        assert field.covers(route)
        assert route.distance(field.boundary) > PROFILE.clearance_m - 0.05
        assert flight.xy[-1] == pytest.approx(flight.xy[0], abs=0.02)
        assert flight.duration_s <= 60 * settings.battery_minutes
        assert len(build_mission(flight, PLANE)) < MAX_MISSION_ITEMS


@pytest.mark.parametrize("seed", range(20))
def test_survey_covers_random_field_within_limits(seed):
    field = generate_field(seed)
    bearing_deg = None if seed % 2 else 17.0 * seed
    settings = PlanSettings("lens", "maize", battery_minutes=6 + seed, bearing_deg=bearing_deg)
    flights = plan_flights(field, PROFILE, settings)
    check_limits(field, flights, settings)
    coverage = shapely.union_all([flight.compute_coverage() for flight in flights])
    assert (coverage & field).area >= 0.995 * field.area


@pytest.mark.parametrize("seed", range(10))
def test_sample_count_is_exact_and_samples_are_separate(seed):
    field = generate_field(seed)
    settings = PlanSettings("lens", "maize", sample_count=2 + 5 * seed, battery_minutes=5)
    flights = plan_flights(field, PROFILE, settings)
    check_limits(field, flights, settings)
    footprints = shapely.union_all([flight.compute_coverage() for flight in flights])
    assert shapely.get_num_geometries(footprints) == settings.sample_count


def test_mission_item_limit_divides_flight():
    field = shapely.box(0, 0, 400, 400)
    settings = PlanSettings("lens", "maize", sample_count=200, battery_minutes=240)
    flights = plan_flights(field, PROFILE, settings)
    check_limits(field, flights, settings)
    assert [flight.sample_count for flight in flights] == [164, 36]


def test_sample_tour_is_near_its_lower_bound():
    settings = PlanSettings("lens", "maize", sample_count=64, battery_minutes=60)
    (flight,) = plan_flights(shapely.box(0, 0, 400, 400), PROFILE, settings)
    assert flight.distance_m < 1.12 * 64 * 50  # each step is at least the grid's pitch


def test_separate_fields_have_separate_flights():
    parts = [shapely.box(0, 0, 60, 60), shapely.box(100, 0, 150, 50)]
    flights = plan_flights(shapely.MultiPolygon(parts), PROFILE, PlanSettings("lens", "maize"))
    assert len(flights) == 2
    assert all(part.covers(shapely.LineString(f.xy)) for part, f in zip(parts, flights))


def test_router_takes_shorter_side_of_hole():
    router = Router(shapely.box(0, 0, 10, 10) - shapely.box(4, 2, 6, 6))
    path = router.find_path(np.array([1.0, 5.0]), np.array([9.0, 5.0]))
    assert np.array(path).tolist() == [[4, 6], [6, 6], [9, 5]]
