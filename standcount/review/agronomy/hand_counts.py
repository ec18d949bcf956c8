"""Compares the drone's counts with counts made on foot or on screen."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
import shapely
from scipy.spatial import cKDTree

from standcount.edge.errors import StandcountError
from standcount.edge.tables import Row, read_table
from standcount.review.agronomy.scale import Scale, compute_density_factors
from standcount.review.outlines import Outlines
from standcount.review.plant_map import PlantMap
from standcount.review.units import parse_length_m

_ALIASES = {
    "count": ("hand count", "manual count", "plant count", "plants", "stand", "stand count"),
    "plot": ("plot id", "plot name", "name", "field"),
    "image": ("photo", "frame", "file"),
    "lat": ("latitude",),
    "lon": ("longitude", "long", "lng"),
    "radius": (),
    "radius_m": (),
    "radius_ft": (),
    "row_length": ("length", "length of row"),
    "row_length_m": ("length m", "row m", "metres of row", "meters of row"),
    "row_length_ft": ("length ft", "row ft", "length feet", "row length feet", "feet of row"),
    "area_m2": ("area m²",),
}
_MISSING_VALUES = ("", "-", ".", "na", "n/a")  # as in R, SAS and spreadsheets
_TOTAL_LABELS = ("total", "sum", "mean", "average", "avg")
_MIN_COVERAGE = 0.98
_PHONE_ERROR_M = 3.0
_SITE_RADIUS_M = 2.5  # half of a usual row length
_MAX_RATIO, _MIN_PLANTS = 4, 20  # between the totals, once either has this many plants
_REMEDY = "Give each line a plot, an image, or the row_length, radius or area_m2 that was counted."


class _UnmatchedError(Exception):
    """A valid line for which the flight has no count."""


class Match(NamedTuple):
    """The drone's count for one line, after the scale correction."""

    drone: float
    # The fraction of the map's area error that the comparison cannot reveal: 0 for a known area,
    # 0.5 for a length of row, and 1 for an image.
    area_error_fraction: float
    xy: np.ndarray | None = None
    site_error: float = 0  # relative standard error from not knowing where the count was made


@dataclass(frozen=True)
class HandCounts:
    names: list[str]
    hand: np.ndarray
    matches: list[Match]
    skipped: list[str]

    @property
    def drone(self) -> np.ndarray:
        return np.array([match.drone for match in self.matches])

    @property
    def area_error_fraction(self) -> float:
        fractions = [match.area_error_fraction for match in self.matches]
        return float(np.average(fractions, weights=self.hand + 1))

    @property
    def site_error(self) -> float:
        """The relative standard error of the total from counts without a position."""
        errors = [match.site_error * match.drone for match in self.matches]
        return float(np.linalg.norm(errors) / max(self.drone.sum(), 1))

    def to_dict(self) -> dict[str, Any]:
        pairs = [
            {"name": name, "hand": int(hand), "drone": int(drone) if drone % 1 == 0 else drone}
            for name, hand, drone in zip(self.names, self.hand, self.drone.round(1).tolist())
        ]
        fit = fit_counts(self.hand, self.drone)
        return {"n": len(pairs), **fit, "pairs": pairs, "left_out": self.skipped}


def read_hand_counts(path: Path, counts: DroneCounts) -> HandCounts:
    """Pair each line of `path` with the drone's count of the same ground."""
    names, hands, matches, skipped = [], [], [], []
    optional_columns = [name for name in _ALIASES if name != "count"]
    rows = read_table(path, ["count"], optional_columns, _ALIASES)
    # Where other lines count part of a plot, a line without a size is not the whole plot.
    needs_size = any(row["plot"] and _has_size(row) for row in rows)
    for row in rows:
        try:
            if row["count"].casefold() in _MISSING_VALUES:
                raise _UnmatchedError("count is missing")
            if next(filter(None, row.cells.values())).casefold().rstrip("s:") in _TOTAL_LABELS:
                raise _UnmatchedError("it summarises other lines")
            if needs_size and not (_has_size(row) or row["image"]):
                raise _UnmatchedError("the length or area that was counted is missing")
            hand = row.parse_integer("count")
            if not 0 <= hand < 1e9:
                raise row.create_error(f"count must be >= 0, got {hand}", "Correct the count.")
            matches.append(counts.match_row(row))
            names.append(row["image"] or row["plot"] or f"line {row.line}")
            hands.append(hand)
        except _UnmatchedError as error:
            skipped.append(f"line {row.line}: {error}")
    if not matches:
        cause = f"no line matches this flight ({skipped[0] if skipped else 'no data lines'})"
        raise StandcountError(path, cause, _REMEDY)
    return HandCounts(names, np.array(hands, float), matches, skipped)


