"""One pass of the network over an image at one scale: tiling, inference and suppression."""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from standcount.edge.backends import Backend
from standcount.edge.detection.decoding import decode_peaks, find_density_cells, find_peaks
from standcount.edge.detection.detections import Detections
from standcount.edge.detection.resampling import resize_image
from standcount.edge.detection.suppression import suppress_duplicates
from standcount.edge.detection.tiling import Tile, extract_tile, plan_tiles
from standcount.edge.model import BOX_STRIDE

Regions = Sequence[Sequence[float]]


class Candidates(NamedTuple):
    """Detections in pixels of the source image, before classes are assigned."""

    boxes: Detections
    probabilities: np.ndarray  # (candidate, class)
    density: np.ndarray  # rows of (x, y, plant count)


class TiledInference(NamedTuple):
    backend: Backend
    margin_px: int
    suppression: str
    gains: np.ndarray | None  # per channel

    def _plan_tiles(self, pixels: np.ndarray, regions: Regions | None = None) -> list[Tile]:
        size_wh, tile_px = (pixels.shape[1], pixels.shape[0]), self.backend.tile_px
        each_region = [None] if regions is None else regions
        return [t for r in each_region for t in plan_tiles(size_wh, tile_px, self.margin_px, r)]

    def find_candidates(
        self, bgr: np.ndarray, scale: float, min_score: float, regions: Regions | None = None
    ) -> Candidates:
        """Run the network on `regions` of `bgr` resized by `scale`; there must be at least one."""
        pixels = resize_image(bgr, scale)
        height, width = pixels.shape[:2]
        scale_x, scale_y = width / bgr.shape[1], height / bgr.shape[0]
        if regions is not None:
            regions = np.multiply(regions, (scale_x, scale_y) * 2).tolist()
        # A region outside the image has no tile; the first cell still gives the output's shape.
        tiles = self._plan_tiles(pixels, regions) or [Tile((0, 0, 32, 32), (0, 0, 8, 8))]
        outputs = self.backend.infer([extract_tile(pixels, tile) for tile in tiles], self.gains)
        decoded = [
            (find_peaks(heat, box, min_score, tile), find_density_cells(heat, tile))
            for (heat, box), tile in zip(outputs, tiles)
        ]
        peaks, density = map(np.vstack, zip(*decoded))
        density /= (scale_x, scale_y, 1)
        in_image = (peaks[:, :2] * BOX_STRIDE < (width, height)).all(1)
        xywh, score, probabilities = decode_peaks(peaks[in_image])
        xywh[:, :2] = xywh[:, :2].clip(0.5, (width - 0.5, height - 0.5))
        score = suppress_duplicates(xywh, score, self.suppression, min_score)
        kept = score > 0
        boxes = Detections(xywh[kept], score[kept], np.zeros(kept.sum(), np.int32))
        return Candidates(boxes.scale_by(1 / scale_x, 1 / scale_y), probabilities[kept], density)
