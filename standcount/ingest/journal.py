"""A cache of an unfinished job's inference results, so that a rerun infers only the rest."""

from __future__ import annotations

import contextlib
import hashlib
import json
import logging
import sqlite3
from pathlib import Path
from typing import TYPE_CHECKING, Iterator, cast

import numpy as np

from standcount.edge import RELEASE
from standcount.edge.detection.detections import Detections
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.stand_profile import StandProfile
from standcount.edge.errors import StandcountError
from standcount.edge.pipeline.types import InferenceRequest, InferenceResult
from standcount.edge.records import FrameStatus

if TYPE_CHECKING:
    from standcount.ingest.frame_sources import ImageFile
    from standcount.ingest.windows import Window

log = logging.getLogger(__name__)


class Journal:
    def __init__(self, path: Path) -> None:
        self.path, self.hit_count = path, 0
        with self._translate_errors():
            self._db = sqlite3.connect(path, timeout=0, isolation_level=None)
            self._db.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = OFF;"
                "PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS results"
                " (key BLOB UNIQUE, metadata TEXT, xywh BLOB, score BLOB, class_id BLOB);"
                "PRAGMA synchronous = NORMAL;"
            )

    def get_result(self, key: bytes) -> InferenceResult | None:
        with self._translate_errors():
            row = self._db.execute("SELECT * FROM results WHERE key = ?", [key]).fetchone()
        if row is None:
            return None
        if not self.hit_count:
            log.info("Resuming: results of the previous run are not inferred again.")
        self.hit_count += 1
        status, reason, valid_px, outlines, count_error, cover, profile = json.loads(row[1])
        xywh, score = (np.frombuffer(blob, np.float32).copy() for blob in row[2:4])
        detections = Detections(xywh.reshape(-1, 4), score, np.frombuffer(row[4], np.int32).copy())
        rings = [np.array(ring) for ring in outlines]
        return InferenceResult(
            FrameStatus(status),
            reason,
            detections,
            None,
            valid_px,
            rings,
            count_error=count_error,
            green_cover=cover and np.array(cover, np.uint8),
            profile=profile and StandProfile.from_dict(profile),
        )

    def store_result(self, key: bytes, result: InferenceResult) -> None:
        outlines = [ring.tolist() for ring in result.outlines_xy]
        cover = None if result.green_cover is None else result.green_cover.tolist()
        profile = result.profile and result.profile.to_dict()
        metadata = result.status, result.reason, result.valid_px, outlines, result.count_error
        row = (
            key,
            json.dumps([*metadata, cover, profile]),
            result.detections.xywh.astype(np.float32).tobytes(),
            result.detections.score.astype(np.float32).tobytes(),
            result.detections.class_id.astype(np.int32).tobytes(),
        )
        with self._translate_errors():
            self._db.execute("REPLACE INTO results VALUES (?, ?, ?, ?, ?)", row)

    def close(self) -> None:
        self._db.close()

    def delete(self) -> None:
        self._db.execute("PRAGMA synchronous = OFF")  # closing need not flush the file
        self._db.close()
        self.path.unlink()

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            remedy = "Check the free disk space; if there is some, delete this file."
            raise StandcountError(self.path, str(error), remedy) from error


def get_source_path(request: InferenceRequest) -> Path:
    return cast("ImageFile | Window", request.frame.image.reader).path


def compute_key(request: InferenceRequest, detector: Detector) -> bytes:
    """Hash all that the result depends on: the file, reader, scale, detector and release."""
    version = None
    with contextlib.suppress(OSError):  # the reader reports a missing file
        stat = get_source_path(request).stat()
        version = stat.st_size, stat.st_mtime_ns
    inputs = request.frame.image.reader, request.gsd_cm, request.prior, version
    return hashlib.sha256(ascii((inputs, detector.identity, RELEASE)).encode()).digest()
