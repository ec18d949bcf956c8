import numpy as np
import pytest

from standcount.calibration.int8 import find_clip_limit, measure_ranges, read_patches
from standcount.edge.images import write_image
from tests.doubles.model import build_dot_model


def test_range_covers_all_tiles_and_means_weight_pixels_equally():
    tiles = [np.full((32, 32, 3), (10, 20, 30), np.uint8), np.full((32, 96, 3), 110, np.uint8)]
    activation_range = measure_ranges(build_dot_model(), ["planes"], tiles)["planes"]
    assert activation_range.limit == pytest.approx(110)
    assert activation_range.channel_means == pytest.approx([85, 87.5, 90])


def test_clip_limit_keeps_rare_large_values():
    counts = np.zeros(2049)
    counts[:100], counts[1800:] = 10_000, 4
    assert find_clip_limit(counts) > 0.9


def test_clip_limit_excludes_single_outlier():
    counts = np.zeros(2049)
    counts[:400], counts[-1] = 1e8, 1
    assert find_clip_limit(counts) < 0.3


def test_patches_cover_large_image(tmp_path):
    ramp = np.broadcast_to(np.linspace(0, 255, 2560, dtype=np.uint8)[:, None], (640, 2560, 3))
    write_image(tmp_path / "wide.bmp", np.ascontiguousarray(ramp))
    patches = read_patches([tmp_path / "wide.bmp"], 40)
    assert {patch.shape for patch in patches} == {(640, 640, 3)}
    assert sorted(patch.mean() // 64 for patch in patches) == [0, 1, 2, 3]
    for scale, width in ((0.01, 1280), (5000, 320)):
        assert read_patches([tmp_path / "wide.bmp"], 1, scale)[0].shape[1] == width
