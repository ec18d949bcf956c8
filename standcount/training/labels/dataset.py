"""A labelled data set, and the validation that its readers share."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Iterator, Sequence
from urllib.parse import unquote

import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.errors import StandcountError
from standcount.edge.images import find_files

IGNORE = -1  # the class of a region that is excluded from the loss, such as a COCO crowd
MAX_LABELS = 200_000  # for one image; the densest 150-megapixel frame holds about 150,000
MAX_LABEL_BYTES = 64 << 20
MAX_DATASET_BYTES = 1 << 30  # for a file that holds the labels of all images


@dataclass(frozen=True)
class Sample:
    path: Path
    boxes: Detections


@dataclass
class Dataset:
    classes: tuple[str, ...]
    train: list[Sample] = field(default_factory=list)
    val: list[Sample] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    # The estimated box size of each class that is labelled with points. AP means little for these.
    synthetic_sizes_px: dict[str, float] = field(default_factory=dict)

    def add_sample(self, sample: Sample, split: str) -> None:
        if split != "test":
            (self.val if split == "val" else self.train).append(sample)

    def register_class(self, name: str) -> int:
        """Return the index of `name`, in any letter case or Unicode form; append a new one."""
        key, *names = (
            unicodedata.normalize("NFKC", label).casefold().rstrip(".")
            for label in (name, *self.classes)
        )
        if key in names:
            return names.index(key)
        self.classes += (name,)
        return len(names)

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        try:
            yield
        except StandcountError as error:
            self.problems.append(str(error))


class ImageIndex:
    """Resolves image names in label files, which may hold paths from another computer."""

    def __init__(self, root: Path) -> None:
        self._by_stem = defaultdict(list)
        for path in find_files([root]):
            self._by_stem[normalise_file_name(path.stem)].append(path)

    def find_image(self, names: Sequence[str], label_file: Path) -> Path:
        for name in map(PureWindowsPath, names):
            if candidates := self._by_stem.get(normalise_file_name(name.stem)):
                tokens = {*name.parts, *label_file.parts, *re.split(r"[_\-]", label_file.stem)}
                overlaps = [len(tokens & set(path.parts)) for path in candidates]
                if overlaps.count(max(overlaps)) > 1:
                    cause = f"several images are named {name.stem}"
                    raise StandcountError(label_file, cause, "Give each image its own name.")
                return candidates[overlaps.index(max(overlaps))]
        cause = f"the image {names[0]} is missing"
        raise StandcountError(label_file, cause, "Put the image in the data set's directory.")


def normalise_file_name(name: str) -> str:
    """Undo what web exports and macOS do to a name: percent-encoding and decomposed accents."""
    return unicodedata.normalize("NFC", unquote(name)).casefold()


def infer_split(path: Path) -> str:
    tokens = re.split(r"[^a-z]+", str(path).lower())
    if {"val", "valid", "validation"} & set(tokens):
        return "val"
    return "test" if "test" in tokens and "train" not in tokens else "train"


def read_label_bytes(path: Path, limit_bytes: int = MAX_LABEL_BYTES) -> bytes:
    if path.stat().st_size > limit_bytes:
        cause = f"the size is past the limit of {limit_bytes >> 20} MiB for a label file"
        raise StandcountError(path, cause, "Split the image or the data set.")
    return path.read_bytes()


def validate_box(
    xyxy: Sequence[float], size_wh: tuple[int, int], source: str
) -> tuple[float, float, float, float]:
    """Return the centre and size of `xyxy`, whose centre must lie in the image."""
    left, top, right, bottom = xyxy
    x, y, width, height = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    if not (0 < width <= 2 * size_wh[0] and 0 < height <= 2 * size_wh[1]):
        raise StandcountError(source, "the box is empty or far too large", "Redraw or delete it.")
    validate_point(x, y, size_wh, source)
    return x, y, width, height


def validate_point(
    x: float, y: float, size_wh: tuple[int, int], source: str
) -> tuple[float, float, float, float]:
    """Return a box without a size, which `assign_point_sizes` completes."""
    if not (-1 <= x <= size_wh[0] + 1 and -1 <= y <= size_wh[1] + 1):
        cause = f"({x:g}, {y:g}) lies outside the {size_wh[0]} x {size_wh[1]} image"
        raise StandcountError(source, cause, "Move or delete the label.")
    return x, y, 0, 0


def parse_class_name(name: object, class_id: object, source: Path) -> str:
    if name is None or not str(name).strip():
        raise StandcountError(source, f"class {class_id} has an empty name", "Name every class.")
    return str(name).strip()


def check_label_count(count: int, source: Path) -> None:
    if count > MAX_LABELS:
        cause = f"{count:,} labels is past the limit of {MAX_LABELS:,} for one image"
        raise StandcountError(source, cause, "Split the image.")


def check_labelled_size(stated_wh: tuple[int, int], size_wh: tuple[int, int], source: Path) -> None:
    if all(stated_wh) and stated_wh != size_wh:
        cause = f"the labels state the size {stated_wh}, but the upright image is {size_wh}"
        raise StandcountError(source, cause, "Label the image as it is, after any EXIF rotation.")


def build_labels(xywh: Sequence[Sequence[float]], class_ids: Sequence[int]) -> Detections:
    boxes = np.array(xywh, np.float32).reshape(-1, 4)
    return Detections(boxes, np.ones(len(boxes), np.float32), np.array(class_ids, np.int32))
