"""YOLO labels: a text file per image, as Ultralytics, CVAT and LabelImg lay them out."""

from __future__ import annotations

import json
import logging
import os
import re
from pathlib import Path, PureWindowsPath
from typing import Any, Sequence

from standcount.edge.detection.detections import Detections
from standcount.edge.errors import StandcountError
from standcount.edge.images import find_files, read_upright_size
from standcount.training.labels.dataset import (
    Dataset,
    Sample,
    build_labels,
    check_label_count,
    infer_split,
    parse_class_name,
    read_label_bytes,
    validate_box,
)
from standcount.training.labels.label_files import CLASS_FILES, LabelFiles

log = logging.getLogger(__name__)

_VAL_KEYS = ["val", "valid", "validation"]
_LINE_FORMAT = "Each line is: class, x, y, width, height, as fractions of the image."


def read_data_yaml(path: Path) -> Dataset:
    import yaml

    remedy = "Set `train:` (a directory of images) and `names:` (the classes)."
    try:
        document = yaml.safe_load(read_label_bytes(path)) or {}
        config = {str(key).lower(): value for key, value in document.items()}
        if not config.get("names") or not any(map(config.get, ["train", *_VAL_KEYS])):
            raise StandcountError(path, "`train` or `names` is missing", remedy)
        names = config["names"]
        if isinstance(names, dict):
            names = {int(index): name for index, name in names.items()}
            names = [names[index] for index in range(len(names))]
        has_keypoints = bool(config.get("kpt_shape"))
    except (yaml.YAMLError, AttributeError, LookupError, ValueError, TypeError) as error:
        cause = f"the file is not a YOLO data file ({' '.join(str(error).split())})"
        raise StandcountError(path, cause, remedy) from error
    names = names if isinstance(names, list) else [names]
    dataset = Dataset(tuple(parse_class_name(name, i, path) for i, name in enumerate(names)))
    images = []
    for split, keys in (("train", ["train"]), ("val", _VAL_KEYS)):
        entries: Any = next((config[key] for key in keys if config.get(key)), [])
        for entry in entries if isinstance(entries, list) else [entries]:
            images += [(image, split) for image in _list_images(path, config.get("path"), entry)]
    _add_images(dataset, images, has_keypoints)
    return dataset


def find_class_files(root: Path) -> list[Path]:
    files = find_files([root], frozenset({".txt", ".names"}))
    return [file for file in files if file.name.lower() in CLASS_FILES]


def read_yolo_directory(root: Path) -> Dataset:
    if not (name_files := find_class_files(root)):
        remedy = "Add a data.yaml or a classes.txt, or give VOC, CVAT, COCO or CSV labels."
        raise StandcountError(root, "no labels with class names were found there", remedy)
    dataset = Dataset(tuple(line.strip() for line in _read_lines(name_files[0]) if line.strip()))
    images = [(image, infer_split(image.relative_to(root))) for image in find_files([root])]
    _add_images(dataset, images, has_keypoints=False)
    return dataset


def read_labels(
    path: Path, size_wh: tuple[int, int], class_count: int, has_keypoints: bool = False
) -> Detections:
    lines = _read_lines(path)
    check_label_count(len(lines), path)
    boxes, class_ids = [], []
    for number, line in enumerate(lines, 1):
        if not line.strip(" \t,;") or line.lstrip().startswith("#"):
            continue
        source = f"{path}, line {number}"
        class_id, xs, ys = _parse_line(line, source, has_keypoints)
        if class_id not in range(class_count):
            cause = f"class {class_id:g} is not one of the {class_count} named classes"
            raise StandcountError(source, cause, "Classes are numbered from 0.")
        if not all(-0.5 <= value <= 1.5 for value in xs + ys):
            raise StandcountError(source, "the box lies outside the image", _LINE_FORMAT)
        width, height = size_wh
        corners = min(xs) * width, min(ys) * height, max(xs) * width, max(ys) * height
        boxes.append(validate_box(corners, size_wh, source))
        class_ids.append(int(class_id))
    return build_labels(boxes, class_ids)


def write_yolo_labels(path: Path, boxes: Detections, size_wh: Sequence[int]) -> None:
    """Write one image's label file. `boxes` are clipped to the image, as CVAT requires."""
    corners = (boxes.xyxy / (*size_wh, *size_wh)).clip(0, 1)
    lines = [
        f"{class_id} {(x0 + x1) / 2:.7f} {(y0 + y1) / 2:.7f} {x1 - x0:.7f} {y1 - y0:.7f}\n"
        for class_id, (x0, y0, x1, y1) in zip(boxes.class_id.tolist(), corners.tolist())
        if class_id >= 0
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(lines), "utf-8")


