import dataclasses

import numpy as np
import pytest
import shapely

from standcount.edge.flightlog import open_flight
from standcount.review.plant_map import build_plant_map, choose_plane
from standcount.review.sown_ground import find_sown_ground
from tests.support.field_edges import CASES, Scene, build_strip, get_outcome, measure_densities


@pytest.mark.parametrize(("seed", "name"), list(enumerate(CASES)))
def test_ground_is_classified_and_gives_the_true_density(seed, name):
    scene = CASES[name].modify(Scene("soybean" if seed % 3 == 0 else "maize", seed))
    plant_map = scene.build_plant_map()
    ground = find_sown_ground(plant_map)
    assert get_outcome(ground) == CASES[name].outcome
    without_ambiguous, with_ambiguous = measure_densities(plant_map, ground)
    density = without_ambiguous if name == "bare road along the edge" else with_ambiguous
    assert density == pytest.approx(scene.get_true_density(), rel=0.04)
    if ground:
        parts = [ground.sown, ground.ambiguous, *ground.excluded.values()]
        assert shapely.area(parts).sum() == pytest.approx(plant_map.coverage.area, rel=1e-4)


def test_crop_argument_selects_the_main_crop():
    plant_map = CASES["second crop"].modify(Scene("maize", 0)).build_plant_map()
    ground = find_sown_ground(plant_map, crop="soy")
    assert ground.sown.area == pytest.approx(7.6 * 30, rel=0.05)
    assert find_sown_ground(plant_map, crop="maize,soybean") is None


def test_intercrop_strips_are_kept():
    strips = shapely.union_all([build_strip(west, west + 3.8) for west in (0, 7.6, 15.2)])
    scene = Scene("maize", 0).fail_crop(strips).sow_crop(strips, "soybean")
    assert find_sown_ground(scene.build_plant_map()) is None


def test_headland_is_sown_ground():
    scene = Scene("maize", 0)
    scene.fail_crop(scene.coverage).sow_crop(scene.coverage, "maize", headland_m=9.12)
    assert find_sown_ground(scene.build_plant_map()) is None


def test_failed_spot_samples_are_kept():
    plant_map = CASES["failed edge strip"].modify(Scene("maize", 0)).build_plant_map()
    corners = np.mgrid[-40:40:6, -40:40:6].reshape(2, -1)
    samples = shapely.union_all(shapely.box(*corners, *corners + 3))
    assert find_sown_ground(plant_map.clip_to(samples)) is None


@pytest.mark.parametrize("per_m2", [0, 0.002, 5])
def test_field_without_rows_is_kept(per_m2):
    scene = Scene("maize", 0)
    scene.fail_crop(scene.coverage).scatter_plants(build_strip(0, 12), scene.crop_id, per_m2)
    assert find_sown_ground(scene.build_plant_map()) is None


def test_green_cover_of_a_mosaic_window_is_georeferenced(stand_flight):
    flight = open_flight(stand_flight)
    grid = np.zeros((24, 32), np.uint8)
    grid[:12, :8] = 255
    record = dataclasses.replace(flight.records[0], green_cover=grid)
    header = dataclasses.replace(flight.header, source="orthomosaic")
    mosaic = dataclasses.replace(flight, header=header, records=[record])
    plant_map = build_plant_map("mosaic", mosaic, choose_plane([record]))
    plants, samples = plant_map.plants, plant_map.green_cover
    in_corner = (plants.pixel < plants.pixel.max(axis=0) * (0.25, 0.5)).all(axis=1)
    centroid = np.average(samples[:, :2], axis=0, weights=samples[:, 2])
    assert centroid == pytest.approx(plants.xy[in_corner].mean(axis=0), abs=0.15)
