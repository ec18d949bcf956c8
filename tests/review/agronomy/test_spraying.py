import json

import numpy as np
import pytest
import shapely

from standcount.cli import main
from standcount.edge.records import FrameStatus
from standcount.review.agronomy.prescriptions import build_prescriptions
from standcount.review.settings import ReviewSettings
from standcount.review.summary import review_flight
from standcount.review.units import Rates
from tests.review.fields import MAIZE, SOYBEAN, analyse_paths, make_stand, write_stand_flight
from tests.support.prescriptions import read_drone_total, read_totals
from tests.support.stand import Patch, write_outlines
from tests.support.weeds import write_photo_flight

SPOT, FOUR_RATES = Rates((150,), "L/ha", 0), Rates((0, 100, 150, 200), "L/ha", 0)


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    stand = make_stand(size_m=(22.8, 30), weeds_per_m2=0.05, weed_patches=[Patch(8, 9, 4, 2.5)])
    return write_stand_flight(tmp_path_factory.mktemp("weeds"), stand)


def sample_rates(prescription, sowing, xy):
    grid, rates = prescription.raster
    lat_lon = sowing.convert_to_lat_lon(np.array(xy, float))
    return rates[grid.find_cells(prescription.plane.from_lat_lon(lat_lon))]


@pytest.mark.parametrize("rates", [SPOT, FOUR_RATES])
def test_weed_patch_in_dense_crop_is_sprayed(flight, rates):
    analysis = analyse_paths(flight, spray=rates)
    (prescription,), _ = build_prescriptions(analysis)
    assert sample_rates(prescription, SOYBEAN, [(8, 9), (5, 9), (11, 9), (8, 12)]).min() > 0
    assert sample_rates(prescription, SOYBEAN, [(18, 24), (4, 25), (20, 4)]).max() == 0
    assert prescription.areas_m2.sum() == pytest.approx(22.8 * 30, rel=0.01)


def test_spot_region_is_whole_sections(flight):
    analysis = analyse_paths(flight, spray=SPOT, section_width_m=3, spray_buffer_m=0)
    (prescription,), _ = build_prescriptions(analysis)
    region = prescription.regions[1]
    across = shapely.get_coordinates(region) @ (np.cos(np.radians(25)), -np.sin(np.radians(25)))
    offsets = (across - across.min()) / 3
    assert np.abs(offsets - offsets.round()).max() < 0.05


def test_command_states_totals_that_every_file_holds(tmp_path, flight, capsys):
    flags = (
        "--spot-spray 32 --spray-unit oz/acre --spray-unseen 32 --spot-threshold 1/m2 --units us"
        " --spray-buffer 3ft --section-width 10ft --water 15gal/acre --tank 0.3gal"
    )
    assert main(["review", str(flight), "--out", str(tmp_path), *flags.split()]) == 0
    spray = json.loads((tmp_path / "summary.json").read_text())["prescriptions"]["spray"]
    acres = spray["sprayed_m2"] / 4046.856
    assert spray["total"] == pytest.approx(32 * acres, rel=0.002)
    assert spray["mix_l"] == pytest.approx(15 * 3.7854 * acres, rel=0.002)
    assert spray["tank_loads"] == np.ceil(15 * acres / 0.3)
    assert spray["saving_fraction"] == pytest.approx(1 - spray["sprayed_m2"] / 684, abs=0.01)
    totals = read_totals(tmp_path / "spray", "oz/acre")
    assert "terminals/john-deere/Rx/spray.shp" in totals
    assert totals == pytest.approx(dict.fromkeys(totals, spray["total"]), rel=0.01)
    assert read_drone_total(tmp_path / "spray") == pytest.approx(spray["mix_l"], rel=0.01)
    pages = [(tmp_path / name).read_text("utf-8") for name in ("report.html", "spray/README.txt")]
    for text in (capsys.readouterr().out, *pages):
        assert f"in oz/acre (fluid ounces): {spray['total']:.3g} oz in total" in text


@pytest.mark.parametrize("is_declined", [False, True])
def test_undetected_grass_is_sprayed_and_crop_is_not(tmp_path, is_declined):
    stand = make_stand(MAIZE, weeds_per_m2=0)
    flight = write_photo_flight(tmp_path, stand, shapely.box(8, 8, 13, 12), is_declined)
    analysis = analyse_paths(flight, spray=SPOT, spray_buffer_m=0.5, refine=False)
    statuses = {frame.status for frame in analysis.field.frames}
    assert (FrameStatus.UNCOUNTABLE in statuses) == is_declined
    (prescription,), _ = build_prescriptions(analysis)
    assert sample_rates(prescription, MAIZE, [(8.2, 8.2), (10, 10), (12.8, 11.8)]).min() == 150
    assert prescription.to_dict()["sprayed_m2"] < 9 * 8


@pytest.mark.parametrize("has_boundary", [False, True])
def test_field_that_is_too_green_to_count_is_mapped(tmp_path, has_boundary):
    stand = make_stand(MAIZE, weeds_per_m2=0)
    flight = write_photo_flight(tmp_path, stand, shapely.box(-5, -5, 30, 30), True)
    boundary = write_outlines(tmp_path / "field.geojson", MAIZE, {"it": (2, 2, 20, 22)})
    settings = ReviewSettings(
        spray=FOUR_RATES, boundary=boundary if has_boundary else None, refine=False
    )
    summary = review_flight(flight, tmp_path / "out", settings)
    area_m2 = 18 * 20 if has_boundary else 24 * 24
    assert summary["stand"] is None
    assert summary["prescriptions"]["spray"]["total"] == pytest.approx(area_m2 / 50, rel=0.03)
    assert "mapped by green cover alone" in (tmp_path / "out/report.html").read_text("utf-8")


def test_declined_ground_beside_counted_field_needs_boundary(tmp_path):
    stand = make_stand(MAIZE, weeds_per_m2=0)
    flight = write_photo_flight(tmp_path, stand, shapely.box(18, -5, 30, 30), True)
    boundary = write_outlines(tmp_path / "field.geojson", MAIZE, {"it": (0, 0, 24, 24)})
    for path, expected_m2 in ((None, 0), (boundary, 6 * 24)):
        analysis = analyse_paths(flight, spray=SPOT, spray_buffer_m=0, boundary=path, refine=False)
        (prescription,), _ = build_prescriptions(analysis)
        assert prescription.to_dict()["sprayed_m2"] == pytest.approx(expected_m2, abs=15)
