"""Point labels in a CSV file with the columns image, x, y and optionally class."""

from __future__ import annotations

import os
from collections import defaultdict
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import Sequence

from standcount.edge.errors import StandcountError
from standcount.edge.images import read_upright_size
from standcount.edge.tables import Row, read_table
from standcount.training.labels.dataset import (
    Dataset,
    ImageIndex,
    Sample,
    build_labels,
    check_label_count,
    infer_split,
    validate_point,
)

TABLE_SUFFIXES = frozenset({".csv", ".tsv"})
DEFAULT_CLASS = "crop"
_ALIASES = {
    "image": ("file", "filename", "image name", "image path", "picture", "photo"),
    "x": ("x px",),
    "y": ("y px",),
    "class": ("label", "class name"),
}


def read_points(path: Path) -> Dataset:
    """Read `path`. A row without x and y lists an image that has no plants."""
    rows_by_name: dict[str, list[Row]] = defaultdict(list)
    for row in read_table(path, ("image", "x", "y"), ("class",), _ALIASES):
        if not row["image"]:
            raise row.create_error("image is empty", "Name the image in every row.")
        rows_by_name[row["image"]].append(row)
    dataset = Dataset(())
    rows_by_image: dict[Path, list[Row]] = defaultdict(list)
    create_index = lru_cache(ImageIndex)  # listing the directory is seldom necessary
    for name, rows in rows_by_name.items():
        with dataset.collect_errors():
            image = path.parent / PureWindowsPath(name).as_posix()
            if not os.path.isfile(image):  # Path.is_file raises on a name that is too long
                image = create_index(path.parent).find_image([name], path)
            rows_by_image[Path(os.path.normpath(image))] += rows
    for image, rows in rows_by_image.items():
        with dataset.collect_errors():
            check_label_count(len(rows), path)
            directory = PureWindowsPath(rows[0]["image"]).parent.name
            split = "val" if infer_split(Path(directory)) == "val" else "train"
            dataset.add_sample(_read_sample(image, rows, dataset), split)
    dataset.classes = dataset.classes or (DEFAULT_CLASS,)
    return dataset


def _read_sample(image: Path, rows: Sequence[Row], dataset: Dataset) -> Sample:
    size_wh = read_upright_size(image)
    classes: dict[tuple[float, ...], str] = {}
    for row in (row for row in rows if row["x"] or row["y"]):
        x, y = row.parse_number("x"), row.parse_number("y")
        point = validate_point(x, y, size_wh, f"{row.table.path}, line {row.line}")
        classes.setdefault(point, row["class"] or DEFAULT_CLASS)  # a repeated point is one plant
    if classes and all(max(point) <= 1 for point in classes):
        cause = "x and y are at most 1, so they are fractions of the image"
        raise StandcountError(image, cause, "Give pixels from the top left corner.")
    class_ids = [dataset.register_class(name) for name in classes.values()]
    return Sample(image, build_labels(list(classes), class_ids))
