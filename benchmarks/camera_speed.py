"""Host CPU time for one 3072 x 2048 Hikrobot frame, excluding inference.

Frames come from Aravis's in-process fake camera. The detector would decline its test pattern, so
it analyses a synthetic field: tiles are copied as for TensorRT's pinned memory, and the network's
outputs are replayed. Times are CPU ms on one thread.
"""

from __future__ import annotations

import argparse
import itertools
import json
import time
from collections import defaultdict, deque
from contextlib import closing, contextmanager
from pathlib import Path

import cv2
import numpy as np

from standcount.edge.backends import open_backend
from standcount.edge.cameras.aravis import AravisDevice
from standcount.edge.cameras.development import DISPLAY_GAMMA
from standcount.edge.cameras.pixels import build_tone_tables, convert_to_bgr
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.detection.colour_balance import apply_gains
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.detection.tiling import MAX_TILE_PX
from standcount.edge.model import SHIPPED_MODEL
from standcount.simulation.field import render_field

FRAME_COUNT, WARM_UP_FRAMES = 30, 8
GSD_CM = 0.4


class ReplayBackend:
    name, tile_px = "replayed", MAX_TILE_PX

    def __init__(self, model):
        self._model, self._outputs = model, {}
        self._pinned = np.ones(MAX_TILE_PX**2 * 3, np.uint8)

    def infer(self, tiles, gains=None):
        shapes = tuple(tile.shape for tile in tiles)  # the scale probe has its own
        if shapes not in self._outputs:
            with closing(open_backend(self._model, "onnxruntime", 1)) as backend:
                self._outputs[shapes] = [
                    (heat.copy(), box.copy()) for heat, box in backend.infer(tiles, gains)
                ]
        for tile, outputs in zip(tiles, self._outputs[shapes]):
            apply_gains(tile, gains, self._pinned[: tile.size].reshape(tile.shape))
            yield outputs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL)
    model = parser.parse_args().model
    cv2.setNumThreads(1)
    detector = Detector(DetectorSettings(str(model)), ReplayBackend(model))
    field_bgr = np.tile(render_field(1024, 1024, GSD_CM).bgr, (2, 3, 1))
    prior = detector.analyse_image(field_bgr, GSD_CM).profile  # as after a flight's first frames
    tables = build_tone_tables(np.ones(3), DISPLAY_GAMMA)
    times, pending_frames = defaultdict(list), deque(maxlen=3)  # like the daemon's queues

    @contextmanager
    def time_stage(stage):
        start = time.thread_time()
        yield
        times[stage].append(1000 * (time.thread_time() - start))

    settings = CameraSettings(region=(0, 0, 3072, 2048), frame_rate=29)
    with closing(AravisDevice("Fake_1", settings)) as camera:
        for _ in range(WARM_UP_FRAMES + FRAME_COUNT):
            with time_stage("capture_ms"):
                raw_frame = next(filter(None, map(camera.grab_frame, itertools.repeat(1))))
            with time_stage("debayer_ms"):
                pending_frames.append(convert_to_bgr(raw_frame.raw, raw_frame.pixel_format, tables))
            with time_stage("tile_and_decode_ms"):
                plant_count = len(detector.analyse_image(field_bgr, GSD_CM, prior=prior).detections)
    medians = {
        stage: round(float(np.median(ms[WARM_UP_FRAMES:])), 2) for stage, ms in times.items()
    }
    print(
        json.dumps({**medians, "total_ms": round(sum(medians.values()), 2), "plants": plant_count})
    )


if __name__ == "__main__":
    main()
