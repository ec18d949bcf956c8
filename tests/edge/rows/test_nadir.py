import math

import numpy as np
import pytest

from standcount.edge.rows.nadir import find_rows


def generate_rows(rows, plants, spacing=0.38, step=0.08, angle=0.0, noise=0.03, bend=0.0, seed=0):
    rng = np.random.default_rng(seed)
    row, plant = (grid.ravel() for grid in np.mgrid[:rows, :plants])
    emerged = rng.random(row.size) < 0.85
    row, along = row[emerged], plant[emerged] * step
    across = row * spacing + bend * np.sin(along / 15)
    cos, sin = math.cos(angle), math.sin(angle)
    xy = np.column_stack([along * cos - across * sin, along * sin + across * cos])
    return xy + rng.normal(0, noise, xy.shape) + (500_000, 4_000_000), row


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("rows", "plants", "spacing", "step", "noise"),
    [
        (20, 200, 0.38, 0.08, 0.04),
        (10, 300, 0.76, 0.04, 0.03),
        (12, 60, 0.76, 0.17, 0.0),
        (30, 60, 0.19, 0.15, 0.02),
        (2, 22, 0.76, 0.25, 0.03),
    ],
)
def test_find_rows_works_at_any_angle(rows, plants, spacing, step, noise, seed):
    angle = np.random.default_rng(seed).uniform(0.05, 3.1)
    xy, row = generate_rows(rows, plants, spacing, step, angle, noise, seed=seed)
    result = find_rows(xy)
    assert result.pattern.direction_rad == pytest.approx(angle, abs=0.02)
    assert result.pattern.spacing == pytest.approx(spacing, rel=0.04)
    assert len(result.centres) == rows
    assert (result.row == row).mean() > 0.97


def test_row_index_is_constant_round_wide_bend():
    xy, row = generate_rows(15, 1200, angle=1.0, bend=0.6)
    assert (find_rows(xy).row == row).mean() > 0.97


def test_weeds_and_outliers_belong_to_no_row():
    xy, row = generate_rows(10, 100, angle=0.5)
    cos, sin = math.cos(0.5), math.sin(0.5)
    weeds = xy[::40] + 0.19 * np.array([-sin, cos])
    result = find_rows(np.vstack([xy, weeds, [[0, 0]]]))
    assert (result.row[: len(xy)] == row).mean() > 0.98
    assert (result.row[len(xy) :] == -1).mean() > 0.9


@pytest.mark.parametrize("plants", [0, 5, 12, 30, 100, 3000])
@pytest.mark.parametrize("size", [(10, 10), (40, 2)])
def test_random_points_give_no_rows(plants, size):
    for seed in range(3):
        assert find_rows(np.random.default_rng(seed).random((plants, 2)) * size) is None


def test_coincident_points_give_no_rows():
    assert find_rows(np.ones((50, 2))) is None


def test_wrong_spacing_gives_no_rows():
    assert find_rows(generate_rows(10, 100)[0], spacing=0.76) is None
