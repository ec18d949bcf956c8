"""The inference stage of `count`: parallel decoding, the journal and an optional cluster."""

from __future__ import annotations

import itertools
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Callable

from standcount.edge.backends import count_usable_cores
from standcount.edge.detection.detector import Detector
from standcount.edge.pipeline.inference import LocalInference
from standcount.edge.pipeline.types import InferenceRequest, InferenceResult, SourceFrame
from standcount.edge.records import FrameStatus
from standcount.ingest.journal import Journal, compute_key

if TYPE_CHECKING:
    from standcount.ingest.cluster import Cluster

_MAX_DECODERS = 4
_MAX_DECODING_PX = 50_000_000


class InferenceRunner(LocalInference):
    """Takes each submitted request's result from `journal`, else `cluster`, else this process.

    `max_image_px` is the size of the source's largest image, and bounds the memory in use.
    """

    def __init__(
        self, detector: Detector, journal: Journal, cluster: Cluster | None, max_image_px: int
    ) -> None:
        super().__init__(detector)
        self._journal, self._cluster = journal, cluster
        memory_limit = _MAX_DECODING_PX // max(max_image_px, 1)
        self._decoder_count = max(1, min(_MAX_DECODERS, count_usable_cores() // 2, memory_limit))
        self._decoders = ThreadPoolExecutor(self._decoder_count, "decode")
        self._submitted: deque[SourceFrame] = deque()
        self.prefetch_depth = cluster.queue_depth if cluster else self._decoder_count + 1

    def _start_request(self, request: InferenceRequest) -> Callable[[], InferenceResult]:
        key = compute_key(request, self.detector)
        cached = self._journal.get_result(key)
        if cached is None and self._cluster:
            wait = self._cluster.submit_request(request)
        elif cached is None:
            request.frame.image.prefetch(self._decoders)
            wait = super()._start_request(request)
        self._submitted.append(request.frame)

        def wait_for_result() -> InferenceResult:
            # Cached and remote results have no pixels, so decode those that will be read next.
            for frame in itertools.islice(self._submitted, self._decoder_count + 1):
                if frame.retain_image:
                    frame.image.prefetch(self._decoders)
            self._submitted.popleft()
            result = cached or wait()
            if cached is None and result.status != FrameStatus.UNREADABLE:
                self._journal.store_result(key, result)
            return result

        return wait_for_result

    def close(self) -> None:
        super().close()
        self._decoders.shutdown()
