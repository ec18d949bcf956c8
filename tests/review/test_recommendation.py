import dataclasses

import pytest
import shapely

from standcount.review.analysis import analyse_flights
from standcount.review.units import HA_PER_ACRE, Rates
from tests.review.fields import (
    MAIZE,
    SOYBEAN,
    analyse_paths,
    clear_rectangle,
    get_true_density,
    has_warning,
    make_stand,
    summarise_paths,
    write_stand_flight,
)
from tests.support.stand import (
    Patch,
    plan_footprints,
    simulate_records,
    write_flight,
    write_outlines,
)


@pytest.mark.parametrize(
    ("changes", "decision"),
    [
        ({}, "keep"),
        ({"seed_spacing_m": 0.165, "emergence": 1, "skips_per_100_m": 0}, "marginal"),
        ({"seed_spacing_m": 0.21, "emergence": 1}, "unsure"),
        ({"emergence": 0.25}, "thin"),
        ({"thin_patches": [Patch(6, 8, 3, 0.9)]}, "patches"),
        ({"emergence": 0}, "none"),
        ({"emergence": 0.002}, "none"),
        ({"size_m": (1.9, 2)}, "none"),
    ],
)
def test_decision_follows_density(tmp_path, changes, decision):
    assert (
        summarise_paths(write_stand_flight(tmp_path, make_stand(**changes)))["advice"]["decision"]
        == decision
    )


def test_small_thin_patch_is_scouted_not_replanted(tmp_path):
    summary = summarise_paths(
        write_stand_flight(tmp_path, make_stand(thin_patches=[Patch(6, 8, 3, 0.9)]))
    )
    assert summary["advice"]["headline"].startswith("Keep most of this stand;")
    target = summary["places_to_walk"][0]
    assert target["kind"] == "thin patch"
    assert SOYBEAN.build_outline((4, 6, 8, 10)).contains(
        shapely.Point(target["lon"], target["lat"])
    )


def test_bare_edge_gives_both_figures_and_no_advice(tmp_path):
    stand = clear_rectangle(make_stand(emergence=0.55), 0, 0, 12, 6.5)
    flight = write_stand_flight(tmp_path, stand)
    summary = summarise_paths(flight, replant=Rates((1,), "kg/ha", 0))
    assert (summary["advice"]["decision"], summary["prescriptions"]) == ("none", {})
    sown, expected = summary["stand"], get_true_density(stand)
    assert sown["plants_per_ha"] == pytest.approx(expected * 16 / 9.5, rel=0.04)
    assert sown["with_bare_ground"]["plants_per_ha"] == pytest.approx(expected, rel=0.01)
    assert summary["sown_ground"]["ambiguous_m2"] == pytest.approx(11.4 * 6.5, rel=0.06)
    boundary = write_outlines(tmp_path / "field.geojson", SOYBEAN, {"it": (0, 6.5, 11.4, 16)})
    clipped = summarise_paths(flight, boundary=boundary)
    assert clipped["stand"]["plants_per_ha"] == pytest.approx(
        get_true_density(stand) * 16 / 9.5, rel=0.01
    )
    assert not clipped["warnings"]


def test_latest_date_gives_advice(tmp_path, stand_flight):
    thin = make_stand(emergence=0.25)
    records = simulate_records(thin, plan_footprints((0, 0, 11.4, 16)))
    records = [dataclasses.replace(r, unix_time=r.unix_time - 7 * 86_400) for r in records]
    summary = summarise_paths(write_flight(tmp_path, records), stand_flight)
    (earlier,) = summary["earlier_dates"]
    assert summary["advice"]["decision"] == "keep"
    assert earlier["date"] < summary["date"]
    assert earlier["plants_per_ha"] == pytest.approx(get_true_density(thin), rel=0.02)


def test_low_seeding_rate_caps_thresholds(tmp_path):
    stand = make_stand(MAIZE, seed_spacing_m=0.33)
    flight = write_stand_flight(tmp_path, stand)
    assert summarise_paths(flight)["advice"]["decision"] == "thin"
    summary = summarise_paths(flight, seeding_rate_per_ha=stand.parameters.seeds_per_ha)
    assert summary["advice"]["decision"] == "keep"
    assert summary["stand"]["emergence"] == pytest.approx(0.95, abs=0.02)


