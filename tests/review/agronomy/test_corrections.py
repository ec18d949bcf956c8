"""Hand counts and the row spacing correct every density by the same factor."""

import dataclasses

import numpy as np
import pytest

from standcount.edge.errors import StandcountError
from standcount.review.agronomy.count_factor import estimate_count_factor
from standcount.review.units import Rates
from tests.review.fields import (
    MAIZE,
    analyse_paths,
    get_true_density,
    make_stand,
    summarise_paths,
    write_stand_flight,
)
from tests.support.stand import (
    FlightErrors,
    simulate_records,
    write_flight,
    write_hand_counts,
    write_outlines,
)

REPLANT = Rates((80_000,), "seeds/ha", 0)


@pytest.fixture(scope="module")
def maize():
    return make_stand(MAIZE)


@pytest.fixture(scope="module")
def undercounted(maize, tmp_path_factory):
    faults = FlightErrors(false_negative_rate=0.45)
    return write_stand_flight(tmp_path_factory.mktemp("maize"), maize, faults=faults)


@pytest.mark.parametrize("kind", ["circle", "row", "row without position"])
def test_hand_counts_correct_stand_plots_advice_and_files(tmp_path, maize, undercounted, kind):
    summary = summarise_paths(
        undercounted,
        hand_counts=write_hand_counts(tmp_path / "hand.csv", maize, kind),
        plots=write_outlines(tmp_path / "plots.geojson", MAIZE, {"a": (0, 0, 22.8, 24)}),
        replant=REPLANT,
        zone_m=12,
    )
    stand, expected = summary["stand"], get_true_density(maize)
    assert stand["raw_plants_per_ha"] == pytest.approx(0.55 * expected, rel=0.03)
    assert stand["plants_per_ha"] == pytest.approx(expected, rel=0.03 if kind == "circle" else 0.08)
    assert stand["interval_per_ha"][0] < expected < stand["interval_per_ha"][1]
    assert summary["plots"][0]["plants_per_ha"] == pytest.approx(stand["plants_per_ha"], rel=0.005)
    assert (summary["advice"]["decision"], summary["prescriptions"]) == ("keep", {})
    assert "gaps" not in summary["rows"]
    assert list(summary["prescriptions_withheld"]) == ["replant"]


def test_precise_counts_narrow_interval_and_need_no_more(tmp_path, maize):
    flight = write_stand_flight(tmp_path, maize)
    before = summarise_paths(flight)
    after = summarise_paths(
        flight, hand_counts=write_hand_counts(tmp_path / "h.csv", maize, "circle")
    )
    assert (
        np.ptp(after["stand"]["interval_per_ha"]) < np.ptp(before["stand"]["interval_per_ha"]) / 2
    )
    assert len(before["places_to_count"]) >= 5
    assert after["places_to_count"] == []


def test_frame_count_errors_are_weighted_by_plants(tmp_path, maize):
    records = simulate_records(maize, np.array([(0, 0, 22.8, 18), (0, 18, 22.8, 24)]))
    records[0] = dataclasses.replace(records[0], count_error=1.96 * 0.1)
    stand = analyse_paths(write_flight(tmp_path, records, metrics={"count_error": 0.02})).stand
    assert stand["standard_errors"]["detection"] == pytest.approx(0.08, abs=0.002)


def test_density_given_as_count_is_refused(tmp_path, undercounted):
    (tmp_path / "hand.csv").write_text("row_length_ft,stand\n17.4,28000\n17.4,31000\n")
    with pytest.raises(StandcountError, match="total 59,000 plants"):
        summarise_paths(undercounted, hand_counts=tmp_path / "hand.csv")


def test_factor_interval_has_about_95_percent_coverage():
    rng, is_covered = np.random.default_rng(0), []
    for recall in rng.uniform(0.6, 0.98, 200):
        hand = rng.poisson(100, 8)
        factor = estimate_count_factor(hand, rng.binomial(hand, recall), 0.05)
        is_covered.append(abs(np.log(factor.value * recall)) < 1.96 * factor.error)
    assert 0.9 <= np.mean(is_covered) <= 0.99


def test_few_counts_correct_only_clear_bias():
    assert estimate_count_factor(np.array([30.0]), np.array([28.0]), 0.05) is None
    factor = estimate_count_factor(np.array([1000.0, 1200]), np.array([700.0, 830]), 0.05)
    assert factor.value == pytest.approx(2200 / 1530, rel=0.03)


@pytest.mark.parametrize("scale", [0.8, 1.1, 1.3])
def test_row_spacing_corrects_scale(tmp_path, maize, scale):
    flight = write_stand_flight(tmp_path, maize, faults=FlightErrors(scale=scale))
    analysis, expected = analyse_paths(flight, row_spacing_cm=76), get_true_density(maize)
    assert analysis.stand["plants_per_ha"] == pytest.approx(expected, rel=0.015)
    assert analysis.stand["raw_plants_per_ha"] == pytest.approx(expected / scale**2, rel=0.002)
    assert analysis.stand["area_m2"] == pytest.approx(22.8 * 24, rel=0.015)
    assert np.nanmedian(analysis.zones.plants_per_ha) == pytest.approx(expected, rel=0.03)
    assert analysis.spacing.target_m == pytest.approx(0.166, rel=0.03)


def test_scale_is_not_corrected_twice(tmp_path, maize):
    flight = write_stand_flight(tmp_path, maize, faults=FlightErrors(scale=1.2))
    file = write_hand_counts(tmp_path / "hand.csv", maize, "row without position", 20)
    stand = analyse_paths(flight, row_spacing_cm=76, hand_counts=file).stand
    assert stand["plants_per_ha"] == pytest.approx(get_true_density(maize), rel=0.04)


def test_each_photo_gets_its_own_scale(tmp_path):
    records, stand = [], make_stand(size_m=(4.56, 4), emergence=1, skips_per_100_m=0)
    for index, scale in enumerate([1, 1.1, 0.9, 1.05, 0.95]):
        faults = FlightErrors(offset_m=(30 * index, 0), scale=scale)
        (record,) = simulate_records(stand, np.array([(0, 0, 4.56, 4)]), faults)
        records.append(dataclasses.replace(record, index=index))
    samples = analyse_paths(write_flight(tmp_path, records), row_spacing_cm=38).samples
    assert samples.plants_per_ha == pytest.approx([get_true_density(stand)] * 5, rel=0.02)


@pytest.mark.parametrize(
    ("spacing_cm", "phrase"),
    [(30, "give 30in"), (38, "measure 76 cm"), (25.4, "measure 76 cm"), (152, "measure 76 cm")],
)
def test_row_spacing_that_cannot_fit_is_refused(undercounted, spacing_cm, phrase):
    with pytest.raises(StandcountError, match=phrase):
        analyse_paths(undercounted, row_spacing_cm=spacing_cm)