def check_totals(path: Path, counts: HandCounts) -> None:
    """Raise if `counts` differ from the drone's by more than a correction could explain."""
    hand, drone = counts.hand.sum(), counts.drone.sum()
    if max(hand, drone) > max(_MIN_PLANTS, _MAX_RATIO * min(hand, drone)):
        cause = f"the counts total {hand:,.0f} plants where the drone found {drone:,.0f}"
        remedy = (
            "Give plants counted, not a density, and check the lengths' unit."
            " If they are right, the model cannot count this field."
        )
        raise StandcountError(path, cause, remedy)


def fit_counts(hand: np.ndarray, drone: np.ndarray) -> dict[str, float | None]:
    """Regress `drone` on `hand`. A statistic that the counts cannot determine is None."""
    fit: dict[str, float | None] = dict.fromkeys(("slope", "intercept", "r2", "bias", "bias_error"))
    if hand.any():
        ratio = drone.sum() / hand.sum()
        fit["bias"] = ratio - 1
        if len(hand) > 1:
            fit["bias_error"] = (drone - ratio * hand).std(ddof=1) * len(hand) ** 0.5 / hand.sum()
    if len(hand) > 2 and np.ptp(hand) > 0 and np.ptp(drone) > 0:
        fit["slope"], fit["intercept"] = np.polyfit(hand, drone, 1)
        fit["r2"] = np.corrcoef(hand, drone)[0, 1] ** 2
    fit["rmse"] = np.sqrt(np.mean((drone - hand) ** 2))
    return {name: value if value is None else round(float(value), 4) for name, value in fit.items()}


