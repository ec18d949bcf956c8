"""INT8 quantisation of as many layers as possible without changing the count."""

from __future__ import annotations

import logging
from typing import Collection, NamedTuple

import numpy as np
import onnx

from standcount.calibration.int8 import measure_ranges
from standcount.edge.detection.detector import Detector
from standcount.edge.errors import StandcountError
from standcount.export.agreement import Agreement, compare_detections, open_reference_detector
from standcount.export.calibration_set import CalibrationSet
from standcount.export.qdq import find_quantisable_layers, insert_qdq

log = logging.getLogger(__name__)

# Half of the target on held-out images: a count within 1%, and centre F1 within 0.005.
_MAX_COUNT_CHANGE = 0.005
_MIN_AGREEMENT_F1 = 0.988
_MIN_PLANTS = 50
_RANKING_TILES, _RANKING_PX = 4, 320  # the input for ranking layers by their error


class QuantisedModel(NamedTuple):
    model: onnx.ModelProto
    int8_layer_count: int
    float_layer_count: int


def quantise_model(model: onnx.ModelProto, calibration: CalibrationSet) -> QuantisedModel:
    """Quantise `model`, leaving the most sensitive layers float until it agrees with fp32."""
    with open_reference_detector(model.SerializeToString()) as detector:
        reference = calibration.fit.detect_plants(detector)
        tiles = calibration.fit.extract_tiles(detector)
    plant_count = sum(map(len, reference))
    if max(plant_count, calibration.label_count) < _MIN_PLANTS:
        # Scales fitted to bare ground would clip every plant.
        cause = f"the model finds {plant_count} plants, and INT8 calibration needs {_MIN_PLANTS}"
        remedy = "Add images of the emerged crop, or give their resolution with --gsd."
        raise StandcountError(calibration.directory, cause, remedy)
    inputs = find_quantisable_layers(model)
    ranges = measure_ranges(model, list(inputs.values()), tiles)

    def open_quantised(layers: Collection[str]) -> Detector:
        return open_reference_detector(insert_qdq(model, ranges, layers).SerializeToString())

    def measure_agreement(layers: Collection[str]) -> Agreement:
        with open_quantised(layers) as detector:
            result = compare_detections(reference, calibration.fit.detect_plants(detector))
        log.info("With %d INT8 layers: %s", len(layers), result)
        return result

    def infer_heat(layers: Collection[str]) -> np.ndarray:
        with open_quantised(layers) as detector:
            sample = tiles[:: -(-len(tiles) // _RANKING_TILES)]
            outputs = detector.backend.infer([tile[:_RANKING_PX, :_RANKING_PX] for tile in sample])
            return np.concatenate([heatmap.ravel() for heatmap, _ in outputs])

    layers, is_ranked = list(inputs), False
    while layers and not measure_agreement(layers).is_within(_MAX_COUNT_CHANGE, _MIN_AGREEMENT_F1):
        if not is_ranked:
            baseline = infer_heat([])
            layers.sort(key=lambda name: float(np.square(infer_heat([name]) - baseline).sum()))
            is_ranked = True
        # The step grows, so that deep networks also need few iterations.
        del layers[-max(1, len(inputs) // 16, (len(inputs) - len(layers)) // 2) :]
    if not layers:
        cause = "every tested set of INT8 layers changes the count"
        raise StandcountError(calibration.directory, cause, "Use --precision fp16.")
    float_count = sum(node.op_type == "Conv" for node in model.graph.node) - len(layers)
    return QuantisedModel(insert_qdq(model, ranges, layers), len(layers), float_count)
