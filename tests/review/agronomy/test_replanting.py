import csv
import datetime
import json

import numpy as np
import pytest
import shapely

from standcount.cli import main
from standcount.edge.errors import StandcountError
from standcount.review.agronomy.yield_tables import YIELD_TABLES, read_yield_table
from standcount.review.settings import ReviewSettings
from standcount.review.units import HA_PER_ACRE, Rates
from tests.review.fields import (
    MAIZE,
    analyse_paths,
    clear_rectangle,
    make_stand,
    summarise_paths,
    write_stand_flight,
)
from tests.support.prescriptions import read_totals
from tests.support.stand import write_outlines

ECONOMICS = {
    "sowing_date": "2026-04-30",
    "replant_date": "2026-05-20",
    "expected_yield_per_ha": 200 / HA_PER_ACRE,
    "price": 4.5,
    "replant_cost_per_ha": 95 / HA_PER_ACRE,
}
EVEN = {"emergence": 1, "doubles": 0, "skips_per_100_m": 0}


@pytest.fixture(scope="module")
def thin_flight(tmp_path_factory):
    """Maize at 17,500 plants/acre."""
    stand = make_stand(MAIZE, seed_spacing_m=1e4 * HA_PER_ACRE / 17_500 / 0.76, **EVEN)
    return write_stand_flight(tmp_path_factory.mktemp("thin"), stand)


@pytest.mark.parametrize(
    ("crop", "month", "day", "per_acre", "expected", "tolerance"),
    [
        # Farm Progress, 12 April 2018: 184 and 182 bu/acre of 200.
        ("maize", 4, 30, 20_000, 184 / 200, 1e-9),
        ("maize", 5, 20, 32_000, 182 / 200, 1e-9),
        # Penn State in AgFax, 28 May 2018, which reads 29 May from the nearest row.
        ("maize", 4, 30, 30_000, 1, 1e-9),
        ("maize", 4, 30, 17_500, 0.87, 1e-9),
        ("maize", 5, 29, 30_000, 0.81, 0.0125),
        # Lebanon Crop Management: 66 of 79 bu/acre, 90-95%, and 88% on 10 June.
        ("soybean", 5, 10, 46_000, 66 / 79, 0.006),
        ("soybean", 5, 10, 70_000, 0.925, 0.025),
        ("soybean", 6, 10, 100_000, 0.88, 1e-9),
    ],
)
def test_table_reproduces_published_example(crop, month, day, per_acre, expected, tolerance):
    date = datetime.date(2026, month, day)
    actual = YIELD_TABLES[crop].estimate_yield(date, per_acre / HA_PER_ACRE)
    assert actual == pytest.approx(expected, abs=tolerance)


def test_missing_inputs_give_yield_potential_and_no_replant_advice(thin_flight):
    advice = summarise_paths(thin_flight)["advice"]
    assert advice["decision"] in ("thin", "unsure")
    assert advice["yield_potential"] == pytest.approx(0.87, abs=0.005)
    assert "87% of full yield" in advice["reason"]
    assert "--replant-date" in advice["reason"]


@pytest.mark.parametrize(
    ("date", "cost_per_acre", "replant_yield", "decision"),
    [("2026-05-30", 95, 0.81, "keep"), ("2026-05-10", 30, 0.97, "replant")],
)
def test_net_gain_depends_on_date(thin_flight, date, cost_per_acre, replant_yield, decision):
    changes = {"replant_date": date, "replant_cost_per_ha": cost_per_acre / HA_PER_ACRE}
    advice = summarise_paths(thin_flight, **{**ECONOMICS, **changes})["advice"]
    economics = advice["economics"]
    expected_per_acre = (replant_yield - 0.87) * 200 * 4.5 - cost_per_acre
    assert advice["decision"] == decision
    assert economics["field_gain_per_ha"] * HA_PER_ACRE == pytest.approx(expected_per_acre, abs=5)
    low, high = economics["field_gain_interval_per_ha"]
    assert low < economics["field_gain_per_ha"] < high


