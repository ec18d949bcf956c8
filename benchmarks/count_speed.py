"""Time `standcount count`, including start-up, on the files that count_inputs.py wrote."""

from __future__ import annotations

import argparse
import json
import statistics
import tempfile
import timeit
from pathlib import Path

from benchmarks.common import CommandCost, time_command
from benchmarks.count_inputs import GSD_CM
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.images import read_image

IMAGES_MP, VIDEO_MP = 10 * 3.072 * 2.048, 30 * 1.920 * 1.080
MEGAPIXELS = {
    "images": {
        "images-small": IMAGES_MP,
        "images-large": 10 * IMAGES_MP,
        "video-small.mp4": VIDEO_MP,
        "video-large.mp4": 10 * VIDEO_MP,
    },
    "orthomosaic": {
        f"{layout}-{size}.tif": megapixels
        for layout in ("jpeg", "plain")
        for size, megapixels in (("small", 100), ("large", 1000))
    },
    "layouts": {f"{layout}-small.tif": 100 for layout in ("deflate", "lzw", "strips")},
}


def measure_detector_rate(frame_path: Path, settings: DetectorSettings) -> float:
    """Return the detector's throughput in megapixels per second, excluding decoding."""
    bgr = read_image(frame_path)
    with Detector(settings) as detector:
        seconds = timeit.repeat(lambda: detector.detect(bgr, GSD_CM), repeat=25, number=1)
    return bgr.size / 3e6 / statistics.median(seconds)


def time_count(path: Path, flags: list[str]) -> CommandCost:
    with tempfile.TemporaryDirectory() as output_directory:
        return time_command("-m", "standcount", "count", path, "--out", output_directory, *flags)


def time_start_up(directory: Path, flags: list[str]) -> dict[str, float]:
    pairs = [
        (time_command("-c", "import numpy"), time_count(directory / "small.jpg", flags))
        for _ in range(9)
    ]
    numpy_s, count_s = (statistics.median(run.seconds for run in runs) for runs in zip(*pairs))
    metrics = {"numpy_s": numpy_s, "count_s": count_s, "ratio": count_s / numpy_s}
    return {name: round(value, 3) for name, value in metrics.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("group", choices=MEGAPIXELS)
    parser.add_argument("--model")
    parser.add_argument("--threads", type=int, help="for inference (default: all)")
    args = parser.parse_args()
    flags = [f"--{name}={vars(args)[name]}" for name in ("model", "threads") if vars(args)[name]]
    settings = DetectorSettings(model=args.model, threads=args.threads)
    rate = measure_detector_rate(args.directory / "frame.jpg", settings)
    results: dict[str, object] = {"detector_mp_s": round(rate, 1)}
    if args.group == "images":
        results["start_up"] = time_start_up(args.directory, flags)
    for name, megapixels in MEGAPIXELS[args.group].items():
        seconds, peak_mb, *_ = time_count(args.directory / name, flags)
        results[name] = {
            "seconds": round(seconds, 2),
            "peak_mb": peak_mb,
            "mp_s": round(megapixels / seconds, 1),
            "of_detector": round(megapixels / seconds / rate, 2),
        }
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
