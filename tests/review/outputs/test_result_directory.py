import shutil

import pytest

from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import LOG_NAME
from standcount.edge.output_directory import STATE_DIRECTORY
from standcount.review.settings import ReviewSettings
from standcount.review.summary import review_flight
from standcount.review.units import Rates
from tests.review.fields import SOYBEAN
from tests.support.stand import write_outlines

SPRAY, REPLANT = Rates((0, 1, 2, 3), "L/ha", 3), Rates((1000,), "seeds/ha", 0)


def list_names(path):
    return {child.name for child in path.iterdir()} - {STATE_DIRECTORY}


@pytest.mark.parametrize(
    "name",
    ["plants.csv", "field.gpkg", "report.html", "summary.json", "spray", "zones.geojson"],
)
def test_foreign_file_is_refused_before_flight_is_opened(tmp_path, name):
    (tmp_path / name).write_text("user")
    with pytest.raises(StandcountError, match=f"{name}: this path exists"):
        review_flight(tmp_path / "missing", tmp_path, ReviewSettings(spray=SPRAY, geojson=True))
    assert (list_names(tmp_path), (tmp_path / name).read_text()) == ({name}, "user")


@pytest.mark.parametrize("has_manifest", [True, False])
def test_rerun_archives_all_previous_results(tmp_path, stand_flight, has_manifest):
    output_directory = tmp_path / "out"
    log_bytes = (stand_flight / LOG_NAME).read_bytes()
    plots = write_outlines(tmp_path / "trial.geojson", SOYBEAN, {"a": (0, 0, 4, 4)})
    settings = ReviewSettings(plots=plots, spray=SPRAY, replant=REPLANT, geojson=True)
    review_flight(stand_flight, output_directory, settings)
    first_names = list_names(output_directory)
    if not has_manifest:
        shutil.rmtree(output_directory / STATE_DIRECTORY)
    (output_directory / "notes.csv").write_text("user")
    summary = review_flight(stand_flight, output_directory)
    assert list_names(output_directory) == {*summary["files"], "notes.csv", "earlier"}
    assert list_names(output_directory / "earlier/1") == first_names
    assert (stand_flight / LOG_NAME).read_bytes() == log_bytes


def test_input_with_result_name_is_kept(tmp_path, stand_flight):
    plots = write_outlines(tmp_path / "plots.geojson", SOYBEAN, {"a": (0, 0, 4, 4)})
    text = plots.read_text()
    with pytest.raises(StandcountError, match=r"plots\.geojson: this path exists"):
        review_flight(stand_flight, tmp_path, ReviewSettings(plots=plots, geojson=True))
    review_flight(stand_flight, tmp_path, ReviewSettings(plots=plots))
    shutil.rmtree(tmp_path / STATE_DIRECTORY)
    review_flight(stand_flight, tmp_path, ReviewSettings(plots=plots))
    assert plots.read_text() == text
