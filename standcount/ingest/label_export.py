"""Exports images with their detections as labels, in CVAT's "Ultralytics YOLO Detection"."""

from __future__ import annotations

from pathlib import Path
from typing import Callable, NamedTuple, Sequence

import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.images import IMAGE_SUFFIXES, write_image


class LabelWriter(NamedTuple):
    """The YOLO writers of `training`, which `ingest` does not import."""

    write_boxes: Callable[[Path, Detections, Sequence[int]], None]  # path, boxes, image size
    write_data_yaml: Callable[[Path, dict[str, str], Sequence[str]], None]


def export_labelled_image(
    directory: Path,
    name: str,
    bgr: np.ndarray,
    detections: Detections,
    classes: Sequence[str],
    label_writer: LabelWriter,
) -> None:
    """Write `bgr` without EXIF tags, so that no tool rotates it relative to its labels."""
    if not directory.exists():
        directory.mkdir()
        entries = {
            "# Model-labelled": "correct before training.",
            "path": "./",
            "train": "train.txt",
        }
        label_writer.write_data_yaml(directory / "data.yaml", entries, classes)
    stem = name.rpartition(".")[0] if Path(name).suffix.lower() in IMAGE_SUFFIXES else name
    while (directory / f"images/train/{stem}.jpg").exists():  # a.png beside a.jpg
        stem += "_"
    write_image(directory / f"images/train/{stem}.jpg", bgr)
    label_writer.write_boxes(directory / f"labels/train/{stem}.txt", detections, bgr.shape[1::-1])
    with (directory / "train.txt").open("a", encoding="utf-8", errors="surrogateescape") as listing:
        listing.write(f"images/train/{stem}.jpg\n")
