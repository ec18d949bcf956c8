"""CVAT's own XML export, "CVAT for images 1.1": one file for all images."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Sequence
from xml.etree import ElementTree

from standcount.edge.errors import StandcountError
from standcount.edge.images import read_upright_size
from standcount.training.labels.dataset import (
    MAX_DATASET_BYTES,
    Dataset,
    ImageIndex,
    Sample,
    build_labels,
    check_label_count,
    check_labelled_size,
    infer_split,
    parse_class_name,
    validate_box,
    validate_point,
)
from standcount.training.labels.xml_files import parse_xml, parse_xml_number

ROOT_TAG = "annotations"
_REMEDY = "Export the labels again as 'CVAT for images 1.1'."


def read_cvat(documents: Sequence[Path], root: Path) -> Dataset:
    dataset, images = Dataset(()), ImageIndex(root)
    for path in documents:
        document = parse_xml(path, _REMEDY, MAX_DATASET_BYTES)
        if document.find("track") is not None:
            raise StandcountError(path, "the file has video tracks", _REMEDY)
        for entry in document.findall("image"):
            with dataset.collect_errors():
                directories = path.relative_to(root).parent / entry.get("subset", "")
                image = images.find_image([entry.get("name", "")], root / directories / path.name)
                sample = _read_sample(entry, image, path, dataset)
                dataset.add_sample(sample, infer_split(directories))
    return dataset


def _read_sample(entry: ElementTree.Element, image: Path, path: Path, dataset: Dataset) -> Sample:
    size_wh, source = read_upright_size(image), f"{path}, {image.name}"
    if "width" in entry.attrib:
        width, height = map(round, _parse_numbers(entry, ("width", "height"), source))
        check_labelled_size((width, height), size_wh, image)
    boxes, names = [], []
    for number, shape in enumerate(entry, 1):
        if shape.tag != "tag":  # a tag describes the whole image
            shape_boxes = _parse_shape(shape, size_wh, f"{source}, shape {number}")
            boxes += shape_boxes
            names += [parse_class_name(shape.get("label"), number, path)] * len(shape_boxes)
            check_label_count(len(boxes), path)
    return Sample(image, build_labels(boxes, [dataset.register_class(name) for name in names]))


def _parse_shape(
    shape: ElementTree.Element, size_wh: tuple[int, int], source: str
) -> list[Sequence[float]]:
    """Return the centre and size of each plant in `shape`. A points shape can hold many."""
    if shape.tag in ("points", "polygon"):
        pairs = [pair.partition(",")[::2] for pair in shape.get("points", "").split(";")]
        xs, ys = ([_parse_number(text, "points", source) for text in axis] for axis in zip(*pairs))
        if shape.tag == "points":
            return [validate_point(x, y, size_wh, source) for x, y in zip(xs, ys)]
        return [validate_box((min(xs), min(ys), max(xs), max(ys)), size_wh, source)]
    if shape.tag == "box":
        left, top, right, bottom = _parse_numbers(shape, ("xtl", "ytl", "xbr", "ybr"), source)
        x, y, rx, ry = (
            (left + right) / 2,
            (top + bottom) / 2,
            (right - left) / 2,
            (bottom - top) / 2,
        )
    elif shape.tag == "ellipse":
        x, y, rx, ry = _parse_numbers(shape, ("cx", "cy", "rx", "ry"), source)
    elif shape.tag == "mask":
        left, top, width, height = _parse_numbers(shape, ("left", "top", "width", "height"), source)
        x, y, rx, ry = left + width / 2, top + height / 2, width / 2, height / 2
    else:
        remedy = "Label plants with points, boxes, ellipses, polygons or masks."
        raise StandcountError(source, f"<{shape.tag}> is not a supported shape", remedy)
    # A plant in a rotated box is nearer to the inscribed ellipse than to the corners.
    angle = math.radians(_parse_number(shape.get("rotation", "0"), "rotation", source))
    cos, sin = math.cos(angle), math.sin(angle)
    rx, ry = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
    return [validate_box((x - rx, y - ry, x + rx, y + ry), size_wh, source)]


def _parse_numbers(element: ElementTree.Element, names: Sequence[str], source: str) -> list[float]:
    return [_parse_number(element.get(name, ""), name, source) for name in names]


def _parse_number(text: str, name: str, source: str) -> float:
    return parse_xml_number(text, name, source, _REMEDY)
