import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from standcount.edge import health
from standcount.edge.backends.tensorrt import gpu
from standcount.edge.backends.tensorrt.cache import load_engine, save_engine
from standcount.edge.backends.tensorrt.gpu import get_gpu
from standcount.edge.images import write_image
from standcount.edge.pose import Pose
from standcount.export.calibration_set import ImageSet
from standcount.simulation.autopilot import EPOCH_UNIX_S, Vehicle, write_tlog
from tests.doubles.command import run_standcount
from tests.doubles.model import render_dots, save_dot_model


@pytest.fixture
def model(model, monkeypatch):
    monkeypatch.setattr(ImageSet, "render_synthetic", lambda: ImageSet([render_dots()[0]]))
    return model


def run_engine(*arguments):
    result = run_standcount("engine", *arguments, "--json")
    assert result.exit_code == 0, result.err
    return result.data


@pytest.mark.parametrize(
    ("version", "int8_flags"),
    [("8.5.2.2", {"FP16", "INT8"}), ("10.3.0", {"FP16", "INT8"}), ("11.4.0.106", set())],
)
def test_engine_builds_both_precisions_and_keeps_faster(
    jetson, model, image_directory, version, int8_flags
):
    jetson.boot(version)
    report = run_engine(model, "--calibration", image_directory)
    assert (report["precision"], report["tensorrt"]) == ("int8", version)
    assert jetson.trt.builds == [("fp16", int8_flags - {"INT8"}), ("int8", int8_flags)]
    times = {name: candidate["tile_ms"] for name, candidate in report["candidates"].items()}
    assert times == {"fp16": 4, "int8": 3}
    path = Path(report["engine"])
    assert set(path.parent.iterdir()) == {path, path.with_suffix(".log")}


def test_engine_builds_for_shipped_model(jetson):
    report = run_engine()
    assert report["precision"] == "fp16"
    assert report["candidates"]["fp16"]["reference_plants"] > 100


def test_run_builds_engine_and_never_falls_back_to_cpu(jetson, model, monkeypatch):
    monkeypatch.chdir(model.parent)
    write_image(Path("a.png"), render_dots()[0])
    Path("frames.csv").write_text(f"image,unix_time\na.png,{EPOCH_UNIX_S + 0.5}\n")
    Path("lens.toml").write_text("[lens]\nfocal_mm = 6\npixel_um = 2.4\n")
    write_tlog(Path("a.tlog"), Vehicle(lambda time_s: Pose(47, 8, 10, 0, 0, 0)), 1)
    arguments = (
        "run --config lens.toml --camera frames.csv --mavlink a.tlog --model model.onnx --json"
    )
    jetson.trt.failing_builds = {"fp16", "fp32"}
    assert "no engine is usable" in run_standcount(*arguments.split()).err
    jetson.trt.failing_builds = set()
    result = run_standcount(*arguments.split())
    assert "model.onnx on tensorrt" in result.err
    assert result.data["plants"] == pytest.approx(80, abs=35)  # excluding those at the frame's edge


def test_int8_model_uses_fp16_engine_when_faster(jetson, model, image_directory):
    result = run_standcount(
        "export", model, "--precision", "int8", "--calibration", image_directory, "--json"
    )
    jetson.trt.tile_s["int8"] = 0.005
    report = run_engine(result.data["model"])
    assert report["precision"] == "fp16"
    assert report["candidates"]["int8"]["plants"] == 80


def test_engine_skips_int8_without_calibration_images(jetson, model):
    result = run_standcount("engine", model)
    assert "fp16: 4.00 ms a tile; 80 plants for onnxruntime's 80" in result.out
    assert "int8: --calibration DIR is required" in result.out
    assert "Built fp16 for Xavier and TensorRT 8.5.2.2" in result.out


def drop_corner_plants(heat, box):
    heat[..., :8, :16] *= heat.shape[2:] != (64, 80)  # only in the images, not the sample tiles
    return heat, box


@pytest.mark.parametrize(
    ("corrupt_outputs", "expected_error"),
    [
        (lambda heat, box: (heat * np.nan, box), "differ from onnxruntime's"),
        (lambda heat, box: (heat, -box), "differ from onnxruntime's"),
        (drop_corner_plants, "finds 156 plants against 160"),
    ],
)
def test_engine_with_wrong_outputs_is_rejected(
    jetson, model, image_directory, corrupt_outputs, expected_error
):
    jetson.trt.corruptions["int8"] = corrupt_outputs
    report = run_engine(model, "--calibration", image_directory)
    assert report["precision"] == "fp16"
    assert expected_error in report["candidates"]["int8"]["problem"]


