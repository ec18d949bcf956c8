"""The settings of channel pruning."""

from __future__ import annotations

from dataclasses import dataclass

METHODS = ("pagcp", "bn")
MEASURES = ("parameters", "flops")
# A lower learning rate than training from scratch, and a seed that samples different crops.
FINE_TUNING = {"learning_rate": 2e-3, "seed": 1}


@dataclass(frozen=True)
class PruneSettings:
    method: str = "pagcp"
    ratio: float = 0.5  # the fraction of `measure` to remove
    measure: str = "parameters"
    multiple: int = 16  # TensorRT's FP16 and INT8 kernels pad channels up to this
    layer_tolerance: float = 0.02  # PAGCP: relative task loss increase for the first layer
    total_tolerance: float = 1.0  # PAGCP: relative task loss increase for a whole sweep
