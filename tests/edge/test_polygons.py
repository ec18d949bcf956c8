import numpy as np
import pytest
import shapely

from standcount.edge.polygons import split_at_holes


@pytest.mark.parametrize("seed", range(5))
def test_split_at_holes_partitions_area_without_holes(seed):
    x, y = np.nonzero(np.random.default_rng(seed).random((15, 15)) < 0.75)
    area = shapely.union_all(shapely.box(x, y, x + 1, y + 1))
    line = shapely.LineString([(-5, 0), (-5, 9)])
    parts = list(split_at_holes(shapely.GeometryCollection([area, line, shapely.Polygon()])))
    assert not any(part.interiors for part in parts)
    assert sum(part.area for part in parts) == pytest.approx(len(x))
    assert shapely.union_all(parts).equals(area)
