import dataclasses

import numpy as np
import pytest
import shapely

from standcount.review.agronomy.sampling import Samples, find_samples
from standcount.review.agronomy.stand import StandardErrors, estimate_stand
from standcount.review.settings import ReviewSettings
from standcount.review.summary import review_flight
from standcount.review.units import Rates
from tests.review.fields import (
    MAIZE,
    get_true_density,
    make_stand,
    summarise_paths,
    write_stand_flight,
)
from tests.support.stand import FlightErrors, Patch, simulate_records, write_flight, write_outlines
from tests.support.stand_score import read_columns


@pytest.fixture(scope="module")
def field():
    return make_stand(MAIZE, size_m=(60.8, 60), thin_patches=[Patch(20, 20, 15, 0.6)])


def make_footprints(corners):
    return [(x, y, x + 4.56, y + 3) for x, y in corners]


def test_spot_photos_give_density_for_covered_ground_only(tmp_path, field):
    corners = [(x, y) for x in range(3, 60, 12) for y in range(4, 60, 12)]
    flight = write_stand_flight(tmp_path, field, make_footprints(corners))
    rates = {"spray": Rates((0, 1, 2, 3), "L/ha", 3), "replant": Rates((1,), "kg/ha", 0)}
    summary = review_flight(flight, tmp_path / "out", ReviewSettings(**rates))
    assert (summary["prescriptions"], list(summary["prescriptions_withheld"])) == ({}, list(rates))
    assert not (tmp_path / "out" / "replant").exists()
    per_ha = read_columns(tmp_path / "out" / "samples.csv")["plants_per_ha"].astype(int).tolist()
    assert per_ha == sorted(per_ha)
    first = summary["places_to_walk"][0]
    assert (first["kind"], first["plants_per_ha"]) == ("thinnest sample", per_ha[0])
    stand = summary["stand"]
    assert (stand["mode"], stand["samples"]) == ("spot samples", 25)
    assert summary["area_m2"] == pytest.approx(25 * 4.56 * 3)
    (low, high), (inner_low, inner_high) = (
        stand["interval_per_ha"],
        stand["sampling_interval_per_ha"],
    )
    assert low < inner_low < get_true_density(field) < inner_high < high
    assert sum(summary["advice"]["area_m2_by_class"].values()) <= summary["area_m2"] + 1
    assert summary["rows"]["longest_gap_m"] < 3


def test_rows_are_fitted_per_photo(tmp_path):
    records, stand = [], make_stand(size_m=(5.7, 4), emergence=1, skips_per_100_m=0)
    for n, (turn_deg, scale) in enumerate([(0, 1), (3, 1.05), (-2, 0.96), (90, 1), (88, 1)]):
        faults = FlightErrors(offset_m=(30 * n, 0), rotation_deg=turn_deg, scale=scale)
        (record,) = simulate_records(stand, np.array([(0, 0, 5.7, 4)]), faults)
        records.append(dataclasses.replace(record, index=n))
    rows = summarise_paths(write_flight(tmp_path, records))["rows"]
    assert (rows["rows"], rows["gaps"], rows["share_in_rows"]) == (5 * 15, 0, 1)


def test_clustered_samples_get_no_advice(tmp_path, field):
    boundary = write_outlines(tmp_path / "field.geojson", field.parameters, {"all": (0, 0, 60, 60)})
    flight = write_stand_flight(
        tmp_path, field, make_footprints([(1, 1), (12, 2), (2, 12), (13, 13)])
    )
    advice = summarise_paths(flight, boundary=boundary)["advice"]
    assert advice["decision"] == "none"
    assert "samples span only" in advice["reason"]


@pytest.mark.parametrize(
    ("shapes", "samples"),
    [
        ([(0, 0, 30, 80)], None),
        ([(0, 0, 30, 80), (200, 0, 230, 80)], None),
        ([(0, 0, 6, 4), (200, 0, 206, 4)], 2),
        ([(0, 0, 6, 200), (0, 0, 200, 6), (194, 0, 200, 200)], 13),
    ],
    ids=["one block", "two blocks", "two photos", "transect"],
)
def test_find_samples_distinguishes_samples_from_mapped_blocks(shapes, samples):
    coverage = shapely.union_all([shapely.box(*item) for item in shapes])
    actual = find_samples(np.array([[1.0, 1.0]]), np.array([False]), coverage, None)
    assert (actual and len(actual.xy)) == samples


def test_small_count_gives_wide_interval():
    assert estimate_stand(4, 1, None, StandardErrors(0, "", 0), None)["interval_per_ha"] == [
        800,
        79_200,
    ]


@pytest.mark.parametrize("count", [6, 40])
def test_interval_has_about_95_percent_coverage(count):
    rng, is_covered = np.random.default_rng(count), []
    for _ in range(200):
        xy, area = rng.random((count, 2)) * 500, rng.uniform(20, 30, count)
        crops = rng.poisson(area * (25 + 5 * np.sin(xy[:, 0] * 2 * np.pi / 250)))
        samples = Samples(xy, area, crops, 0 * crops, 500**2)
        stand = estimate_stand(crops.sum(), area.sum(), samples, StandardErrors(0, "", 0), None)
        is_covered.append(stand["interval_per_ha"][0] <= 250_000 <= stand["interval_per_ha"][1])
    assert 0.9 <= np.mean(is_covered) <= 0.99
