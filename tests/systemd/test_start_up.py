"""What a process on a Jetson depends on before it opens the camera."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from standcount.edge import process_settings
from tests.doubles.command import run_standcount

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("file_name", ["requirements.txt", "pyproject.toml"])
def test_jetson_gets_onnxruntime_that_tolerates_offline_cores(file_name):
    lines = re.findall(r'^\s*"?(onnxruntime[<>=][^"#\n]*)', (ROOT / file_name).read_text(), re.M)
    versions = {"1.18.1", "1.19.2", "1.23.2"}
    for requirement in map(Requirement, lines):
        marker = requirement.marker
        if not marker or marker.evaluate({"platform_release": "5.15.148-tegra"}):
            versions = set(requirement.specifier.filter(versions))
    assert versions == {"1.18.1"}


def test_jetson_preloads_static_tls_libraries(monkeypatch):
    loaded = []
    monkeypatch.setattr(process_settings, "ctypes", SimpleNamespace(CDLL=loaded.append))
    monkeypatch.setattr(process_settings, "JETSON_RELEASE_FILE", Path(__file__), raising=False)
    process_settings.configure_process("doctor")
    assert loaded == ["libGLdispatch.so.0", "libgomp.so.1"]


def test_run_without_lens_does_not_open_live_camera(tmp_path):
    result = run_standcount("run", "--camera", "/dev/video987", "--out", tmp_path)
    assert "neither lens.file nor lens.focal_mm is set" in result.err
