import numpy as np
import pytest

from standcount.edge.detection.detector import Detector
from standcount.edge.detection.resampling import resize_image
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.errors import StandcountError
from standcount.edge.model import SHIPPED_MODEL
from standcount.simulation.field import render_field
from standcount.simulation.ground import render_ground


@pytest.fixture(scope="module")
def field():
    return render_field(900, 700, seed=5, weeds_per_m2=0)


@pytest.fixture
def detector():
    with Detector(DetectorSettings(backend="onnxruntime")) as opened:
        yield opened


def compute_nearest_distances(detections, truth):
    return np.linalg.norm(detections.xy[:, None] - truth.xy, axis=2).min(1)


@pytest.mark.parametrize(("crop", "spacing_cm"), [("soybean", 8), ("maize", 18)])
def test_shipped_model_counts_and_classifies_simulated_field(detector, crop, spacing_cm):
    field = render_field(900, 700, crop=crop, plant_spacing_cm=spacing_cm, weeds_per_m2=0)
    detections = detector.detect(field.bgr)
    assert detections.by_class(detector.classes)[crop] == pytest.approx(len(field.plants), rel=0.06)
    assert np.median(compute_nearest_distances(detections, field.plants)) < 5


def test_bare_ground_has_few_false_positives(detector):
    soil_images = [render_ground(500, 500, 0.4, np.random.default_rng(seed)) for seed in range(10)]
    assert sum(len(detector.detect(image)) for image in soil_images) / 40 < 0.2  # per square metre


@pytest.mark.parametrize("tile_px", [256, 352, 512])
def test_tiling_neither_duplicates_nor_drops_plants(detector, field, tile_px):
    full_frame = detector.detect(field.bgr)
    detector.backend.tile_px = tile_px
    tiled = detector.detect(field.bgr)
    assert abs(len(tiled) - len(full_frame)) <= 2
    assert np.percentile(compute_nearest_distances(tiled, full_frame), 98) < 1


def test_detect_does_not_limit_detection_count(detector, field):
    detections = detector.detect(np.tile(field.bgr, (4, 4, 1)))
    assert len(detections) == pytest.approx(16 * len(field.plants), rel=0.06)


def test_detect_resamples_fine_image_and_returns_input_coordinates(detector, field):
    detections = detector.detect(resize_image(field.bgr, 2.5), gsd_cm=0.16).scale_by(0.4, 0.4)
    assert len(detections) == pytest.approx(len(field.plants), rel=0.06)
    assert np.median(compute_nearest_distances(detections, field.plants)) < 2


def test_detect_returns_only_plants_in_region(detector, field):
    full_frame, in_region = (
        detector.detect(field.bgr),
        detector.detect(field.bgr, None, [(0, 0, 448, 700)]),
    )
    assert abs(len(in_region) - (full_frame.xy[:, 0] < 448).sum()) <= 2
    assert len(detector.detect(field.bgr, None, [])) == 0


@pytest.mark.parametrize("shape", [(1, 1), (7, 900), (33, 31)])
def test_detections_lie_inside_image_of_any_size(detector, field, shape):
    detections = detector.detect(field.bgr[: shape[0], : shape[1]])
    assert ((detections.xy >= 0) & (detections.xy <= shape[::-1])).all()


@pytest.mark.parametrize("shape", [(700, 900), (300, 420)])
def test_openvino_matches_onnxruntime_regardless_of_earlier_images(detector, field, shape):
    bgr = field.bgr[: shape[0], : shape[1]]
    with Detector() as default_detector:
        first = default_detector.detect(bgr)
        default_detector.detect(np.tile(field.bgr, (2, 2, 1))[:760, :920])
        np.testing.assert_array_equal(default_detector.detect(bgr).xywh, first.xywh)
    assert abs(len(first) - len(detector.detect(bgr))) <= 2


@pytest.mark.parametrize("pixels", [np.zeros((9, 9), np.uint8), np.zeros((9, 9, 3))])
def test_detect_rejects_other_pixel_layouts(detector, pixels):
    with pytest.raises(StandcountError, match="Pass uint8"):
        detector.detect(pixels)


@pytest.mark.parametrize("byte_count", [0, 5, 50_000])
def test_truncated_model_error_names_file(tmp_path, byte_count):
    path = tmp_path / "truncated.onnx"
    path.write_bytes(SHIPPED_MODEL.read_bytes()[:byte_count])
    with pytest.raises(StandcountError, match=r"truncated\.onnx: the file is damaged"):
        Detector(DetectorSettings(str(path)))


@pytest.mark.parametrize("gsd_cm", [float("nan"), float("inf"), -1, 0, "0.4", [0.4]])
def test_invalid_gsd_raises_error(detector, field, gsd_cm):
    for method in (detector.detect, detector.uncountable):
        with pytest.raises(StandcountError, match="gsd_cm: expected"):
            method(field.bgr, gsd_cm)


@pytest.mark.parametrize("gsd_cm", [0.004, 400])
def test_gsd_in_wrong_unit_is_uncountable_and_rejected(detector, field, gsd_cm):
    assert "cm/px" in detector.uncountable(field.bgr, gsd_cm)
    with pytest.raises(StandcountError, match=f"cm/px, got {gsd_cm}"):
        detector.detect(field.bgr, gsd_cm)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[(name, [1]) for name in ("model", "backend", "crop", "suppression")],
        *[("threshold", value) for value in ("0.5", 1.5, float("nan"))],
        *[("threads", value) for value in (1.5, -1)],
    ],
)
def test_settings_reject_invalid_value(name, value):
    with pytest.raises(StandcountError, match=f"^{name}: "):
        DetectorSettings(**{name: value})


def test_detector_rejects_path_as_settings():
    with pytest.raises(StandcountError, match="expected DetectorSettings"):
        Detector(SHIPPED_MODEL)


def test_settings_accept_path_like_model_and_numpy_numbers():
    settings = DetectorSettings(SHIPPED_MODEL, threshold=np.float32(0.5), threads=np.int64(1))
    assert settings == DetectorSettings(str(SHIPPED_MODEL), threshold=0.5, threads=1)


def test_identity_depends_on_crop_but_not_on_threads(detector):
    assert Detector(DetectorSettings(threads=1), detector.backend).identity == detector.identity
    assert Detector(DetectorSettings(crop="maize"), detector.backend).identity != detector.identity


def test_shipped_model_is_small_and_has_four_classes(detector):
    assert SHIPPED_MODEL.stat().st_size <= 2_000_000
    assert detector.classes == ("soybean", "maize", "weed", "crop")
