import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
ALLOWED_IMPORTS = {
    "edge": set(),
    "simulation": {"edge"},
    "ingest": {"edge"},
    "review": {"edge", "ingest"},
    "planning": {"edge", "review"},
    "calibration": {"edge", "review"},
    "training": {"edge", "simulation"},
    "export": {"edge", "calibration", "simulation", "training"},
}
TOP_LEVEL_PACKAGES = ("edge", "export", "calibration")


def list_imports(directory):
    """Return the dotted names that the modules under `directory` import, split into parts."""
    names = set()
    for path in directory.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                names.update(f"{node.module}.{alias.name}" for alias in node.names)
    return [name.split(".") for name in names]


@pytest.mark.parametrize("package", ALLOWED_IMPORTS)
def test_package_imports_only_allowed_packages(package):
    parent = ROOT if package in TOP_LEVEL_PACKAGES else ROOT / "standcount"
    imports = list_imports(parent / package)
    internal = {parts[1] for parts in imports if parts[0] == "standcount"}
    external = {parts[0] for parts in imports}
    assert imports
    assert internal <= {package, *ALLOWED_IMPORTS[package]}
    assert not external & {"ultralytics", "yolov5", "torchvision", "sahi", "supervision"}
    assert not external & {"tests", "benchmarks", *TOP_LEVEL_PACKAGES}
    assert package != "edge" or "torch" not in external


@pytest.mark.parametrize("package", TOP_LEVEL_PACKAGES)
def test_import_by_directory_name_raises_import_error(package):
    process = subprocess.run(
        [sys.executable, "-c", f"import {package}"], cwd=ROOT, capture_output=True, text=True
    )
    assert f"ImportError: import standcount.{package}" in process.stderr


def list_loaded_modules(code):
    environment = {key: value for key, value in os.environ.items() if "TELEMETRY" not in key}
    script = f"import os, sys\n{code}\nprint(*sys.modules)"
    return set(
        subprocess.check_output([sys.executable, "-c", script], env=environment, text=True).split()
    )


def test_cli_starts_without_heavy_imports():
    loaded = list_loaded_modules("from standcount.cli import build_parser; build_parser(None)")
    assert not loaded & {"numpy", "cv2", "torch"}


def test_runtimes_load_without_telemetry():
    loaded = list_loaded_modules(
        "from standcount import Detector, DetectorSettings\n"
        "Detector(DetectorSettings(backend='openvino'))\n"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    )
    assert "openvino" in loaded and "openvino_telemetry" not in loaded
