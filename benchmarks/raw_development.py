"""Counts on simulated raw Bayer frames, against counts on the developed images they came from.

Each image is linearised, given a sensor's colour response and noise, and sampled as an 8-bit
mosaic. The images pass through one `Developer` with default settings, one per second.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import numpy as np

from standcount.edge.cameras.development import DISPLAY_GAMMA, Developer
from standcount.edge.cameras.device import RawFrame
from standcount.edge.cameras.pixels import convert_to_bgr
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.images import find_files, read_image
from standcount.simulation.strip import BAYER, SENSITIVITY_BGR, sample_bayer_mosaic

# Sensitivity by channel, and the fraction of each channel that is the mean of all three.
SENSORS = {
    "green cast": (SENSITIVITY_BGR, 0.0),
    "strong green cast": ((0.38, 1.0, 0.48), 0.0),
    "green cast and crosstalk": (SENSITIVITY_BGR, 0.3),
}
FULL_WELL_ELECTRONS = 10_000


def develop_images(images, sensitivity_bgr, crosstalk):
    rng, developer = np.random.default_rng(0), Developer(CameraSettings(), is_developed=False)
    for index, bgr in enumerate(images):
        linear = (bgr / 255) ** DISPLAY_GAMMA
        linear += crosstalk * (linear.mean(2, keepdims=True) - linear)
        electrons = rng.poisson(FULL_WELL_ELECTRONS * sample_bayer_mosaic(linear * sensitivity_bgr))
        raw = np.rint(255 * electrons / FULL_WELL_ELECTRONS).clip(0, 255).astype(np.uint8)
        developer.update_balance(RawFrame(raw, BAYER, index))
        yield convert_to_bgr(raw, BAYER, developer.tables)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="developed images of one field")
    parser.add_argument("--gsd", type=float, default=0.39)
    args = parser.parse_args()
    images = [read_image(path) for path in find_files([args.directory])]
    variants = {
        "developed": images,
        "developed, debayered": (convert_to_bgr(sample_bayer_mosaic(i), BAYER) for i in images),
        **{name: develop_images(images, *sensor) for name, sensor in SENSORS.items()},
    }
    with Detector(DetectorSettings(backend="onnxruntime", threads=1)) as detector:
        for name, variant in variants.items():
            counts = [
                None if detector.uncountable(bgr, args.gsd) else len(detector.detect(bgr, args.gsd))
                for bgr in variant
            ]
            totals = {"plants": sum(filter(None, counts)), "declined": counts.count(None)}
            print(json.dumps({"input": name, **totals}))


if __name__ == "__main__":
    main()
