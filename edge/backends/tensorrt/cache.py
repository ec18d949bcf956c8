"""The cache of validated engines. An engine is specific to a model, TensorRT version and GPU."""

from __future__ import annotations

import hashlib
import json
import logging
import os
from pathlib import Path
from typing import Any, NamedTuple

from standcount.edge.files import write_atomically

log = logging.getLogger(__name__)

SYSTEM_CACHE = Path("/var/cache/standcount")  # the service's cache, writable by its group
_FORMAT_VERSION = 1  # increment when the optimisation profile or the validation changes


class Engine(NamedTuple):
    plan: bytes
    precision: str
    report: dict[str, Any]  # precision selection and validation results


def get_cache_directory() -> Path:
    if "STANDCOUNT_CACHE" in os.environ:
        return Path(os.environ["STANDCOUNT_CACHE"])
    if os.access(SYSTEM_CACHE, os.W_OK):
        return SYSTEM_CACHE
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "standcount"


def get_engine_path(model_path: Path, identity: dict[str, str]) -> Path:
    return _get_cache_path(_build_cache_key(model_path, identity))


def get_build_log_path(model_path: Path, identity: dict[str, str]) -> Path:
    return get_engine_path(model_path, identity).with_suffix(".log")


def save_engine(model_path: Path, identity: dict[str, str], engine: Engine) -> None:
    """Write `engine` as a line with the SHA-256 of the rest, a line of JSON, and the plan."""
    key = _build_cache_key(model_path, identity)
    header = {"key": key, "precision": engine.precision, "report": engine.report}
    body = json.dumps(header).encode() + b"\n" + engine.plan
    write_atomically(_get_cache_path(key), _compute_sha256(body).encode() + b"\n" + body)
    if (release_0_1_key := _convert_to_release_0_1_key(key)) != key:
        _get_cache_path(release_0_1_key).unlink(missing_ok=True)


def load_engine(model_path: Path, identity: dict[str, str]) -> Engine | None:
    """Return the cached engine, or None if absent or corrupt, which could crash TensorRT."""
    key = _build_cache_key(model_path, identity)
    if not _get_cache_path(key).is_file():
        key = _convert_to_release_0_1_key(key)
    path = _get_cache_path(key)
    if not path.is_file():
        return None
    digest, _, body = path.read_bytes().partition(b"\n")
    if digest == _compute_sha256(body).encode():
        line, _, plan = body.partition(b"\n")
        header = json.loads(line)
        if header["key"] == key:
            return Engine(plan, header["precision"], header["report"])
    log.warning("%s is damaged, and will not be used.", path)
    return None


def _build_cache_key(model_path: Path, identity: dict[str, str]) -> dict[str, Any]:
    model_sha256 = _compute_sha256(model_path.read_bytes())
    return {"format": _FORMAT_VERSION, "model_sha256": model_sha256, **identity}


def _convert_to_release_0_1_key(key: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in key.items() if name != "multiprocessors"}


def _get_cache_path(key: dict[str, Any]) -> Path:
    digest = _compute_sha256(json.dumps(key, sort_keys=True).encode())
    return (
        get_cache_directory()
        / f"{key['model_sha256'][:12]}-trt{key['tensorrt']}-{digest[:8]}.engine"
    )


def _compute_sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
