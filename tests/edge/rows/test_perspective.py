import numpy as np
import pytest

from standcount.edge.lens import Lens
from standcount.edge.rows.perspective import Perspective
from standcount.edge.rows.settings import GuidanceSettings
from tests.support.row_scenes import RowScene


@pytest.mark.parametrize("seed", range(8))
def test_project_to_ground_inverts_scene_projection(seed):
    rng = np.random.default_rng(seed)
    camera = {
        "height_m": rng.uniform(0.5, 3),
        "pitch_deg": rng.uniform(30, 90),
        "fov_deg": rng.uniform(40, 100),
    }
    scene = RowScene(size_wh=tuple(rng.integers(300, 2000, 2).tolist()), **camera)
    perspective = Perspective(scene.size_wh, GuidanceSettings(**camera))
    ground = rng.uniform((-1, 0.5), (1, 3), (20, 2))
    coordinates = perspective.from_pixels(scene.project_to_pixels(*ground.T, 0.0))
    assert perspective.project_to_ground(*coordinates, taper=0) * scene.height_m == pytest.approx(
        ground
    )


@pytest.mark.parametrize("barrel", [-0.2, 0, 0.1])
def test_from_pixels_inverts_to_pixels_with_distortion(barrel):
    lens = Lens((640, 480), [[600, 0, 330], [0, 600, 235], [0, 0, 1]], [barrel, 0, 0, 0, 0])
    perspective = Perspective((1280, 960), GuidanceSettings(), lens)
    x, t = np.random.default_rng(0).uniform((-0.5, 0), (0.5, 1), (50, 2)).T
    assert np.array(perspective.from_pixels(perspective.to_pixels(x, t))) == pytest.approx(
        np.array([x, t]), abs=1e-3
    )
