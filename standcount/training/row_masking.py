"""Writes a data set in which most training images have their crop rows masked.

Crop plants outnumber weeds and vary little. With the rows masked, only weeds are left to label.
"""

from __future__ import annotations

import logging
import shutil
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Sequence

import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.errors import StandcountError
from standcount.edge.images import find_files, read_image, write_image
from standcount.edge.model import is_weed
from standcount.edge.output_directory import STATE_DIRECTORY, OutputDirectory
from standcount.training.file_names import reserve_stem
from standcount.training.labels import IGNORE, Dataset, Sample, read_dataset, write_yolo_labels
from standcount.training.labels.coco import is_coco
from standcount.training.labels.yolo import write_data_yaml
from standcount.training.row_masks import (
    build_row_mask,
    detect_green_patches,
    is_masked,
    mask_boxes,
    select_visible_labels,
)

log = logging.getLogger(__name__)

MASKED_FRACTION = 0.7
_LABEL_SUFFIXES = frozenset({".yaml", ".yml", ".json", ".xml", ".txt"})


def mask_rows(
    data: Path,
    out: Path,
    settings: DetectorSettings | None = None,
    masked_fraction: float = MASKED_FRACTION,
    seed: int = 0,
) -> dict[str, Any]:
    """Write `data`, a data set or a directory of unlabelled images, to `out` with rows masked.

    Validation images are copied unmasked, so that metrics still describe real images.
    """
    if not 0 < masked_fraction <= 1:
        cause = f"must be in (0, 1], got {masked_fraction}"
        raise StandcountError("--masked-share", cause, "Give a fraction of the images.")
    with OutputDirectory(out, "mask-rows", ("data.yaml", "images", "labels")) as directory:
        if any(entry.name != STATE_DIRECTORY for entry in out.iterdir()):
            cause = "the directory is not empty, and may hold labels"
            raise StandcountError(out, cause, "Give --out a new directory.")
        dataset, detector = _open_dataset(data, settings)
        writer = _DatasetWriter(directory.staging, dataset.classes, labelled=detector is None)
        requested = max(1, round(masked_fraction * len(dataset.train)))
        with detector or nullcontext():
            for index in np.random.default_rng(seed).permutation(len(dataset.train)):
                with dataset.collect_errors():
                    should_mask = writer.totals.masked < requested
                    writer.add_sample(dataset.train[index], "train", should_mask, detector)
            for sample in dataset.val:
                with dataset.collect_errors():
                    writer.add_sample(sample, "val", False, detector)
        splits = ["train", "val"] if writer.totals.val else ["train"]
        image_directories = {split: f"images/{split}" for split in splits}
        write_data_yaml(directory.staging / "data.yaml", image_directories, dataset.classes)
        directory.commit()
    if writer.totals.masked < requested:
        log.warning(
            "Rows were found in %d images, not the %d requested. Each must look straight down on "
            "two rows or more, with at least ten plants.",
            writer.totals.masked,
            requested,
        )
    return {"out": str(out), **writer.build_report(), "problems": dataset.problems}


def find_row_mask(bgr: np.ndarray, crop: Detections) -> np.ndarray | None:
    """Build the row mask from `crop`, or from green patches if that covers more plants."""
    shape, green = (bgr.shape[0], bgr.shape[1]), detect_green_patches(bgr)
    masks = [mask for boxes in (crop, green) if (mask := build_row_mask(boxes, shape)) is not None]
    if len(masks) < 2:
        return masks[0] if masks else None
    crop_coverage, green_coverage = (
        is_masked(mask, crop.xy).mean() + is_masked(mask, green.xy).mean() for mask in masks
    )
    return masks[1] if green_coverage > crop_coverage + 0.03 else masks[0]


