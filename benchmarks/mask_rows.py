"""The fraction of labelled crop centres, and of each image, that the row masks cover.

Rows are detected with the labels, as for a labelled set, and without them, as for new images.
Every image is masked. With labels, the area includes the boxes of the masked plants.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import cv2
import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.images import read_image
from standcount.edge.model import is_weed
from standcount.training.labels import read_dataset
from standcount.training.row_masking import find_row_mask
from standcount.training.row_masks import is_masked, select_visible_labels


def select_crop(boxes, classes):
    return boxes[~np.array([is_weed(name) for name in classes])[boxes.class_id]]


def measure_masks(data_path, detector):
    dataset, rows = read_dataset(data_path), {}
    samples = dataset.train + dataset.val
    for sample in samples:
        bgr, crop = read_image(sample.path), select_crop(sample.boxes, dataset.classes)
        sources = {
            "labels": crop,
            "detector": select_crop(detector.detect(bgr), detector.classes),
            "colour_alone": Detections.empty(),
        }
        for name, plants in sources.items():
            if (mask := find_row_mask(bgr, plants)) is not None:
                if name == "labels":
                    select_visible_labels(mask, sample.boxes)
                rows.setdefault(name, []).append(
                    (is_masked(mask, crop.xy).sum(), len(crop), mask.mean())
                )
    results = {"images": len(samples)}
    for name, values in rows.items():
        masked, plants, area = np.transpose(values)
        results[name] = {
            "images_with_rows": len(area),
            "centres_masked": round(masked.sum() / plants.sum(), 4),
            "area_masked": round(area.mean(), 3),
            "largest_area": round(area.max(), 3),
        }
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--model")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    detector = Detector(DetectorSettings(model=args.model, threads=1))
    print(
        json.dumps(
            {data_path.name: measure_masks(data_path, detector) for data_path in args.data},
            indent=1,
        )
    )


if __name__ == "__main__":
    main()
