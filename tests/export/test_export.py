import numpy as np
import onnx
import pytest

from standcount.edge.detection.detections import Detections
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.images import write_image
from standcount.edge.model import read_model_info
from standcount.export.agreement import compare_detections
from standcount.export.calibration_set import read_calibration_set
from standcount.export.tensorrt_compatibility import find_compatibility_errors
from tests.doubles.command import run_standcount
from tests.doubles.model import INFO, render_dots, save_dot_images, save_dot_model


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_export_preserves_detections_at_each_precision(model, image_directory, precision, backend):
    if backend == "openvino":
        from standcount.edge.backends import choose_backend

        if choose_backend("auto") != "openvino":
            pytest.skip("OpenVINO is an extra")
    result = run_standcount(
        "export", model, "--precision", precision, "--calibration", image_directory, "--json"
    )
    output_path = model.with_name(f"model-{precision}.onnx")
    assert result.data["model"] == str(output_path)
    assert result.data["plants"] == result.data["reference_plants"] == 160
    onnx.checker.check_model(str(output_path), full_check=True)
    assert find_compatibility_errors(onnx.load(str(output_path))) == []
    info = read_model_info(output_path)
    assert (info.precision, info.classes, info.gsd_cm) == (precision, INFO.classes, 0.4)
    assert info.provenance["export"]["source_sha256"] == read_model_info(model).sha256
    bgr, centres = render_dots(640, 416, seed=9)
    with Detector(DetectorSettings(str(output_path), backend, threads=1)) as detector:
        assert len(detector.detect(bgr)) == len(centres)


def test_fp16_export_has_half_weights_and_same_interface(model, tmp_path):
    result = run_standcount(
        "export", model, "--precision", "FP16", "--out", tmp_path / "new" / "é.onnx"
    )
    assert "a synthetic field" in result.out
    before, after = (onnx.load(str(path)).graph for path in (model, tmp_path / "new" / "é.onnx"))
    assert {tensor.data_type for tensor in after.initializer} == {onnx.TensorProto.FLOAT16}
    assert (after.input, after.output) == (before.input, before.output)


def test_export_reports_accuracy_change_with_labels(model, tmp_path):
    data = save_dot_images(tmp_path / "data", labelled=True)
    result = run_standcount("export", model, "--precision", "int8", "--calibration", data)
    assert "3 convolutions are INT8, and 1 float" in result.out
    assert "Centre F1: 1.0000 to 1.0000 (+0.0000)" in result.out


def test_calibration_excludes_validation_images(tmp_path):
    calibration = read_calibration_set(save_dot_images(tmp_path, labelled=True), INFO)
    fit = {image.tobytes() for image in calibration.fit.bgr}
    assert fit == {render_dots(seed=seed)[0].tobytes() for seed in (0, 2)}


def test_int8_export_keeps_sensitive_layer_float(tmp_path, image_directory):
    model = save_dot_model(tmp_path / "model.onnx", outlier_scale=2000)
    result = run_standcount(
        "export", model, "--precision", "int8", "--calibration", image_directory, "--json"
    )
    assert (result.data["int8_layers"], result.data["agreement_f1"]) == (2, 1.0)
    nodes = onnx.load(result.data["model"]).graph.node
    assert not any(n.op_type == "QuantizeLinear" and n.input[0] == "positive" for n in nodes)


def test_export_skips_and_names_corrupt_image(model, image_directory):
    (image_directory / "truncated.JPG").write_bytes(b"\xff\xd8\xff")
    (image_directory / "._0.png").write_bytes(b"\0")
    result = run_standcount(
        "export", model, "--precision", "int8", "--calibration", image_directory
    )
    assert result.exit_code == 0
    assert "truncated.JPG" in result.err
    assert "._0.png" not in result.err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["model.onnx", "--precision", "int8"], "--calibration DIR"),
        (["model.onnx", "--precision", "int8", "--calibration", "bare"], "finds 0 plants"),
        (["model.onnx", "--precision", "int8", "--calibration", "empty"], "no readable image"),
        (["model.onnx", "--precision", "int8", "--calibration", "absent"], "no such file"),
        (["model.onnx", "--out", "model.onnx"], "--out is the input model"),
        (["model.onnx", "--out", "model.engine"], "must end in .onnx"),
        (["absent.onnx"], "no such model"),
        (["empty"], "no such"),
        (["truncated.onnx"], "damaged"),
    ],
)
def test_export_rejects_bad_input_and_writes_nothing(model, monkeypatch, arguments, cause):
    monkeypatch.chdir(model.parent)
    content = model.read_bytes()
    model.with_name("truncated.onnx").write_bytes(content[: len(content) // 2])
    model.with_name("empty").mkdir()
    write_image(model.with_name("bare") / "soil.png", np.full((64, 64, 3), 90, np.uint8))
    before = sorted(model.parent.rglob("*"))
    result = run_standcount("export", *arguments)
    assert result.exit_code == 1
    assert cause in result.err
    assert (sorted(model.parent.rglob("*")), model.read_bytes()) == (before, content)


@pytest.mark.parametrize("existing", ["trained model", "other file"])
def test_export_does_not_replace_foreign_file(model, existing):
    path = model.with_name("model-fp16.onnx")
    content = model.read_bytes() if existing == "trained model" else b"notes"
    path.write_bytes(content)
    result = run_standcount("export", model, "--precision", "fp16")
    assert result.exit_code == 1
    assert "does not overwrite" in result.err
    assert path.read_bytes() == content


def test_export_replaces_its_earlier_export(model):
    path = model.with_name("exported.onnx")
    for precision in ("fp32", "fp16"):
        assert (
            run_standcount("export", model, "--precision", precision, "--out", path).exit_code == 0
        )
        assert read_model_info(path).precision == precision
    assert sorted(model.parent.iterdir()) == [path, model]


def test_export_rejects_reduced_precision_source(model):
    output_path = run_standcount("export", model, "--precision", "fp16", "--json").data["model"]
    assert "already fp16" in run_standcount("export", output_path, "--precision", "fp16").err


def test_export_defaults_to_shipped_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    report = run_standcount("export", "--precision", "fp16", "--json").data
    assert (tmp_path / "default-fp16.onnx").stat().st_size == report["bytes"]
    assert report["reference_plants"] > 100
    assert report["agreement_f1"] > 0.98


def test_agreement_requires_same_position_and_class():
    def make_detections(xs, classes):
        boxes = np.float32([[x, 0, 10, 10] for x in xs])
        return Detections(boxes, np.ones(len(xs), np.float32), np.int32(classes))

    result = compare_detections(
        [make_detections([0, 50, 100], [0, 0, 0])], [make_detections([2, 3, 50, 120], [0, 0, 1, 0])]
    )
    assert result == (3, 4, 5)
    assert (result.count_change, result.f1) == pytest.approx((1 / 3, 2 / 7))
