import dataclasses

import cv2
import numpy as np
import pytest

from standcount.edge.detection.detections import Detections
from standcount.edge.errors import StandcountError
from standcount.edge.lens import Lens
from standcount.edge.model import ModelInfo
from standcount.edge.rows.guidance import Guide
from standcount.edge.rows.settings import GuidanceSettings
from standcount.simulation.field import CLASSES
from tests.support.row_scenes import ROWLESS, RowScene, render_rowless_image

SCENE = RowScene(size_wh=(640, 360), offset_cm=12, heading_deg=-3)
CALIBRATED = GuidanceSettings(height_m=1.4, pitch_deg=45, fov_deg=70, row_spacing_cm=65)


class StubDetector:
    classes = CLASSES
    info = ModelInfo(CLASSES, (0.5,) * 3, plant_px=24, gsd_cm=0.4)

    def __init__(self, plants):
        self.plants = plants

    def detect(self, bgr, gsd_cm, region_xyxy):
        self.gsd_cm = gsd_cm
        return self.plants


def find_guidance(bgr, settings=CALIBRATED, detector=None, lens=None):
    return Guide(detector, settings, lens).find(bgr)


def make_scene(**changes):
    return dataclasses.replace(SCENE, **changes)


def assert_matches_scene(guidance, scene=SCENE):
    assert guidance.offset_cm == pytest.approx(scene.offset_cm, abs=2)
    assert guidance.heading_deg == pytest.approx(scene.heading_deg, abs=1)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"weeds_per_m2": 4, "offset_cm": -20, "heading_deg": 7},
        {"weeds_per_m2": 20},
        {"emergence": 0.6},
        {"plant_cm": 36},
        {"heading_deg": 18},
    ],
)
def test_offset_and_heading_match_ground_truth(changes):
    scene = make_scene(**changes)
    assert_matches_scene(find_guidance(scene.render()[0]), scene)


@pytest.mark.parametrize("pitch_deg", [25, 45, 70, 90])
def test_perspective_is_estimated_from_image(pitch_deg):
    scene = make_scene(pitch_deg=pitch_deg, height_m=2)
    guidance = find_guidance(scene.render()[0], GuidanceSettings())
    x_top, y_top, x_bottom, y_bottom = scene.get_midline()
    assert guidance.line[2:] == pytest.approx((x_bottom, y_bottom), abs=4)
    angle_deg = np.degrees(np.arctan2(x_top - x_bottom, y_bottom - y_top))
    assert guidance.heading_deg == pytest.approx(angle_deg, abs=1)
    assert guidance.offset_cm is None
    starts = [row[2] for row in guidance.rows]
    assert starts == sorted(starts)
    assert len(starts) >= 3


@pytest.mark.parametrize("values", [{"row_spacing_cm": 65}, {"height_m": 1.4}])
def test_spacing_or_height_gives_scale(values):
    assert_matches_scene(find_guidance(SCENE.render()[0], GuidanceSettings(fov_deg=70, **values)))


def test_lens_distortion_is_removed():
    focal = SCENE.focal_px
    lens = Lens((640, 360), [[focal, 0, 335], [0, focal, 172], [0, 0, 1]], [-0.25, 0.05, 0, 0, 0])
    rays = lens.unproject_pixels(np.dstack(np.meshgrid(np.arange(640), np.arange(360))) + 0.5)
    source = (rays * focal + (319.5, 179.5)).reshape(360, 640, 2).astype(np.float32)
    distorted = cv2.remap(SCENE.render()[0], source, None, cv2.INTER_LINEAR)
    assert_matches_scene(
        find_guidance(distorted, dataclasses.replace(CALIBRATED, fov_deg=None), lens=lens)
    )


def test_tool_position_maximises_clearance():
    guidance = find_guidance(SCENE.render()[0], dataclasses.replace(CALIBRATED, tool_offset_cm=5))
    assert guidance.tool_shift_cm == pytest.approx(12 - 5, abs=2)
    assert guidance.clearance_cm == pytest.approx(65 / 2, abs=1.5)
    assert guidance.tool_xy == pytest.approx(guidance.line[2:], abs=1)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"heading_deg": 0, "offset_cm": 25}, False),
        ({"heading_deg": 9}, True),
        ({"heading_deg": -6, "bend_per_m": 0.13, "plant_spacing_cm": 6}, True),
    ],
)
@pytest.mark.parametrize("settings", [CALIBRATED, GuidanceSettings()])
def test_heading_or_bend_sets_curve_warning(changes, expected, settings):
    assert find_guidance(make_scene(**changes).render()[0], settings).curve_warning is expected


@pytest.mark.parametrize("kind", ROWLESS)
def test_rowless_ground_gives_no_line(kind):
    for seed in (0, 1, 2, 155):
        guidance = find_guidance(render_rowless_image(kind, seed), GuidanceSettings())
        assert (guidance.line, guidance.rows, guidance.heading_deg, guidance.confidence) == (
            None,
            (),
            None,
            0,
        )


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (900, 3), (50, 50)])
def test_noise_of_any_size_gives_no_line(shape):
    noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    assert find_guidance(noise, GuidanceSettings()).line is None


@pytest.mark.parametrize("seed", range(4))
def test_unsown_row_is_not_selected_as_corridor(seed):
    scene = make_scene(empty_rows=(0,), offset_cm=-30, height_m=2, seed=seed)
    guidance = find_guidance(scene.render()[0], GuidanceSettings())
    assert guidance.line is None or guidance.line[2] == pytest.approx(
        scene.get_midline()[2], abs=10
    )


