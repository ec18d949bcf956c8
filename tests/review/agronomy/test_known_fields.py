import dataclasses

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from standcount.review.agronomy.grid import Grid
from standcount.review.agronomy.zones import classify_weeds
from standcount.review.settings import ReviewSettings
from standcount.review.summary import review_flight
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
    FlightErrors,
    Stand,
    plan_footprints,
    sample_field_parameters,
    simulate_stand,
    write_outlines,
)
from tests.support.stand_score import score_review

EXACT = FlightErrors(noise_m=0)


@pytest.mark.parametrize("seed", [100, 101, 102])
def test_review_measures_field_with_bends_patches_and_headlands(tmp_path, seed):
    stand = simulate_stand(sample_field_parameters(seed, (24, 36)))
    review_settings = ReviewSettings(seeding_rate_per_ha=stand.parameters.seeds_per_ha)
    review_flight(
        write_stand_flight(tmp_path, stand, faults=EXACT), tmp_path / "out", review_settings
    )
    score = score_review(tmp_path / "out", stand)
    assert abs(score["density_error"]) < 0.002
    assert abs(score["rows_error"]) < 0.05
    assert abs(score["doubles_error"]) < 0.1
    assert min(score["gaps_found"], score["gaps_real"]) >= 0.95
    assert min(score["weed_zones_right"], score["replant_zones_right"]) >= 0.95


def make_regular_stand(steps_m, rows=12):
    """Return `rows` rows, 76 cm apart, each with the steps `steps_m`."""
    y = 0.1 + np.cumsum([0, *steps_m])
    crops = np.array([(0.38 + 0.76 * row, item) for row in range(rows) for item in y])
    sowing = dataclasses.replace(MAIZE, size_m=(0.76 * rows, y[-1] + 0.1))
    return Stand(sowing, crops, np.repeat(np.arange(rows), len(y)), np.empty((0, 2)))


def test_spacing_indices_match_manual_calculation(tmp_path):
    steps = [0.14, 0.18] * 8 + [0.04, 0.28, 0.28, 0.8]
    flight = write_stand_flight(tmp_path, make_regular_stand(steps * 3), faults=EXACT)
    rows = summarise_paths(flight, seeding_rate_per_ha=1e4 / (0.76 * 0.16))["rows"]
    expected = {
        "rows": 12,
        "row_spacing_cm": 76,
        "bearing_deg": 25,
        "target_spacing_cm": 16,
        "gaps": 36,
        "longest_gap_m": 0.8,
        "doubles": 36,
        "multiple_index": 0.05,
        "miss_index": 0.15,
        "quality_index": 0.8,
        "precision_index": 0.02 / 0.16,
        "spacing_cv": np.std(steps) / np.mean(steps),
    }
    assert {key: rows[key] for key in expected} == pytest.approx(expected, rel=0.01)


def test_default_gap_scales_with_seed_spacing(tmp_path):
    flight = write_stand_flight(
        tmp_path, make_regular_stand([0.33, 0.36] * 15 + [0.7]), faults=EXACT
    )
    assert summarise_paths(flight)["rows"]["gaps"] == 12
    assert summarise_paths(flight, gap_cm=35)["rows"]["gaps"] == 12 * 16


def test_uncovered_ground_is_not_gap_or_thin_stand(tmp_path):
    stand = make_stand(emergence=1, skips_per_100_m=0)
    footprints = np.delete(plan_footprints((0, 0, *SOYBEAN.size_m), (4, 4)), 5, axis=0)
    summary = summarise_paths(write_stand_flight(tmp_path, stand, footprints))
    assert summary["rows"]["gaps"] == 0
    assert summary["stand"]["plants_per_ha"] == pytest.approx(get_true_density(stand), rel=0.01)
    assert summary["advice"]["area_m2_by_class"]["replant"] == 0


def test_missing_row_is_detected(tmp_path, stand, stand_flight):
    assert summarise_paths(stand_flight)["rows"]["missing_rows"] == 0
    summary = summarise_paths(
        write_stand_flight(tmp_path, clear_rectangle(stand, 3.8, 0, 4.18, 16))
    )
    assert summary["rows"]["missing_rows"] == 1
    (target,) = (item for item in summary["places_to_walk"] if item["kind"] == "missing row")
    assert shapely.contains_xy(
        SOYBEAN.build_outline((3.8, 0, 4.18, 16)), target["lon"], target["lat"]
    )
    assert target["length_m"] == pytest.approx(16, abs=0.5)


def test_scattered_plants_have_density_but_no_rows(tmp_path, stand):
    scattered = np.random.default_rng(0).random(stand.crops.shape) * SOYBEAN.size_m
    summary = summarise_paths(
        write_stand_flight(tmp_path, dataclasses.replace(stand, crops=scattered))
    )
    assert summary["rows"] is None
    assert summary["stand"]["crop_plants"] == len(scattered)


