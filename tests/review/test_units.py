import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from standcount.edge.errors import StandcountError
from standcount.review.settings import ReviewSettings
from standcount.review.units import (
    PLAUSIBLE_PER_HA,
    Rates,
    Units,
    format_percent,
    parse_density,
    parse_length_m,
    parse_rate,
    parse_rate_unit,
)


@pytest.mark.parametrize(
    "text",
    ["321000/ha", "321,000 seeds/ha", "321.000/HA", "321k per hectare", "32,1/m²", "129 904/ac"],
)
def test_parse_density_accepts_common_formats(text):
    assert parse_density(text) == pytest.approx(321_000, abs=2)


@pytest.mark.parametrize("text", ["130000", "130/acre", "-5/m2", "130000/ft", ""])
def test_parse_density_rejects_missing_unit_or_implausible_value(text):
    with pytest.raises(StandcountError):
        parse_density(text)


@given(st.text("0123456789 ,._'k/", max_size=12), st.sampled_from(["ha", "acre", "m2"]))
def test_parse_density_gives_plausible_value_or_standcount_error(number, unit):
    with contextlib.suppress(StandcountError):
        assert PLAUSIBLE_PER_HA[0] <= parse_density(f"{number}/{unit}") <= PLAUSIBLE_PER_HA[1]


@pytest.mark.parametrize("text", ["1,500", "1.500", "1,5", "-1", "nan", "1e3"])
def test_parse_rate_rejects_ambiguous_text(text):
    with pytest.raises(StandcountError, match="unambiguous"):
        parse_rate(text)


def test_rate_unit_is_normalised_but_not_guessed():
    assert [parse_rate_unit(text) for text in ("l/HA", "gal / ac")] == ["L/ha", "gal/acre"]
    with pytest.raises(StandcountError, match="not a unit of rate"):
        Rates((1,), parse_rate_unit("L"), 0)


@pytest.mark.parametrize(
    "settings",
    [
        {"seeding_rate_per_ha": 32},
        {"gap_cm": float("nan")},
        {"units": "imperial"},
        {"spray": Rates((1, 2, 3, 4), "seeds/ha", 0)},
        {"replant": Rates((100,), "L/ha", 0)},
    ],
)
def test_invalid_settings_are_refused(settings):
    with pytest.raises(StandcountError):
        ReviewSettings(**settings)


def test_units_format_metric_and_us_values():
    metric, us = Units(False), Units(True)
    assert (metric.format_density(79_074), us.format_density(79_074)) == ("79,100", "32,000")
    assert (metric.format_area(40_469), us.format_area(40_469)) == ("4.05 ha", "10 acres")
    assert (metric.format_area(20), metric.format_area(20, 1e5), us.format_area(20)) == (
        "20 m²",
        "<0.01 ha",
        "215 ft²",
    )
    assert [format_percent(fraction) for fraction in (0, 0.001, 0.5, 0.999)] == [
        "0%",
        "<1%",
        "50%",
        ">99%",
    ]


@pytest.mark.parametrize(
    ("text", "expected_m"),
    [
        *((text, 0.762) for text in ("30in", '30"', "30 Inches", "76.2", "76,2 cm", ".762m")),
        *((text, 5.3086) for text in ("17' 5\"", "17'5", "17 ft. 5 in.", "17\u2019-5\u201d")),
        ("17.5ft", 5.334),
    ],
)
def test_parse_length(text, expected_m):
    assert parse_length_m(text, "cm") == pytest.approx(expected_m)


@pytest.mark.parametrize("text", ["", "30", "-3m", "1,234 m", "17 5", "5m 3in", "3 rods", "1.2.3m"])
def test_parse_length_rejects_ambiguous_text(text):
    with pytest.raises(StandcountError, match="expected a length"):
        parse_length_m(text)
