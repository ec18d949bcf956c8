"""A cache of the strips that adjacent windows share, so that no block is decoded twice."""

from __future__ import annotations

import threading
from typing import Any, Sequence

import numpy as np

_MAX_BYTES = 64 << 20  # one row of windows across 100,000 pixels


class OverlapCache:
    """Expects windows in row-major order. The caller reads any strip that is not cached."""

    def __init__(self, width_px: int = 0) -> None:
        self._width_px = width_px
        self._strips: dict[tuple[int, ...], list[np.ndarray]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return OverlapCache, ()  # a cluster worker does not get adjacent windows

    def restore_strips(self, xyxy: Sequence[int], layers: Sequence[np.ndarray]) -> tuple[int, int]:
        """Copy cached left and top strips into `layers`; return the columns and rows filled."""
        (left, top, right, bottom), width = xyxy, self._width_px
        with self._lock:
            left_strips = self._strips.pop((left, top, left + width, bottom), [])
            top_strips = self._strips.pop((left, top, right, top + width), [])
        for layer, strip in zip(layers, left_strips):
            layer[:, :width] = strip
        for layer, strip in zip(layers, top_strips):
            layer[:width] = strip
        return width if left_strips else 0, width if top_strips else 0

    def store_strips(self, xyxy: Sequence[int], layers: Sequence[np.ndarray]) -> None:
        (left, top, right, bottom), width = xyxy, self._width_px
        if not width:
            return
        with self._lock:
            strips = self._strips
            for stale_key in [key for key in strips if key[1] < top]:
                del strips[stale_key]
            strips[right - width, top, right, bottom] = [a[:, -width:].copy() for a in layers]
            if sum(a.nbytes for strip in strips.values() for a in strip) < _MAX_BYTES:
                strips[left, bottom - width, right, bottom] = [a[-width:].copy() for a in layers]
