import dataclasses

import pytest

from standcount.edge.errors import StandcountError
from standcount.review.flights import load_flights
from standcount.review.settings import ReviewSettings
from tests.review.fields import (
    MAIZE,
    get_true_density,
    has_warning,
    make_stand,
    summarise_paths,
    write_stand_flight,
)
from tests.support.stand import FlightErrors, plan_footprints, simulate_records, write_flight

NOON = 1_780_315_200  # 2026-06-01 12:00 UTC
WEST, EAST = plan_footprints((0, 0, 12, 24)), plan_footprints((7, 0, 19, 24))


@pytest.fixture(scope="module")
def field():
    return make_stand(size_m=(19, 24))


@pytest.mark.parametrize("crop", ["soybean", "maize"])
def test_shared_ground_is_counted_once_despite_gnss_offset(tmp_path, field, crop):
    stand = field if crop == "soybean" else make_stand(MAIZE, size_m=(19, 24))
    drifted = FlightErrors(offset_m=(1.4, -0.9), rotation_deg=0.1)
    summary = summarise_paths(
        write_stand_flight(tmp_path, stand, WEST),
        write_stand_flight(tmp_path, stand, EAST, drifted),
    )
    assert summary["plants"] == pytest.approx(len(stand.crops) + len(stand.weeds), rel=0.002)
    assert summary["area_m2"] == pytest.approx(19 * 24, rel=0.003)
    assert summary["flights"][1]["merge"]["offset_m"] == pytest.approx([-1.4, 0.9], abs=0.03)
    assert not summary["warnings"]


def test_duplicate_flight_adds_no_plants(tmp_path, stand, stand_flight):
    summary = summarise_paths(stand_flight, write_stand_flight(tmp_path, stand))
    assert summary["plants"] == len(stand.crops) + len(stand.weeds)
    assert summary["area_m2"] == pytest.approx(11.4 * 16, rel=0.001)


def test_unmatched_flights_merge_by_gnss_with_warning(tmp_path, field):
    other = make_stand(size_m=(19, 24), seed=1)
    summary = summarise_paths(
        write_stand_flight(tmp_path, field, WEST), write_stand_flight(tmp_path, other, EAST)
    )
    assert summary["flights"][1]["merge"]["offset_m"] is None
    assert summary["stand"]["plants_per_ha"] == pytest.approx(get_true_density(field), rel=0.02)
    assert has_warning(summary, "could not be matched")


def write_timed_flight(directory, stand, footprints, **changes):
    """Write a flight whose records all have the field values in `changes`."""
    records = simulate_records(stand, footprints)
    return write_flight(directory, [dataclasses.replace(item, **changes) for item in records])


@pytest.mark.parametrize("clock", ["unix_time", "time"])
def test_latest_date_gives_the_plant_map_in_any_order(tmp_path, stand, clock):
    thin, footprints = make_stand(emergence=0.3), plan_footprints((0, 0, 11.4, 16))
    paths = [
        write_timed_flight(tmp_path / name, item, footprints, **{"unix_time": None, clock: time})
        for name, item, time in (("b", thin, NOON), ("a", stand, NOON + 14 * 86_400))
    ]
    for ordered in (paths, paths[::-1]):
        flights = load_flights(ordered, ReviewSettings())
        assert flights.date == "2026-06-15"
        assert list(flights.by_name) == [f"a/{paths[1].name}"]
        assert len(flights.plant_map.plants) == len(stand.crops) + len(stand.weeds)
        assert [item.date for item in flights.earlier] == ["2026-06-01"]
        assert len(flights.earlier[0].plant_map.plants) == len(thin.crops) + len(thin.weeds)


def test_one_local_day_merges_across_utc_midnight_in_any_order(tmp_path, field):
    paths = [
        write_timed_flight(tmp_path, field, footprints, unix_time=NOON + hours * 3600)
        for footprints, hours in ((WEST, 2), (EAST, 13))
    ]
    first, second = (load_flights(ordered, ReviewSettings()) for ordered in (paths, paths[::-1]))
    assert first.date == "2026-06-01" and len(first.by_name) == 2
    assert first.details == second.details
    assert (first.plant_map.plants.xy == second.plant_map.plants.xy).all()


@pytest.mark.parametrize("overlap_m", [0, 0.3])
def test_directory_of_mosaic_tiles_is_one_field(tmp_path, stand, overlap_m):
    for x, y in ((0, 0), (5.7, 8), (0, 8), (5.7, 0)):
        tile = plan_footprints((x, y, min(x + 5.7 + overlap_m, 11.4), min(y + 8 + overlap_m, 16)))
        write_timed_flight(tmp_path, stand, tile, unix_time=None, pose=None)
    summary = summarise_paths(tmp_path)
    assert summary["plants"] == pytest.approx(len(stand.crops) + len(stand.weeds), rel=0.002)
    assert summary["area_m2"] == pytest.approx(11.4 * 16, rel=0.002)
    assert not summary["warnings"]


def test_undated_flights_of_different_stands_are_refused(tmp_path, stand):
    for item in (stand, make_stand(emergence=0.5)):
        write_timed_flight(tmp_path, item, plan_footprints((0, 0, 5, 4)), unix_time=None)
    with pytest.raises(StandcountError, match="no date shows which is the later"):
        summarise_paths(tmp_path)


def test_directory_of_separate_fields_is_refused(tmp_path, stand):
    for item in (stand, make_stand(origin_lat_lon=(41.01, -93.5))):
        write_stand_flight(tmp_path, item, plan_footprints((0, 0, 5, 4)))
    with pytest.raises(StandcountError, match="cover 2 areas"):
        summarise_paths(tmp_path)


def test_incompatible_flights_are_refused(tmp_path, stand, stand_flight):
    with pytest.raises(StandcountError, match="model classes are maize, weed"):
        summarise_paths(
            stand_flight, write_stand_flight(tmp_path, stand, classes=("maize", "weed"))
        )
    with pytest.raises(StandcountError, match="past the limit of 30 km"):
        summarise_paths(
            stand_flight, write_stand_flight(tmp_path, make_stand(origin_lat_lon=(42.0, -93.5)))
        )