def test_field_on_antimeridian_stays_connected(tmp_path):
    stand = make_stand(origin_lat_lon=(-16.8, 179.99995))
    summary = summarise_paths(write_stand_flight(tmp_path, stand))
    assert summary["stand"]["plants_per_ha"] == pytest.approx(get_true_density(stand), rel=0.001)
    assert summary["rows"]["rows"] == 30


def test_off_row_plants_widen_interval_and_warn(tmp_path, stand):
    summary = summarise_paths(
        write_stand_flight(tmp_path, stand, faults=FlightErrors(false_positive_rate=0.25))
    )
    assert summary["stand"]["interval_per_ha"][0] < get_true_density(stand)
    assert has_warning(summary, "may be weeds taken for crop")


def test_plots_are_counted_and_uncovered_plot_is_null(tmp_path, stand, stand_flight):
    plots = {"west": (0, 0, 3.8, 8), "half": (7.6, 12, 11.4, 20), "away": (20, 0, 24, 8)}
    file = write_outlines(tmp_path / "plots.geojson", SOYBEAN, plots)
    summary = summarise_paths(stand_flight, plots=file)
    west, half, outside = summary["plots"]
    assert west["crop_plants"] == pytest.approx((stand.crops < (3.8, 8)).all(axis=1).sum(), abs=2)
    assert half["seen_share"] == pytest.approx(0.5, abs=0.002)
    assert half["plants_per_ha"] == pytest.approx(get_true_density(stand), rel=0.06)
    assert (outside["seen_share"], outside["crop_plants"], outside["plants_per_ha"]) == (
        0,
        None,
        None,
    )
    assert summary["stand"]["crop_plants"] == len(stand.crops)


def test_trial_alleys_are_excluded_from_gaps_and_stand(tmp_path):
    full_stand = make_stand(emergence=1, skips_per_100_m=0)
    trial = clear_rectangle(full_stand, 0, 6, 12, 10)
    plots = {"a": (0, 0, 11.4, 6), "b": (0, 10, 11.4, 16)}
    file = write_outlines(tmp_path / "plots.geojson", SOYBEAN, plots)
    summary = summarise_paths(write_stand_flight(tmp_path, trial), plots=file)
    assert summary["stand"]["plants_per_ha"] == pytest.approx(
        get_true_density(full_stand), rel=0.01
    )
    assert (summary["rows"]["rows"], summary["rows"]["gaps"]) == (60, 0)
    assert summary["advice"]["decision"] == "keep"


def test_offset_trial_is_moved_into_its_plots(tmp_path):
    trial = clear_rectangle(clear_rectangle(make_stand(), 0, 6, 12, 10), 4.56, 0, 6.84, 16)
    plots = {f"{x} {y}": (x, y, x + 4.56, y + 6) for x in (0, 6.84) for y in (0, 10)}
    file = write_outlines(tmp_path / "plots.geojson", SOYBEAN, plots)
    flight = write_stand_flight(tmp_path, trial, faults=FlightErrors(offset_m=(0.9, -0.7)))
    summary = summarise_paths(flight, plots=file)
    assert summary["plot_shift_m"] == pytest.approx([-0.9, 0.7], abs=0.2)
    counted = sum(plot["crop_plants"] for plot in summary["plots"])
    assert counted == pytest.approx(len(trial.crops), rel=0.03)


def test_plot_in_uniform_field_is_not_moved(tmp_path, stand_flight):
    file = write_outlines(tmp_path / "plots.geojson", SOYBEAN, {"a": (1, 1.5, 20, 20)})
    assert analyse_paths(stand_flight, plots=file).plot_shift_m is None


def test_shift_aligns_plants_with_plots(tmp_path, stand):
    flight = write_stand_flight(
        tmp_path, stand, faults=FlightErrors(noise_m=0, offset_m=(1.0, -2.0))
    )
    file = write_outlines(tmp_path / "p.geojson", SOYBEAN, {"all": (-0.01, -0.01, 11.41, 16.01)})
    columns = analyse_paths(flight, plots=file, shift_m=(-1.0, 2.0)).plot_columns
    assert columns["crop_plants"][0] == len(stand.crops)


def test_weed_classes_change_at_10_20_and_30_percent():
    weeds, crops = np.array([0, 9, 10, 19, 20, 30, 31, 1, 0]), np.array([100] * 7 + [0, 0])
    assert classify_weeds(weeds, crops).tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 0]


@settings(max_examples=25)
@given(st.lists(st.tuples(*[st.floats(-30, 30)] * 2), min_size=1, max_size=6), st.floats(2, 20))
def test_grid_areas_partition_shape(centres, cell_m):
    shape = shapely.multipoints(centres).buffer(4, 3)
    grid = Grid.from_bounds(shape, cell_m)
    areas = grid.measure_areas_m2(shape)
    assert areas.sum() == pytest.approx(shape.area, rel=1e-3)
    assert areas.max() <= cell_m**2 * (1 + 1e-9)
    assert (areas[grid.find_cells(np.array(centres))] > 0).all()
