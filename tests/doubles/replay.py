"""Simulated flights through the real pipeline, with a detector whose errors are known."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial

import numpy as np

from standcount.edge.detection.detections import Detections
from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.pipeline.counting_pipeline import build_pipeline
from standcount.edge.pipeline.inference import LocalInference
from standcount.edge.pipeline.types import LazyImage, SourceFrame, SourceImage, SourceKind
from standcount.edge.records import FlightHeader
from standcount.simulation.field import SyntheticField, sample_row_positions
from standcount.simulation.flight import FlightPlan, SimulatedFlight
from standcount.simulation.ground import render_ground
from tests.doubles.oracle_detector import OracleDetector

_LAYOUTS_CM = {"soybean": (38, 8, 5.5), "maize": (76, 17, 12)}  # rows, spacing, plant
_SOIL_TILE_PX = 2400  # the soil repeats at a distance that registration rejects


def apply_between(start_s, end_s, corrupt):
    return lambda frame, pose: (
        corrupt(frame, pose) if start_s <= frame.time < end_s else (frame, pose)
    )


def reverse_yaw(frame, pose):
    return frame, replace(pose, yaw=pose.yaw + np.pi)


def remove_velocity(frame, pose):
    return frame, replace(pose, velocity_ned=None, rates_ypr=None)


class SownFlight(SimulatedFlight):
    """A flight whose plants only `OracleDetector` detects. Its images are blank or bare soil."""

    def __init__(self, soil=False, sown=None, spread=0.25, **plan):
        """`sown` maps (along, across) coordinates in metres to a mask of the plants to keep."""
        super().__init__(FlightPlan(**{"size_wh": (768, 576), "length_m": 6.0, **plan}))
        self._soil, self._sown, self._spread = soil, sown, spread
        self._blank = np.zeros((*self.plan.size_wh[::-1], 3), np.uint8)

    @cached_property
    def field(self):
        rng, (width, height) = np.random.default_rng(self.plan.seed), self.field_wh
        cm = 1 / self.plan.gsd_cm
        row, spacing, plant = np.multiply(_LAYOUTS_CM[self.plan.crop], cm)
        xy = np.concatenate(
            [
                np.column_stack([x + rng.normal(0, 0.35 * self._spread * spacing, len(ys)), ys])
                for x in np.arange(row / 2, width, row)
                for ys in [sample_row_positions(height, spacing, self._spread, 0.9, rng)]
            ]
        )
        if self._sown is not None:
            positions = self.locate_field_pixels(xy) / self.bearing
            xy = xy[self._sown(positions.real, positions.imag)]
        xywh = np.hstack([xy, np.full(xy.shape, plant)]).astype(np.float32)
        plants = Detections(xywh, np.ones(len(xy), np.float32), np.zeros(len(xy), np.int32))
        return SyntheticField(self._render_soil(rng) if self._soil else None, plants)

    def _render_soil(self, rng):
        width, height = self.field_wh
        tile = render_ground(
            *(min(side, _SOIL_TILE_PX) for side in self.field_wh), self.plan.gsd_cm, rng, 0.1
        )
        return np.pad(tile, ((0, height - len(tile)), (0, width - tile.shape[1]), (0, 0)), "wrap")

    def render(self, time):
        return super().render(time) if self._soil else self._blank


@dataclass
class Replay:
    """`spoil` can modify each (frame, pose), or drop it by returning None."""

    flight: SimulatedFlight
    settings: MappingSettings = MappingSettings()  # noqa: RUF009
    corrupt: object = None
    restart_at: int = -1  # the index of the frame before which the pipeline restarts
    misses: float = 0.03

    def __post_init__(self):
        flight = self.flight
        self.detector = OracleDetector(flight, self.misses)
        self.records, self.warnings, self.times = [], [], []
        self._start_pipeline()
        for index, (frame, pose) in enumerate(flight.generate_frames()):
            time = float(flight.frame_times[index])
            sample = self.corrupt(frame, pose) if self.corrupt else (frame, pose)
            if index == self.restart_at:
                del self.times[len(self.records) :]  # a pending frame is lost
                self._start_pipeline()
            if sample is not None:
                self.times.append(time)
                self.pipeline.process_frame(self._build_frame(*sample, time))
                self.warnings += self.pipeline.mapper.pop_warnings()
        self.pipeline.flush_frames()

    def write_record(self, frame, record, inference):
        self.records.append(record)

    def _start_pipeline(self):
        inference, lens = LocalInference(self.detector), self.flight.lens
        self.pipeline = build_pipeline(inference, [self], lens=lens, settings=self.settings)
        self.pipeline.resume_flight(self.records)

    def _build_frame(self, frame, pose, time):
        kind = SourceKind.PHOTO if pose and pose.velocity_ned is None else SourceKind.CAMERA
        image = LazyImage(partial(self._decode_frame, frame, time))
        return SourceFrame(
            kind, frame.name, image, frame.time, exposure_s=frame.exposure_s, pose=pose
        )

    def _decode_frame(self, frame, time):
        self.detector.time = time
        return SourceImage(frame.decode())

    @property
    def header(self):
        config = {"mapping": asdict(self.settings)}
        return FlightHeader("daemon", self.detector.classes, {}, self.flight.lens.to_dict(), config)

    @property
    def counted(self):
        return [record for record in self.records if record.status == "counted"]

    @cached_property
    def identities(self):
        return np.concatenate(
            [self.detector.identities[self.times[r.index]][r.counted] for r in self.counted]
        )

    @cached_property
    def truth(self):
        usable = [r.index for r in self.records if r.status in ("counted", "skipped", "blurred")]
        return self.flight.compute_ground_truth(np.take(self.times, usable))

    @property
    def duplicate_fraction(self):
        return 1 - len(set(self.identities)) / len(self.identities)

    @property
    def missed_fraction(self):
        """The fraction of plants that mapping loses, in addition to the detector's misses."""
        return 1 - len(set(self.identities)) / self.truth.plants / (1 - self.misses)

    @property
    def area_error(self):
        return self.pipeline.get_totals().area_m2 / self.truth.area_m2 - 1

    def get_registration_fraction(self, registration):
        return np.mean([record.registration == registration for record in self.counted[1:]])

    def compute_geotag_errors_m(self, records):
        lat_lon = np.concatenate([record.lat_lon for record in records])
        expected = self.flight.locate_field_pixels(self.flight.field.plants.xy[self.identities])
        return np.abs(self.flight.plane.to_points(*lat_lon.T) - expected)
