import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from standcount.edge.detection.tiling import (
    GRID_PX,
    MAX_TILE_PX,
    PADDING_BGR,
    extract_tile,
    plan_tiles,
)

SIDE_LENGTHS = st.integers(1, 9000)


def count_cores_per_cell(tiles, size_wh):
    """Return the number of tile cores that contain each grid cell."""
    cells = np.zeros([-(-side // GRID_PX) for side in size_wh[::-1]], int)
    for tile in tiles:
        left, top, right, bottom = (edge // GRID_PX for edge in tile.core_xyxy)
        cells[top:bottom, left:right] += 1
    return cells


@given(SIDE_LENGTHS, SIDE_LENGTHS, st.integers(256, 2000), st.integers(1, 100))
def test_tile_cores_partition_frame_with_margins(width, height, tile_px, margin):
    tiles = plan_tiles((width, height), tile_px, margin)
    assert (count_cores_per_cell(tiles, (width, height)) == 1).all()
    for (left, top, right, bottom), core in tiles:
        assert max(right - left, bottom - top) <= MAX_TILE_PX
        assert left <= max(core[0] - margin, 0) and top <= max(core[1] - margin, 0)
        assert right >= min(core[2] + margin, width) and bottom >= min(core[3] + margin, height)


@given(SIDE_LENGTHS, SIDE_LENGTHS, st.lists(st.floats(-0.2, 1.2), min_size=4, max_size=4))
def test_tile_cores_cover_region_once(width, height, fractions):
    (left, right), (top, bottom) = np.sort(np.reshape(fractions, (2, 2))) * [[width], [height]]
    cells = count_cores_per_cell(
        plan_tiles((width, height), region_xyxy=(left, top, right, bottom)), (width, height)
    )
    assert cells.max() <= 1
    x, y = (left + right) / 2, (top + bottom) / 2
    if left < x < right and top < y < bottom and 0 <= x < width and 0 <= y < height:
        assert cells[int(y // GRID_PX), int(x // GRID_PX)] == 1


def test_camera_frame_needs_six_tiles_with_little_overlap():
    boxes = np.array([tile.xyxy for tile in plan_tiles((3072, 2048), margin_px=64)])
    assert len(boxes) == 6
    assert (boxes[:, 2:] - boxes[:, :2]).prod(1).sum() < 1.16 * 3072 * 2048


def test_tile_past_frame_edge_is_padded():
    (tile,) = plan_tiles((40, 10))
    pixels = extract_tile(np.full((10, 40, 3), 7, np.uint8), tile)
    assert pixels.shape == (32, 64, 3)
    assert (pixels[:10, :40] == 7).all() and tuple(pixels[-1, -1]) == PADDING_BGR
