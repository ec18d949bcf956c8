"""The settings of a training run."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from numbers import Integral, Real

from standcount.edge.errors import StandcountError, check_type

LOSSES = ("quality", "focal")
_INTEGER_FIELDS = ("steps", "seed", "batch", "crop_px", "threads")
_POSITIVE_FIELDS = ("minutes", "batch", "crop_px", "width")
_REAL_FIELDS = ("minutes", "width", "gsd_cm", "learning_rate", "mosaic", "mixup", "bayer")


@dataclass(frozen=True)
class TrainSettings:
    minutes: float = 10.0
    steps: int | None = None  # overrides `minutes`, and makes a run reproducible from `seed`
    preset: str = "lean"
    width: float = 1.0
    start_from: str | os.PathLike[str] | None = None  # a checkpoint, or "default"
    gsd_cm: float | None = None
    seed: int = 0
    batch: int = 16
    crop_px: int = 192
    learning_rate: float = 6e-3
    loss: str = "quality"
    mosaic: float = 0.0  # `mosaic`, `mixup` and `bayer` are fractions of the crops
    mixup: float = 0.0
    bayer: float = 0.15  # simulates demosaicing, which gives thin straw green fringes
    paper_augmentations: bool = False
    threads: int | None = None
    resume: bool = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is None and getattr(TrainSettings, name) is None:
                continue
            if name in _INTEGER_FIELDS + _REAL_FIELDS:
                check_type(name, value, Integral if name in _INTEGER_FIELDS else Real)
                if not 0 <= value < math.inf or (value == 0 and name in _POSITIVE_FIELDS):
                    cause = f"must be finite and {'>' if name in _POSITIVE_FIELDS else '>='} 0"
                    raise StandcountError(name, f"{cause}, got {value}", "See docs/training.md.")
            elif name == "start_from":
                check_type(name, value, str, os.PathLike)
            else:
                check_type(name, value, type(getattr(TrainSettings, name)))
        if self.gsd_cm is not None:
            from standcount.edge.detection.detector import find_gsd_error  # imports OpenCV

            if gsd_error := find_gsd_error(self.gsd_cm):
                raise StandcountError("gsd_cm", gsd_error, "Give centimetres per pixel.")
        if self.loss not in LOSSES:
            raise StandcountError("loss", f"got {self.loss!r}", f"Use {' or '.join(LOSSES)}.")
