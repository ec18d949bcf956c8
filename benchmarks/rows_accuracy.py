"""Accuracy of the navigation line, on labelled images and on simulated scenes.

Each data directory contains images/ and rows.json (every row) or centreline.json (the corridor), as
{image: [[x_top, y_top, x_bottom, y_bottom], ...]}; videos are checked for corridor jumps.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import sys
from pathlib import Path

import cv2
import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))  # for `tests`, when run as a script

from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.images import find_files, read_image
from standcount.edge.rows.guidance import Guide
from standcount.edge.rows.job import follow_rows
from standcount.edge.rows.settings import FITS, POINTS, GuidanceSettings
from tests.support.row_scenes import ROWLESS, RowScene, render_rowless_image

SCENES = {
    "weed_free": {},
    "sparse_weeds": {"weeds_per_m2": 4},
    "dense_weeds": {"weeds_per_m2": 30},
    "missing_plants": {"emergence": 0.6, "weeds_per_m2": 1},
}
CAMERA_KEYS = ("height_m", "pitch_deg", "fov_deg", "row_spacing_cm")


def make_gain_transform(gain_bgr):
    return lambda bgr, lines: (cv2.transform(bgr, np.diag(gain_bgr)), lines)


def make_resize_transform(scale):
    return lambda bgr, lines: (cv2.resize(bgr, None, fx=scale, fy=scale), lines * scale)


def mirror_image(bgr, lines):
    return cv2.flip(bgr, 1), (lines * (-1, 1, -1, 1) + bgr.shape[1] * np.array([1, 0, 1, 0]))[::-1]


TRANSFORMS = {
    "mirrored": mirror_image,
    "halved": make_resize_transform(0.5),
    "enlarged": make_resize_transform(4),
    "dark": make_gain_transform((0.35, 0.35, 0.35)),
    "bright": make_gain_transform((1.5, 1.5, 1.5)),
    "green_cast": make_gain_transform((0.92, 1.04, 0.92)),
    "orange_cast": make_gain_transform((0.8, 1, 1.15)),
}


def interpolate_x(lines, y):
    x_top, y_top, x_bottom, y_bottom = np.reshape(lines, (-1, 4)).T
    return x_top + (x_bottom - x_top) * (y - y_top) / (y_bottom - y_top)


def summarise_values(values):
    if not len(values):
        return None
    return {"mean": round(np.mean(values), 2), "max": round(np.max(values), 2)}


def read_labelled_images(directory):
    labels = min(path for path in directory.glob("*.json") if path.stem in ("rows", "centreline"))
    truths = sorted(json.loads(labels.read_text()).items())
    return [(read_image(directory / "images" / name), np.array(lines)) for name, lines in truths]


def measure_angle_error(result, truth, height):
    """Return the error in degrees, or None if no true midline is within 1/4 row spacing."""
    top, bottom = interpolate_x(truth, 0), interpolate_x(truth, height)
    if len(truth) > 1:
        spacing = np.diff(bottom)
        top, bottom = (top[1:] + top[:-1]) / 2, (bottom[1:] + bottom[:-1]) / 2
    else:
        spacing = np.diff(interpolate_x(result.rows, height)).min(keepdims=True)
    (line_top,), (line_bottom,) = interpolate_x(result.line, 0), interpolate_x(result.line, height)
    nearest = np.abs(bottom - line_bottom).argmin()
    if abs(bottom[nearest] - line_bottom) > spacing[nearest] / 4:
        return None
    actual, expected = np.arctan2([line_top - line_bottom, top[nearest] - bottom[nearest]], height)
    return abs(np.degrees(actual - expected))


def score_labelled_images(images, guide):
    results = [(guide.find(bgr), truth, len(bgr)) for bgr, truth in images]
    errors = [measure_angle_error(*item) for item in results if item[0].line]
    correct = [error for error in errors if error is not None]
    return {
        "images": len(results),
        "lines": len(errors),
        "right": len(correct),
        "angle_deg": summarise_values(correct),
        "from_plants": sum(item[0].points == "plants" for item in results),
    }


def score_video(video, detector, settings):
    offsets = [result.offset_rows for result, _ in follow_rows(str(video), detector, settings)]
    valid_offsets = [offset for offset in offsets if offset is not None]
    steps = np.abs(np.diff(valid_offsets))
    return {
        "frames": len(offsets),
        "lines": len(valid_offsets),
        "jumps": int((steps > 0.25).sum()),
        "largest_step_rows": round(steps.max(initial=0), 3),
    }


def score_simulated_scenes(kind, count, detector, settings):
    """Score `count` scenes of `kind`, with and without the camera geometry in the settings."""
    rng, errors = np.random.default_rng(100), {"camera_given": [], "camera_unknown": []}
    for seed in range(100, 100 + count):
        scene = RowScene(
            height_m=rng.uniform(1.1, 1.7),
            pitch_deg=rng.uniform(30, 60),
            offset_cm=rng.uniform(-20, 20),
            heading_deg=rng.uniform(-8, 8),
            seed=seed,
            **SCENES[kind],
        )
        bgr, truth = scene.render()[0], np.array([scene.heading_deg, scene.offset_cm])
        camera_settings = dataclasses.replace(
            settings, **{name: getattr(scene, name) for name in CAMERA_KEYS}
        )
        if (result := Guide(detector, camera_settings).find(bgr)).line:
            errors["camera_given"].append(abs(truth - (result.heading_deg, result.offset_cm)))
        if (result := Guide(detector, settings).find(bgr)).line:
            errors["camera_unknown"].append(abs(truth - project_to_ground(scene, result.line)))
    return {
        name: {
            "scenes": count,
            "lines": len(result),
            "within_1deg_2cm": sum(bool((entry <= (1, 2)).all()) for entry in result),
            "heading_deg": summarise_values([entry[0] for entry in result]),
            "offset_cm": summarise_values([entry[1] for entry in result]),
        }
        for name, result in errors.items()
    }


def project_to_ground(scene, line):
    """Project the image `line` to the ground; return its heading in degrees and offset in cm."""
    square = np.array([[0, 1], [1, 1], [1, 2], [0, 2]], np.float64)
    homography = cv2.findHomography(scene.project_to_pixels(*square.T, 0.0), square)[0]
    far, near = cv2.perspectiveTransform(np.reshape(line, (1, 2, 2)), homography)[0]
    return np.degrees(np.arctan2(*(far - near))), 100 * near[0]


def count_false_lines(images, guide):
    lines = [guide.find(bgr).line is not None for bgr in images]
    return {"images": len(lines), "lines": sum(lines)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", type=Path)
    parser.add_argument("--bare", nargs="*", type=Path, default=[], help="photos without rows")
    parser.add_argument("--scenes", type=int, default=30, help="of each simulated kind")
    parser.add_argument("--copies", action="store_true", help="also transform the test half")
    parser.add_argument("--model")
    parser.add_argument("--fit", choices=FITS, default="robust")
    parser.add_argument("--points", choices=POINTS, default="auto")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    detector = None
    if args.points != "vegetation":
        detector = Detector(DetectorSettings(model=args.model, threads=1))
    settings = GuidanceSettings(fit=args.fit, points=args.points)
    guide, results = Guide(detector, settings), {}
    for directory in args.data:
        images = read_labelled_images(directory)
        results[directory.name] = score_labelled_images(images, guide)
        if len(images) > 100:
            results[f"{directory.name}, development half"] = score_labelled_images(
                images[::2], guide
            )
            results[f"{directory.name}, checking half"] = score_labelled_images(images[1::2], guide)
            for name, transform in TRANSFORMS.items() if args.copies else ():
                results[name] = score_labelled_images(
                    (transform(*entry) for entry in images[1::2]), guide
                )
        for video in directory.glob("*.mp4"):
            results[video.name] = score_video(video, detector, settings)
    if args.scenes:
        results.update(
            {kind: score_simulated_scenes(kind, args.scenes, detector, settings) for kind in SCENES}
        )
        for kind in ROWLESS:
            images = (render_rowless_image(kind, seed) for seed in range(args.scenes))
            results[kind] = count_false_lines(images, guide)
    for directory in args.bare:
        results[directory.name] = count_false_lines(map(read_image, find_files([directory])), guide)
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