def test_unsown_row_is_detected_from_one_side():
    scene = make_scene(empty_rows=(0,), offset_cm=-10, height_m=1.1, plant_spacing_cm=8)
    guidance = find_guidance(scene.render()[0], GuidanceSettings())
    assert guidance.line is None or guidance.line[2] < scene.get_midline()[2]


def test_track_between_grass_verges_gives_no_line():
    bgr = render_rowless_image("lawn")
    track = np.array([[290, 0], [350, 0], [400, 360], [240, 360]])
    cv2.fillConvexPoly(bgr, track, (110, 115, 125))
    assert find_guidance(bgr, GuidanceSettings()).line is None


@pytest.mark.parametrize("gain_bgr", [(0.3, 0.3, 0.3), (0.92, 1.04, 0.92), (1.2, 1, 0.85)])
def test_colour_gain_does_not_change_result(gain_bgr):
    assert_matches_scene(find_guidance(cv2.transform(SCENE.render()[0], np.diag(gain_bgr))))
    furrows = cv2.transform(render_rowless_image("furrows"), np.diag(gain_bgr))
    assert find_guidance(furrows, GuidanceSettings()).line is None


def test_mirrored_image_gives_mirrored_line():
    bgr = make_scene(weeds_per_m2=3).render()[0]
    guidance, mirrored = find_guidance(bgr), find_guidance(cv2.flip(bgr, 1))
    assert mirrored.offset_cm == pytest.approx(-guidance.offset_cm, abs=0.3)
    assert mirrored.heading_deg == pytest.approx(-guidance.heading_deg, abs=0.2)


def test_lattice_finds_rows_among_more_numerous_weeds(monkeypatch):
    images = [make_scene(weeds_per_m2=45, seed=seed).render()[0] for seed in range(5)]
    guidance = [each for each in map(find_guidance, images) if each.line]
    for each in guidance:
        assert_matches_scene(each)
    monkeypatch.setattr("standcount.edge.rows.guidance.find_lattice", lambda *_: None)
    assert len(guidance) > sum(find_guidance(bgr).line is not None for bgr in images)


@pytest.mark.parametrize(("size_wh", "gsd_cm"), [((640, 360), 0.4), ((2560, 1440), 0.1)])
def test_near_plants_are_downscaled_to_trained_size(size_wh, gsd_cm):
    detector = StubDetector(Detections.empty())
    find_guidance(cv2.resize(SCENE.render()[0], size_wh), detector=detector)
    assert detector.gsd_cm == gsd_cm


def test_greyscale_image_raises_error():
    with pytest.raises(StandcountError, match="uint8"):
        find_guidance(np.zeros((360, 640), np.uint8))


def test_crop_centres_find_rows_in_dense_weeds():
    bgr, plants = make_scene(weeds_per_m2=120).render()
    assert find_guidance(bgr).line is None
    guidance = find_guidance(bgr, detector=StubDetector(plants))
    assert guidance.points == "plants"
    assert_matches_scene(guidance)


@pytest.mark.parametrize("fault", ["empty", "scattered", "shifted", "swapped"])
def test_faulty_detector_does_not_move_line(fault):
    bgr, plants = make_scene(weeds_per_m2=2).render()
    random_xywh = np.random.default_rng(0).random(plants.xywh.shape) * (640, 360, 9, 9)
    detections = {
        "empty": Detections.empty(),
        "scattered": dataclasses.replace(plants, xywh=random_xywh),
        "shifted": plants.translate_by(45, 0),
        "swapped": dataclasses.replace(plants, class_id=3 - plants.class_id),
    }[fault]
    assert_matches_scene(find_guidance(bgr, detector=StubDetector(detections)))


def test_detections_on_bare_soil_give_no_line():
    assert (
        find_guidance(
            render_rowless_image("furrows"), detector=StubDetector(SCENE.render()[1])
        ).line
        is None
    )


def test_robust_fit_has_lower_error_than_least_squares():
    images = [make_scene(weeds_per_m2=10, seed=seed).render()[0] for seed in range(5)]
    robust, ordinary = (
        sum(
            abs(find_guidance(bgr, dataclasses.replace(CALIBRATED, fit=fit)).offset_cm - 12)
            for bgr in images
        )
        for fit in ("robust", "least-squares")
    )
    assert robust < ordinary < 30


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"fov_deg": None}, "need the lens"),
        ({"height_m": 14}, "row spacings"),
        ({"row_spacing_cm": 0.65}, "out of range"),
        ({"pitch_deg": float("nan")}, "out of range"),
    ],
)
def test_invalid_camera_settings_raise_error(changes, message):
    with pytest.raises(StandcountError, match=message):
        find_guidance(np.zeros((360, 640, 3), np.uint8), dataclasses.replace(CALIBRATED, **changes))


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("detector", lambda: Guide("model.onnx")),
        ("settings", lambda: Guide(None, {})),
        ("lens", lambda: Guide(lens="lens.yaml")),
        ("height_m", lambda: GuidanceSettings(height_m="1.4")),
        ("bgr", lambda: Guide().find("ahead.jpg")),
        ("time_s", lambda: Guide().find(np.zeros((64, 64, 3), np.uint8), "0.5")),
    ],
)
def test_wrong_argument_type_raises_error_naming_argument(name, call):
    with pytest.raises(StandcountError, match=f"^{name}: "):
        call()