def test_inferred_crop_gets_no_replanting_advice(tmp_path):
    flight = write_stand_flight(tmp_path, make_stand(MAIZE), classes=("soybean", "weed", "maize"))
    advice = summarise_paths(flight)["advice"]
    assert advice["decision"] == "none"
    assert "took the crop for soybean" in advice["reason"]
    specified = summarise_paths(flight, crop="Corn")
    assert (specified["advice"]["decision"], specified["warnings"]) == ("keep", [])
    assert specified["advice"]["replant_below_per_ha"] == round(20_000 / HA_PER_ACRE)


@pytest.mark.parametrize("crop", ["maize,soybean", "Corn, soy", "maize+soybean", "maize-soybean"])
def test_crop_list_selects_threshold_of_detected_class(stand_flight, crop):
    summary = summarise_paths(stand_flight, crop=crop)
    assert summary["crops"] == ["maize", "soybean"]
    assert summary["advice"]["replant_below_per_ha"] == round(50_000 / HA_PER_ACRE)


def test_unknown_crop_requires_explicit_threshold(tmp_path, stand):
    flight = write_stand_flight(tmp_path, stand, classes=("beet", "weed"))
    assert summarise_paths(flight)["advice"]["decision"] == "none"
    assert summarise_paths(flight, replant_below_per_ha=500_000)["advice"]["decision"] == "replant"


@pytest.mark.parametrize(
    ("class_name", "crop"), [("crop", None), ("soybean", "cotton"), ("maize", "maize,cotton")]
)
def test_crop_without_thresholds_gets_count_only(tmp_path, stand, class_name, crop):
    flight = write_stand_flight(tmp_path, stand, classes=(class_name, "weed"))
    summary = summarise_paths(flight, crop=crop)
    assert set(summary["advice"]) == {"decision", "headline", "reason"}
    assert summary["advice"]["decision"] == "none"
    assert summary["stand"]["crop_plants"] == len(stand.crops)


def test_crop_named_for_count_selects_thresholds(stand_flight):
    analysis = analyse_paths(stand_flight)
    (flight,) = analysis.flights.by_name.values()
    flight.header.config["detector"] = {"crop": "cotton"}
    assert analyse_flights(analysis.flights, analysis.settings).thresholds is None


def test_more_plants_than_seeds_gets_no_advice(stand_flight):
    advice = summarise_paths(stand_flight, seeding_rate_per_ha=130_000)["advice"]
    assert advice["decision"] == "none"
    assert "more plants than seeds" in advice["reason"]


def test_wide_interval_without_thin_zones_is_unsure(tmp_path):
    flight = write_stand_flight(tmp_path, make_stand(), metrics={"count_error": 0.35})
    assert summarise_paths(flight)["advice"]["decision"] == "unsure"


@pytest.mark.parametrize(("unregistered_count", "expected"), [(1, False), (2, True)])
def test_first_frame_needs_no_registration(tmp_path, stand, unregistered_count, expected):
    records = simulate_records(stand, plan_footprints((0, 0, 11.4, 16), (12, 6)))
    for index in range(unregistered_count):
        records[index] = dataclasses.replace(records[index], registration="telemetry")
    assert has_warning(summarise_paths(write_flight(tmp_path, records)), "telemetry") == expected


def test_uncountable_frames_are_not_zero_plants(tmp_path):
    records = [
        dataclasses.replace(record, status="uncountable", reason="too high", coverage=[], area_m2=0)
        for record in simulate_records(
            make_stand(emergence=0, weeds_per_m2=0), plan_footprints((0, 0, 11, 16))
        )
    ]
    summary = summarise_paths(write_flight(tmp_path, records))
    assert summary["stand"] is None
    assert summary["advice"]["headline"] == "No ground was mapped"
    assert has_warning(summary, "8 of 8 frames could not be counted: too high")
