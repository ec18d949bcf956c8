import numpy as np
import pytest

from standcount.edge.rows.guidance import Guide
from standcount.edge.rows.settings import GuidanceSettings
from tests.support.row_scenes import RowScene, render_rowless_image


def render_image(offset_cm, seed=0):
    return RowScene(size_wh=(480, 270), offset_cm=offset_cm, seed=seed).render()[0]


def measure_offsets(images, step_s=1 / 30, smooth=True):
    guide = Guide(None, GuidanceSettings(row_spacing_cm=65))
    times = [i * step_s if smooth else None for i in range(len(images))]
    return [guide.find(bgr, time_s).offset_cm for bgr, time_s in zip(images, times)]


def test_smoothing_reduces_jitter():
    images = [render_image(5, seed) for seed in range(10)]
    smoothed, raw = (
        np.abs(np.diff(measure_offsets(images, smooth=is_smoothed))).mean()
        for is_smoothed in (True, False)
    )
    assert smoothed < raw / 2


def test_rowless_frame_gives_no_line_and_filter_recovers():
    offsets = measure_offsets([render_image(5), render_rowless_image("bare_soil"), render_image(5)])
    assert offsets == [pytest.approx(5, abs=2), None, pytest.approx(5, abs=2)]


def test_corridor_selection_has_hysteresis():
    images = [render_image(offset) for offset in (29, 36, 29, 36)]
    assert min(measure_offsets(images)) > 25
    assert min(measure_offsets(images, smooth=False)) < -25


def test_crossing_row_selects_next_corridor():
    offsets = measure_offsets([render_image(offset) for offset in range(24, 66, 8)], step_s=0.3)
    assert None not in offsets
    assert offsets[-1] == pytest.approx(64 - 65, abs=3)


def test_jump_gives_no_line_until_timeout():
    offsets = measure_offsets([render_image(-12)] + [render_image(16)] * 10, step_s=0.06)
    assert offsets[1] is None
    assert offsets[-1] == pytest.approx(16, abs=2)