def _has_labels(data: Path, images: list[Path]) -> bool:
    """Return whether `data` has label files, as opposed to flight metadata or a lens file."""
    stems = {image.stem for image in images} | {"data", "dataset"}
    return any(
        file == data or file.stem in stems or is_coco(file)
        for file in find_files([data], _LABEL_SUFFIXES)
        if file.suffix.lower() in _LABEL_SUFFIXES
    )


def _open_dataset(data: Path, settings: DetectorSettings | None) -> tuple[Dataset, Detector | None]:
    images = find_files([data])
    if _has_labels(data, images):
        return read_dataset(data), None
    if not images:
        raise StandcountError(data, "the path holds no images", "Give nadir images.")
    detector = Detector(settings)
    samples = [Sample(image, Detections.empty()) for image in images]
    return Dataset(tuple(detector.classes), samples), detector


@dataclass
class _Totals:
    original: int = 0
    masked: int = 0
    val: int = 0
    without_rows: int = 0
    crop: int = 0
    crop_masked: int = 0
    area_masked: float = 0.0
    before: Counter[str] = field(default_factory=Counter)
    after: Counter[str] = field(default_factory=Counter)


class _DatasetWriter:
    def __init__(self, out: Path, classes: Sequence[str], labelled: bool) -> None:
        self._directory, self._classes, self._labelled = out, classes, labelled
        self._crop_ids = [index for index, name in enumerate(classes) if not is_weed(name)]
        self._stems: Counter[str] = Counter()
        self._masked_images: list[str] = []
        self.totals = _Totals()

    def add_sample(
        self, sample: Sample, split: str, should_mask: bool, detector: Detector | None
    ) -> None:
        bgr, totals = read_image(sample.path), self.totals
        boxes = sample.boxes if detector is None else detector.detect(bgr)
        crop = boxes[np.isin(boxes.class_id, self._crop_ids)]
        ignored = boxes[boxes.class_id == IGNORE]
        boxes = kept = boxes[boxes.class_id != IGNORE]
        mask = find_row_mask(bgr, crop) if should_mask else None
        has_rows = mask is not None
        if mask is None and len(ignored):  # YOLO has no ignored regions, so mask them
            mask = np.zeros(bgr.shape[:2], bool)
        if mask is not None:
            mask_boxes(mask, ignored)
            kept = select_visible_labels(mask if self._labelled else mask.copy(), boxes)
        image = self._write_sample(sample.path, split, bgr, mask, kept)

        if split == "val":
            totals.val += 1
            return
        totals.before.update(boxes.by_class(self._classes))
        totals.after.update(kept.by_class(self._classes))
        if mask is None or not has_rows:
            totals.original += 1
            totals.without_rows += should_mask
            return
        self._masked_images.append(image.name)
        totals.masked += 1
        totals.crop += len(crop)
        totals.crop_masked += int(is_masked(mask, crop.xy).sum())
        totals.area_masked += float(mask.mean())

    def _write_sample(
        self, source: Path, split: str, bgr: np.ndarray, mask: np.ndarray | None, boxes: Detections
    ) -> Path:
        stem = reserve_stem(source.stem, self._stems)
        suffix = source.suffix if mask is None else ".png"
        image = self._directory / "images" / split / (stem + suffix)
        if mask is None:
            image.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, image)
        else:
            write_image(image, bgr * ~mask[:, :, None])
        if self._labelled:
            write_yolo_labels(
                self._directory / "labels" / split / f"{stem}.txt", boxes, bgr.shape[1::-1]
            )
        return image

    def build_report(self) -> dict[str, Any]:
        totals = self.totals
        return {
            "original": totals.original,
            "masked": totals.masked,
            "val": totals.val,
            "without_rows": totals.without_rows,
            "counted_from": "labels" if self._labelled else "detections",
            "before": dict(totals.before),
            "after": dict(totals.after),
            "crop_centres_masked": totals.crop_masked / totals.crop if totals.crop else None,
            "area_masked": totals.area_masked / totals.masked if totals.masked else None,
            "masked_images": sorted(self._masked_images),
        }
