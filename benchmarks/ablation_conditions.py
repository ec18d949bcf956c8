"""Accuracy of a trained model by suppression method, blur and flight height, and its CPU time."""

from __future__ import annotations

import dataclasses
import tempfile
import time
from pathlib import Path
from typing import Callable, Iterator

import numpy as np

from standcount.edge.detection.detector import Detector
from standcount.edge.detection.resampling import resize_image
from standcount.edge.detection.settings import SUPPRESSIONS, DetectorSettings
from standcount.edge.images import read_image, write_image
from standcount.training.augment import apply_motion_blur
from standcount.training.evaluation import predict_dataset, score_predictions
from standcount.training.labels import Dataset, Sample

# The soybean paper's mean precision, on images that its authors graded by eye.
PAPER_BLUR = {0.3: "0.897", 0.4: "0.890", 0.5: "0.885", 0.6: "0.884", 1.0: ""}
PAPER_HEIGHT = {3: "0.984", 5: "1.000", 7: "0.990", 10: ""}
DATA_HEIGHT_M = 5  # the data set represents the paper's middle height
IMAGE_PX = 1280


def score_conditions(model: Path, dataset: Dataset) -> Iterator[dict]:
    settings = DetectorSettings(str(model), "onnxruntime", threads=1)
    for suppression in SUPPRESSIONS:
        with Detector(dataclasses.replace(settings, suppression=suppression)) as detector:
            yield {
                "label": f"Suppression: {suppression}",
                **score_predictions(predict_dataset(detector, dataset)),
            }
    with Detector(settings) as detector, tempfile.TemporaryDirectory() as directory:
        info, rng = detector.info, np.random.default_rng(0)
        for fraction, paper in PAPER_BLUR.items():
            length = fraction * info.plant_px / info.image_scale
            blurred = _transform_dataset(
                dataset,
                directory,
                lambda bgr, px=length: apply_motion_blur(bgr, px, rng.uniform(0, np.pi)),
            )
            label = f"Blur, {fraction:.0%} of a plant"
            yield {
                "label": label,
                "paper": paper,
                **score_predictions(predict_dataset(detector, blurred)),
            }
        for height, paper in PAPER_HEIGHT.items():
            scale = DATA_HEIGHT_M / height
            rescaled = _transform_dataset(
                dataset, directory, lambda bgr, scale=scale: resize_image(bgr, scale)
            )
            yield {
                "label": f"Height {height} m",
                "paper": paper,
                **score_predictions(predict_dataset(detector, rescaled)),
            }
            if scale != 1:
                predictions = predict_dataset(
                    detector, rescaled, gsd_cm=info.gsd_cm * info.image_scale / scale
                )
                yield {"label": f"Height {height} m, resampled", **score_predictions(predictions)}


def measure_cpu_ms(model: Path, backend: str, dataset: Dataset, repeats: int = 3) -> float:
    """Return the minimum single-thread CPU time of `repeats` detections on one image."""
    bgr = read_image(dataset.val[0].path)[:IMAGE_PX, :IMAGE_PX]
    padding = [(0, IMAGE_PX - side) for side in bgr.shape[:2]]
    bgr, times = np.pad(bgr, [*padding, (0, 0)], "symmetric"), []
    with Detector(DetectorSettings(str(model), backend, threads=1)) as detector:
        for _ in range(1 + repeats):  # the first run also compiles
            start_time = time.process_time()
            detector.detect(bgr)
            times.append(time.process_time() - start_time)
    return 1e3 * min(times)


def _transform_dataset(
    dataset: Dataset, directory: str, transform: Callable[[np.ndarray], np.ndarray]
) -> Dataset:
    samples = []
    for index, sample in enumerate(dataset.val):
        path, original = Path(directory) / f"{index}.bmp", read_image(sample.path)
        transformed = transform(original)
        write_image(path, transformed)
        scale = transformed.shape[1] / original.shape[1], transformed.shape[0] / original.shape[0]
        samples.append(Sample(path, sample.boxes.scale_by(*scale)))
    return dataclasses.replace(dataset, val=samples)
