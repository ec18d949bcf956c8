import contextlib
import json
import sqlite3

import numpy as np
import pytest
import rasterio

from standcount.edge.flightlog import open_flight
from standcount.review.settings import ReviewSettings
from standcount.review.summary import review_flight
from tests.review.fields import MARKUP_NAMES, SOYBEAN, make_stand, write_stand_flight
from tests.support.stand import Patch, write_flight, write_outlines
from tests.support.stand_score import read_columns


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("files")
    stand = make_stand(thin_patches=[Patch(3, 13, 4, 1)])
    footprints = [(0, 0, 11.4, 8), (0, 8, 6, 16)]
    write_stand_flight(directory, stand, footprints, classes=(MARKUP_NAMES[0], "-weed"))
    plots = {name: (2 * n, 0, 2 * n + 2, 8) for n, name in enumerate(MARKUP_NAMES)}
    file = write_outlines(directory / "trial.geojson", SOYBEAN, plots)
    review_flight(directory, directory / "out", ReviewSettings(plots=file, geojson=True))
    return directory


def test_plants_csv_has_position_frame_and_pixel(directory):
    plants, records = read_columns(directory / "out" / "plants.csv"), open_flight(directory).records
    assert list(plants) == ["id", "class", "lat", "lon", "score", "image", "x", "y"]
    assert plants["image"].tolist() == [item.name for item in records for _ in item.counted]
    numbers = np.array([plants[key] for key in ("lat", "lon", "x", "y")], float).T
    assert np.abs(numbers[:, :2] - np.vstack([item.lat_lon for item in records])).max() < 1e-9
    assert np.abs(numbers[:, 2:] - np.vstack([item.plants.xy for item in records])).max() < 0.01


def test_output_formats_agree_with_summary(directory):
    output_directory = directory / "out"
    summary = json.loads((output_directory / "summary.json").read_text())
    with contextlib.closing(sqlite3.connect(output_directory / "field.gpkg")) as database:
        by_class = dict(database.execute("SELECT class, count(*) FROM plants GROUP BY class"))
        layers = {name for (name,) in database.execute("SELECT table_name FROM gpkg_contents")}
    assert by_class == summary["by_class"]
    assert layers == {"plants", "zones", "seen", "rows", "gaps", "plots", "geotags"}
    features = json.loads((output_directory / "plants.geojson").read_text(encoding="utf-8"))[
        "features"
    ]
    assert len(features) == summary["plants"]
    assert features[0]["geometry"]["coordinates"] == pytest.approx([-93.5, 41], abs=0.001)
    assert {*summary["files"], ".standcount"} == {file.name for file in output_directory.iterdir()}


def test_density_raster_distinguishes_bare_from_uncovered(directory):
    positions = SOYBEAN.convert_to_lat_lon(np.array([[8.0, 3], [3, 13], [10, 14]]))[:, ::-1]
    with rasterio.open(directory / "out" / "density.tif") as raster:
        full, bare, unseen = (value for (value,) in raster.sample(positions))
        assert (raster.crs.to_epsg(), unseen) == (4326, raster.nodata)
    assert full == pytest.approx(300_000, rel=0.15)
    assert 0 <= bare < 30_000


def test_csv_escapes_formulas(directory):
    for file in (directory / "out").glob("*.csv"):
        for column in read_columns(file).values():
            formulas = [cell for cell in set(column) if cell.startswith(("=", "@", "-w"))]
            assert not formulas, file.name
    names = read_columns(directory / "out" / "plots.csv")["plot"].tolist()
    assert names == ["'=1+1", MARKUP_NAMES[1], MARKUP_NAMES[2], "'@A1"]


def test_empty_flight_writes_files(tmp_path):
    summary = review_flight(write_flight(tmp_path, []), tmp_path / "out")
    assert (summary["plants"], summary["stand"]) == (0, None)
    assert (tmp_path / "out" / "plants.csv").read_text().startswith("id,class,lat,lon,")
