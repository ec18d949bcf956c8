"""Reads the files back with pyshp and isoxml, which share no code with the writers."""

import dataclasses
import re

import numpy as np
import pytest
import shapefile
import shapely
from isoxml.converter.np_grid import to_numpy_array
from isoxml.models.ddi_entities import DDEntity
from isoxml.util.isoxml_io import isoxml_from_path

from standcount.edge.errors import StandcountError
from standcount.review.agronomy.prescriptions import build_prescriptions
from standcount.review.settings import ReviewSettings
from standcount.review.summary import review_flight
from standcount.review.units import Rates
from tests.review.fields import (
    MARKUP_NAMES,
    SOYBEAN,
    analyse_paths,
    make_stand,
    summarise_paths,
    write_stand_flight,
)
from tests.support.stand import Patch, plan_footprints, write_outlines

SPRAY, REPLANT = Rates((0, 10, 12.5, 20), "gal/acre", 15), Rates((140_000,), "seeds/acre", 1000)
# Positions in field metres, with the expected spray and seed rates.
PROBES = {
    "clean": ((17, 3), 0, 0),
    "weedy": ((6, 6), 20, 0),
    "thin": ((16, 15), 0, 140_000),
    "unseen": ((10, 27), 15, 1000),
}
SI_PER_UNIT = {"spray": 935.396, "replant": 1 / 4046.856}  # mm³/m² and 1/m²


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    patches = {"weed_patches": [Patch(6, 6, 3, 20)], "thin_patches": [Patch(16, 15, 4, 0.85)]}
    stand = make_stand(size_m=(22.8, 30), weeds_per_m2=0, **patches)
    directory = tmp_path_factory.mktemp("flight")
    return write_stand_flight(
        directory, stand, plan_footprints((0, 0, 22.8, 22)), metrics={"weed_recall": 0.62}
    )


@pytest.fixture(scope="module")
def output_directory(flight):
    boundary = write_outlines(flight.parent / "b.geojson", SOYBEAN, {"it": (0, 0, 22.8, 30)})
    settings = ReviewSettings(MARKUP_NAMES[2] * 3, boundary=boundary, spray=SPRAY, replant=REPLANT)
    review_flight(flight, flight.parent / "out", settings)
    return flight.parent / "out"


def iterate_expected_rates(kind):
    for xy, spray, replant in PROBES.values():
        lat, lon = SOYBEAN.convert_to_lat_lon(np.array([xy], float))[0]
        yield lat, lon, spray if kind == "spray" else replant


@pytest.mark.parametrize("kind", ["spray", "replant"])
def test_shapefile_tiles_field_with_requested_rates(output_directory, kind):
    with shapefile.Reader(output_directory / kind / kind) as reader:
        shapes = [shapely.geometry.shape(shape) for shape in reader.shapes()]
        rates = np.array([record["RATE"] for record in reader.records()])
    for lat, lon, rate in iterate_expected_rates(kind):
        assert rates[shapely.contains_xy(shapes, lon, lat)].tolist() == [rate]
    field = SOYBEAN.build_outline((0, 0, 22.8, 30))
    assert shapely.area(shapes).sum() / field.area == pytest.approx(1, abs=1e-3)
    assert not any(shape.interiors for shape in shapes)
    assert "WGS_1984" in (output_directory / kind / f"{kind}.prj").read_text()


