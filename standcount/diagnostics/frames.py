"""Development and counting of a bundle's frames, identical in collection and replay."""

from __future__ import annotations

from typing import Sequence

import numpy as np

from standcount.edge.cameras.development import Developer
from standcount.edge.cameras.device import RawFrame
from standcount.edge.cameras.pixels import convert_to_bgr
from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.detection.detector import Detector
from standcount.edge.detection.settings import DetectorSettings


def develop_frames(raw_frames: Sequence[RawFrame], settings: CameraSettings) -> list[np.ndarray]:
    images, developer = [], None
    for raw_frame in raw_frames:
        developer = developer or Developer(settings, raw_frame.is_developed)
        developer.update_balance(raw_frame)
        images.append(convert_to_bgr(raw_frame.raw, raw_frame.pixel_format, developer.tables))
    return images


def count_plants(images: Sequence[np.ndarray], settings: DetectorSettings) -> list[int]:
    """Return the number of detections in each image, whether or not it is countable."""
    with Detector(settings) as detector:
        return [len(detector.detect(bgr)) for bgr in images]
