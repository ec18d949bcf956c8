"""`doctor --replay`: repeats a bundle's checks and counts on its recorded inputs."""

from __future__ import annotations

import dataclasses
import tempfile
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from standcount.diagnostics.frames import count_plants, develop_frames
from standcount.edge.cameras.device import RawFrame
from standcount.edge.cameras.pixels import FORMATS
from standcount.edge.config import Config
from standcount.edge.doctor.bundle import CONTENT_ERRORS, Bundle, build_bundle_error, read_bundle
from standcount.edge.doctor.check_result import CheckResult
from standcount.edge.doctor.image import check_image
from standcount.edge.doctor.vehicle import check_vehicle
from standcount.edge.model import read_model_info

# Only these keys are applied, so that a bundle cannot name a file, device or address.
_REPLAYED_KEYS = {
    "camera": ("gamma", "white_balance", "balance_ratios", "features"),
    "detector": ("crop", "threshold", "suppression"),
    "link": ("system_id", "rangefinder"),
    "mapping": ("gimbal",),
}
_MIN_FRAME_PX = 8
_MAX_COUNT_CHANGE, _ALLOWED_PLANT_DIFFERENCE = 0.03, 2


def replay_bundle(path: Path) -> dict[str, Any]:
    """Return the checks; `ok` is False if one fails that did not fail on the aircraft."""
    bundle = read_bundle(path)
    try:
        recorded = {each["name"]: each["status"] for each in bundle.manifest["doctor"]["checks"]}
        with tempfile.TemporaryDirectory() as directory:
            results = list(_repeat_checks(bundle, Path(directory)))
    except CONTENT_ERRORS as error:
        raise build_bundle_error(path, error) from error
    checks = [{**dataclasses.asdict(each), "recorded": recorded.get(each.name)} for each in results]
    is_regression = any(each["status"] == "fail" != each["recorded"] for each in checks)
    return {"ok": not is_regression, "checks": checks}


def _repeat_checks(bundle: Bundle, directory: Path) -> Iterator[CheckResult]:
    model_path, tlog_path = directory / "model.onnx", directory / "flight.tlog"
    for path in (model_path, tlog_path):
        if path.name in bundle.members:
            path.write_bytes(bundle.members[path.name])
    config = Config().with_values("link", mavlink=str(tlog_path))
    config = config.with_values("detector", model=str(model_path), backend="onnxruntime")
    for section, keys in _REPLAYED_KEYS.items():
        stored = dict(bundle.manifest["config"][section])
        config = config.with_values(section, **{key: stored.get(key) for key in keys})

    images = develop_frames(list(_read_frames(bundle)), config.camera)
    if not images:
        yield CheckResult("camera", "skip", "the bundle has no frames")
    else:
        has_model = bundle.manifest["model_is_valid"]
        yield from check_image(images[-1], read_model_info(model_path) if has_model else None)
        if has_model:
            counts = count_plants(images, config.detector)
            yield _compare_counts(counts, bundle.manifest.get("plants"))
    if tlog_path.exists():
        yield from check_vehicle(config, 0)[0]
    else:
        yield CheckResult("link", "skip", "the bundle has no telemetry")


def _read_frames(bundle: Bundle) -> Iterator[RawFrame]:
    for index, entry in enumerate(bundle.manifest["frames"]):
        pixel_format, (width, height) = FORMATS[entry["pixel_format"]], entry["size_wh"]
        if min(width, height) < _MIN_FRAME_PX:
            raise ValueError(f"frame {index} is only {width} x {height} px")
        raw = np.frombuffer(bundle.members[f"frames/{index}.raw"], np.uint8)
        raw = raw.reshape(height, width, pixel_format.channels)
        yield RawFrame(raw, pixel_format, entry["time"], is_developed=entry["is_developed"])


def _compare_counts(counts: list[int], recorded_counts: list[int] | None) -> CheckResult:
    if recorded_counts is None:
        return CheckResult("count", "ok", f"{counts} plants; none were counted on the aircraft")
    is_different = any(
        abs(count - recorded) > max(_MAX_COUNT_CHANGE * recorded, _ALLOWED_PLANT_DIFFERENCE)
        for count, recorded in zip(counts, recorded_counts)
    )
    return CheckResult.from_conditions(
        "count",
        f"{counts} plants on onnxruntime, and {recorded_counts} on the aircraft",
        "Compare the two releases, and see `engine` in the bundle's bundle.json.",
        warn=False,
        fail=is_different,
        plants=counts,
        recorded_plants=recorded_counts,
    )
