"""PASCAL VOC labels: an XML file per image, as CVAT and LabelImg save them."""

from __future__ import annotations

from pathlib import Path
from typing import Sequence
from xml.etree import ElementTree

from standcount.edge.errors import StandcountError
from standcount.edge.images import read_upright_size
from standcount.training.labels.dataset import (
    Dataset,
    ImageIndex,
    Sample,
    build_labels,
    check_label_count,
    check_labelled_size,
    infer_split,
    validate_box,
)
from standcount.training.labels.xml_files import parse_xml, parse_xml_number

ROOT_TAG = "annotation"
_SIZE_TAGS = ("size/width", "size/height")
_CORNER_TAGS = ("bndbox/xmin", "bndbox/ymin", "bndbox/xmax", "bndbox/ymax")
_REMEDY = "Export the labels again as PASCAL VOC."


def read_voc(files: Sequence[Path], root: Path) -> Dataset:
    dataset, images = Dataset(()), ImageIndex(root)
    splits = {
        Path(line.strip()).name: infer_split(Path(listing.name))
        for listing in root.glob("**/ImageSets/Main/*.txt")
        if listing.stem.lower() in ("val", "valid", "validation", "test")
        for line in listing.read_text("utf-8-sig").splitlines()
    }
    for file in files:
        with dataset.collect_errors():
            split = splits.get(file.stem) or infer_split(file.parent.relative_to(root))
            dataset.add_sample(_read_file(file, images, dataset), split)
    return dataset


def _read_file(file: Path, images: ImageIndex, dataset: Dataset) -> Sample:
    document = parse_xml(file, _REMEDY)
    if document.tag != ROOT_TAG:
        raise StandcountError(file, f"the root is <{document.tag}>, not <annotation>", _REMEDY)
    # Prefer the XML file's name: <filename> is stale after images are renamed.
    image = images.find_image([file.name, document.findtext("filename", "").strip()], file)
    size_wh = read_upright_size(image)
    stated = [round(_parse_number(document, tag, file, "0")) for tag in _SIZE_TAGS]
    check_labelled_size((stated[0], stated[1]), size_wh, file)
    objects = document.findall("object")
    check_label_count(len(objects), file)
    boxes, names = [], []
    for number, item in enumerate(objects, 1):
        source = f"{file}, object {number}"
        corners = [_parse_number(item, tag, source) for tag in _CORNER_TAGS]
        boxes.append(validate_box(corners, size_wh, source))
        names.append(item.findtext("name", "").strip())
        if not names[-1]:
            raise StandcountError(source, "<name> is missing or empty", _REMEDY)
    return Sample(image, build_labels(boxes, [dataset.register_class(name) for name in names]))


def _parse_number(
    element: ElementTree.Element, tag: str, source: object, default: str = ""
) -> float:
    return parse_xml_number(element.findtext(tag) or default, f"<{tag}>", source, _REMEDY)
