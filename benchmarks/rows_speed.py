"""Time from a 1280 x 720 frame to its navigation line, and the detector's time for that frame.

Times are CPU milliseconds on one thread. Each frame is timed once, after three warm-up frames.
"""

from __future__ import annotations

import argparse
import itertools
import json
import sys
import time
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))  # for `tests`, when run as a script

from standcount.edge.cameras import open_camera
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.images import find_files, read_image
from standcount.edge.rows.guidance import Guide
from tests.support.row_scenes import RowScene, render_rowless_image

FRAME_COUNT, WARM_UP_FRAMES = 40, 3


def read_images(path):
    if path.is_dir():
        yield from map(read_image, itertools.cycle(find_files([path])))
    with closing(open_camera(str(path))) as camera:
        yield from (frame.load_bgr() for frame in camera.read_frames())


def time_functions(images, functions):
    times = {name: [] for name in functions}
    for image in itertools.islice(images, FRAME_COUNT + WARM_UP_FRAMES):
        bgr = cv2.resize(image, (1280, 720))
        for name, function in functions.items():
            start = time.process_time()
            function(bgr)
            times[name].append(1000 * (time.process_time() - start))
    return {
        name: {
            "mean": round(np.mean(ms[WARM_UP_FRAMES:]), 1),
            "median": round(np.median(ms[WARM_UP_FRAMES:]), 1),
        }
        for name, ms in times.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="*", type=Path, help="image directories or videos")
    parser.add_argument("--model")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    detector = Detector(DetectorSettings(model=args.model, threads=1))
    seeds = range(FRAME_COUNT + WARM_UP_FRAMES)
    image_sets = {
        "sparse_weeds": (RowScene(weeds_per_m2=4, seed=seed).render()[0] for seed in seeds),
        "dense_weeds": (RowScene(weeds_per_m2=30, seed=seed).render()[0] for seed in seeds),
        "weeds_without_rows": (render_rowless_image("weeds", seed) for seed in seeds),
        **{"/".join(path.parts[-2:]): read_images(path) for path in args.sources},
    }
    functions = {
        "detector_ms": detector.detect,
        "line_ms": Guide(detector).find,
        "vegetation_only_ms": Guide().find,
    }
    print(
        json.dumps(
            {name: time_functions(images, functions) for name, images in image_sets.items()},
            indent=1,
        )
    )


if __name__ == "__main__":
    main()
