import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import standcount
from standcount.edge import RELEASE
from tests.compatibility.api_examples import check_examples

PAGE = (Path(__file__).parents[2] / "docs/api.md").read_text("utf-8")
RELEASED_FILES = Path(__file__).parents[1] / "compatibility/0.1.0"


def test_documented_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check_examples(PAGE)


@pytest.mark.parametrize("name", standcount.__all__)
def test_public_name_imports_and_is_documented(name):
    assert getattr(standcount, name).__name__ == name
    assert re.search(rf"\b{name}\b", PAGE)


def test_version_is_release():
    assert standcount.__version__ == RELEASE


def test_readers_accept_any_path_like():
    with os.scandir(RELEASED_FILES) as iterator:
        entries = {entry.name: entry for entry in iterator}
    assert standcount.read_image(entries["field.jpg"]).shape == (256, 256, 3)
    assert len(standcount.open_flight(entries["flight"]).records) == 11


@pytest.mark.parametrize("name", ["read_image", "open_flight"])
@pytest.mark.parametrize("value", [None, 3, ["a"], b"a"])
def test_readers_reject_wrong_type(name, value):
    with pytest.raises(standcount.StandcountError, match="path: expected str or PathLike, got"):
        getattr(standcount, name)(value)


def test_import_keeps_process_settings():
    script = """
import cv2, sys, standcount
from PIL import Image
def read_settings():
    return Image.MAX_IMAGE_PIXELS, cv2.getNumThreads(), sys.getswitchinterval()
expected = read_settings()
from standcount import Detector, count, fly, open_flight, read_image
assert read_settings() == expected
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
