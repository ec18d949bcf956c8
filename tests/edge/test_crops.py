import pytest

from standcount.edge.crops import parse_crop_names


@pytest.mark.parametrize(
    "crop, classes, expected",
    [
        ("maize+soybean", (), ["maize", "soybean"]),
        (" Soya, CORN ", (), ["soybean", "maize"]),
        ("corn+maize,", (), ["maize"]),
        ("corn-soy", (), ["maize", "soybean"]),
        ("pea-oat", ("Pea", "oat"), ["pea", "oat"]),
        ("pea-oat", ("pea", "oat", "pea-oat"), ["pea-oat"]),
        ("sugar-beet", (), ["sugar-beet"]),
        (" + ", (), []),
    ],
)
def test_parse_crop_names_splits_and_normalizes(crop, classes, expected):
    assert parse_crop_names(crop, classes) == expected
