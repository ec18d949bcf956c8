"""Images for INT8 calibration, and held-out images for validation."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import NamedTuple, Sequence

import numpy as np

from standcount.calibration.int8 import read_patches
from standcount.edge.detection.detections import Detections
from standcount.edge.detection.detector import Detector
from standcount.edge.errors import StandcountError
from standcount.edge.images import find_files
from standcount.edge.model import ModelInfo
from standcount.simulation.field import render_field
from standcount.training.labels import Dataset, read_dataset

log = logging.getLogger(__name__)

_SYNTHETIC_WH, _SYNTHETIC_GSD_CM = (768, 768), 0.4
_PATCH_COUNT = 40  # per split
_LABEL_SUFFIXES = frozenset({".txt", ".xml", ".json", ".yaml", ".yml"})


class ImageSet(NamedTuple):
    bgr: Sequence[np.ndarray]
    gsd_cm: float | None = None

    @classmethod
    def render_synthetic(cls) -> ImageSet:
        """Render a soybean and a maize field, the default when no images are given."""
        fields = (
            render_field(*_SYNTHETIC_WH, _SYNTHETIC_GSD_CM, crop, plant_spacing_cm=spacing)
            for crop, spacing in (("soybean", 8), ("maize", 20))
        )
        return cls([field.bgr for field in fields], _SYNTHETIC_GSD_CM)

    def detect_plants(self, detector: Detector) -> list[Detections]:
        return [detector.detect(image, self.gsd_cm) for image in self.bgr]

    def extract_tiles(self, detector: Detector) -> list[np.ndarray]:
        return [tile for image in self.bgr for tile in detector.extract_tiles(image, self.gsd_cm)]


class CalibrationSet(NamedTuple):
    directory: Path
    fit: ImageSet
    held_out: ImageSet
    dataset: Dataset | None  # None if the images have no labels

    @property
    def label_count(self) -> int:
        samples = (self.dataset.train or self.dataset.val) if self.dataset else []
        return sum(len(sample.boxes) for sample in samples)


def read_calibration_set(
    directory: Path, info: ModelInfo, gsd_cm: float | None = None
) -> CalibrationSet:
    """Read patches from `directory`. A data set's validation split is only held out."""
    scale = info.compute_scale_factor(gsd_cm)
    dataset = _read_labels(directory)
    if dataset and dataset.train and dataset.val:
        fit, held_out = (
            read_patches([sample.path for sample in split], _PATCH_COUNT, scale)
            for split in (dataset.train, dataset.val)
        )
    else:
        labelled_paths = [sample.path for sample in dataset.train + dataset.val] if dataset else []
        patches = read_patches(labelled_paths or find_files([directory]), 2 * _PATCH_COUNT, scale)
        fit, held_out = patches[::2], patches[1::2]
    if not fit:
        remedy = "Give a directory of JPEG, PNG or TIFF images of your crop, from your camera."
        raise StandcountError(directory, "no readable image was found", remedy)
    held_out_images = ImageSet(held_out or fit, gsd_cm)
    return CalibrationSet(directory, ImageSet(fit, gsd_cm), held_out_images, dataset)


def _read_labels(directory: Path) -> Dataset | None:
    files = find_files([directory], _LABEL_SUFFIXES)  # a file path is returned whatever its suffix
    if not any(file.suffix.lower() in _LABEL_SUFFIXES for file in files):
        return None
    try:
        dataset = read_dataset(directory)
    except (StandcountError, ModuleNotFoundError) as error:  # data.yaml needs the train extra
        log.info("Using the images without labels. %s", error)
        return None
    return dataset if any(len(sample.boxes) for sample in dataset.train + dataset.val) else None
