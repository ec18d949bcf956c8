import cv2
import numpy as np
import pytest

from standcount.edge.detection.detector import Detector
from standcount.edge.detection.focus import measure_defocus_px
from standcount.edge.detection.resampling import resize_image
from standcount.edge.detection.settings import DetectorSettings
from standcount.simulation.field import render_field
from standcount.simulation.ground import generate_noise, render_ground


@pytest.fixture(scope="module")
def detector():
    with Detector(DetectorSettings(backend="onnxruntime", threads=1)) as detector:
        yield detector


@pytest.fixture(scope="module")
def field():
    return render_field(640, 640, 0.3, plant_spacing_cm=10, weeds_per_m2=0)


def apply_camera(bgr, gains=1.0, gamma=1.0, contrast=1.0):
    pixels = 255 * (bgr / 255) ** gamma * gains
    return (pixels.mean() + (pixels - pixels.mean()) * contrast).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    "camera",
    [
        {"gains": 0.25},
        {"gamma": 2.2},
        {"contrast": 0.5},
        {"gains": (0.82, 1.18, 0.82)},
        {"gains": (1.18, 0.82, 1.18)},
    ],
)
def test_count_is_independent_of_camera(detector, field, camera):
    analysis = detector.analyse_image(apply_camera(field.bgr, **camera))
    assert analysis.reason is None
    assert len(analysis.detections) == pytest.approx(len(field.plants), rel=0.04)


@pytest.mark.parametrize("zoom", [1, 2.6, 9])
def test_scale_follows_plant_size(detector, zoom):
    field = render_field(320, 320, 0.4, "maize", plant_spacing_cm=20, weeds_per_m2=0)
    analysis = detector.analyse_image(resize_image(field.bgr, zoom))
    assert analysis.reason is None
    assert len(analysis.detections) == pytest.approx(len(field.plants), abs=2)
    assert 12 < analysis.profile.scale * analysis.profile.stand.plant_px < 32


@pytest.mark.parametrize("sigma", [1, 2, 3, 4, 8, 24])
def test_defocused_field_is_counted_closely_or_declined(detector, field, sigma):
    analysis = detector.analyse_image(cv2.GaussianBlur(field.bgr, (0, 0), sigma))
    is_close = len(analysis.detections) == pytest.approx(len(field.plants), rel=0.08)
    assert analysis.reason is None if sigma == 1 else is_close or "focus" in analysis.reason


@pytest.mark.parametrize("sigma", [2, 4, 8])
def test_defocus_estimate_ignores_noise(field, sigma):
    noise = np.random.default_rng(0).normal(0, 2, (640, 640, 1))
    bgr = (cv2.GaussianBlur(field.bgr, (0, 0), sigma) + noise).clip(0, 255).astype(np.uint8)
    assert measure_defocus_px(bgr) == pytest.approx(sigma, rel=0.35)


@pytest.mark.parametrize("sigma", [8, 24])
@pytest.mark.parametrize("has_nodata", [False, True])
def test_defocused_soil_is_declined_and_sharp_soil_has_no_plants(detector, sigma, has_nodata):
    soil, mask = render_ground(600, 600, 0.4, np.random.default_rng(1)), None
    blurred = cv2.GaussianBlur(soil, (0, 0), sigma)
    if has_nodata:
        mask = np.ones(soil.shape[:2], np.uint8)
        mask[280:320, 280:320] = soil[280:320, 280:320] = blurred[280:320, 280:320] = 0
    sharp = detector.analyse_image(soil, 0.4, valid_mask=mask)
    assert (sharp.reason, len(sharp.detections)) == (None, 0)
    assert "focus" in detector.analyse_image(blurred, 0.4, valid_mask=mask).reason


def test_closed_canopy_is_not_balanced_into_bare_soil(detector):
    light = 1 + 0.25 * generate_noise(512, 512, 6, np.random.default_rng(0))
    canopy = np.multiply.outer(light, (50, 130, 70)).clip(0, 255).astype(np.uint8)
    assert "green" in detector.uncountable(canopy, 0.4)


def test_interval_holds_count_of_touching_soybeans(detector):
    field = render_field(900, 700, 0.4, row_spacing_cm=76, plant_spacing_cm=4, weeds_per_m2=0)
    touching = detector.analyse_image(field.bgr, 0.4)
    separate = detector.analyse_image(render_field(900, 700, 0.4).bgr, 0.4)
    assert touching.reason is None
    assert abs(len(field.plants) / len(touching.detections) - 1) < touching.count_error
    assert separate.count_error < touching.count_error
