"""Drawing detections on images."""

from __future__ import annotations

from typing import Sequence

import cv2
import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.model import is_weed

# BGR. The colours contrast with plants and soil, and are distinct under colour blindness.
_CROP_COLOURS = ((255, 255, 0), (0, 255, 255), (255, 120, 0), (255, 255, 255))
_WEED_COLOUR = (255, 0, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def get_class_colours(classes: Sequence[str]) -> list[tuple[int, int, int]]:
    return [
        _WEED_COLOUR if is_weed(name) else _CROP_COLOURS[index % len(_CROP_COLOURS)]
        for index, name in enumerate(classes)
    ]


def draw_detections(bgr: np.ndarray, detections: Detections, classes: Sequence[str]) -> np.ndarray:
    """Return a copy of `bgr` with boxes coloured by class. Text labels would hide seedlings."""
    image = bgr.copy()
    left, top, right, bottom = detections.xyxy.round().astype(np.int32).T
    corners = np.stack([left, top, right, top, right, bottom, left, bottom], 1).reshape(-1, 4, 2)
    thickness = max(1, round(float(np.median(right - left)) / 30)) if len(detections) else 1
    for class_id, colour in enumerate(get_class_colours(classes)):
        boxes = list(corners[detections.class_id == class_id])
        cv2.polylines(image, boxes, True, colour, thickness)
    return image


def annotate_image(
    bgr: np.ndarray, detections: Detections, classes: Sequence[str], message: str = ""
) -> np.ndarray:
    """Draw `detections` and append a caption: `message`, or else the count of each class."""
    scale = max(0.4, bgr.shape[1] / 1800)
    caption = np.zeros((round(44 * scale), bgr.shape[1], 3), np.uint8)
    counts = [f"{name} {count}" for name, count in detections.by_class(classes).items()]
    entries = (
        [(message, (255, 255, 255))] if message else list(zip(counts, get_class_colours(classes)))
    )
    x, thickness = round(10 * scale), max(1, round(1.5 * scale))
    for text, colour in entries:
        origin = (x, round(32 * scale))
        cv2.putText(caption, text, origin, _FONT, scale, colour, thickness, cv2.LINE_AA)
        x += cv2.getTextSize(text + "   ", _FONT, scale, thickness)[0][0]
    return np.vstack([draw_detections(bgr, detections, classes), caption])
