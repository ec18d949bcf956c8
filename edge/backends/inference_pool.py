"""The thread pool of the CPU back ends."""

from __future__ import annotations

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Callable, Iterator, Sequence, TypeVar

Result = TypeVar("Result")

_INITIALIZATION_LOCK = threading.Lock()


class InferencePool(ThreadPoolExecutor):
    """Runs its first task alone, and never at the same time as another pool's first task.

    Runtimes initialise process-wide state on first use. OpenVINO deadlocks if two threads make
    the first `Tensor.data` call together.
    """

    _is_initialized = False

    def run_tasks(self, tasks: Sequence[Callable[[], Result]]) -> Iterator[Result]:
        """Start every task, and return an iterator over the results in order."""
        results = []
        if tasks and not self._is_initialized:
            with _INITIALIZATION_LOCK:
                results.append(self.submit(tasks[0]).result())
            self._is_initialized = True
        return itertools.chain(results, self.map(lambda task: task(), tasks[len(results) :]))
