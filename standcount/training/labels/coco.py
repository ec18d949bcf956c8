"""COCO labels: a JSON file per split."""

from __future__ import annotations

import json
from collections import defaultdict
from pathlib import Path
from typing import Any, Sequence

from standcount.edge.errors import StandcountError
from standcount.edge.images import read_upright_size
from standcount.training.labels.dataset import (
    IGNORE,
    MAX_DATASET_BYTES,
    Dataset,
    ImageIndex,
    Sample,
    build_labels,
    check_label_count,
    check_labelled_size,
    infer_split,
    parse_class_name,
    read_label_bytes,
    validate_box,
    validate_point,
)

_REMEDY = "Export the labels again as COCO."
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


def is_coco(path: Path) -> bool:
    return path.suffix.lower() == ".json" and b'"images"' in read_label_bytes(
        path, MAX_DATASET_BYTES
    )


def find_dataset_root(document: Path) -> Path:
    directory = document.resolve().parent
    return directory.parent if directory.name.lower() == "annotations" else directory


def read_coco(documents: Sequence[Path], root: Path) -> Dataset:
    dataset, images = Dataset(()), ImageIndex(root)
    for path in documents:
        depth = max(len(path.resolve().parts) - len(root.resolve().parts), 1)
        split = infer_split(Path(*path.resolve().parts[-depth:]))
        try:
            _read_document(path, split, images, dataset)
        except _MALFORMED as error:
            raise StandcountError(path, f"invalid COCO file ({error!r})", _REMEDY) from error
    return dataset


def _read_document(path: Path, split: str, images: ImageIndex, dataset: Dataset) -> None:
    document = json.loads(read_label_bytes(path, MAX_DATASET_BYTES))
    by_image = defaultdict(list)
    for annotation in document["annotations"]:
        by_image[str(annotation["image_id"])].append(annotation)
    unmatched_ids = sorted(set(by_image) - {str(entry["id"]) for entry in document["images"]})
    used = {annotation["category_id"] for annotation in document["annotations"]}
    class_ids = {
        entry["id"]: dataset.register_class(parse_class_name(entry["name"], entry["id"], path))
        for entry in document["categories"]
        if entry["id"] in used
    }
    for entry in document["images"]:
        with dataset.collect_errors():
            image = images.find_image([entry["file_name"]], path)
            size_wh = read_upright_size(image)
            width, height = (int(entry.get(key) or 0) for key in ("width", "height"))
            check_labelled_size((width, height), size_wh, image)
            annotations = by_image[str(entry["id"])]
            if unmatched_ids and not annotations:
                cause = f"the image has no annotation, and no image has the id {unmatched_ids[0]}"
                raise StandcountError(image, cause, _REMEDY)
            check_label_count(len(annotations), path)
            boxes = [_parse_box(annotation, size_wh, path) for annotation in annotations]
            label_ids = [
                IGNORE if a.get("iscrowd") else class_ids[a["category_id"]] for a in annotations
            ]
            dataset.add_sample(Sample(image, build_labels(boxes, label_ids)), split)


def _parse_box(annotation: dict[str, Any], size_wh: tuple[int, int], path: Path) -> Sequence[float]:
    source = f"{path}, annotation {annotation.get('id')}"
    keypoints = annotation.get("keypoints")
    if keypoints and not all((annotation.get("bbox") or [0] * 4)[2:]):
        return validate_point(float(keypoints[0]), float(keypoints[1]), size_wh, source)
    try:
        left, top, width, height = map(float, annotation["bbox"])
    except _MALFORMED as error:
        raise StandcountError(source, "bbox must be four numbers", _REMEDY) from error
    return validate_box((left, top, left + width, top + height), size_wh, source)