def test_date_after_table_is_refused(thin_flight):
    with pytest.raises(StandcountError, match="covers 10 Apr to 09 Jun only"):
        summarise_paths(thin_flight, **{**ECONOMICS, "replant_date": "2026-06-20"})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"price": None}, "Also give --price"),
        ({"replant_date": "2026-04-01"}, "not after"),
        ({"sowing_date": "04/05/2026"}, "not a date"),
        ({"tank_l": 100}, "no spray map"),
    ],
)
def test_invalid_settings_are_refused(changes, cause):
    with pytest.raises(StandcountError, match=cause):
        ReviewSettings(**{**ECONOMICS, **changes})


def test_user_table_spans_new_year(tmp_path, thin_flight):
    path = tmp_path / "table.csv"
    path.write_text("Sown;80000/ha;40000/ha\n15-Nov;100;70,5\n14-Jan;60;40\n")
    dates = {"sowing_date": "2026-11-15", "replant_date": "2026-12-15"}
    advice = summarise_paths(thin_flight, yield_table=path, **{**ECONOMICS, **dates})["advice"]
    assert advice["economics"]["replant_yield_fraction"] == 0.8
    assert "from table.csv" in advice["reason"]
    path.write_text("sown,80000/ha,40000/ha\n15-Nov,1,0.7\n14-Jan,0.6,0.4\n")
    with pytest.raises(StandcountError, match="per cent"):
        read_yield_table(path)


def test_fill_in_lowers_seed_rate_and_is_for_soybean_only(tmp_path, thin_flight):
    flight = write_stand_flight(tmp_path, make_stand(seed_spacing_m=0.26, **EVEN))
    settings = {**ECONOMICS, "expected_yield_per_ha": 150, "price": 12, "fill_in_cost_per_ha": 60}
    summary = summarise_paths(flight, replant=Rates((120_000,), "seeds/acre", 0), **settings)
    assert summary["advice"]["economics"]["method"] == "fill in"
    assert "extrapolated" in summary["advice"]["reason"]
    classes = summary["prescriptions"]["replant"]["classes"]
    assert max(classes, key=lambda entry: entry["area_m2"])["rate"] == 90_000
    with pytest.raises(StandcountError, match="only soybean"):
        summarise_paths(thin_flight, **settings)


def test_command_prescribes_whole_planter_passes(tmp_path, capsys):
    sowing = {"size_m": (30.4, 50)}
    stand = clear_rectangle(make_stand(MAIZE, **sowing), 7, 10, 23, 35)
    flight = write_stand_flight(tmp_path, clear_rectangle(stand, 0, 43, 5, 48))
    boundary = write_outlines(tmp_path / "field.geojson", MAIZE, {"it": (0, 0, 30.4, 50)})
    flags = (
        "--sowing-date 2026-04-30 --replant-date 2026-05-20 --expected-yield 200bu/acre"
        " --price $4.50/bu --replant-cost 95/acre --planter-width 20ft --units us"
        " --replant 32000 --replant-unit seeds/acre --replant-unseen 0"
    )
    output_directory = tmp_path / "out"
    paths = [str(flight), "--out", str(output_directory), "--boundary", str(boundary)]
    assert main(["review", *paths, *flags.split()]) == 0
    assert "Load replant/replant.shp" in capsys.readouterr().out
    summary = json.loads((output_directory / "summary.json").read_text())
    assert summary["advice"]["decision"] == "patches"
    total = summary["prescriptions"]["replant"]["total"]
    for actual in read_totals(output_directory / "replant", "seeds/acre").values():
        assert actual == pytest.approx(total, rel=0.01)
    with (output_directory / "zones.csv").open(encoding="utf-8-sig") as file:
        bare = min(csv.DictReader(file), key=lambda row: float(row["plants_per_ha"]))
    assert float(bare["gain_per_ha"]) * HA_PER_ACRE == pytest.approx(0.91 * 900 - 95, abs=1)

    analysis = analyse_paths(flight, boundary=boundary, planter_width_m=6.096, **ECONOMICS)
    region, plane = analysis.replant_plan.regions[1.0], analysis.field.plane
    opened = region.buffer(-3, join_style="mitre").buffer(3, join_style="mitre")
    assert opened.area == pytest.approx(region.area, rel=0.01)
    probes = plane.from_lat_lon(MAIZE.convert_to_lat_lon(np.array([(15.0, 22), (2, 45), (28, 5)])))
    assert shapely.contains_xy(region, probes).tolist() == [True, False, False]