def write_data_yaml(path: Path, entries: dict[str, str], classes: Sequence[str]) -> None:
    """Write `entries` and the class names. A JSON string is a valid YAML scalar."""
    quoted = [json.dumps(name, ensure_ascii=False) for name in classes]
    lines = [f"{key}: {value}\n" for key, value in entries.items()] + ["names:\n"]
    path.write_text("".join(lines + [f"  {i}: {name}\n" for i, name in enumerate(quoted)]), "utf-8")


def _parse_line(
    line: str, source: str, has_keypoints: bool
) -> tuple[float, list[float], list[float]]:
    """Return the class, and the x and y coordinates of a box's corners or of a polygon."""
    # Between digits, a comma is a decimal mark if something else separates the values.
    if "." not in line and len(re.split(r"[\s;]+", line.strip())) >= 5:
        line = re.sub(r"(?<=\d),(?=\d)", ".", line)
    try:
        class_id, *values = map(float, re.findall(r"[^\s,;]+", line))
    except ValueError as error:
        raise StandcountError(source, f"{line[:60]!r} is not numbers", _LINE_FORMAT) from error
    has_keypoints = has_keypoints or _has_visibility_flags(values)
    if len(values) in (4, 5) or (has_keypoints and len(values) > 5):  # a fifth is a score
        x, y, width, height = values[:4]
        if min(width, height) < 0:
            raise StandcountError(source, f"box size {width} x {height} is negative", _LINE_FORMAT)
        return class_id, [x - width / 2, x + width / 2], [y - height / 2, y + height / 2]
    if len(values) < 4:
        raise StandcountError(source, f"got {len(values) + 1} values, expected 5", _LINE_FORMAT)
    return class_id, values[:-1:2], values[1::2]  # an odd last value is a detector's score


def _has_visibility_flags(values: Sequence[float]) -> bool:
    """Return whether `values` are a box, then x, y and a flag of 0, 1 or 2 for each keypoint."""
    flags = set(values[6::3])
    # A polygon on the image's edge also has 0 and 1, but an even number of values.
    return len(values) % 3 == 1 and flags <= {0, 1, 2} and (2 in flags or len(values) % 2 == 1)


def _read_lines(path: Path) -> list[str]:
    try:
        return read_label_bytes(path).decode("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise StandcountError(path, "the file is not UTF-8 text", "Save it as UTF-8.") from error


def _add_images(dataset: Dataset, images: Sequence[tuple[Path, str]], has_keypoints: bool) -> None:
    """Add `images`, pairs of a path and a split."""
    label_files, unlabelled = LabelFiles(), []
    for image, split in images:
        with dataset.collect_errors():
            if label_file := label_files.find_label_file(image):
                size_wh = read_upright_size(image)
                boxes = read_labels(label_file, size_wh, len(dataset.classes), has_keypoints)
                dataset.add_sample(Sample(image, boxes), split)
            elif label_files.is_background(image):
                read_upright_size(image)  # refuses a file that is not an image
                dataset.add_sample(Sample(image, Detections.empty()), split)
            else:
                unlabelled.append(image)
    if unlabelled:
        log.warning(
            "Images without a label file are left out: %d, such as %s",
            len(unlabelled),
            unlabelled[0],
        )


def _list_images(yaml_path: Path, base: Any, entry: Any) -> list[Path]:
    roots = [yaml_path.parent / str(base or "."), yaml_path.parent]
    path = _resolve_path(roots, str(entry), yaml_path)
    if path.suffix.lower() != ".txt":
        return find_files([path])
    return [_resolve_path(roots, line.strip(), path) for line in _read_lines(path) if line.strip()]


def _resolve_path(roots: Sequence[Path], entry: str, source: Path) -> Path:
    """Resolve a path exported on another computer by trying each of its suffixes in `roots`."""
    parts = PureWindowsPath(entry).parts
    suffixes = [Path(entry), *(Path(*parts[start:]) for start in range(len(parts)))]
    # A bare `images` would include every split.
    named = [part for part in parts if part != ".."]
    suffixes = [suffix for suffix in suffixes if len(named) == 1 or suffix != Path("images")]
    for path in (root / suffix for suffix in suffixes for root in roots):
        if os.path.exists(path):  # Path.exists raises on a name that is too long
            return path
    raise StandcountError(source, f"the path {entry} does not exist", "Correct the path.")
