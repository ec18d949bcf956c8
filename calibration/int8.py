"""Activation ranges over real tiles, from which the INT8 scales are derived."""

from __future__ import annotations

import logging
from copy import deepcopy
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

import numpy as np
import onnx

from standcount.edge.backends.onnxruntime import open_session
from standcount.edge.errors import StandcountError
from standcount.edge.images import read_image

log = logging.getLogger(__name__)

INT8_STEPS = 127
_PATCH_PX = 640
_BIN_COUNT = 2048


class ActivationRange(NamedTuple):
    limit: float  # the magnitude that maps to 127
    channel_means: np.ndarray


def read_patches(files: Sequence[Path], count: int, scale: float = 1.0) -> list[np.ndarray]:
    """Sample up to `count` patches from `files`, each about one tile after resizing by `scale`."""
    rng = np.random.default_rng(0)
    side_px = round(_PATCH_PX / min(max(scale, 0.5), 2))  # bounds the memory, whatever the scale
    patches: list[np.ndarray] = []
    per_file = -(-count // max(len(files), 1))
    for index in rng.permutation(len(files)):
        try:
            bgr = read_image(files[index])
        except StandcountError as error:
            log.warning("Skipped an image: %s", error)
            continue
        cells = [
            cell
            for strip in np.array_split(bgr, -(-bgr.shape[0] // side_px))
            for cell in np.array_split(strip, -(-bgr.shape[1] // side_px), axis=1)
        ]
        patches += [cells[i].copy() for i in rng.permutation(len(cells))[:per_file]]
        if len(patches) >= count:
            break
    return patches[:count]


def measure_ranges(
    model: onnx.ModelProto, tensors: Sequence[str], tiles: Sequence[np.ndarray]
) -> dict[str, ActivationRange]:
    """Measure `tensors` in two passes, so that memory holds only one tile's activations."""
    peaks = dict.fromkeys(tensors, 1e-6)
    sums: dict[str, np.ndarray] = {}
    for name, values in _iterate_activations(model, list(peaks), tiles):
        peaks[name] = max(peaks[name], float(values.max()), -float(values.min()))
        sums[name] = sums.get(name, 0) + values.sum((0, 2, 3), np.float64)
    counts = {name: np.zeros(_BIN_COUNT + 1, np.int64) for name in peaks}
    for name, values in _iterate_activations(model, list(peaks), tiles):
        bins = np.rint(np.abs(values) * (_BIN_COUNT / peaks[name])).astype(np.intp).ravel()
        counts[name] += np.bincount(bins, minlength=_BIN_COUNT + 1)
    means = {name: sums[name] * len(sums[name]) / counts[name].sum() for name in peaks}
    return {
        name: ActivationRange(peaks[name] * find_clip_limit(counts[name]), means[name])
        for name in peaks
    }


def find_clip_limit(counts: np.ndarray) -> float:
    """Return the clipping limit, as a fraction of the peak, for the magnitude histogram `counts`.

    The limit minimises the cubed error. That clips less than the squared error would, which
    preserves the rare, large activations that plants cause.
    """
    magnitudes = np.linspace(0, 1, len(counts))
    limits = np.linspace(0.1, 1, 46)[:, None]
    steps = limits / INT8_STEPS
    errors = np.abs(np.minimum(np.rint(magnitudes / steps) * steps, limits) - magnitudes)
    return float(limits[np.argmin(errors**3 @ counts), 0])


def _iterate_activations(
    model: onnx.ModelProto, tensors: list[str], tiles: Sequence[np.ndarray]
) -> Iterator[tuple[str, np.ndarray]]:
    instrumented = deepcopy(model)
    instrumented.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
    session = open_session(Path("model"), instrumented.SerializeToString())
    for tile in tiles:
        yield from zip(tensors, session.run(tensors, {"image": np.ascontiguousarray(tile)[None]}))
