import numpy as np
import pytest

from standcount.edge.geodesy import compute_metres_per_degree, wrap_degrees


def test_wrap_degrees_removes_whole_turns():
    rng = np.random.default_rng(0)
    expected = rng.uniform(-180, 180, 100)
    assert wrap_degrees(expected + 360 * rng.integers(-3, 4, 100)) == pytest.approx(expected)
    assert wrap_degrees(180) == -180


@pytest.mark.parametrize(
    ("lat", "expected"),
    [(0, (110_574, 111_319)), (45, (111_132, 78_847)), (-60, (111_412, 55_800))],
)
def test_metres_per_degree_match_wgs84_table(lat, expected):
    assert compute_metres_per_degree(lat) == pytest.approx(expected, abs=1)
