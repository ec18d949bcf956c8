"""A model's accuracy, invariance and intervals on real fields, with default settings.

python -m benchmarks.field_accuracy DATA [--model FILE] [--without FIELD...] [--only TABLE...]
"""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from standcount import Detections, Detector, DetectorSettings, read_image
from standcount.edge.model import is_weed
from standcount.simulation.field import render_field
from standcount.training.evaluation import predict_dataset, score_predictions
from standcount.training.labels import read_dataset
from standcount.training.metrics import compute_count_metrics, match_images

HARD_FIELDS = ("sunflower-weeds", "emerging-orange", "empty", "closed")
TABLES = ("accuracy", "invariance", "defocus", "weeds")


def apply_curve(bgr, curve):
    return cv2.LUT(bgr, (curve(np.arange(256.0)) + 0.5).clip(0, 255).astype(np.uint8))


def apply_cast(bgr, gains):
    return cv2.transform(bgr, np.diag(gains))


def resize(bgr, scale):
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return cv2.resize(bgr, None, fx=scale, fy=scale, interpolation=interpolation)


CHANGES = {
    "1/4 light": partial(apply_curve, curve=lambda level: level / 4),
    "linear": partial(apply_curve, curve=lambda level: 255 * (level / 255) ** 2.2),
    "contrast": lambda bgr: apply_curve(bgr, lambda level: (level + bgr.mean()) / 2),
    "green": partial(apply_cast, gains=(0.82, 1.18, 0.82)),
    "magenta": partial(apply_cast, gains=(1.18, 0.82, 1.18)),
    "warm": partial(apply_cast, gains=(0.82, 1, 1.18)),
    "cold": partial(apply_cast, gains=(1.18, 1, 0.82)),
    "0.7x": partial(resize, scale=0.7),
    "2.6x": partial(resize, scale=2.6),
    "shift": lambda bgr: cv2.copyMakeBorder(bgr, 3, 0, 5, 0, cv2.BORDER_REPLICATE),
    "JPEG": lambda bgr: cv2.imdecode(cv2.imencode(".jpg", bgr, [1, 85])[1], cv2.IMREAD_COLOR),
}


class Field:
    def __init__(self, image_directory):
        self.images, self.labels = [], []
        for path in sorted(image_directory.iterdir()):
            self.images.append(read_image(path))
            label_path = Path(str(path).replace("/images/", "/labels/")).with_suffix(".txt")
            text = label_path.read_text() if label_path.exists() else ""
            xywh = np.array([line.split()[1:5] for line in text.splitlines()], np.float32)
            xywh = xywh.reshape(-1, 4) * np.float32(self.images[-1].shape[1::-1] * 2)
            self.labels.append(Detections(xywh, np.ones(len(xywh)), np.zeros(len(xywh), np.int32)))
        self.label_count = sum(map(len, self.labels))

    def analyse_images(self, detector, change=lambda bgr: bgr):
        """Return each image's analysis and crop plants; a declined image has none."""
        is_crop = np.array([not is_weed(name) for name in detector.classes])
        analyses = [detector.analyse_image(change(bgr)) for bgr in self.images]
        plants = [a.detections[is_crop[a.detections.class_id] & (not a.reason)] for a in analyses]
        return analyses, [Detections(p.xywh, p.score, 0 * p.class_id) for p in plants]

    def count_plants(self, detector, change=lambda bgr: bgr):
        return sum(map(len, self.analyse_images(detector, change)[1]))


