"""Training targets for a crop's labels: the inverse of the detector's decoding."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from standcount.edge.detection.decoding import SIZE_UNIT_PX
from standcount.edge.detection.detections import Detections
from standcount.edge.model import BOX_STRIDE, HEAT_STRIDE
from standcount.training.labels import IGNORE

_MIN_SIGMA_PX = 2.6  # with a smaller sigma, a centre between cells has no distinct peak
_FULL_WEIGHT_SIGMA_PX = 5.0
_MIN_BOX_HEAT = 0.25  # box targets are set wherever the heat target exceeds this


class Targets(NamedTuple):
    heat: np.ndarray  # a Gaussian on each centre
    heat_weight: np.ndarray
    box: np.ndarray  # offset in cells, and log size
    box_weight: np.ndarray
    class_id: np.ndarray
    density: np.ndarray  # plants per heat cell


def build_targets(boxes: Detections, side_px: int) -> Targets:
    fine, coarse = side_px // HEAT_STRIDE, side_px // BOX_STRIDE
    heat, weight = np.zeros((2, fine, fine), np.float32)
    weight[:] = 1
    box, class_id = np.zeros((4, coarse, coarse), np.float32), np.zeros((coarse, coarse), np.int64)
    box_weight = np.zeros((coarse, coarse), np.float32)
    for corners in boxes[boxes.class_id == IGNORE].xyxy / HEAT_STRIDE:
        left, top, right, bottom = np.add(corners, (0, 0, 1, 1)).clip(0).astype(int)
        weight[top:bottom, left:right] = 0
    plants = boxes[boxes.class_id != IGNORE]
    if not len(plants):
        return Targets(heat, weight, box, box_weight, class_id, heat)

    sigma = np.maximum(plants.size_px / 6, _MIN_SIGMA_PX)
    cells = (np.arange(fine, dtype=np.float32) + 0.5) * HEAT_STRIDE
    distance = (cells - plants.xy.T[:, :, None]) / sigma[:, None]
    # The floor keeps products clear of denormal numbers, which are slow.
    heat_x, heat_y = np.exp(np.maximum(-0.5 * distance**2, -20))
    mass = HEAT_STRIDE**2 / (2 * np.pi * sigma**2)
    density = ((heat_y.T * mass) @ heat_x).clip(0, 1).astype(np.float32)
    # Normalise each plant's peak cell to 1, unless its centre is outside the crop.
    min_peak = np.exp(-0.5 * (HEAT_STRIDE / 2 / sigma) ** 2)
    heat_x, heat_y = (a / np.maximum(a.max(1), min_peak)[:, None] for a in (heat_x, heat_y))
    heat = (heat_y[:, :, None] * heat_x[:, None, :]).max(0)

    step = BOX_STRIDE // HEAT_STRIDE
    heat_x, heat_y = (a.reshape(-1, coarse, step).max(2) for a in (heat_x, heat_y))
    plant_heat = heat_y[:, :, None] * heat_x[:, None, :]
    owner, owner_heat = plant_heat.argmax(0), plant_heat.max(0)
    # Down-weight large plants, which cover more cells.
    size_weight = np.minimum(_FULL_WEIGHT_SIGMA_PX / sigma, 1)[owner] ** 1.5
    fine_weight = size_weight.repeat(step, 0).repeat(step, 1)
    weight = np.where(heat > 0.05, fine_weight, weight)
    owner_xywh = plants.xywh[owner]
    cell_centres = np.arange(coarse) + 0.5
    box[0] = owner_xywh[..., 0] / BOX_STRIDE - cell_centres
    box[1] = owner_xywh[..., 1] / BOX_STRIDE - cell_centres[:, None]
    box[2:] = np.log(np.maximum(owner_xywh[..., 2:], 1) / SIZE_UNIT_PX).transpose(2, 0, 1)
    box_weight[:] = np.where(owner_heat > _MIN_BOX_HEAT, owner_heat**2 * size_weight, 0)
    return Targets(heat, weight, box, box_weight, plants.class_id[owner].astype(np.int64), density)
