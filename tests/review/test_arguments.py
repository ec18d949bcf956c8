import dataclasses

import numpy as np
import pytest

from standcount import Rates, ReviewSettings, StandcountError, review_flight
from tests.review.fields import SOYBEAN
from tests.support.stand import write_outlines


class CustomPath:
    def __init__(self, path):
        self.path = path

    def __fspath__(self):
        return str(self.path)


@pytest.mark.parametrize("name", [field.name for field in dataclasses.fields(ReviewSettings)])
@pytest.mark.parametrize("value", [object(), ["1", "2"]], ids=["object", "list"])
def test_settings_reject_wrong_type(name, value):
    with pytest.raises(StandcountError, match=f"^{name}: expected"):
        ReviewSettings(**{name: value})


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ((100, "L/ha", 0), "by_class"),
        (("100", "L/ha", 0), "by_class"),
        (((100,), ["L/ha"], 0), "unit"),
        (((100,), "L/ha", None), "unseen"),
    ],
)
def test_rates_reject_wrong_type(arguments, name):
    with pytest.raises(StandcountError, match=f"^{name}: expected"):
        Rates(*arguments)


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ((None, "out"), "flight_path"),
        (([3], "out"), "flight_path"),
        (([], "out"), "flight_path"),
        (("flight", None), "out_dir"),
        (("flight", "out", {}), "settings"),
    ],
)
def test_review_flight_rejects_invalid_argument(tmp_path, monkeypatch, arguments, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StandcountError, match=f"^{name}: "):
        review_flight(*arguments)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path_type", [str, CustomPath])
def test_review_flight_accepts_path_types_and_numpy_values(tmp_path, stand_flight, path_type):
    plots = path_type(write_outlines(tmp_path / "a.geojson", SOYBEAN, {"a": (0, 0, 4, 4)}))
    (tmp_path / "hand.csv").write_text("plot,count\na,500\n")
    settings = ReviewSettings(
        boundary=plots,
        plots=plots,
        hand_counts=path_type(tmp_path / "hand.csv"),
        gap_cm=np.float64(40),
        shift_m=np.zeros(2),
        spray=Rates([0, 1, 2, 3], "L/ha", 3),
    )
    summary = review_flight(path_type(stand_flight), path_type(tmp_path / "out"), settings)
    assert (summary["hand_counts"]["n"], summary["rows"]["gap_over_cm"]) == (1, 40)
