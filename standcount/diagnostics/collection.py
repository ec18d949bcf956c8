"""`doctor --bundle`: runs the checks and writes their inputs and results to one archive."""

from __future__ import annotations

import logging
import re
from pathlib import Path
from typing import Any, Callable

from standcount.bench import benchmark_detector, describe_computer, load_images
from standcount.diagnostics.frames import count_plants, develop_frames
from standcount.edge import RELEASE
from standcount.edge.backends import choose_backend
from standcount.edge.backends.tensorrt.cache import get_build_log_path
from standcount.edge.backends.tensorrt.gpu import get_gpu
from standcount.edge.cameras.aravis import read_aravis_version
from standcount.edge.config import Config
from standcount.edge.doctor import run_checks
from standcount.edge.doctor.bundle import Bundle, write_bundle
from standcount.edge.doctor.payload import DEFAULT_SIZE_WH, Payload
from standcount.edge.doctor.vehicle import RecordingTelemetry
from standcount.edge.model import SHIPPED_MODEL
from standcount.edge.output_directory import stage_output_file

log = logging.getLogger(__name__)

_BENCH_FRAMES = 20
_SECRET_KEY_PATTERN = re.compile(r"key|token|secret|passw", re.IGNORECASE)


def collect_bundle(
    path: Path, config: Config, height_m: float | None, speed_m_s: float, wait_s: float
) -> dict[str, Any]:
    """Write the bundle to `path` and return the report of the checks."""
    with stage_output_file(path, "doctor") as staged_path:
        collector = _Collector(config)
        collector.collect_engine()
        payload, telemetry = Payload(config, height_m), RecordingTelemetry(config)
        report = run_checks(config, height_m, speed_m_s, wait_s, payload, telemetry)
        collector.collect_payload(payload)
        if telemetry.records:
            collector.members["flight.tlog"] = telemetry.encode_tlog()
        manifest = _redact_secrets({**collector.manifest, "doctor": report}, config)
        write_bundle(staged_path, Bundle(manifest, collector.members))
    return report


class _Collector:
    """A step that fails is recorded under `errors`, since a faulty aircraft needs a bundle most."""

    def __init__(self, config: Config) -> None:
        self._config, self._model_path = config, Path(config.detector.model or SHIPPED_MODEL)
        self._errors: dict[str, str] = {}
        self.members: dict[str, bytes] = {}
        self.manifest: dict[str, Any] = {
            "release": RELEASE,
            "config": config.to_dict(),
            "errors": self._errors,
        }
        self._run_step(self.manifest, "computer", describe_computer)
        self._run_step(self.members, "model.onnx", self._model_path.read_bytes)
        if (config.camera.source or "").lower().startswith("aravis:"):
            self._run_step(self.manifest, "aravis", read_aravis_version)

    def collect_engine(self) -> None:
        """Build the engine if it is missing, and store its agreement check and build log."""
        if choose_backend(self._config.detector.backend) != "tensorrt":
            return
        from standcount.export.engine import ensure_engine

        def read_build_log() -> bytes:
            return get_build_log_path(self._model_path, get_gpu().identity).read_bytes()

        self._run_step(self.manifest, "engine", lambda: ensure_engine(self._model_path))
        self._run_step(self.members, "engine.log", read_build_log)

    def collect_payload(self, payload: Payload) -> None:
        self.manifest["lens"] = payload.lens.to_dict() if payload.lens else None
        self.manifest["model_is_valid"] = payload.model is not None
        self.manifest["frames"] = frames = []
        for index, raw_frame in enumerate(payload.raw_frames):
            self.members[f"frames/{index}.raw"] = raw_frame.raw.tobytes()
            frames.append(
                {
                    "size_wh": raw_frame.raw.shape[1::-1],
                    "pixel_format": raw_frame.pixel_format.name,
                    "time": raw_frame.time,
                    "is_developed": raw_frame.is_developed,
                }
            )
        if payload.detector_fps is None:  # the engine check failed
            return
        settings = self._config.detector
        images = develop_frames(payload.raw_frames, self._config.camera)

        def run_bench() -> dict[str, Any]:
            bench_images = images or load_images([], DEFAULT_SIZE_WH)
            return benchmark_detector(settings, bench_images, _BENCH_FRAMES, None)

        self._run_step(self.manifest, "plants", lambda: count_plants(images, settings))
        self._run_step(self.manifest, "bench", run_bench)

    def _run_step(self, results: dict[str, Any], name: str, step: Callable[[], Any]) -> None:
        try:
            results[name] = step()
        except Exception as error:  # drivers have their own exception types
            log.warning("The bundle has no %s: %s", name, error)
            self._errors[name] = f"{type(error).__name__}: {error}"


def _redact_secrets(value: Any, config: Config) -> Any:
    """Remove secret keys, and a pipeline or URL in `camera.source`, which can hold a password."""
    if isinstance(value, dict):
        public_keys = (key for key in value if not _SECRET_KEY_PATTERN.search(key))
        return {key: _redact_secrets(value[key], config) for key in public_keys}
    if isinstance(value, (list, tuple)):
        return [_redact_secrets(item, config) for item in value]
    source = config.camera.source or ""
    if isinstance(value, str) and ("!" in source or "://" in source):
        return value.replace(source, "(redacted)")
    return value