class DroneCounts:
    """Counts the crop plants of `plant_map` where a line says. `field` is its sown ground."""

    def __init__(
        self,
        plant_map: PlantMap,
        field: PlantMap,
        plots: Outlines | None,
        row_spacing_m: float | None,
        scale: Scale | None,
    ) -> None:
        self.plant_map, self.field, self.plots = plant_map, field, plots
        self.row_spacing_m, self.scale = row_spacing_m, scale
        self.crop_tree = cKDTree(field.plants.xy[~field.weed_mask], balanced_tree=False)
        self.plot_names = _NameIndex([] if plots is None else list(plots.names))
        self.images = _NameIndex([PureWindowsPath(frame.name).name for frame in plant_map.frames])

    def match_row(self, row: Row) -> Match:
        radius_m, length_m = _read_length(row, "radius"), _read_length(row, "row_length")
        if length_m:
            if self.row_spacing_m is None:
                raise _UnmatchedError("no rows were found, so a row length needs --row-spacing")
            area_m2, error_fraction = length_m * self.row_spacing_m, 0.5
        elif radius_m:
            area_m2, error_fraction = np.pi * radius_m**2, 0
        elif row["area_m2"] and (area_m2 := row.parse_number("area_m2")) > 0:
            error_fraction = 0
        elif row["image"]:
            return Match(self._count_in_image(row["image"]), 1)
        elif row["plot"]:
            return self._count_in_shape(self._find_plot(row["plot"]), row["plot"], None)
        else:
            raise _UnmatchedError("plot, image, row_length, radius and area_m2 are all missing")
        if row["lat"] or row["lon"]:
            centre = shapely.Point(self._read_position(row))
            if radius_m and not length_m:
                return self._count_in_shape(centre.buffer(radius_m, 32), "the circle", None)
            # Use the local mean, because the GNSS of a phone cannot resolve a row.
            circle = centre.buffer(max(_PHONE_ERROR_M, (length_m or 0) / 2), 32)
            match = self._count_in_shape(circle, "the ground at lat, lon", area_m2)
        elif row["plot"] and self.plots is not None:
            match = self._count_in_shape(self._find_plot(row["plot"]), row["plot"], area_m2)
        elif self.field.area_m2:
            per_m2 = self.crop_tree.n / self.field.area_m2
            per_m2 *= self.scale.density_factor if self.scale else 1
            match = Match(per_m2 * area_m2, 0, None, self.site_variation)
        else:
            raise _UnmatchedError("no ground was mapped")
        return match._replace(area_error_fraction=error_fraction)

    @cached_property
    def site_variation(self) -> float:
        """The coefficient of variation of density between sites, which a few counts understate."""
        interior = self.field.coverage.buffer(-_SITE_RADIUS_M)
        low, high = np.reshape(self.field.coverage.bounds, (2, 2))
        xy = np.random.default_rng(0).uniform(low, high, (50_000, 2))
        xy = xy[shapely.intersects_xy(interior, xy)][:1000]
        counts = self.crop_tree.query_ball_point(xy, _SITE_RADIUS_M, return_length=True)
        return float(counts.std() / counts.mean()) if counts.any() else 0.0

    def _find_plot(self, name: str) -> shapely.Geometry:
        if self.plots is None:
            raise _UnmatchedError("plot is given, but --plots is not")
        return self.plots.shapes[self.plot_names.find_index(name, "plot")]

    def _count_in_image(self, name: str) -> int:
        index = self.images.find_index(PureWindowsPath(name).name, "image")
        frame = self.plant_map.frames[index]
        if frame.status not in ("counted", "no_pose") or frame.inferred_xyxy is not None:
            raise _UnmatchedError(f"{name} was not fully counted")
        return int(self.plant_map.count_crop_detections(index))

    def _count_in_shape(self, shape: shapely.Geometry, name: str, area_m2: float | None) -> Match:
        """Return the count in all of `shape`, or the mean count on `area_m2` of it."""
        fraction = shape.intersection(self.field.coverage).area / shape.area
        if fraction < (0.3 if area_m2 else _MIN_COVERAGE):
            raise _UnmatchedError(f"only {fraction:.0%} of {name} was seen in the field")
        low, high = np.reshape(shape.bounds, (2, 2))
        centre = (low + high) / 2
        nearby = self.crop_tree.query_ball_point(centre, np.hypot(*(high - centre)))
        xy = self.crop_tree.data[nearby]
        count = compute_density_factors(self.scale, xy[shapely.intersects_xy(shape, xy)]).sum()
        return Match(float(count / fraction * (area_m2 or shape.area) / shape.area), 0, centre)

    def _read_position(self, row: Row) -> np.ndarray:
        lat, lon = row.parse_number("lat"), row.parse_number("lon")
        if abs(lat) > 90 or abs(lon) > 180:
            cause = f"lat, lon is out of range: {lat:g}, {lon:g}"
            raise row.create_error(cause, "Give decimal degrees.")
        return self.plant_map.plane.from_lon_lat(np.array([lon, lat]))


def _has_size(row: Row) -> bool:
    columns = (name for name in _ALIASES if name.startswith(("radius", "row_length", "area")))
    return any(row[column].casefold() not in _MISSING_VALUES for column in columns)


def _read_length(row: Row, name: str) -> float | None:
    """Return metres from column `name`, `name`_m or `name`_ft. A unit in the cell has priority."""
    for column, unit in ((f"{name}_m", "m"), (f"{name}_ft", "ft"), (name, None)):
        if row[column].casefold() not in _MISSING_VALUES:
            try:
                length_m = parse_length_m(row[column], unit)
            except StandcountError as error:
                cause = f"{column} is {row[column]!r}, which is not a length with a unit"
                raise row.create_error(cause, "Write it as 5.3 m, 17.5 ft or 17' 5\".") from error
            if not 0.01 <= length_m <= 1000:
                raise row.create_error(f"{column} is {length_m:g} m", "Give 0.01 to 1000 m.")
            return length_m
    return None


class _NameIndex:
    """Looks up a name exactly, or else as a spreadsheet alters it: 'a1' for A1, '7' for 007."""

    def __init__(self, names: list[str]) -> None:
        self.indices: dict[str, list[int]] = {}
        self.normalised_indices: dict[str, list[int]] = {}
        for index, name in enumerate(names):
            self.indices.setdefault(name, []).append(index)
            self.normalised_indices.setdefault(_normalise_name(name), []).append(index)

    def find_index(self, name: str, kind: str) -> int:
        indices = self.indices.get(name) or self.normalised_indices.get(_normalise_name(name), [])
        if len(indices) != 1:
            raise _UnmatchedError(f"{'more than one' if indices else 'no'} {kind} is named {name}")
        return indices[0]


def _normalise_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).lstrip("'0")
