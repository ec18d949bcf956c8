"""Finds the navigation line in an image, from vegetation and detected crop centres."""

from __future__ import annotations

import math
from numbers import Real
from typing import TYPE_CHECKING, Callable

import numpy as np

from standcount.edge.errors import StandcountError
from standcount.edge.frame import Frame
from standcount.edge.images import check_pixels
from standcount.edge.lens import Lens
from standcount.edge.model import is_weed
from standcount.edge.rows.corridor import HIGH_CONFIDENCE, Corridor, find_corridor
from standcount.edge.rows.fitting import fit_least_squares
from standcount.edge.rows.lattice import find_lattice
from standcount.edge.rows.navigation import Guidance, build_guidance
from standcount.edge.rows.perspective import Perspective
from standcount.edge.rows.points import LEAF_THRESHOLD, Points, Vegetation
from standcount.edge.rows.search import RowModel
from standcount.edge.rows.settings import GuidanceSettings
from standcount.edge.rows.temporal_filter import TemporalFilter

if TYPE_CHECKING:
    from standcount.edge.detection.detector import Detector

    # A function gives the lens for an image size, where that is not known beforehand.
    LensSource = Lens | Callable[[tuple[int, int]], Lens | None] | None

__all__ = ["Guidance", "Guide"]

_MAX_DETECTOR_CONTINUITY = 0.8  # more continuous rows have no separate plants to detect
_MAX_AGREEMENT, _MIN_CONFLICT = 0.05, 0.25  # between two midlines, in row spacings
_ROI_WIDTHS = 1.0  # corridor widths either side of the midline in which the detector runs
_WIDEST_ROI = (0.12, 0.15, 0.88, 1.0)  # used with no corridor; fractions of the image size
_MIN_POINTS, _MIN_SIDE_PX = 8, 48
_MAX_TARGET_DISTANCE, _DEFAULT_TAPER, _EPSILON = 0.55, 0.5, 1e-12
_DEFAULT_SPACING, _DEFAULT_SPACING_CM = 0.35, 65.0  # in image widths and on the ground
_NEAR_PLANT_SCALE = 1.4  # size of the nearest plants at inference, relative to training


class Guide:
    """Finds the navigation line. With no detector, rows are fitted to vegetation alone."""

    def __init__(
        self,
        detector: Detector | None = None,
        settings: GuidanceSettings | None = None,
        lens: LensSource = None,
    ) -> None:
        self.settings = settings = GuidanceSettings() if settings is None else settings
        if not (detector is None or hasattr(detector, "detect")):
            raise _build_type_error("detector", detector, "a Detector")
        if not isinstance(settings, GuidanceSettings):
            raise _build_type_error("settings", settings, "GuidanceSettings")
        if not (lens is None or callable(lens) or isinstance(lens, Lens)):
            raise _build_type_error("lens", lens, "a Lens")
        if detector is None and settings.points == "plants":
            raise StandcountError("detector", 'points="plants" needs a detector', "Pass one.")
        self._detector = None if settings.points == "vegetation" else detector
        self._lens = lens
        self._filter = TemporalFilter(settings.smoothing_s)
        self._view: Perspective | None = None

    def process_frame(self, frame: Frame) -> Guidance:
        """Find the line in `frame`, smoothed with the preceding frames."""
        return self.find(frame.load_bgr(), frame.time, frame.name)

    def find(self, bgr: np.ndarray, time_s: float | None = None, name: str = "") -> Guidance:
        """Find the line in `bgr`. With `time_s`, smooth it with the preceding images."""
        if not isinstance(bgr, np.ndarray):
            raise _build_type_error("bgr", bgr, "a NumPy array, as from read_image")
        if not (time_s is None or isinstance(time_s, Real)):
            raise _build_type_error("time_s", time_s, "a number of seconds")
        check_pixels(bgr)
        size_wh = bgr.shape[1], bgr.shape[0]
        if min(size_wh) < _MIN_SIDE_PX:
            return Guidance(name)
        if self._view is None or self._view.size_wh != size_wh:
            lens = self._lens(size_wh) if callable(self._lens) else self._lens
            self._view = Perspective(size_wh, self.settings, lens)
        previous = None if time_s is None else self._filter.get_recent(time_s)
        search = _ImageSearch(bgr, self._view, self.settings.min_confidence, previous)
        corridor, points = self._select_corridor(search)
        if corridor is not None and self.settings.fit == "least-squares":
            rows = fit_least_squares(corridor.points, corridor.rows, corridor.left)
            corridor = corridor._replace(rows=rows)
        if corridor is not None and time_s is not None:
            corridor = self._filter.smooth_corridor(corridor, time_s)
        if corridor is None:
            return Guidance(name)
        return build_guidance(name, corridor, points, self._view, self.settings)

    def _select_corridor(self, search: _ImageSearch) -> tuple[Corridor | None, str]:
        """Find rows from vegetation, and refine them with crop centres if the two agree."""
        if search.vegetation.leaf.max() < LEAF_THRESHOLD:
            return None, "vegetation"
        green = None if self.settings.points == "plants" else search.search_vegetation()
        if self._detector is None or (green and green.score.continuity > _MAX_DETECTOR_CONTINUITY):
            return green, "vegetation"
        centres = search.detect_crop_centres(self._detector, green)
        if green is None:
            return search.search_points(centres), "plants"
        plants = search.fit_corridor(centres, [green.rows.model], green.offset)
        if plants is None:
            return green, "vegetation"
        t = np.array([0, min(green.rows.top, plants.rows.top)])
        distance = (plants.get_middle_x(t) - green.get_middle_x(t)) / green.width
        distance /= 1 - green.rows.model.taper * t
        if _MIN_CONFLICT < abs(distance[0]) < 1 - _MIN_CONFLICT:  # one of them is a strip of weeds
            return None, "plants"
        if np.abs(distance).max() > _MAX_AGREEMENT:
            return green, "vegetation"
        variance, green_variance = plants.score.error**2, green.score.error**2
        fraction = variance / (variance + green_variance + _EPSILON)  # inverse-variance weighting
        if fraction < 0.5:
            return plants.blend_with(green, fraction), "plants"
        return green.blend_with(plants, 1 - fraction), "vegetation"


