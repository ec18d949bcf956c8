import pytest

from tests.doubles.jetson import jetson  # noqa: F401
from tests.doubles.model import save_dot_images, save_dot_model


@pytest.fixture
def model(tmp_path):
    return save_dot_model(tmp_path / "model.onnx")


@pytest.fixture
def image_directory(tmp_path):
    return save_dot_images(tmp_path / "images")
