"""Labelled images in YOLO, PASCAL VOC, COCO or CVAT form, or as a table of points."""

from __future__ import annotations

import logging
from pathlib import Path

from standcount.edge.errors import StandcountError
from standcount.edge.images import find_files
from standcount.training.labels import coco, cvat, points, voc, yolo
from standcount.training.labels.dataset import IGNORE, Dataset, Sample
from standcount.training.labels.plant_size import assign_point_sizes
from standcount.training.labels.xml_files import read_root_tag
from standcount.training.labels.yolo import write_yolo_labels

__all__ = ["IGNORE", "Dataset", "Sample", "read_dataset", "write_yolo_labels"]

log = logging.getLogger(__name__)


def read_dataset(path: Path) -> Dataset:
    """Read `path`: a data set's directory, its data.yaml, or a COCO, CVAT or CSV file.

    An image with an unreadable label is skipped and listed in `problems`, because an unlabelled
    plant would be trained as background.
    """
    dataset = _read_any_format(Path(path))
    for error in dataset.problems:
        log.warning("Left out: %s", error)
    if not dataset.train and not dataset.val:
        remedy = "Give a directory of images with YOLO, VOC, COCO, CVAT or CSV labels."
        raise StandcountError(path, "the path holds no image with readable labels", remedy)
    assign_point_sizes(dataset)
    return dataset


def _read_any_format(path: Path) -> Dataset:
    if path.suffix.lower() in points.TABLE_SUFFIXES and not path.is_dir():
        return points.read_points(path)
    files = find_files([path], frozenset({".yaml", ".yml", ".json", ".xml"}))
    root = path if path.is_dir() else path.parent
    yaml_files = [f for f in files if f.suffix.lower() in (".yaml", ".yml") and f.parent == root]
    yaml_files = [f for f in yaml_files if f == path or f.stem.lower() in ("data", "dataset")] or [
        f for f in yaml_files if b"names" in f.read_bytes()
    ]
    if yaml_files:
        return yolo.read_data_yaml(yaml_files[0])
    if documents := [file for file in files if coco.is_coco(file)]:
        return coco.read_coco(documents, root if path.is_dir() else coco.find_dataset_root(path))
    tags = {file: read_root_tag(file) for file in files if file.suffix.lower() == ".xml"}
    if documents := [file for file, tag in tags.items() if tag == cvat.ROOT_TAG]:
        return cvat.read_cvat(documents, root)
    if voc.ROOT_TAG in tags.values():
        # GDAL writes an .aux.xml beside an image that it opens.
        return voc.read_voc([file for file, tag in tags.items() if tag != "PAMDataset"], root)
    tables = find_files([path], points.TABLE_SUFFIXES) if path.is_dir() else []
    if len(tables) == 1 and not yolo.find_class_files(path):
        return points.read_points(tables[0])
    return yolo.read_yolo_directory(path)
