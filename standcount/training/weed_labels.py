"""Keeping a parent model's weed class when the user has labelled only the crop."""

from __future__ import annotations

import dataclasses

import numpy as np

from standcount.edge.detection.boxes import find_neighbour_pairs
from standcount.edge.detection.detections import Detections
from standcount.edge.detection.detector import Detector
from standcount.edge.images import read_image
from standcount.edge.model import is_weed
from standcount.training.labels import Dataset, Sample


def add_weed_labels(dataset: Dataset, parent: Detector) -> Dataset:
    """Return `dataset` with `parent`'s weeds as labels, except near the user's own labels.

    Unlabelled weeds would be taught as bare ground. A validation split gets no such labels.
    """
    weed_names = [name for name in parent.classes if is_weed(name)]
    if not weed_names or any(map(is_weed, dataset.classes)):
        return dataset
    is_weed_class = np.array([is_weed(name) for name in parent.classes])
    train = []
    for sample in dataset.train:
        weeds = Detections.empty()
        with dataclasses.replace(dataset, problems=[]).collect_errors():  # training reports them
            plants = parent.detect(read_image(sample.path))
            weeds = plants[is_weed_class[plants.class_id]]
        radii = 0.7 * sample.boxes.size_px
        labelled = find_neighbour_pairs(sample.boxes.xy, radii, weeds.xy)[1]
        weeds = weeds[np.setdiff1d(np.arange(len(weeds)), labelled)]
        weeds.class_id[:] = len(dataset.classes)
        train.append(Sample(sample.path, Detections.concatenate([sample.boxes, weeds])))
    return dataclasses.replace(dataset, classes=(*dataset.classes, weed_names[0]), train=train)
