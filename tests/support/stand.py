"""Simulated stands as plant positions with known rows, gaps and weeds, and flights over them.

No images are rendered, so a million plants take seconds.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

import numpy as np
import shapely

from standcount.edge.detection.detections import Detections
from standcount.edge.flightlog import FlightWriter
from standcount.edge.mapping.plane import LocalPlane
from standcount.edge.pose import Pose
from standcount.edge.records import FlightHeader, FrameRecord

_GSD_M = 0.004
_PASS_ROWS = 12
# (crop, row spacing in m, seed spacing in m)
_CROPS = (("soybean", 0.38, 0.08), ("maize", 0.76, 0.166), ("soybean", 0.76, 0.045))
_START_UNIX_TIME = 1_780_000_000


class Patch(NamedTuple):
    """A circular patch whose effect decays from `strength` at its centre."""

    x: float
    y: float
    radius_m: float
    strength: float

    def evaluate_strength(self, xy: np.ndarray) -> np.ndarray:
        squared = ((xy - (self.x, self.y)) ** 2).sum(axis=1) / self.radius_m**2
        return self.strength * np.exp(-(squared**2))


@dataclass(frozen=True)
class FieldParameters:
    """Field parameters in local metres: x is across the rows and y is along them."""

    size_m: tuple[float, float] = (40.0, 60.0)
    crop: str = "soybean"
    row_spacing_m: float = 0.38
    seed_spacing_m: float = 0.08
    emergence: float = 0.9
    doubles: float = 0.02  # fraction of seed drops that are two seeds
    skips_per_100_m: float = 1.0  # stretches of 0.3 to 2 m that the planter missed
    bend_m: float = 0.0  # amplitude of the rows' curvature
    headland_m: float = 0.0  # a strip at y = 0 that is sown crosswise
    thin_patches: Sequence[Patch] = ()  # strength: the fraction of plants lost
    weeds_per_m2: float = 0.5
    weed_patches: Sequence[Patch] = ()  # strength: additional weeds per m2
    bearing_deg: float = 25.0  # of the rows
    origin_lat_lon: tuple[float, float] = (41.0, -93.5)
    seed: int = 0

    @property
    def seeds_per_ha(self) -> float:
        return 1e4 / (self.row_spacing_m * self.seed_spacing_m)

    def convert_to_lat_lon(self, xy: np.ndarray, offset_m: Sequence[float] = (0, 0)) -> np.ndarray:
        """Convert `xy` to latitude and longitude, displaced by `offset_m` (east, north)."""
        rotated = (xy[:, 1] + 1j * xy[:, 0]) * np.exp(1j * np.radians(self.bearing_deg))
        return LocalPlane(*self.origin_lat_lon).to_lat_lon(rotated + offset_m[1] + 1j * offset_m[0])

    def build_outline(self, rectangle: Sequence[float]) -> shapely.Polygon:
        """Convert `rectangle` (x0, y0, x1, y1) to a polygon in longitude and latitude."""
        return shapely.transform(
            shapely.box(*rectangle), lambda xy: self.convert_to_lat_lon(xy)[:, ::-1]
        )


@dataclass(frozen=True)
class Stand:
    parameters: FieldParameters
    crops: np.ndarray  # (n, 2), in order along each row
    row: np.ndarray
    weeds: np.ndarray

    def get_adjacent_pairs(self) -> np.ndarray:
        """Return each pair of adjacent plants in a row, with shape (m, 2, 2)."""
        return np.stack([self.crops[:-1], self.crops[1:]], axis=1)[np.diff(self.row) == 0]

    def measure_spacings_m(self) -> np.ndarray:
        """Return the distance along the row between each pair of adjacent plants."""
        start, end = self.get_adjacent_pairs().transpose(1, 0, 2)
        across, along = np.abs(end - start).T
        return np.where(start[:, 1] < self.parameters.headland_m, across, along)


@dataclass(frozen=True)
class FlightErrors:
    """The errors of a simulated flight."""

    noise_m: float = 0.004
    false_negative_rate: float = 0.0  # fraction of plants
    false_positive_rate: float = 0.0  # false crop plants, as a fraction of the true ones
    offset_m: tuple[float, float] = (0.0, 0.0)  # GNSS offset, east and north
    rotation_deg: float = 0.0  # rotation of the whole map, about the field's centre
    scale: float = 1.0  # of the whole map, about the field's centre


def sample_field_parameters(
    seed: int, size_m: tuple[float, float], patches: int = 2
) -> FieldParameters:
    """Sample a field with curved rows, thin and weed patches, and a headland if `seed` is odd."""
    rng = np.random.default_rng(seed)
    crop, row_m, seed_m = _CROPS[seed % len(_CROPS)]

    def sample_patches(max_strength: float) -> list[Patch]:
        centres = rng.random((patches, 2)) * size_m
        radii = rng.uniform(0.1, 0.25, patches) * min(size_m)
        return [
            Patch(x, y, r, rng.uniform(0.5, 1) * max_strength) for (x, y), r in zip(centres, radii)
        ]

    return FieldParameters(
        (round(size_m[0] / row_m) * row_m, size_m[1]),
        crop,
        row_m,
        seed_m,
        emergence=rng.uniform(0.8, 0.95),
        bend_m=rng.uniform(0, 0.5),
        headland_m=(seed % 2) * 12 * row_m,
        thin_patches=sample_patches(0.8),
        weeds_per_m2=0.03 / (row_m * seed_m),
        weed_patches=sample_patches(0.45 / (row_m * seed_m)),
        bearing_deg=rng.uniform(0, 180),
        seed=seed,
    )


def simulate_stand(sowing: FieldParameters) -> Stand:
    rng = np.random.default_rng(sowing.seed)
    width, length = sowing.size_m
    crops, row = _sow_rows(sowing, width, length - sowing.headland_m, rng)
    crops[:, 1] += sowing.headland_m
    bend_m = sowing.bend_m * np.sin(np.pi * crops[:, 0] / width)  # zero at the outer rows
    crops[:, 0] += bend_m * np.sin(2 * np.pi * crops[:, 1] / max(length, 60))
    if sowing.headland_m:
        headland_crops, headland_row = _sow_rows(sowing, sowing.headland_m, width, rng)
        crops = np.concatenate([crops, headland_crops[:, ::-1]])
        row = np.concatenate([row, headland_row + row.max() + 1])
    has_emerged = rng.random(len(crops)) < sowing.emergence
    for patch in sowing.thin_patches:
        has_emerged &= rng.random(len(crops)) >= patch.evaluate_strength(crops)
    has_emerged &= ((crops >= 0) & (crops < sowing.size_m)).all(axis=1)
    max_density = sowing.weeds_per_m2 + sum(patch.strength for patch in sowing.weed_patches)
    weeds = rng.random((rng.poisson(max_density * width * length), 2)) * sowing.size_m
    local_density = sowing.weeds_per_m2 + sum(
        patch.evaluate_strength(weeds) for patch in sowing.weed_patches
    )
    return Stand(
        sowing,
        crops[has_emerged],
        row[has_emerged],
        weeds[rng.random(len(weeds)) * max_density < local_density],
    )


def _sow_rows(
    sowing: FieldParameters, width: float, length: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    rows, step = [], sowing.seed_spacing_m
    row_count = round(width / sowing.row_spacing_m)
    pass_error = rng.normal(0, 0.06 * sowing.row_spacing_m, row_count // _PASS_ROWS + 1)
    for row_index in range(row_count):
        y = np.arange(rng.uniform(0, step), length, step)
        y += rng.normal(0, 0.13 * step, len(y))
        doubles = y[rng.random(len(y)) < sowing.doubles]
        y = np.sort(np.concatenate([y, doubles + rng.uniform(0.15, 0.3, len(doubles)) * step]))
        for start in rng.uniform(0, length, rng.poisson(sowing.skips_per_100_m * length / 100)):
            y = y[(y < start) | (y > start + rng.uniform(0.3, 2))]
        x = (row_index + 0.5) * sowing.row_spacing_m + pass_error[row_index // _PASS_ROWS]
        rows.append(np.column_stack([rng.normal(x, 0.012, len(y)), y]))
    return np.concatenate(rows), np.repeat(np.arange(row_count), [len(row) for row in rows])


def plan_footprints(area: Sequence[float], frame_m: tuple[float, float] = (9.0, 4.0)) -> np.ndarray:
    """Tile `area` with rectangles (x0, y0, x1, y1) in lawnmower order."""
    x0, y0, x1, y1 = area
    xs = np.linspace(x0, x1, int(np.ceil((x1 - x0) / frame_m[0])) + 1)
    ys = np.linspace(y0, y1, int(np.ceil((y1 - y0) / frame_m[1])) + 1)
    return np.array(
        [
            (xs[across], ys[along], xs[across + 1], ys[along + 1])
            for across in range(len(xs) - 1)
            for along in range(len(ys) - 1)[:: -1 if across % 2 else 1]
        ]
    )


def simulate_records(
    stand: Stand, footprints: np.ndarray, faults: FlightErrors | None = None, seed: int = 0
) -> list[FrameRecord]:
    """Return one counted frame for each of `footprints`, which must not overlap."""
    rng, sowing, faults = np.random.default_rng(seed), stand.parameters, faults or FlightErrors()
    false_positives = (
        rng.random((round(faults.false_positive_rate * len(stand.crops)), 2)) * sowing.size_m
    )
    xy = np.concatenate([stand.crops, false_positives, stand.weeds])
    is_weed = np.arange(len(xy)) >= len(xy) - len(stand.weeds)
    order = np.argsort(xy[:, 0])
    order = order[rng.random(len(order)) >= faults.false_negative_rate]
    xy, is_weed = xy[order], is_weed[order]
    across = xy[:, 0].copy()
    cos, sin = np.cos(np.radians(faults.rotation_deg)), np.sin(np.radians(faults.rotation_deg))
    warp, centre = faults.scale * np.array([[cos, sin], [-sin, cos]]), np.divide(sowing.size_m, 2)

    def to_lat_lon(points: Any) -> np.ndarray:
        return sowing.convert_to_lat_lon((points - centre) @ warp + centre, faults.offset_m)

    records = []
    for index, (x0, y0, x1, y1) in enumerate(footprints):
        band = np.arange(*np.searchsorted(across, (x0, x1)))
        inside = band[(xy[band, 1] >= y0) & (xy[band, 1] < y1)]
        detected = xy[inside] + rng.normal(0, faults.noise_m, (len(inside), 2))
        detected = np.clip(detected, (x0 + 1e-3, y0 + 1e-3), (x1 - 1e-3, y1 - 1e-3))
        pixels = (detected - (x0, y1)) * (1, -1) / _GSD_M
        boxes = np.column_stack([pixels, np.full(pixels.shape, 14)]).astype(np.float32)
        scores = rng.uniform(0.5, 1, len(inside)).astype(np.float32)
        corners = np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])
        lat, lon = to_lat_lon(corners.mean(axis=0, keepdims=True))[0].tolist()
        records.append(
            FrameRecord(
                index,
                f"{index:05d}.jpg",
                index / 2,
                "counted",
                pose=Pose(lat, lon, 13.0, np.radians(sowing.bearing_deg), 0, 0, "rangefinder"),
                unix_time=_START_UNIX_TIME + index / 2,
                detections=Detections(boxes, scores, is_weed[inside].astype(np.int32)),
                counted=np.arange(len(inside), dtype=np.int32),
                lat_lon=to_lat_lon(detected),
                coverage=[to_lat_lon(corners)],
                area_m2=float((x1 - x0) * (y1 - y0) * faults.scale**2),
                gsd_cm=100 * _GSD_M,
                registration="plants",
            )
        )
    return records


def write_flight(
    parent_directory: Path,
    records: Sequence[FrameRecord],
    classes: Sequence[str] = ("soybean", "weed"),
    metrics: dict[str, float] | None = None,
) -> Path:
    header = FlightHeader("daemon", tuple(classes), {"metrics": metrics or {}}, None, {})
    writer = FlightWriter.create(parent_directory, header)
    for record in records:
        writer.write_record(record)
    writer.close()
    return writer.directory


def write_outlines(
    path: Path, sowing: FieldParameters, rectangles: Mapping[str, Sequence[float]]
) -> Path:
    """Write the named `rectangles` (x0, y0, x1, y1) to `path` as GeoJSON."""
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": outline.__geo_interface__}
        for name, corners in rectangles.items()
        for outline in [sowing.build_outline(corners)]
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def write_hand_counts(path: Path, stand: Stand, kind: str, count: int = 8, seed: int = 0) -> Path:
    """Write `count` true counts at random sites of a stand with straight rows.

    `kind` is "circle" (2 m in radius), "row" (17' 5", located by a phone with an error of 2 m) or
    "row without position".
    """
    rng, sowing = np.random.default_rng(seed), stand.parameters
    lines = ["lat,lon,radius_m,row_length,count"]
    for site in rng.uniform(3, np.subtract(sowing.size_m, 3), (count, 2)):
        if kind == "circle":
            size, plants = "2,", np.hypot(*(stand.crops - site).T) <= 2
        else:
            in_row = stand.row == site[0] // sowing.row_spacing_m
            size, plants = ",17' 5\"", in_row & (np.abs(stand.crops[:, 1] - site[1]) < 5.3086 / 2)
            site += rng.normal(0, 2 / 2**0.5, 2)
        position = "{:.8f},{:.8f}".format(*sowing.convert_to_lat_lon(site[None])[0])
        lines.append(f"{',' if kind == 'row without position' else position},{size},{plants.sum()}")
    path.write_text("\n".join(lines))
    return path
