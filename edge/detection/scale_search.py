"""Finding the plants of one image at the working scale that suits their size."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from standcount.edge.detection.boxes import find_neighbour_pairs
from standcount.edge.detection.class_assigner import ClassAssigner
from standcount.edge.detection.cluster_splitting import split_clusters
from standcount.edge.detection.detections import Detections
from standcount.edge.detection.resampling import select_window
from standcount.edge.detection.row_context import RowPattern
from standcount.edge.detection.stand_decoding import decode_in_context
from standcount.edge.detection.stand_profile import (
    CONFIDENT_SCORE,
    MIN_ROW_SCORE,
    MIN_STAND_SCORE,
    Stand,
    StandProfile,
    choose_default_scale,
    choose_stand_scale,
    measure_stand,
)
from standcount.edge.detection.tiled_inference import Candidates, Regions, TiledInference
from standcount.edge.model import ModelInfo

_PROBE_PX = 384
_PROBE_SCALE = 1 / 3
_MIN_PROBE_PLANT_PX = 11  # smaller detections are clusters of unresolved plants
_MAX_PASSES = 3
_SCALE_TOLERANCE = 1.3
_MAX_PRIOR_RATIO = 1.45  # between the plant sizes of a frame and of its flight
_SCORE_MARGIN = 0.9  # decoding raises the scores of an uncertain stand
_MAX_MIN_SCORE = 0.3  # the error estimate needs the candidates down to this score
_MIN_TOUCHING_FRACTION = 0.18  # elsewhere, splitting adds more errors than it removes
_WEED_PROBE_PX = 640
_WEED_SCALE_RATIO = 2.0
_MIN_WEED_SCALE = 0.5
_MAX_WEED_SCALE = 0.7  # of the default scale: both passes together cost less than one at that
_MIN_WEED_SCALE_RATIO = 1.35
_MIN_WEED_PX = 16  # at the working scale


class SearchResult(NamedTuple):
    candidates: Detections
    profile: StandProfile
    pattern: RowPattern | None = None
    crop_scores: np.ndarray = np.empty(0)  # of the network, before decoding adjusts them
    has_crop: bool = False  # the image shows a stand, whatever the flight's is


class ScaleSearch(NamedTuple):
    info: ModelInfo
    network: TiledInference
    assigner: ClassAssigner
    thresholds: np.ndarray
    bgr: np.ndarray
    gsd_cm: float | None
    valid_mask: np.ndarray | None
    soil_bgr: np.ndarray
    flight_stand: Stand | None

    def find_plants(self, min_score: float, regions: Regions | None) -> SearchResult:
        soil_bgr = tuple(self.soil_bgr.tolist())
        if not self.info.adapts_scale:
            scale = choose_default_scale(self.info, self.gsd_cm)
            candidates = self.network.find_candidates(self.bgr, scale, min_score, regions)
            is_weed = self._sum_weed_probability(candidates) > 0.5
            plants = self._assign_classes(candidates, candidates.boxes.score, is_weed)
            return SearchResult(plants, StandProfile(soil_bgr, scale, None))
        min_score = min(_SCORE_MARGIN * min_score, _MAX_MIN_SCORE)
        candidates, scale, stand, has_crop = self._search_scale(min_score, regions)
        weed_probability = self._sum_weed_probability(candidates)
        score, is_weed, pattern = decode_in_context(candidates.boxes, weed_probability, stand)
        plants = self._assign_classes(candidates, score, is_weed, stand)
        # Plants that were shrunk are large enough to have a peak each.
        is_crowded = pattern is not None and pattern.touching_fraction >= _MIN_TOUCHING_FRACTION
        if stand and pattern and is_crowded and scale >= 1 and not self.is_maize(plants):
            plants = self._split_clusters(plants, candidates.density, stand, pattern)
        if stand is not None and self.assigner.is_weed.any():
            plants = self._refine_weeds(plants, scale, min_score, regions)
        crop_scores = candidates.boxes.score[weed_probability <= 0.5]
        return SearchResult(
            plants,
            StandProfile(soil_bgr, scale, stand),
            pattern,
            crop_scores,
            has_crop,
        )

    def is_maize(self, plants: Detections) -> bool:
        """Maize whorls stay distinct when the leaves of neighbours overlap."""
        return self.info.classes[np.bincount(plants.class_id, minlength=1).argmax()] == "maize"

    def _split_clusters(
        self, plants: Detections, density: np.ndarray, stand: Stand, pattern: RowPattern
    ) -> Detections:
        is_crop = plants.score >= self.thresholds[plants.class_id]
        is_crop &= ~self.assigner.is_weed[plants.class_id]
        split = split_clusters(plants[is_crop], density, stand.plant_px, pattern.direction)
        split.xywh[:, :2] = split.xy.clip(0.5, np.subtract(self.bgr.shape[1::-1], 0.5))
        return Detections.concatenate([split, plants[~is_crop]])

    def _probe_centre(self, scale: float, side_px: int = _PROBE_PX) -> Candidates:
        """Return the confident candidates in a central square of `side_px` at `scale`."""
        patch = self.bgr[select_window(self.bgr, side_px / scale, self.valid_mask)]
        return self.network.find_candidates(patch, scale, CONFIDENT_SCORE)

    def _measure_stand(
        self, candidates: Candidates, min_score: float = MIN_STAND_SCORE
    ) -> Stand | None:
        is_crop = self._sum_weed_probability(candidates) <= 0.5
        stand = measure_stand(candidates.boxes[is_crop], min_score)
        if stand is None:
            return None
        evidence = candidates.probabilities[is_crop & (candidates.boxes.score >= CONFIDENT_SCORE)]
        fraction = self.assigner.measure_generic_fraction(evidence)
        return stand._replace(generic_fraction=fraction)

    def _search_scale(
        self, min_score: float, regions: Regions | None
    ) -> tuple[Candidates, float, Stand | None, bool]:
        """Infer until the scale suits the plants that it finds. One pass is usually enough.

        Also return the scale, the stand to decode by, and whether this image shows a stand.
        """
        prior = self.flight_stand
        scale = (
            choose_stand_scale(self.info, prior, self.gsd_cm)
            if prior
            else self._estimate_scale(_PROBE_SCALE)
        )
        best: tuple[Candidates, float, Stand | None, bool] | None = None
        tried_scales = []
        for _ in range(_MAX_PASSES):
            tried_scales.append(scale)
            candidates = self.network.find_candidates(self.bgr, scale, min_score, regions)
            stand = self._measure_stand(candidates)
            if prior and not (stand and _is_other_stand(stand, prior)):
                return candidates, scale, prior, stand is not None
            if stand is None and best is not None and best[2] is not None:
                break  # the new scale lost the few plants that the last one found
            prior = None
            if stand or best is None or scale == choose_default_scale(self.info, self.gsd_cm):
                best = candidates, scale, stand, stand is not None
            if stand is not None:
                better = choose_stand_scale(self.info, stand, self.gsd_cm)
            else:  # the plants may be too large even for the first probe
                better = self._estimate_scale(_PROBE_SCALE**2)
                if better in tried_scales or len(tried_scales) > 1:
                    better = choose_default_scale(self.info, self.gsd_cm)
            if any(_compute_ratio(better, each) < _SCALE_TOLERANCE for each in tried_scales):
                break
            scale = better
        assert best is not None
        return best

    def _estimate_scale(self, relative_scale: float) -> float:
        """Measure large plants on a coarse patch, which costs little. Others need no change."""
        default_scale = choose_default_scale(self.info, self.gsd_cm)
        probe_scale = relative_scale * min(1.3 * default_scale, 1)
        stand = self._measure_stand(self._probe_centre(probe_scale), MIN_ROW_SCORE)
        if stand is None or stand.plant_px * probe_scale < _MIN_PROBE_PLANT_PX:
            return default_scale
        return choose_stand_scale(self.info, stand, self.gsd_cm)

    def _refine_weeds(
        self, plants: Detections, scale: float, min_score: float, regions: Regions | None
    ) -> Detections:
        """Infer at a finer scale if the centre has weeds that the working scale cannot resolve."""
        max_scale = _MAX_WEED_SCALE * min(choose_default_scale(self.info, self.gsd_cm), 1)
        weed_scale = min(max(_WEED_SCALE_RATIO * scale, _MIN_WEED_SCALE), max_scale)
        if weed_scale < _MIN_WEED_SCALE_RATIO * scale:
            return plants

        def select_weeds(candidates: Candidates) -> Detections:
            is_weed = self._sum_weed_probability(candidates) > 0.5
            weeds = self._assign_classes(candidates, candidates.boxes.score, is_weed)
            return weeds[self.assigner.is_weed[weeds.class_id]]

        if math.prod(self.bgr.shape[:2]) * weed_scale**2 > 2 * _WEED_PROBE_PX**2:
            weeds = select_weeds(self._probe_centre(weed_scale, _WEED_PROBE_PX))
            if not np.any(weeds.size_px * scale < _MIN_WEED_PX):
                return plants
        weeds = select_weeds(self.network.find_candidates(self.bgr, weed_scale, min_score, regions))
        crop = plants[~self.assigner.is_weed[plants.class_id]]
        counted = crop[crop.score >= self.thresholds[crop.class_id]]
        on_crop = find_neighbour_pairs(counted.xy, 0.3 * counted.size_px, weeds.xy)[1]
        return Detections.concatenate([crop, weeds[np.setdiff1d(np.arange(len(weeds)), on_crop)]])

    def _sum_weed_probability(self, candidates: Candidates) -> np.ndarray:
        return candidates.probabilities[:, self.assigner.is_weed].sum(1)

    def _assign_classes(
        self,
        candidates: Candidates,
        score: np.ndarray,
        is_weed: np.ndarray,
        stand: Stand | None = None,
    ) -> Detections:
        if not self.assigner.is_weed.any():  # such a model can only discard a weed
            score, is_weed = score * ~is_weed, np.zeros_like(is_weed)
        is_confident = score >= CONFIDENT_SCORE
        class_ids = self.assigner.assign_classes(
            candidates.probabilities,
            is_weed,
            is_confident,
            stand.generic_fraction if stand else None,
        )
        return Detections(candidates.boxes.xywh, score, class_ids)[score > 0]


def _is_other_stand(stand: Stand, prior: Stand) -> bool:
    """A frame can show another crop or stage; a few detections are no evidence of that."""
    is_different = _compute_ratio(stand.plant_px, prior.plant_px) > _MAX_PRIOR_RATIO
    return is_different and stand.plant_count >= prior.plant_count / 4


def _compute_ratio(first: float, second: float) -> float:
    return max(first / second, second / first)
