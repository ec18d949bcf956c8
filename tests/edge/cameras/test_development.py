"""White balance and tone curve for linear mosaics with a green cast."""

import logging
import time
from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from standcount.edge.cameras.development import Developer
from standcount.edge.cameras.device import RawFrame
from standcount.edge.cameras.live import LiveCamera
from standcount.edge.cameras.pixels import convert_to_bgr
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.simulation.field import render_field
from standcount.simulation.strip import BAYER, sample_bayer_mosaic, simulate_raw_mosaic

SOIL, GRASS, LANDING_PAD, GREY = (102, 110, 117), (55, 110, 80), (60, 120, 230), (140, 140, 140)


def render_ground(colour, plant_rows=0):
    bgr = np.full((96, 96, 3), colour, np.uint8)
    bgr[:plant_rows] = GRASS
    return bgr


def develop_sequence(images, **settings):
    """Return the developed bottom-right colour of each image, at one frame per second."""
    developer, colours = Developer(CameraSettings(**settings), False), []
    for index, bgr in enumerate(images):
        raw_frame = RawFrame(simulate_raw_mosaic(bgr), BAYER, index)
        developer.update_balance(raw_frame)
        colours.append(convert_to_bgr(raw_frame.raw, BAYER, developer.tables)[-4, -4].tolist())
    return np.array(colours)


def test_default_settings_count_raw_frame_like_developed_image():
    bgr = cv2.GaussianBlur(render_field(768, 640).bgr, (0, 0), 0.7)

    def grab_frame(timeout_s):
        time.sleep(0.01)
        return RawFrame(raw, BAYER, time.monotonic())

    raw = simulate_raw_mosaic(bgr)
    device = SimpleNamespace(
        description="", grab_frame=grab_frame, set_exposure=lambda _: None, close=lambda: None
    )
    with closing(LiveCamera("raw", lambda: device, CameraSettings())) as camera:
        developed = next(camera.read_frames()).load_bgr()
    with Detector(DetectorSettings(backend="onnxruntime", threads=1)) as detector:
        assert detector.uncountable(developed, 0.4) is None
        expected = len(detector.detect(convert_to_bgr(sample_bayer_mosaic(bgr), BAYER), 0.4))
        assert expected > 100
        assert len(detector.detect(developed, 0.4)) == pytest.approx(expected, rel=0.03)


def test_balance_is_independent_of_plant_cover_and_held_over_grass():
    crop = [render_ground(SOIL, plant_rows) for plant_rows in (4, 24, 60, 0)]
    colours = develop_sequence(crop + [render_ground(GRASS)] * 30)
    assert (colours[:4] == colours[0]).all()
    assert np.abs(colours[0] - SOIL).max() <= 2
    assert np.abs(colours[4:] - GRASS).max() <= 6


@pytest.mark.parametrize("take_off_colour", [GRASS, LANDING_PAD, (0, 0, 0)])
def test_take_off_surface_does_not_affect_first_crop_frame(take_off_colour):
    colours = develop_sequence([render_ground(take_off_colour)] * 30 + [render_ground(SOIL, 8)])
    assert np.abs(colours[-1] - SOIL).max() <= 2


def test_grass_stays_green_before_soil_is_seen():
    blue, green, red = develop_sequence([render_ground(GRASS)])[0]
    assert 2 * green - blue - red > 0.15 * (blue + green + red)


def test_once_is_measured_once_and_logged_as_equivalent_ratios(caplog):
    images = [render_ground(GREY), render_ground(GRASS), render_ground(SOIL, 8)]
    with caplog.at_level(logging.INFO, "standcount"):
        colours = develop_sequence(images, white_balance="once")
    assert caplog.messages == ["Camera: balance_ratios = [1.66, 2.00], gamma = 2.2"]
    assert np.abs(colours[0] - GREY).max() <= 1
    assert np.abs(colours - develop_sequence(images, balance_ratios=(1.66, 2))).max() <= 1


def test_developed_frames_are_unchanged_by_default():
    developer = Developer(CameraSettings(), is_developed=True)
    developer.update_balance(RawFrame(simulate_raw_mosaic(render_ground(SOIL, 8)), BAYER, 0))
    assert developer.tables is None