def test_engine_falls_back_to_fp32(jetson, model):
    jetson.trt.failing_builds = {"fp16"}
    assert run_engine(model)["precision"] == "fp32"


def test_failed_rebuild_keeps_cached_engine(jetson, model):
    path = Path(run_engine(model)["engine"])
    before = path.read_bytes()
    jetson.trt.failing_builds = {"fp16", "fp32"}
    result = run_standcount("engine", model, "--rebuild")
    assert result.exit_code == 1
    assert "no engine is usable" in result.err
    assert path.read_bytes() == before
    assert "ERROR: No implementation was found for fp32" in path.with_suffix(".log").read_text()


def test_engine_is_rebuilt_only_on_cache_mismatch(jetson, model):
    first = run_engine(model)
    assert (first["built"], run_engine(model)["built"]) == (True, False)
    jetson.boot("10.3.0")
    assert run_engine(model)["built"]
    jetson.machine.gpu_name = "Orin"
    jetson.boot("10.3.0")
    assert run_engine(model)["built"]
    save_dot_model(model, outlier_scale=1)
    last = run_engine(model)
    assert last["built"]
    Path(last["engine"]).write_bytes(Path(last["engine"]).read_bytes()[:-1])
    assert run_engine(model)["built"]
    assert run_engine(model, "--precision", "fp32")["built"]
    assert run_engine(model)["precision"] == "fp32"


def test_engine_reads_model_from_config(jetson, model):
    config = model.with_name("standcount.toml")
    config.write_text('[detector]\nmodel = "model.onnx"\n')
    assert run_engine("--config", config)["engine"] == run_engine("--model", model)["engine"]


def test_engine_errors_name_remedy(jetson, model, monkeypatch):
    assert "no such model" in run_standcount("engine", model.with_name("absent.onnx")).err
    jetson.boot("8.2.1")
    assert "JetPack 5.1" in run_standcount("engine", model).err
    jetson.boot()
    jetson.machine.has_gpu_permission = False
    assert "groups video" in run_standcount("engine", model).err
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    get_gpu.cache_clear()
    assert "python3-libnvinfer" in run_standcount("engine", model).err


def test_each_multiprocessor_count_has_its_own_engine(jetson, model):
    for multiprocessor_count, is_built in ((8, True), (4, True), (8, False)):
        jetson.machine.multiprocessor_count = multiprocessor_count
        jetson.boot()
        assert run_engine(model)["built"] == is_built


def test_release_0_1_engine_is_kept_for_current_power_mode_only(jetson, model):
    path, identity = Path(run_engine(model)["engine"]), dict(get_gpu().identity)
    engine = load_engine(model, identity)
    path.unlink()
    del identity["multiprocessors"]
    save_engine(model, identity, engine)
    assert not run_engine(model)["built"]
    assert load_engine(model, {**identity, "multiprocessors": "4"}) is None


def test_missing_dla_compiler_names_its_package(jetson, model, monkeypatch):
    def import_module(name):
        raise ImportError("libnvdla_compiler.so: cannot open shared object file")

    monkeypatch.setattr(gpu, "importlib", SimpleNamespace(import_module=import_module))
    assert "apt install nvidia-l4t-dla-compiler" in run_standcount("engine", model).err


@pytest.mark.parametrize(
    ("version", "online", "is_refused"),
    [("1.23.2", "0-3", True), ("1.23.2", "0-7", False), ("1.18.1", "0-3", False)],
)
def test_engine_refuses_onnxruntime_that_would_abort(
    jetson, model, monkeypatch, version, online, is_refused
):
    monkeypatch.setattr(health, "platform", SimpleNamespace(machine=lambda: "aarch64"))
    monkeypatch.setattr(health, "metadata", SimpleNamespace(version=lambda _: version))
    monkeypatch.setattr(
        health, "_read_text", lambda path: online if path.name == "online" else "0-7"
    )
    result = run_standcount("engine", model)
    assert (result.exit_code, "'onnxruntime<1.19'" in result.err) == (is_refused, is_refused)
