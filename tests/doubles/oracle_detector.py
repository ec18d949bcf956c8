"""A detector whose errors are known."""

import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.detection.detector import Analysis
from standcount.edge.model import ModelInfo


class OracleDetector:
    """Returns the ground truth of the last decoded frame, with misses and position noise."""

    classes = ("soybean",)

    def __init__(self, flight, misses=0.03, noise_px=0.7):
        self.info = ModelInfo(self.classes, (0.5,), 14.0, 0.4)
        self._flight, self._misses, self._noise_px = flight, misses, noise_px
        self.time = 0.0
        self.pixel_count = 0
        self.identities = {}  # of the last detections at each time

    def analyse_image(self, bgr, gsd_cm, regions, valid_mask, prior):
        if gsd_cm > 2 * self.info.gsd_cm:
            return Analysis(Detections.empty(), "it is too coarse")
        return Analysis(Detections.empty() if regions == [] else self.detect(bgr, gsd_cm, regions))

    def detect(self, bgr, gsd_cm=None, regions=None):
        detections, identities = self._flight.get_visible_plants(self.time)
        rng = np.random.default_rng(round(self.time * 1e3))
        detections.xywh[:, :2] += rng.normal(0, self._noise_px, detections.xy.shape)
        kept, is_requested = (
            rng.random(len(detections)) >= self._misses,
            np.zeros(len(detections), bool),
        )
        for box in regions or [(0, 0, *bgr.shape[1::-1])]:
            is_requested |= ((detections.xy >= box[:2]) & (detections.xy < box[2:])).all(1)
            self.pixel_count += (box[2] - box[0]) * (box[3] - box[1])
        self.identities[self.time] = identities[kept & is_requested]
        return detections[kept & is_requested]