@pytest.mark.parametrize("kind", ["spray", "replant"])
def test_isoxml_grid_has_requested_rates(output_directory, kind):
    data, files = isoxml_from_path(output_directory / kind / "TASKDATA")
    task, grid = data.tasks[0], data.tasks[0].grids[0]
    zones = {zone.code: zone.process_data_variables[0] for zone in task.treatment_zones}
    entity = DDEntity.from_bytes(zones[grid.treatment_zone_code].process_data_ddi)
    cells = to_numpy_array(files[grid.filename], grid, [entity])[..., 0] / SI_PER_UNIT[kind]
    for lat, lon, rate in iterate_expected_rates(kind):
        row = (lat - float(grid.minimum_north_position)) / grid.cell_north_size
        column = (lon - float(grid.minimum_east_position)) / grid.cell_east_size
        assert cells[int(row), int(column)] == pytest.approx(rate, rel=1e-3)
    unseen = (SPRAY if kind == "spray" else REPLANT).unseen
    scale = float(data.value_presentations[0].scale)
    for code in (task.default_treatment_zone_code, task.position_lost_treatment_zone_code):
        assert zones[code].process_data_value * scale == pytest.approx(unseen, rel=1e-3)
    assert zones[task.out_of_field_treatment_zone_code].process_data_value == 0


def test_isoxml_satisfies_schema_restrictions(output_directory):
    def check_element(element):
        for field in dataclasses.fields(element):
            value, rules = getattr(element, field.name), field.metadata
            if isinstance(value, list):
                for child in value:
                    check_element(child)
            elif value is None:
                assert not rules.get("required"), field.name
            elif isinstance(value, str):
                assert rules.get("min_length", 0) <= len(value) <= rules.get("max_length", 255)
                assert re.fullmatch(rules.get("pattern", ".*"), value)
            elif "max_inclusive" in rules:
                assert rules["min_inclusive"] <= value <= rules["max_inclusive"]

    check_element(isoxml_from_path(output_directory / "spray" / "TASKDATA")[0])


def test_spray_outputs_state_weed_recall(output_directory):
    for name in (
        "spray/spray.dbf",
        "spray/README.txt",
        "spray/TASKDATA/TASKDATA.XML",
        "report.html",
    ):
        assert b"weed recall 62%" in (output_directory / name).read_bytes()


def test_partly_covered_zone_keeps_higher_rate(tmp_path):
    flight = write_stand_flight(tmp_path, make_stand(weeds_per_m2=20))
    analysis = analyse_paths(flight, spray=dataclasses.replace(SPRAY, unseen=0))
    (prescription,), _ = build_prescriptions(analysis)
    assert prescription.to_dict()["total"] == pytest.approx(20 * 11.4 * 16 / 4046.9, rel=0.03)
    assert (analysis.zones.covered_m2[analysis.zones.valid_cells] < 2).any()
    assert prescription.areas_m2[3] == pytest.approx(prescription.outline.area, rel=0.005)


@pytest.mark.parametrize("has_boundary", [False, True])
def test_total_is_that_of_shapefile_on_flown_field(tmp_path, stand_flight, has_boundary):
    fields = {"flown": (-0.1, 0, 11.2, 16.1), "neighbour": (11.2, 0, 110, 100)}
    boundary = write_outlines(tmp_path / "farm.geojson", SOYBEAN, fields) if has_boundary else None
    settings = ReviewSettings(boundary=boundary, spray=Rates((100, 110, 120, 130), "L/ha", 900))
    spray = review_flight(stand_flight, tmp_path / "out", settings)["prescriptions"]["spray"]
    m2_per_degree2 = 11.4 * 16 / SOYBEAN.build_outline((0, 0, 11.4, 16)).area
    with shapefile.Reader(tmp_path / "out" / "spray" / "spray") as reader:
        areas = [m2_per_degree2 * shapely.geometry.shape(shape).area for shape in reader.shapes()]
        rates = [record["RATE"] for record in reader.records()]
    assert spray["total"] == pytest.approx(np.dot(areas, rates) / 1e4, abs=0.01)
    assert sum(areas) == pytest.approx(11.4 * 16, rel=0.01)
    assert 900 not in rates


def test_prescription_requires_weed_class_or_threshold(tmp_path):
    flight = write_stand_flight(tmp_path, make_stand(weeds_per_m2=0), classes=("beet",))
    with pytest.raises(StandcountError, match="no weed class"):
        summarise_paths(flight, spray=SPRAY)
    with pytest.raises(StandcountError, match="no replanting threshold"):
        summarise_paths(flight, replant=REPLANT)
