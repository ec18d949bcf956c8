"""Preparation of a detector's TensorRT engine, which `edge` cannot build itself."""

from __future__ import annotations

import dataclasses
from pathlib import Path

from standcount.edge.backends import choose_backend
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.model import SHIPPED_MODEL


def prepare_engine(settings: DetectorSettings) -> DetectorSettings:
    if choose_backend(settings.backend) != "tensorrt":
        return settings
    from standcount.export.engine import ensure_engine

    ensure_engine(Path(settings.model or SHIPPED_MODEL))
    return dataclasses.replace(settings, backend="tensorrt")  # disables the CPU fallback
