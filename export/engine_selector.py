"""Engine selection: build each candidate precision, validate it and keep the fastest."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import onnx

from standcount.edge.backends.tensorrt.cache import Engine
from standcount.edge.backends.tensorrt.gpu import Gpu
from standcount.edge.errors import StandcountError
from standcount.edge.model import read_model_info
from standcount.export.builder import build_plan
from standcount.export.calibration_set import ImageSet, read_calibration_set
from standcount.export.engine_validation import EngineValidator
from standcount.export.graph import fold_constants
from standcount.export.int8 import quantise_model
from standcount.export.qdq import remove_qdq
from standcount.export.tensorrt_compatibility import check_compatibility

log = logging.getLogger(__name__)


class EngineSelector:
    def __init__(
        self, gpu: Gpu, model_path: Path, image_path: Path | None, gsd_cm: float | None
    ) -> None:
        self._gpu, self._model_path = gpu, model_path
        self._info = read_model_info(model_path)
        self._model = onnx.load_from_string(model_path.read_bytes())
        self._images = read_calibration_set(image_path, self._info, gsd_cm) if image_path else None
        held_out = self._images.held_out if self._images else ImageSet.render_synthetic()
        self._validator = EngineValidator(model_path, held_out)
        self._results: dict[str, dict[str, Any]] = {}
        self._engines: list[Engine] = []

    def select_engine(self, precision: str) -> Engine:
        """Return the engine at `precision`; "auto" is the faster valid FP16 or INT8, else fp32."""
        for candidate in ("fp16", "int8") if precision == "auto" else (precision,):
            self._build_candidate(candidate)
        if precision == "auto" and not self._engines:
            self._build_candidate("fp32")
        if not self._engines:
            cause = "; ".join(f"{key}: {value['problem']}" for key, value in self._results.items())
            remedy = "Try another --precision, or export the model again."
            raise StandcountError(self._model_path, f"no engine is usable ({cause})", remedy)
        fastest = min(self._engines, key=lambda item: self._results[item.precision]["tile_ms"])
        return fastest._replace(report=self._results)

    def _build_candidate(self, precision: str) -> None:
        try:
            model = self._prepare_graph(precision)
            check_compatibility(model, self._model_path)
            log.info("Building the %s engine. On a Jetson this takes minutes.", precision)
            future = self._gpu.submit(build_plan, self._gpu, model, precision, self._info.precision)
            engine = Engine(future.result(), precision, {})
            self._results[precision] = self._validator.validate_engine(engine)
            self._engines.append(engine)
        except StandcountError as error:  # some TensorRT bugs affect only one precision
            log.info("No %s engine: %s.", precision, error.cause)
            self._results[precision] = {"problem": error.cause}

    def _prepare_graph(self, precision: str) -> onnx.ModelProto:
        model_precision = self._info.precision
        if model_precision == precision != "fp32":
            return self._model
        if model_precision == "fp16":
            raise StandcountError(self._model_path, "the model is already FP16", "")
        model = (
            remove_qdq(self._model) if model_precision == "int8" else fold_constants(self._model)
        )
        if precision != "int8":
            return model
        if self._images is None:
            raise StandcountError(self._model_path, "--calibration DIR is required", "")
        return quantise_model(model, self._images).model
