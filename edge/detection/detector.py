"""The detector: it measures the stand, preprocesses the image for it, and decodes in context."""

from __future__ import annotations

import math
from numbers import Real
from pathlib import Path
from typing import NamedTuple

import numpy as np

from standcount.edge.backends import Backend, open_backend
from standcount.edge.detection import countability
from standcount.edge.detection.class_assigner import ClassAssigner
from standcount.edge.detection.colour_balance import apply_gains, compute_gains, measure_soil_colour
from standcount.edge.detection.detections import Detections
from standcount.edge.detection.resampling import resize_image
from standcount.edge.detection.scale_search import ScaleSearch
from standcount.edge.detection.settings import DetectorSettings
from standcount.edge.detection.stand_profile import StandProfile, choose_default_scale
from standcount.edge.detection.tiled_inference import Regions, TiledInference
from standcount.edge.detection.tiling import extract_tile, plan_tiles
from standcount.edge.errors import StandcountError, check_type
from standcount.edge.images import check_pixels
from standcount.edge.model import SHIPPED_MODEL, read_model_info

_MARGIN_PX = (64, 128)  # a plant's score depends on its row, well beyond its box
_MIN_GSD_CM, _MAX_GSD_CM = 0.01, 50  # a value outside this range is probably in another unit
_GSD_REMEDY = "Give the ground size of a pixel in centimetres, or None if it is unknown."


class Analysis(NamedTuple):
    """`FrameRecord` documents `count_error` and `green_cover`."""

    detections: Detections
    reason: str | None = None  # why the count cannot be trusted
    count_error: float | None = None
    green_cover: np.ndarray | None = None
    profile: StandProfile | None = None


class Detector:
    def __init__(
        self, settings: DetectorSettings | None = None, backend: Backend | None = None
    ) -> None:
        check_type("settings", settings, DetectorSettings, type(None))
        self.settings = settings = settings or DetectorSettings()
        self.path = Path(settings.model or SHIPPED_MODEL)
        self.info = read_model_info(self.path)
        self._assigner = ClassAssigner(self.info.classes, settings.crop)
        self.classes = self._assigner.classes
        self.thresholds = np.array(self.info.thresholds, np.float32)
        if settings.threshold is not None:
            self.thresholds[:] = settings.threshold
        self._margin_px = int(np.clip(self.info.plant_px, *_MARGIN_PX))
        self.backend = backend or open_backend(self.path, settings.backend, settings.threads)

    @property
    def identity(self) -> str:
        """Equal for two detectors of one release if they give the same detections."""
        settings = self.settings.crop, self.settings.threshold, self.settings.suppression
        return repr((self.info.sha256, self.backend.name, *settings))

    def detect(
        self, bgr: np.ndarray, gsd_cm: float | None = None, region_xyxy: Regions | None = None
    ) -> Detections:
        """Return the plants in the uint8 image `bgr`, or only in the rectangles `region_xyxy`."""
        return self.apply_thresholds(self.detect_candidates(bgr, 1.0, gsd_cm, region_xyxy))

    def apply_thresholds(self, candidates: Detections) -> Detections:
        return candidates[candidates.score >= self.thresholds[candidates.class_id]]

    def detect_candidates(
        self,
        bgr: np.ndarray,
        min_score: float,
        gsd_cm: float | None = None,
        region_xyxy: Regions | None = None,
    ) -> Detections:
        """Return the detections down to `min_score`, also where that is below their threshold."""
        _check_input(bgr, gsd_cm)
        if region_xyxy is not None and not len(region_xyxy):
            return Detections.empty()
        search = self._create_search(bgr, gsd_cm)
        return search.find_plants(min(min_score, self.thresholds.min()), region_xyxy).candidates

    def analyse_image(
        self,
        bgr: np.ndarray,
        gsd_cm: float | None = None,
        region_xyxy: Regions | None = None,
        valid_mask: np.ndarray | None = None,
        prior: StandProfile | None = None,
    ) -> Analysis:
        """Detect the plants, and decide whether their count can be trusted.

        `prior` is the profile of earlier frames of the flight, in pixels of this frame. With no
        regions, only the checks that need no detections run.
        """
        check_pixels(bgr)
        gsd_error = find_gsd_error(gsd_cm)
        if (
            reason := countability.check_countability(self.info, bgr, gsd_cm, valid_mask)
            or gsd_error
        ):
            return Analysis(Detections.empty(), reason)
        if region_xyxy is not None and not len(region_xyxy):
            return Analysis(Detections.empty())
        search = self._create_search(bgr, gsd_cm, valid_mask, prior)
        result = search.find_plants(self.thresholds.min(), region_xyxy)
        plants = self.apply_thresholds(result.candidates)
        return Analysis(plants, *countability.assess_result(search, result, plants), result.profile)

    def preprocess_image(self, bgr: np.ndarray, gsd_cm: float | None = None) -> np.ndarray:
        """Return `bgr` at the working scale and with the colour balance that detection uses."""
        _check_input(bgr, gsd_cm)
        search = self._create_search(bgr, gsd_cm)
        scale = choose_default_scale(self.info, gsd_cm)
        if self.info.adapts_scale:
            scale = search.find_plants(self.thresholds.min(), None).profile.scale
        return apply_gains(resize_image(bgr, scale), search.network.gains)

    def extract_tiles(self, bgr: np.ndarray, gsd_cm: float | None = None) -> list[np.ndarray]:
        """Return the tiles of `bgr` as the back end receives them."""
        pixels = self.preprocess_image(bgr, gsd_cm)
        tiles = plan_tiles((pixels.shape[1], len(pixels)), self.backend.tile_px, self._margin_px)
        return [extract_tile(pixels, tile) for tile in tiles]

    def uncountable(self, bgr: np.ndarray, gsd_cm: float | None = None) -> str | None:
        """Return the reason why `bgr` cannot be counted reliably, or None."""
        return self.analyse_image(bgr, gsd_cm).reason

    def close(self) -> None:
        self.backend.close()

    def __enter__(self) -> Detector:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _create_search(
        self,
        bgr: np.ndarray,
        gsd_cm: float | None,
        valid_mask: np.ndarray | None = None,
        prior: StandProfile | None = None,
    ) -> ScaleSearch:
        soil_bgr = measure_soil_colour(bgr, valid_mask, prior.soil_bgr if prior else None)
        gains = compute_gains(soil_bgr) if self.info.balances_colour else None
        network = TiledInference(self.backend, self._margin_px, self.settings.suppression, gains)
        stand = prior.stand if prior else None
        return ScaleSearch(
            self.info,
            network,
            self._assigner,
            self.thresholds,
            bgr,
            gsd_cm,
            valid_mask,
            soil_bgr,
            stand,
        )


def _check_input(bgr: np.ndarray, gsd_cm: float | None) -> None:
    check_pixels(bgr)
    if gsd_error := find_gsd_error(gsd_cm):
        raise StandcountError("gsd_cm", gsd_error, _GSD_REMEDY)


def find_gsd_error(gsd_cm: float | None) -> str | None:
    """Return an error if `gsd_cm` is implausible; raise one if it is not a positive number."""
    check_type("gsd_cm", gsd_cm, Real, type(None))
    if gsd_cm is None or _MIN_GSD_CM <= gsd_cm <= _MAX_GSD_CM:
        return None
    cause = f"expected {_MIN_GSD_CM} to {_MAX_GSD_CM} cm/px, got {gsd_cm:g}"
    if not 0 < gsd_cm < math.inf:
        raise StandcountError("gsd_cm", cause, _GSD_REMEDY)
    return cause