def print_accuracy(detector, fields):
    errors, ratios, half_widths = {}, {}, {}
    for name, field in fields.items():
        analyses, plants = field.analyse_images(detector)
        counts = np.array([len(each) for each in plants])
        line = f"{name:16} {counts.sum():5} of {field.label_count:5}"
        if field.label_count and counts.any():
            matches = match_images(plants, field.labels, 1)
            metrics = compute_count_metrics(matches, np.ones(counts.sum(), bool))
            half_width = np.average([a.count_error or 0 for a in analyses], weights=counts)
            line += f"  F1 {metrics['centre_f1']:.3f}  error {metrics['count_error']:5.1%}"
            line += f"  bias {counts.sum() / field.label_count - 1:+6.1%}  ±{half_width:.1%}"
            if name not in HARD_FIELDS:
                errors[name], half_widths[name] = metrics["count_error"], half_width
                ratios[name] = abs(field.label_count / counts.sum() - 1) / half_width
        classes = Detections.concatenate([a.detections for a in analyses])
        reasons = [a.reason[:44] for a in analyses if a.reason]
        print(line, list(classes.by_class(detector.classes).values()), reasons or "")
    print(f"error: median {np.median([*errors.values()]):.1%}, worst {max(errors.values()):.1%}")
    # Each field's interval is scaled by the smallest factor that holds all the other fields.
    factors = {name: max(r for other, r in ratios.items() if other != name) for name in ratios}
    held_count = sum(ratios[name] <= factor for name, factor in factors.items())
    median = np.median([half_widths[name] * factor for name, factor in factors.items()])
    print(f"leave-one-out: {held_count} of {len(ratios)} held, median half-width {median:.1%}")
    print(f"the factor that holds every field: {max(ratios.values()):.2f}")


def print_invariance(detector, fields):
    print(" " * 16, *(f"{name:>9}" for name in (*CHANGES, "tiles")))
    for name, field in fields.items():
        reference = field.count_plants(detector)
        counts = [field.count_plants(detector, change) for change in CHANGES.values()]
        tile_px, detector.backend.tile_px = detector.backend.tile_px, 448
        counts.append(field.count_plants(detector))
        detector.backend.tile_px = tile_px
        print(f"{name:16}", *(f"{count / reference - 1:+9.1%}" for count in counts))


def print_defocus(detector, fields):
    """Compare the images that are still counted with their sharp versions."""
    sigmas = (1, 1.5, 2, 3, 4, 6, 12, 24)
    print(" " * 16, *(f"{f'σ {sigma}':>14}" for sigma in sigmas))
    for name, field in fields.items():
        reference, cells = np.array([len(p) for p in field.analyse_images(detector)[1]]), []
        for sigma in sigmas:
            blur = partial(cv2.GaussianBlur, ksize=(0, 0), sigmaX=sigma)
            analyses, plants = field.analyse_images(detector, blur)
            is_counted = np.array([a.reason is None for a in analyses]) & (reference > 0)
            counts = np.array([len(each) for each in plants])
            change = counts[is_counted].sum() / max(reference[is_counted].sum(), 1) - 1
            cell = f"{change:+.0%} {is_counted.sum()}/{len(plants)}"
            cells.append(cell if is_counted.any() else "declined")
        print(f"{name:16}", *(f"{cell:>14}" for cell in cells))


def print_weeds(detector, data):
    for name in ("potato-weed", "rose-maize-weed"):
        predictions = predict_dataset(detector, read_dataset(data / name))
        weed = score_predictions(predictions)["by_class"]["weed"]
        print(f"{name:16} precision {weed['precision']:.2f}  recall {weed['recall']:.2f}")
    field = render_field(2048, 2048)
    plants = detector.detect(field.bgr, 0.4)
    weed = compute_count_metrics(
        match_images([plants], [field.plants], len(detector.classes)),
        np.ones(len(plants), bool),
        detector.classes.index("weed"),
    )
    print(f"{'synthetic':16} precision {weed['precision']:.2f}  recall {weed['recall']:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds fields/ and the labelled data sets")
    parser.add_argument("--model")
    parser.add_argument("--without", nargs="*", default=[])
    parser.add_argument("--only", nargs="*", choices=TABLES, default=TABLES)
    args = parser.parse_args()
    directories = {path.parent.name: path for path in sorted(args.data.glob("fields/*/images"))}
    for name in ("dense-seedlings", "maize-plots"):
        directories[name] = args.data / name / "images/val"
    fields = {name: Field(path) for name, path in directories.items() if name not in args.without}
    ordinary = {name: field for name, field in fields.items() if name not in HARD_FIELDS}
    with Detector(DetectorSettings(args.model)) as detector:
        tables = {
            "accuracy": partial(print_accuracy, detector, fields),
            "invariance": partial(print_invariance, detector, ordinary),
            "defocus": partial(print_defocus, detector, ordinary),
            "weeds": partial(print_weeds, detector, args.data),
        }
        for name in args.only:
            tables[name]()


if __name__ == "__main__":
    main()
