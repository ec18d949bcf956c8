"""A simulated flight over a synthetic field: frames, noisy telemetry and ground truth."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Iterator

import cv2
import numpy as np
import shapely

from standcount.edge.detection.detections import Detections
from standcount.edge.frame import Frame
from standcount.edge.lens import Lens
from standcount.edge.mapping.plane import LocalPlane, as_points, as_xy, wrap_radians
from standcount.edge.mapping.view import build_rotation
from standcount.edge.pose import Pose
from standcount.simulation import track
from standcount.simulation.field import SyntheticField, render_field
from standcount.simulation.relief import Canopy, Terrain
from standcount.simulation.track import STEP_S, Waypoint

HOME_ALTITUDE_M = 250.0
_GRID_PX = 16  # cell size of the lookup grid that frames are rendered through


@dataclass(frozen=True)
class FlightPlan:
    size_wh: tuple[int, int] = (1024, 768)
    gsd_cm: float = 0.4
    crop: str = "soybean"
    length_m: float = 8.0
    passes: int = 2
    sidelap: float = 0.3
    route: tuple[Waypoint, ...] = ()  # overrides `passes`
    speed_m_s: float = 2.0
    fps: float = 4.0
    bearing_deg: float = 20.0
    origin: tuple[float, float] = (42.0, -93.7)
    wind_deg: float = 1.5  # standard deviation of pitch and roll
    rise_m: float = 0.0  # of the field above the take-off point
    mount_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)  # yaw, pitch, roll
    latency_s: float = 0.0  # added to each frame's timestamp
    readout_s: float = 0.01
    rtk: bool = False
    seed: int = 0
    relief_m: float = 0.0  # amplitude of the rolling ground, which the aircraft does not follow
    relief_wavelength_m: float = 40.0
    # These two displace the plants of `get_visible_plants`; `render` draws them on the ground.
    plant_height_m: tuple[float, float] = (0.0, 0.0)  # minimum and maximum
    sway_m: float = 0.0  # standard deviation of a plant's displacement along each axis


@dataclass(frozen=True)
class GroundTruth:
    plants: int
    by_class: dict[str, int]
    area_m2: float


class SimulatedFlight:
    """Times are seconds from the start of the route, outside which the pose is clamped."""

    def __init__(self, plan: FlightPlan | None = None) -> None:
        self.plan = plan = plan or FlightPlan()
        rng = np.random.default_rng(plan.seed)
        self._terrain = Terrain(
            plan.relief_m, plan.relief_wavelength_m, np.random.default_rng([plan.seed, 1])
        )
        ideal = Lens.from_focal(8.0, 7400 / plan.size_wh[0], plan.size_wh)
        self.lens = Lens(plan.size_wh, ideal.matrix, np.array([-0.06, 0.01, 0, 0, 0]))
        self.plane = LocalPlane(*plan.origin)
        self._gsd_m = plan.gsd_cm / 100
        self.bearing = np.exp(1j * math.radians(plan.bearing_deg))
        spacing_m = plan.size_wh[0] * self._gsd_m * (1 - plan.sidelap)
        route = plan.route or track.plan_lawnmower_route(plan.length_m, spacing_m, plan.passes)
        path = track.simulate_track(route, plan.speed_m_s, self.lens.focal_px * self._gsd_m)
        step_count = len(path)
        self.duration_s = (step_count - 1) * STEP_S
        self.frame_times = np.arange(0, self.duration_s, 1 / plan.fps)

        state = np.zeros((step_count, 6))  # north, east, height, yaw, pitch, roll
        state[:, :2] = as_xy(as_points(path[:, :2]) * self.bearing)
        state[:, 2:4] = path[:, 2:] + (0, math.radians(plan.bearing_deg))
        attitude_sigmas = np.radians([1, plan.wind_deg, plan.wind_deg])
        state += track.sample_gusts(rng, step_count, [0.05, 0.05, 0.04, *attitude_sigmas])
        self._true = np.hstack([state, np.gradient(state, STEP_S, axis=0)])
        self._reported = self._true.copy()
        position_sigmas = [0.02] * 3 if plan.rtk else [0.6, 0.6, 0.2]
        self._reported[:, :3] += track.sample_drift(rng, step_count, position_sigmas, 90)
        self._reported[:, 2] += plan.rise_m
        self._reported[:, 3:6] += np.radians(
            track.sample_drift(rng, step_count, [1.0, 0.3, 0.3], 15)
        )
        self._reported[:, 6:9] += track.sample_drift(rng, step_count, [0.04] * 3, 3)

        points = np.concatenate([self._get_outline(t) for t in self.frame_times]) / self.bearing
        self._top_left = complex(points.real.max() + 0.2, points.imag.min() - 0.2)
        width, height = ((np.ptp(side) + 0.4) / self._gsd_m for side in (points.imag, points.real))
        self.field_wh = int(width), int(height)

    @cached_property
    def field(self) -> SyntheticField:
        return render_field(*self.field_wh, self.plan.gsd_cm, self.plan.crop, self.plan.seed)

    def get_reported_pose(self, time: float) -> Pose:
        """Return the pose that the autopilot reports at `time`, with sensor errors."""
        return self._build_pose(_interpolate_state(self._reported, time))

    def get_true_pose(self, time: float) -> Pose:
        return self._build_pose(_interpolate_state(self._true, time))

    def generate_frames(self) -> Iterator[tuple[Frame, Pose]]:
        """Yield each lazily rendered frame, with the pose reported at its timestamp."""
        for index, time in enumerate(self.frame_times.tolist()):
            timestamp, decode = time + self.plan.latency_s, partial(self.render, time)
            yield Frame(f"{index:05d}.jpg", timestamp, decode), self.get_reported_pose(timestamp)

    def render(self, time: float) -> np.ndarray:
        width, height = self.plan.size_wh
        xs, ys = (np.arange(-0.5, side / _GRID_PX + 1.5) * _GRID_PX for side in (width, height))
        grid = np.stack(np.meshgrid(xs, ys), -1)
        coarse = self._to_field_xy(self.locate_pixels(time, grid)).reshape(grid.shape) - 0.5
        left, top = np.maximum(coarse.min((0, 1)), 0).astype(int)
        right, bottom = coarse.max((0, 1)).astype(int) + 2
        fine = cv2.resize((coarse - (left, top)).astype(np.float32), None, fx=_GRID_PX, fy=_GRID_PX)
        pixel_map = fine[_GRID_PX : _GRID_PX + height, _GRID_PX : _GRID_PX + width]
        window = self.field.bgr[top:bottom, left:right]
        return cv2.remap(window, pixel_map, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)

    def locate_pixels(self, time: float, xy: np.ndarray, height_m: float = 0.0) -> np.ndarray:
        """Return the points (north + 1j * east), `height_m` above ground, of the pixels `xy`."""
        xy = np.reshape(xy, (-1, 2))
        state = _interpolate_state(self._true, time)
        right, down = self.lens.unproject_pixels(xy).T
        body = build_rotation(*np.radians(self.plan.mount_deg)) @ [-down, right, np.ones(len(xy))]
        now, later = (build_rotation(*(state[3:6] + s * state[9:])) @ body for s in (0, 0.01))
        delay_s = (xy[:, 1] / self.plan.size_wh[1] - 0.5) * self.plan.readout_s
        north, east, below = now + (later - now) * delay_s / 0.01
        camera = complex(*state[:2]) + delay_s * complex(*state[6:8])
        offsets = north + 1j * east
        depth_m = self._terrain.intersect_rays(camera, offsets / below, state[2] - height_m)
        return camera + depth_m * offsets / below

    def get_visible_plants(self, time: float) -> tuple[Detections, np.ndarray]:
        """Return the true detections at `time`, and each one's index in `field.plants`."""
        footprint = shapely.Polygon(as_xy(self._get_outline(time)))
        points, magnification = self._project_plants(time, self._canopy.get_sway(time))
        indices = np.flatnonzero(shapely.contains_xy(footprint, as_xy(points)))
        plants, points = self.field.plants[indices], points[indices]
        centre_xy = np.divide(self.plan.size_wh, 2)
        xy = np.tile(centre_xy, (len(indices), 1))
        centre, adjacent = self.locate_pixels(time, centre_xy + np.outer([0, 1], [1, 0]))
        for _ in range(12 if self.plan.relief_m else 8):
            xy += as_xy((points - self.locate_pixels(time, xy)) / (adjacent - centre))
        sizes = plants.xywh[:, 2:] * self._gsd_m / abs(adjacent - centre)
        boxes = np.hstack([xy, sizes * magnification[indices, None]]).astype(np.float32)
        return Detections(boxes, plants.score, plants.class_id), indices

    def compute_ground_truth(self, times: np.ndarray | None = None) -> GroundTruth:
        """Return the plants and area in view in the frames at `times` (default: all).

        The view narrows upwards, so the area is measured at the mean height of the plants.
        """
        times = self.frame_times if times is None else times
        is_visible = np.zeros(len(self.field.plants), bool)
        for time in times:
            footprint = shapely.Polygon(as_xy(self._get_outline(time)))
            is_visible |= shapely.contains_xy(footprint, as_xy(self._project_plants(time, 0)[0]))
        height_m = sum(self.plan.plant_height_m) / 2
        outlines = [shapely.Polygon(as_xy(self._get_outline(t, height_m))) for t in times]
        plants, area_m2 = self.field.plants[is_visible], shapely.union_all(outlines).area
        return GroundTruth(len(plants), plants.by_class(self.field.classes), area_m2)

    def locate_field_pixels(self, xy: np.ndarray) -> np.ndarray:
        """Convert the field image's pixels `xy` to ground points."""
        return (self._top_left + 1j * as_points(xy) * self._gsd_m) * self.bearing

    @cached_property
    def _plant_points(self) -> np.ndarray:
        return self.locate_field_pixels(self.field.plants.xy)

    @cached_property
    def _canopy(self) -> Canopy:
        plan, rng = self.plan, np.random.default_rng([self.plan.seed, 2])
        return Canopy(len(self.field.plants), plan.plant_height_m, plan.sway_m, rng)

    def _project_plants(
        self, time: float, sway: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the ground point that each plant hides at `time`, and its magnification."""
        north, east, altitude_m = _interpolate_state(self._true, time)[:3]
        camera, tops = complex(north, east), self._plant_points + sway
        range_m = altitude_m - self._terrain.get_elevation(tops) - self._canopy.heights_m
        depth_m = self._terrain.intersect_rays(camera, (tops - camera) / range_m, altitude_m)
        magnification = depth_m / range_m
        return tops + (tops - camera) * (magnification - 1), magnification

    def _to_field_xy(self, points: np.ndarray) -> np.ndarray:
        return as_xy(-1j * (points / self.bearing - self._top_left) / self._gsd_m)

    def _get_outline(self, time: float, height_m: float = 0.0) -> np.ndarray:
        return self.locate_pixels(time, self.lens.project_rays(self.lens.outline), height_m)

    def _build_pose(self, state: np.ndarray) -> Pose:
        north, east, height, yaw, pitch, roll, *rates = state.tolist()
        lat, lon = self.plane.to_lat_lon(np.array([complex(north, east)]))[0].tolist()
        return Pose(
            *(lat, lon, height, wrap_radians(yaw), pitch, roll),
            altitude_m=HOME_ALTITUDE_M + height,
            velocity_ned=(rates[0], rates[1], -rates[2]),
            rates_ypr=(rates[3], rates[4], rates[5]),
            rtk=self.plan.rtk,
        )


def _interpolate_state(states: np.ndarray, time: float) -> np.ndarray:
    position = min(max(time / STEP_S, 0.0), len(states) - 1.0)
    index = min(int(position), len(states) - 2)
    return states[index] + (position - index) * (states[index + 1] - states[index])
