"""Recordings: a video, or a frames.csv with its images."""

from __future__ import annotations

import logging
from functools import partial
from pathlib import Path
from typing import Iterator

import cv2
import numpy as np

from standcount.edge.errors import StandcountError
from standcount.edge.frame import Frame
from standcount.edge.images import read_image, read_upright_size
from standcount.edge.tables import read_table

log = logging.getLogger(__name__)

_MAX_UNREADABLE_FRAMES = 300


class _Recording:
    is_live = False
    dropped_count = 0
    _closed = False

    def limit_exposure(self, speed_m_s: float, gsd_cm: float) -> None:
        """Do nothing: a recording's exposure is fixed."""

    def close(self) -> None:
        self._closed = True


class FrameTable(_Recording):
    """A table of `image` and `unix_time`, with the images in frames/ beside it."""

    def __init__(self, path: Path) -> None:
        self._directory = path.parent
        self._entries = _read_entries(path)
        self.size_wh = self._read_first_size(path)

    def __len__(self) -> int:
        return len(self._entries)

    def read_frames(self) -> Iterator[Frame]:
        for timestamp, name in self._entries:
            if self._closed:
                return
            file = self._resolve_path(name)
            yield Frame(name, timestamp, partial(read_image, file), path=str(file))

    def _resolve_path(self, name: str) -> Path:
        name = name.replace("\\", "/")
        paths = (self._directory / "frames" / name, self._directory / name)
        return next((path for path in paths if path.is_file()), paths[0])

    def _read_first_size(self, table_path: Path) -> tuple[int, int]:
        errors = []
        for _, name in self._entries[:_MAX_UNREADABLE_FRAMES]:
            try:
                return read_upright_size(self._resolve_path(name))
            except StandcountError as error:
                errors.append(error)
        cause = f"the images cannot be read ({errors[0].subject}: {errors[0].cause})"
        raise StandcountError(table_path, cause, "Put them in a directory named frames beside it.")


def _read_entries(path: Path) -> list[tuple[float, str]]:
    """Return the (timestamp, image name) of each row, in time order."""
    names_by_time: dict[float, str] = {}
    errors = []
    for row in read_table(path, ("image", "unix_time")):
        try:
            if "." not in row["image"] or "\0" in row["image"]:  # such as a line of totals
                raise row.create_error(f"{row['image']!r} is not an image name", "Correct it.")
            timestamp = row.parse_number("unix_time")
        except StandcountError as error:
            errors.append(error)
            continue
        if (other := names_by_time.setdefault(timestamp, row["image"])) != row["image"]:
            cause = f"{row['image']} and {other} have the same unix_time, {row['unix_time']}"
            raise row.create_error(
                cause, "A spreadsheet may have rounded the times: use the original."
            )
    if len(errors) > len(names_by_time):  # a wrong format, not a few bad lines
        raise errors[0]
    for row_error in errors:
        log.warning("Skipped: %s", row_error)
    if not names_by_time:
        raise StandcountError(path, "the table lists no frames", "Add a line for each image.")
    return sorted(names_by_time.items())


class Video(_Recording):
    """Timestamps start at `start_time`, or at zero."""

    def __init__(self, path: Path, start_time: float | None = None) -> None:
        self._path, self._start_time = path, start_time or 0.0
        capture = self._open_capture()
        is_decoded, first_image = capture.read()
        self.frame_rate: float = capture.get(cv2.CAP_PROP_FPS) or 30.0
        self.frame_count = max(
            0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        )  # according to the header
        capture.release()
        if not is_decoded:
            cause = "the file is damaged, or not a video"
            raise StandcountError(path, cause, "Copy it again, or convert it to H.264 MP4.")
        self.size_wh = (first_image.shape[1], first_image.shape[0])

    def read_frames(self) -> Iterator[Frame]:
        capture = self._open_capture()
        period_s = 1 / self.frame_rate
        index, failure_count, timestamp = 0, 0, -period_s
        try:
            while not self._closed and failure_count < _MAX_UNREADABLE_FRAMES:
                is_decoded, bgr = capture.read()
                if not is_decoded:  # the end, or a corrupt segment with frames after it
                    failure_count += 1
                    continue
                self.dropped_count += failure_count
                index, failure_count = index + failure_count, 0
                position_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                timestamp = position_s if position_s > timestamp else timestamp + period_s
                name = f"{self._path.name}#{index}"
                yield Frame(name, self._start_time + timestamp, partial(np.asarray, bgr))
                index += 1
        finally:
            capture.release()
        if not self._closed and index < 0.95 * self.frame_count - 1:
            log.warning("%s is cut short at frame %d of %d.", self._path, index, self.frame_count)

    def _open_capture(self) -> cv2.VideoCapture:
        # An absolute path is never mistaken for a URL.
        return cv2.VideoCapture(str(self._path.resolve()))
