"""Simulated plant maps of fields with failed ground, verges, roads and neighbouring crops."""

from __future__ import annotations

from dataclasses import replace
from typing import Callable, NamedTuple

import numpy as np
import shapely

from standcount.review.plane import Plane
from standcount.review.plant_map import PlantMap, Plants
from tests.support.stand import FieldParameters, simulate_stand

CLASSES = ("soybean", "maize", "weed")
WIDTH_M, LENGTH_M = 22.8, 30.0
SOWINGS = {
    "soybean": FieldParameters((WIDTH_M, LENGTH_M), "soybean", 0.38, 0.08),
    "maize": FieldParameters((WIDTH_M, LENGTH_M), "maize", 0.76, 0.166),
}
_WEED_ID = CLASSES.index("weed")
_FALSE_POSITIVE_RATE = 0.02


class Scene:
    """A field whose rows run along y. `unsown` is the ground that is not part of it."""

    def __init__(self, crop: str, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self.crop_id, self._seed = CLASSES.index(crop), seed
        self.coverage, self.unsown = shapely.box(0, 0, WIDTH_M, LENGTH_M), shapely.Polygon()
        self._plants = np.empty((0, 3))
        self._green_xy = np.mgrid[0.25:WIDTH_M:0.5, 0.25:LENGTH_M:0.5].reshape(2, -1).T
        self._green = np.full(len(self._green_xy), 0.04)
        self.sow_crop(self.coverage, crop, bend_m=self._rng.uniform(0, 0.4))
        false_per_m2 = _FALSE_POSITIVE_RATE * len(self._plants) / self.coverage.area
        self.scatter_plants(self.coverage, self.crop_id, false_per_m2)
        self.scatter_plants(self.coverage, _WEED_ID, 0.5)

    def sow_crop(self, shape, crop: str, class_id: int | None = None, **changes) -> Scene:
        xy = simulate_stand(replace(SOWINGS[crop], seed=self._seed, **changes)).crops
        return self._add_plants(shape, xy, CLASSES.index(crop) if class_id is None else class_id)

    def scatter_plants(self, shape, class_id: int, per_m2: float) -> Scene:
        xy = self._rng.random((round(per_m2 * WIDTH_M * LENGTH_M), 2)) * (WIDTH_M, LENGTH_M)
        return self._add_plants(shape, xy, class_id)

    def fail_crop(self, shape, survival: float = 0.0) -> Scene:
        is_lost = shapely.intersects_xy(shape, self._plants[:, :2]) & (
            self._plants[:, 2] != _WEED_ID
        )
        self._plants = self._plants[~is_lost | (self._rng.random(len(is_lost)) < survival)]
        return self

    def clear_unsown(self, shape) -> Scene:
        self._plants = self._plants[~shapely.intersects_xy(shape, self._plants[:, :2])]
        self.unsown = self.unsown.union(shape)
        return self

    def set_green(self, shape, fraction: float) -> Scene:
        self._green[shapely.intersects_xy(shape, self._green_xy)] = fraction
        return self

    def get_true_density(self) -> float:
        """Return the crop detections per m2 of sown ground."""
        xy = self._plants[self._plants[:, 2] == self.crop_id, :2]
        sown = self.coverage.difference(self.unsown)
        return shapely.intersects_xy(sown, xy).sum() / sown.area

    def build_plant_map(self) -> PlantMap:
        """Return the scene as a plant map, at a bearing that depends on the seed."""
        angle = np.random.default_rng(self._seed).uniform(0, np.pi)
        rotation = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        xy, class_id = self._plants[:, :2] @ rotation, self._plants[:, 2].astype(int)
        plants = Plants(xy, class_id, np.ones(len(xy)), np.zeros(len(xy), int), xy)
        coverage = shapely.transform(self.coverage, lambda points: points @ rotation)
        green = np.column_stack([self._green_xy @ rotation, self._green])
        return PlantMap(Plane(41, -93.5), CLASSES, [], [], plants, coverage, coverage.area, green)

    def _add_plants(self, shape, xy: np.ndarray, class_id: int) -> Scene:
        xy = xy[shapely.intersects_xy(shape, xy)]
        self._plants = np.vstack([self._plants, np.c_[xy, np.full(len(xy), class_id)]])
        return self


class Case(NamedTuple):
    modify: Callable[[Scene], Scene]
    outcome: str  # "sown", "ambiguous", or the reason for an exclusion


def build_strip(west_m: float, east_m: float) -> shapely.Polygon:
    return shapely.box(west_m, 0, east_m, LENGTH_M)


def _add_second_crop(scene: Scene, is_classified: bool) -> Scene:
    strip, other = build_strip(0, 7.6), CLASSES[1 - scene.crop_id]
    return scene.clear_unsown(strip).sow_crop(
        strip, other, None if is_classified else scene.crop_id
    )


_EDGE, _PASS = build_strip(0, 4.56), build_strip(9.12, 13.68)
_CORNER, _PATCH = shapely.Point(0, 0).buffer(12), shapely.Point(12, 14).buffer(5)
_CROSSING = shapely.LineString([(-5, 10), (30, 19)]).buffer(2)
_ALLEYS = shapely.union_all([shapely.box(0, y, WIDTH_M, y + 1.2) for y in range(4, 28, 6)])
CASES = {
    "full stand": Case(lambda s: s, "sown"),
    "failed patch": Case(lambda s: s.fail_crop(_PATCH), "sown"),
    "weedy failed patch": Case(lambda s: s.fail_crop(_PATCH).set_green(_PATCH, 0.6), "sown"),
    "trial with alleys": Case(lambda s: s.fail_crop(_ALLEYS), "sown"),
    "thin edge strip": Case(lambda s: s.fail_crop(_EDGE, 0.15), "sown"),
    "drowned corner": Case(lambda s: s.fail_crop(_CORNER), "ambiguous"),
    "weedy drowned corner": Case(
        lambda s: s.fail_crop(_CORNER).set_green(_CORNER, 0.6), "ambiguous"
    ),
    "failed edge strip": Case(lambda s: s.fail_crop(_EDGE), "ambiguous"),
    "weedy failed edge strip": Case(
        lambda s: s.fail_crop(_EDGE).scatter_plants(_EDGE, _WEED_ID, 5), "ambiguous"
    ),
    "failed planter pass": Case(lambda s: s.fail_crop(_PASS), "ambiguous"),
    "failed strip beside a verge": Case(
        lambda s: s.fail_crop(build_strip(0, 8.36)).clear_unsown(_EDGE).set_green(_EDGE, 0.6),
        "ambiguous",
    ),
    "bare road along the edge": Case(lambda s: s.clear_unsown(_EDGE), "ambiguous"),
    "green verge": Case(lambda s: s.clear_unsown(_EDGE).set_green(_EDGE, 0.6), "vegetation"),
    "verge with false plants": Case(
        lambda s: s.clear_unsown(_EDGE).scatter_plants(_EDGE, s.crop_id, 3), "vegetation"
    ),
    "road behind a verge": Case(
        lambda s: s.clear_unsown(build_strip(0, 7.6)).set_green(build_strip(5, 7.6), 0.6),
        "vegetation",
    ),
    "road across the rows": Case(lambda s: s.clear_unsown(_CROSSING), "road"),
    "road along the rows": Case(lambda s: s.clear_unsown(_PASS), "road"),
    "second crop": Case(lambda s: _add_second_crop(s, True), "other crop"),
    "second crop of the same class": Case(lambda s: _add_second_crop(s, False), "other crop"),
}


def get_outcome(ground) -> str:
    """Return the `Case.outcome` that the result `ground` of `find_sown_ground` amounts to."""
    if ground is None:
        return "sown"
    return " and ".join(ground.excluded) if ground.ambiguous.is_empty else "ambiguous"


def measure_densities(plant_map: PlantMap, ground) -> list[float]:
    """Return the crop plants per m2 without, and then with, the ambiguous ground."""
    shapes = (ground.sown, ground.possibly_sown) if ground else (plant_map.coverage,) * 2
    fields = [plant_map.clip_to(shape) for shape in shapes]
    return [(~field.weed_mask).sum() / field.area_m2 for field in fields]