def _build_type_error(name: str, value: object, expected: str) -> StandcountError:
    return StandcountError(name, f"got {type(value).__name__}", f"Pass {expected}.")


class _ImageSearch:
    def __init__(
        self, bgr: np.ndarray, view: Perspective, min_confidence: float, previous: Corridor | None
    ) -> None:
        self._bgr, self._view, self._min_confidence = bgr, view, min_confidence
        self._target_x = previous.offset if previous else 0.0
        self._previous_models = [previous.rows.model] if previous else []
        self.vegetation = Vegetation(bgr, view.remap_table)

    def search_points(self, points: Points) -> Corridor | None:
        models = self._view.search.find_candidates(points) + self._previous_models
        return self.fit_corridor(points, models, self._target_x)

    def search_vegetation(self) -> Corridor | None:
        """Search the green cells and then, if the result is uncertain, the separate plants."""
        best = self.search_points(self.vegetation.find_points())
        is_nearest = best and abs(best.offset - self._target_x) < _MAX_TARGET_DISTANCE * best.width
        threshold = best.score.confidence if best and is_nearest else self._min_confidence
        if is_nearest and threshold >= HIGH_CONFIDENCE:
            return best
        fractions, probability = self.vegetation.find_components()
        if len(probability) < _MIN_POINTS:
            return best
        x, t = self._view.from_pixels(fractions * self._view.size_wh)
        plants = Points(x, t, probability, np.arange(len(x)))
        models = self._view.search.find_weak_candidates(plants) + self._previous_models
        return find_lattice(plants, models, self.vegetation, threshold, self._target_x) or best

    def fit_corridor(self, points: Points, models: list[RowModel], x: float) -> Corridor | None:
        if len(points.x) < _MIN_POINTS:
            return None
        return find_corridor(points, models, self.vegetation, self._min_confidence, x)

    def detect_crop_centres(self, detector: Detector, corridor: Corridor | None) -> Points:
        gsd_cm = self._choose_gsd_cm(corridor, detector.info.gsd_cm)
        detections = detector.detect(self._bgr, gsd_cm, [self._compute_region(corridor).tolist()])
        is_crop = np.array([not is_weed(name) for name in detector.classes])
        xy = detections.xy[is_crop[detections.class_id]]
        return self.vegetation.filter_centres(*self._view.from_pixels(xy))

    def _choose_gsd_cm(self, corridor: Corridor | None, trained_cm: float | None) -> float | None:
        """Return the GSD at which the detector downscales near plants to their trained size."""
        if trained_cm is None:
            return None
        spacing = corridor.width if corridor else _DEFAULT_SPACING
        taper = corridor.rows.model.taper if corridor else _DEFAULT_TAPER
        edge_cm = self._view.compute_width_cm(taper, spacing, 0.0) or _DEFAULT_SPACING_CM / spacing
        scale = _NEAR_PLANT_SCALE * edge_cm / self._view.size_wh[0] / trained_cm
        return trained_cm * 2 ** min(round(math.log2(scale)), 0)  # halving is fast and stable

    def _compute_region(self, corridor: Corridor | None) -> np.ndarray:
        if corridor is None:
            return np.array(_WIDEST_ROI) * np.tile(self._view.size_wh, 2)
        t = np.array([0, 0, 1, 1]) * corridor.rows.top
        half_width = _ROI_WIDTHS * corridor.width * (1 - corridor.rows.model.taper * t)
        corners = self._view.to_pixels(corridor.get_middle_x(t) + half_width * (-1, 1, -1, 1), t)
        corners = corners.clip(0, self._view.size_wh)
        return np.concatenate([corners.min(axis=0), corners.max(axis=0)])
