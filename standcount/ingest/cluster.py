"""Runs inference requests on Dask workers, which read the files at this machine's paths."""

from __future__ import annotations

import dataclasses
import logging
import threading
from typing import Callable

from distributed import Client, KilledWorker

from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.errors import StandcountError
from standcount.edge.pipeline.inference import LocalInference
from standcount.edge.pipeline.types import InferenceRequest, InferenceResult
from standcount.edge.records import FrameStatus
from standcount.ingest.journal import get_source_path

log = logging.getLogger(__name__)

_CONNECT_TIMEOUT_S = 10
_WORKER_TIMEOUT_S = 300
_SETUP_REMEDY = (
    "Give every worker the files and the model at the same paths, and the same Standcount."
)
_thread_state = threading.local()  # a back end serves one caller at a time


class Cluster:
    def __init__(self, address: str, detector: Detector) -> None:
        self._address, self._sha256 = address, detector.info.sha256
        settings = detector.settings
        self._settings = dataclasses.replace(
            settings,
            model=settings.model and str(detector.path.resolve()),
            threads=settings.threads or 1,  # the cluster already runs a task on each core
        )
        try:
            self._client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            cause = f"no Dask scheduler answers there ({error})"
            raise StandcountError(address, cause, "Give tcp://HOST:PORT.") from error
        if not self._client.nthreads():
            self._wait_for_worker()
        self.queue_depth = max(16, 3 * sum(self._client.nthreads().values()))

    def submit_request(self, request: InferenceRequest) -> Callable[[], InferenceResult]:
        """Start `request`, and return a function that waits for its result."""
        future = self._client.submit(
            _run_request, request, self._settings, self._sha256, pure=False
        )

        def wait_for_result() -> InferenceResult:
            try:
                return future.result()
            except KilledWorker:
                cause, remedy = "the image crashed its workers", "Give them more memory."
                return InferenceResult(FrameStatus.UNREADABLE, cause, remedy=remedy)
            except StandcountError:
                raise
            except Exception as error:  # any worker's exception, or a lost scheduler
                cause = f"the cluster failed ({type(error).__name__}: {error})"
                remedy = f"{_SETUP_REMEDY} The same command then resumes."
                raise StandcountError(self._address, cause, remedy) from error

        return wait_for_result

    def close(self) -> None:
        self._client.close()

    def _wait_for_worker(self) -> None:
        log.info("Waiting for a worker to join %s", self._address)
        try:
            self._client.wait_for_workers(1, _WORKER_TIMEOUT_S)
        except TimeoutError as error:
            self.close()
            remedy = f"Start some: dask worker {self._address}"
            raise StandcountError(self._address, "the scheduler has no workers", remedy) from error


def _run_request(
    request: InferenceRequest, settings: DetectorSettings, sha256: str
) -> InferenceResult:
    if not get_source_path(request).exists():
        return InferenceResult(
            FrameStatus.UNREADABLE, "a worker cannot find the file", remedy=_SETUP_REMEDY
        )
    return LocalInference(_get_detector(settings, sha256)).run_request(request)


def _get_detector(settings: DetectorSettings, sha256: str) -> Detector:
    detector: Detector | None = getattr(_thread_state, "detector", None)
    if detector is None or (detector.settings, detector.info.sha256) != (settings, sha256):
        if detector is not None:
            del _thread_state.detector
            detector.close()
        detector = _thread_state.detector = Detector(settings)
    if detector.info.sha256 != sha256:
        raise StandcountError(
            detector.path, "a worker has a different model at this path", _SETUP_REMEDY
        )
    return detector
