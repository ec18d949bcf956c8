"""The `[detector]` section of the config, which the detecting commands also take as flags."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real

from standcount.edge.errors import StandcountError, check_type, convert_path

BACKENDS = ("auto", "tensorrt", "openvino", "onnxruntime")
SUPPRESSIONS = ("nms", "diou", "soft")


@dataclass(frozen=True)
class DetectorSettings:
    model: str | None = None  # an ONNX file, as str or PathLike; the shipped model by default
    backend: str = "auto"
    crop: str | None = None  # the sown crop: a model class, or several joined by "+" or ","
    threshold: float | None = None  # replaces the model's own counting thresholds
    suppression: str = "soft"
    threads: int | None = None  # for the CPU back ends; every core by default

    def __post_init__(self) -> None:
        if self.model is not None and not isinstance(self.model, str):
            object.__setattr__(self, "model", str(convert_path("model", self.model)))
        check_type("backend", self.backend, str)
        for name, expected in (("crop", str), ("threshold", Real), ("threads", Integral)):
            check_type(name, getattr(self, name), expected, type(None))
        if self.suppression not in SUPPRESSIONS:
            remedy = f"Use {', '.join(SUPPRESSIONS)}."
            raise StandcountError("suppression", f"{self.suppression!r} is unknown", remedy)
        if self.threshold is not None and not 0 < self.threshold < 1:
            cause = f"expected a score in (0, 1), got {self.threshold}"
            raise StandcountError("threshold", cause, "Omit it to use the model's thresholds.")
        if self.threads is not None and self.threads < 0:
            cause = f"expected a positive number, got {self.threads}"
            raise StandcountError("threads", cause, "Omit it to use every core.")
