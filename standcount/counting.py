"""`standcount.count`: joins `ingest` to the label writer of `training`."""

from __future__ import annotations

import dataclasses
import os
from typing import Iterable, Union

from standcount.edge.errors import StandcountError, check_type, convert_path
from standcount.ingest.job import count_sources
from standcount.ingest.label_export import LabelWriter
from standcount.ingest.result import CountResult
from standcount.ingest.settings import DEFAULT_DETECTOR, CountSettings

__all__ = ["CountResult", "CountSettings", "count"]

AnyPath = Union[str, "os.PathLike[str]"]


def count(
    paths: AnyPath | Iterable[AnyPath], out: AnyPath, settings: CountSettings | None = None
) -> CountResult:
    """Count the plants in the images, videos or orthomosaics at `paths`, into directory `out`.

    A file that cannot be used is listed in `problems`, and the others are counted. `plants` is
    None where no total can be trusted; `notes` then says why.
    """
    settings = CountSettings() if settings is None else settings
    check_type("settings", settings, CountSettings)
    if isinstance(paths, (str, bytes)) or not isinstance(paths, Iterable):
        paths = [paths]
    input_paths = [convert_path("paths", path) for path in paths]
    if not input_paths:
        raise StandcountError("paths", "the list is empty", "Pass a file or a directory.")
    if settings.config and settings.detector is DEFAULT_DETECTOR:
        from standcount.edge.config import load_config

        settings = dataclasses.replace(settings, detector=load_config(settings.config).detector)
    label_writer = None
    if settings.labels:
        from standcount.training.labels.yolo import write_data_yaml, write_yolo_labels

        label_writer = LabelWriter(write_yolo_labels, write_data_yaml)
    return count_sources(input_paths, convert_path("out", out), settings, label_writer)
