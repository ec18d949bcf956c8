from functools import partial

import numpy as np
import pytest
import torch

from standcount.edge.detection.colour_balance import SOIL_BGR
from standcount.edge.detection.detections import Detections
from standcount.simulation.field import render_field
from standcount.simulation.ground import render_ground
from standcount.simulation.plants import sample_sprite
from standcount.training.augment import LabelledImage
from standcount.training.batches import Batch
from standcount.training.camera_response import vary_camera_response
from standcount.training.shipped.material import CLASSES, Material
from standcount.training.shipped.scene_pool import ScenePool, _apply_symmetry
from standcount.training.shipped.scenes import SIDE_PX, render_scene
from standcount.training.targets import build_targets


@pytest.fixture(scope="module")
def material():
    rng = np.random.default_rng(0)
    ground, field = render_ground(400, 400, 0.4, rng), render_field(400, 400)
    names = "growingsoy", "potato-weed", "rose-maize-weed"
    photos = dict.fromkeys(names, (LabelledImage(field.bgr, field.plants),))
    sprites = [sample_sprite("soybean", 1, rng)]
    cutouts = dict.fromkeys(("soybean", "maize", "weed", "cotton", "potato"), sprites)
    return Material(photos, {"soil": [ground]}, [ground], cutouts, [])


def test_scenes_are_reproducible_and_cover_every_class(material):
    scenes = [render_scene(material, seed) for seed in range(30)]
    boxes = Detections.concatenate([scene.boxes for scene in scenes])
    assert {scene.bgr.shape for scene in scenes} == {(SIDE_PX, SIDE_PX, 3)}
    assert set(boxes.class_id) >= set(range(len(CLASSES)))
    assert np.isfinite(boxes.xywh).all()
    assert np.array_equal(render_scene(material, 7).bgr, scenes[7].bgr)
    pool = ScenePool(partial(render_scene, material), 2, 0, torch.device("cpu"))
    assert pool.sample_batch().density.shape == (2, SIDE_PX // 4, SIDE_PX // 4)


def test_symmetry_of_targets_equals_targets_of_transformed_labels():
    def build_batch(x, y, width, height):
        xywh = np.array([[x, y, width, height]], np.float32)
        targets = build_targets(Detections(xywh, np.ones(1), np.zeros(1, np.int32)), 64)
        image = np.zeros((64, 64, 3), np.uint8)
        image[int(y), int(x)] = 255
        return Batch(*(torch.from_numpy(each)[None] for each in (image, *targets)))

    actual = _apply_symmetry(build_batch(21.3, 38.6, 12, 20), True, False, True)
    for each, expected in zip(actual, build_batch(38.6, 64 - 21.3, 20, 12)):
        assert torch.allclose(each.float(), expected.float(), atol=1e-4)
    assert actual.density.sum() == pytest.approx(1, abs=0.02)


def test_camera_response_balances_soil():
    soil = torch.tensor([[50.0, 80, 140]]).expand(200, 3)
    images = soil.to(torch.uint8)[:, None, None].expand(200, 2, 2, 3).contiguous()
    balanced = vary_camera_response(images, soil, 1.0, np.random.default_rng(0))
    assert np.median(balanced.numpy(), (0, 1, 2)) == pytest.approx(SOIL_BGR, rel=0.05)
