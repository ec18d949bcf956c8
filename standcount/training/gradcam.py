"""Grad-CAM: the image regions that contribute to the counted detections."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from standcount.edge.detection.tiling import Tile, extract_tile, plan_tiles
from standcount.edge.model import BOX_STRIDE, HEAT_STRIDE
from standcount.training.checkpoint import Checkpoint

_BACKBONE_LAYERS = ("fine", "middle", "coarse")
_TILE_PX, _MARGIN_PX = 640, 64


def compute_grad_cam(
    checkpoint: Checkpoint,
    bgr: np.ndarray,
    layer: str = "neck",
    class_id: int | None = None,
    pooled: bool = False,
) -> np.ndarray:
    """Return an activation in [0, 1] for each pixel of `bgr`, which is at the model's scale.

    Each cell's features are weighted by its own positive gradients. `pooled` averages gradients
    over the image, as published; in a dense stand those largely cancel out.
    """
    tiles = plan_tiles((bgr.shape[1], bgr.shape[0]), _TILE_PX, _MARGIN_PX)
    weights, cores = torch.zeros(()), []
    for tile in tiles:
        features, heat, box = _run_network(checkpoint, extract_tile(bgr, tile), layer)
        peak_logits = _select_peak_logits(heat, box, checkpoint.info.thresholds, class_id)
        (gradients,) = torch.autograd.grad(peak_logits.sum(), features)
        stride = (tile.xyxy[2] - tile.xyxy[0]) // features.shape[3]
        features, gradients = (_crop_core(maps, tile, stride) for maps in (features, gradients))
        weights = weights + gradients.sum((0, 1))
        cores.append(features if pooled else (features * gradients.relu()).sum(2))
    cam = np.zeros((tile.xyxy[3] // stride, tile.xyxy[2] // stride), np.float32)
    for tile, core in zip(tiles, cores):
        left, top, right, bottom = (pixels // stride for pixels in tile.core_xyxy)
        cam[top:bottom, left:right] = (core @ weights if pooled else core).relu().numpy()
    cam = cv2.resize(cam, None, fx=stride, fy=stride)[: bgr.shape[0], : bgr.shape[1]]
    return cam / cam.max() if cam.any() else cam


def _run_network(checkpoint: Checkpoint, tile: np.ndarray, layer: str) -> tuple[Tensor, ...]:
    """Return the features of `layer`, the heat logits and the box values."""
    network, captured = checkpoint.network, []

    def capture_output(module: Any, inputs: Any, output: Any) -> None:
        is_backbone = module is network.backbone
        captured.append(output[_BACKBONE_LAYERS.index(layer)] if is_backbone else output)

    source = {"neck": network.neck, "head": network.head.shared}.get(layer, network.backbone)
    with source.register_forward_hook(capture_output):
        heat, box = network(torch.from_numpy(np.ascontiguousarray(tile))[None])
    return captured[0], heat, box


def _select_peak_logits(
    heat: Tensor, box: Tensor, thresholds: tuple[float, ...], class_id: int | None
) -> Tensor:
    """Return the logit at each counted peak, plus the log odds of `class_id`; 0 elsewhere."""
    classes = functional.interpolate(box[:, 4:], scale_factor=BOX_STRIDE // HEAT_STRIDE)[0]
    class_ids, logits = classes.argmax(0), heat[0, 0]
    counted = logits == functional.max_pool2d(heat, 3, 1, 1)[0, 0]
    counted &= logits.sigmoid() >= torch.tensor(thresholds)[class_ids]
    if class_id is None:
        return logits * counted
    return (logits + classes[class_id] - classes.mean(0)) * (counted & (class_ids == class_id))


def _crop_core(maps: Tensor, tile: Tile, stride: int) -> Tensor:
    """Crop `maps` to the core of `tile`, as height x width x channels."""
    left, top, right, bottom = np.subtract(tile.core_xyxy, tile.xyxy[:2] * 2) // stride
    return maps.detach()[0, :, top:bottom, left:right].permute(1, 2, 0)
