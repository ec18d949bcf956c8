"""Export of a checkpoint or fp32 model at a given precision, with a report of the change."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any

import onnx

from standcount.edge.errors import StandcountError
from standcount.edge.model import SHIPPED_MODEL, ModelInfo, read_model_info
from standcount.edge.output_directory import stage_output_file
from standcount.export.agreement import compare_detections, open_reference_detector
from standcount.export.calibration_set import CalibrationSet, ImageSet, read_calibration_set
from standcount.export.graph import convert_to_fp16, fold_constants, serialise_model
from standcount.export.int8 import quantise_model
from standcount.export.tensorrt_compatibility import check_compatibility
from standcount.training.evaluation import predict_dataset, score_predictions

PRECISIONS = ("fp32", "fp16", "int8")
_METRIC_LABELS = {"centre_f1": "Centre F1", "ap50": "AP50", "count_error": "Count error"}


def export_model(
    source: Path | None = None,
    precision: str = "fp32",
    output_path: Path | None = None,
    calibration: Path | None = None,
    gsd_cm: float | None = None,
) -> dict[str, Any]:
    """Export `source`: a checkpoint, training directory, fp32 model or None for the default."""
    if precision not in PRECISIONS:
        remedy = f"Use one of {', '.join(PRECISIONS)}."
        raise StandcountError("precision", f"{precision!r} is not supported", remedy)
    if precision == "int8" and calibration is None:
        remedy = "Pass --calibration DIR: a data set, or a directory of images from your camera."
        raise StandcountError("--precision int8", "calibration images are required", remedy)
    source = _resolve_source(source)
    output_path = _resolve_output_path(source, precision, output_path)
    original, info = _load_model(source)
    images = read_calibration_set(calibration, info, gsd_cm) if calibration else None
    details: dict[str, Any] = {}
    with stage_output_file(output_path, "export", _is_exported_model) as staged_path:
        model = fold_constants(original)
        if precision == "fp16":
            model = convert_to_fp16(model)
        elif precision == "int8" and images:
            model, details["int8_layers"], details["float_layers"] = quantise_model(model, images)
        check_compatibility(model, source)
        before, after = serialise_model(original, info), serialise_model(model, info)
        details.update(_compare_models(before, after, images))
        provenance = {**info.provenance, "export": {"source_sha256": info.sha256, **details}}
        info = dataclasses.replace(info, precision=precision, provenance=provenance)
        byte_count = staged_path.write_bytes(serialise_model(model, info))
    return {"model": str(output_path), "precision": precision, "bytes": byte_count, **details}


def format_export_report(report: dict[str, Any]) -> str:
    lines = [f"Wrote {report['model']} ({report['precision']}, {report['bytes'] / 1e3:.0f} kB)."]
    if "int8_layers" in report:
        template = "{int8_layers} convolutions are INT8, and {float_layers} float."
        lines.append(template.format(**report))
    lines.append(
        "Against fp32, on {checked_on}: {plants} plants for {reference_plants}"
        " ({count_change:+.2%}); {agreement_f1:.1%} are the same plants.".format(**report)
    )
    for key, label in _METRIC_LABELS.items():
        before, after = (report.get(stage, {}).get(key) for stage in ("before", "after"))
        if before is not None and after is not None:
            lines.append(f"{label}: {before:.4f} to {after:.4f} ({after - before:+.4f})")
    return "\n".join(lines)


def _compare_models(
    before: bytes, after: bytes, calibration: CalibrationSet | None
) -> dict[str, Any]:
    images = calibration.held_out if calibration else ImageSet.render_synthetic()
    report: dict[str, Any] = {"checked_on": "your images" if calibration else "a synthetic field"}
    plants = []
    for stage, content in (("before", before), ("after", after)):
        with open_reference_detector(content) as detector:
            plants.append(images.detect_plants(detector))
            if calibration and calibration.dataset:
                dataset = calibration.dataset
                any_class = not set(dataset.classes) <= set(detector.classes)
                metrics = score_predictions(
                    predict_dataset(detector, dataset, any_class, images.gsd_cm)
                )
                report[stage] = {key: metrics[key] for key in (*_METRIC_LABELS, "predicted")}
    return {**report, **compare_detections(*plants).to_dict()}


def _resolve_source(source: Path | None) -> Path:
    if source is None or (str(source) == "default" and not source.exists()):
        return SHIPPED_MODEL
    if source.is_dir():  # the model's thresholds may be newer than the checkpoint's
        model = source / "model.onnx"
        return model if model.is_file() else source / "checkpoint.pt"
    return source


def _resolve_output_path(source: Path, precision: str, output_path: Path | None) -> Path:
    name = f"{source.stem if _is_onnx(source) else 'model'}-{precision}.onnx"
    output_path = output_path or (Path() if source == SHIPPED_MODEL else source.parent)
    if output_path.is_dir() or not output_path.suffix:
        output_path /= name
    if output_path.resolve() == source.resolve():
        raise StandcountError(output_path, "--out is the input model", "Choose another --out.")
    if not _is_onnx(output_path):
        raise StandcountError(output_path, "--out must end in .onnx", "Choose another --out.")
    return output_path


def _load_model(source: Path) -> tuple[onnx.ModelProto, ModelInfo]:
    if _is_onnx(source) or not source.is_file():
        info = read_model_info(source)
        if info.precision != "fp32":
            remedy = "Export from the fp32 model or the checkpoint."
            raise StandcountError(source, f"the model is already {info.precision}", remedy)
        return onnx.load_from_string(source.read_bytes()), info
    from standcount.training.checkpoint import load_checkpoint, serialise_onnx

    checkpoint = load_checkpoint(source)
    return onnx.load_from_string(serialise_onnx(checkpoint)), checkpoint.info


def _is_exported_model(path: Path) -> bool:
    try:
        return "export" in read_model_info(path).provenance
    except StandcountError:
        return False


def _is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"
