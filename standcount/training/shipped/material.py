"""The openly licensed photographs that the shipped model may learn from: training splits only."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Sequence

import cv2
import numpy as np

from standcount.edge.crops import GENERIC_CROP
from standcount.edge.detection.detections import Detections
from standcount.edge.images import find_files, read_image
from standcount.simulation.plants import convert_cutout_to_sprite
from standcount.training.augment import LabelledImage
from standcount.training.labels import IGNORE, Sample, read_dataset

CLASSES = ("soybean", "maize", "weed", GENERIC_CROP)
SOYBEAN, MAIZE, WEED, OTHER_CROP = range(len(CLASSES))
# growingsoy gives touching soybeans one box, which would teach undercounting.
_CLASS_IDS = {
    "growingsoy": (IGNORE, WEED, WEED),
    "potato-weed": (OTHER_CROP, WEED),
    "rose-maize-weed": (MAIZE, WEED),
}
_CUTOUT_DIRECTORIES = {
    "soybean": "growingsoy/cutouts/soy",
    "maize": "rose-maize-weed/cutouts/maize",
    "weed": "rose-maize-weed/cutouts/weed",
}
_GROUND_DIRECTORIES = ("growingsoy/stubble", "rose-maize-weed/soil")
_COTTON_DIRECTORY = "cotton-flights/field-edge/photos"
_VERGE_FRACTION, _FIELD_FRACTION = 0.27, 0.6  # of a photo's width, from its left and right edge
_COTTON_PLANT_AREA_PX = (110, 330)
_POTATO_PLANT_AREA_PX = (500, 9000)


@dataclass
class Material:
    photos: dict[str, list[LabelledImage]]
    grounds: dict[str, list[np.ndarray]]  # images without plants, by source
    verges: list[np.ndarray]
    cutouts: dict[str, list[np.ndarray]]
    validation: list[Sample]  # from the data sets that label every weed


def load_material(root: Path) -> Material:
    photos, validation = {}, []
    held_out: set[str] = set()
    for name, class_ids in _CLASS_IDS.items():
        dataset = read_dataset(root / name)
        photos[name] = [
            LabelledImage(read_image(sample.path), _relabel_boxes(sample.boxes, class_ids))
            for sample in dataset.train
        ]
        held_out.update(_parse_origin(sample.path) for sample in dataset.val)
        if name != "growingsoy":
            validation += [Sample(s.path, _relabel_boxes(s.boxes, class_ids)) for s in dataset.val]

    def list_training_files(directory: str) -> list[Path]:
        paths = find_files([root / directory])
        return [path for path in paths if _parse_origin(path) not in held_out]

    cutouts = {
        kind: [
            convert_cutout_to_sprite(cv2.imread(str(path), cv2.IMREAD_UNCHANGED))
            for path in list_training_files(directory)
        ]
        for kind, directory in _CUTOUT_DIRECTORIES.items()
    }
    grounds = {
        name: [_erase_vegetation(photo.bgr) for photo in photos[name]]
        for name in ("growingsoy", "potato-weed")
    }
    grounds["patches"] = [
        read_image(path) for each in _GROUND_DIRECTORIES for path in list_training_files(each)
    ]
    edges = [read_image(path) for path in find_files([root / _COTTON_DIRECTORY])[::3]]
    fields = [bgr[:, -int(_FIELD_FRACTION * bgr.shape[1]) :] for bgr in edges]
    grounds["cotton"] = [_erase_vegetation(bgr) for bgr in fields]
    cutouts["cotton"] = _extract_cutouts(fields, _COTTON_PLANT_AREA_PX)
    potato_images = [photo.bgr for photo in photos["potato-weed"]]
    cutouts["potato"] = _extract_cutouts(potato_images, _POTATO_PLANT_AREA_PX)
    verges = [bgr[:, : int(_VERGE_FRACTION * bgr.shape[1])].copy() for bgr in edges]
    return Material(photos, grounds, verges, cutouts, validation)


def _segment_vegetation(bgr: np.ndarray, margin: float) -> np.ndarray:
    """Return a uint8 mask of pixels whose green exceeds the mean of red and blue by `margin`."""
    excess = cv2.blur(cv2.transform(bgr, np.array([[-0.25, 1, -0.75, 128]])), (3, 3))
    return (excess > max(np.median(excess[::8, ::8]), 126) + margin).view(np.uint8)


def _erase_vegetation(bgr: np.ndarray) -> np.ndarray:
    """Replace plants and their shadows by ground from elsewhere in `bgr`."""
    mask = cv2.dilate(_segment_vegetation(bgr, 5), np.ones((15, 15), np.uint8))
    result, remaining = bgr.copy(), mask
    for shift in ((37, 131), (-91, -113), (173, 59), (-211, 197), (263, -71), (101, 283)):
        source_mask = np.roll(mask, shift, (0, 1))
        cv2.copyTo(np.roll(bgr, shift, (0, 1)), remaining & ~source_mask, result)
        remaining = remaining & source_mask
    result[remaining > 0] = np.median(bgr[::8, ::8], (0, 1))
    return result


def _extract_cutouts(images: Sequence[np.ndarray], area_px: tuple[int, int]) -> list[np.ndarray]:
    """Return sprites of the compact green components whose area is that of one plant."""
    sprites = []
    for bgr in images:
        mask = cv2.morphologyEx(_segment_vegetation(bgr, 7), cv2.MORPH_CLOSE, np.ones((5, 5)))
        _, components, statistics, _ = cv2.connectedComponentsWithStats(mask)
        for index, (left, top, width, height, area) in enumerate(statistics):
            is_inside = 0 < left < bgr.shape[1] - width and 0 < top < bgr.shape[0] - height
            is_compact = (
                max(width, height) < 1.35 * min(width, height) and area > width * height / 2.5
            )
            if is_inside and is_compact and area_px[0] < area < area_px[1]:
                window = np.s_[top : top + height, left : left + width]
                alpha = (components[window] == index) * np.uint8(255)
                sprites.append(convert_cutout_to_sprite(np.dstack([bgr[window], alpha])))
    return sprites


def _parse_origin(path: Path) -> str:
    """Return the name of the video or photograph that `path` was cut from."""
    return re.findall(r"GX\d+|\d{5}|tile.*", path.stem.split("-")[-1])[0]


def _relabel_boxes(boxes: Detections, class_ids: Sequence[int]) -> Detections:
    return Detections(boxes.xywh, boxes.score, np.array(class_ids, np.int32)[boxes.class_id])
