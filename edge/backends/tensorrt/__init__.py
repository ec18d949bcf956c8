"""The Jetson's back end: TensorRT 8.5 to 11, through pycuda."""

from __future__ import annotations

from concurrent.futures import Future, wait
from pathlib import Path
from typing import Iterator, Sequence

import numpy as np

from standcount.edge.backends.tensorrt.cache import Engine, load_engine
from standcount.edge.backends.tensorrt.gpu import get_gpu
from standcount.edge.backends.tensorrt.runner import Outputs, Runner
from standcount.edge.detection.tiling import MAX_TILE_PX
from standcount.edge.errors import StandcountError

_MAX_QUEUED_TILES = 32  # limits pinned memory; a 3072 x 2048 frame has 6 tiles


class TensorRTBackend:
    """Pads a frame's tiles to one shape, and queues them all before it waits for the first.

    A change of shape makes TensorRT recompute its resources, and a wait leaves the GPU idle.
    """

    name = "tensorrt"
    tile_px = MAX_TILE_PX

    def __init__(self, model_path: Path, engine: Engine | None = None) -> None:
        self._gpu = get_gpu()
        engine = engine or load_engine(model_path, self._gpu.identity)
        if engine is None:
            cause = "the model has no checked engine for this GPU and this TensorRT"
            raise StandcountError(model_path, cause, f"Run: standcount engine --model {model_path}")
        self.precision = engine.precision
        self._runner = self._gpu.submit(Runner, self._gpu, engine.plan).result()
        self._pending: list[Future[None]] = []

    def infer(
        self, tiles: Sequence[np.ndarray], gains: np.ndarray | None = None
    ) -> Iterator[Outputs]:
        if not tiles:
            return
        shape = (max(tile.shape[0] for tile in tiles), max(tile.shape[1] for tile in tiles), 3)
        for start in range(0, len(tiles), _MAX_QUEUED_TILES):
            yield from self._infer_batch(tiles[start : start + _MAX_QUEUED_TILES], gains, shape)

    def _infer_batch(
        self, tiles: Sequence[np.ndarray], gains: np.ndarray | None, shape: tuple[int, ...]
    ) -> Iterator[Outputs]:
        submit, runner = self._gpu.submit, self._runner
        wait(self._pending)  # tiles of an abandoned call may still be using their slots
        submit(runner.prepare_slots, len(tiles), shape).result()
        enqueued = []
        for slot, tile in enumerate(tiles):
            runner.stage_tile(slot, tile, gains)
            enqueued.append(submit(runner.enqueue_tile, slot))
        self._pending = [submit(runner.wait_for_tile, slot) for slot in range(len(tiles))]
        for slot, futures in enumerate(zip(enqueued, self._pending)):
            for future in futures:
                future.result()
            yield runner.get_outputs(slot, tiles[slot].shape)

    def close(self) -> None:
        wait([self._gpu.submit(self._runner.close)], timeout=0.5)  # the GPU may be hung
