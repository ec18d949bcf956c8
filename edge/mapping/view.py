"""The projection between one frame's rays and the ground, from telemetry and corrections."""

from __future__ import annotations

import cmath
import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from standcount.edge.lens import Lens
from standcount.edge.mapping.plane import as_points, as_xy, compute_ring_area
from standcount.edge.pose import Pose

# Indices in a correction vector: per-frame terms first, then terms shared by the whole flight.
NORTH, EAST, HEIGHT, YAW, PITCH, ROLL, SLOPE_N, SLOPE_E, SPEED_N, SPEED_E = range(10)
# Rolling-shutter readout has two terms, as a stabilised camera translates but does not rotate.
LATENCY, READOUT_TRANSLATION, READOUT_ROTATION, RADIAL = range(10, 14)
MOUNT_YAW, MOUNT_PITCH, MOUNT_ROLL = range(14, 17)
FRAME_SIZE, CORRECTION_SIZE = 10, 17

_CAMERA_TO_CARRIER = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
_TRIANGLE = np.array([[0, 0], [0.01, 0], [0, 0.01]])
_DEFAULT_READOUT_S, _MIN_HEIGHT_M, _RADIAL_STEP = 0.03, 0.05, 1e-3
_MIN_RAY_Z = 0.05  # rays nearer the horizon are clamped, to avoid division by zero


def build_rotation(yaw: float, pitch: float, roll: float) -> np.ndarray:
    cy, sy, cp, sp = math.cos(yaw), math.sin(yaw), math.cos(pitch), math.sin(pitch)
    cr, sr = math.cos(roll), math.sin(roll)
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr],
            [-sp, cp * sr, cp * cr],
        ]
    )


@lru_cache(maxsize=4)
def _build_mount_matrix(mount_deg: tuple[float, float, float], mount_yaw: float) -> np.ndarray:
    return (
        build_rotation(mount_yaw, 0, 0)
        @ build_rotation(*np.radians(mount_deg))
        @ _CAMERA_TO_CARRIER
    )


@dataclass
class PlanePose:
    """One frame's telemetry on the local plane."""

    time: float
    pose: Pose
    position: complex
    lens: Lens
    mount_deg: tuple[float, float, float]
    yaw_offset: float = 0.0  # added to a recorded yaw that registration shows to be wrong
    is_mount_offset: bool = False  # the error is in the mount, so pitch and roll keep their axes
    acceleration: complex = 0j  # since the previous pose
    travel: complex = 0j  # integral of the reported velocity since the start of the flight
    travel_variance: float = 0.0  # of `travel`, from discretisation alone
    jumps: complex = 0j  # sum of the steps in position that the velocity does not explain
    restart_count: int = 0  # of the program, before this frame; each can reset the clock

    @property
    def velocity(self) -> complex:
        return complex(*self.pose.velocity_ned[:2]) if self.pose.velocity_ned else 0j

    @property
    def climb_m_s(self) -> float:
        return -self.pose.velocity_ned[2] if self.pose.velocity_ned else 0.0

    @property
    def rates(self) -> tuple[float, float, float]:
        return self.pose.rates_ypr or (0.0, 0.0, 0.0)


class View:
    """Projects camera rays to ground points and back."""

    def __init__(self, telemetry: PlanePose, correction: np.ndarray) -> None:
        self.telemetry, self.correction = telemetry, correction
        terms, pose = correction.tolist(), telemetry.pose
        delay_s, (yaw_rate, pitch_rate, roll_rate) = terms[LATENCY], telemetry.rates
        # With no reported velocity, the speed correction only models rolling-shutter skew.
        # It is then in body axes, where it is the same on every pass.
        self._has_velocity = pose.velocity_ned is not None
        yaw, lens = pose.yaw + telemetry.yaw_offset, telemetry.lens
        self._speed_axis = 1 if self._has_velocity else cmath.exp(1j * yaw)
        velocity_change = delay_s * telemetry.acceleration  # between exposure and timestamp
        velocity_error = complex(terms[SPEED_N], terms[SPEED_E]) * self._speed_axis
        self._velocity = telemetry.velocity - velocity_change + velocity_error
        self._delay_s = delay_s if self._has_velocity else 0.0
        self._readout_s = terms[READOUT_TRANSLATION] if self._has_velocity else _DEFAULT_READOUT_S
        travel = self._delay_s * (self._velocity + velocity_change / 2)
        self.position = telemetry.position + complex(terms[NORTH], terms[EAST]) - travel
        climb_m = delay_s * telemetry.climb_m_s
        self.height_m = max(pose.height_m + terms[HEIGHT] - climb_m, _MIN_HEIGHT_M)
        self.yaw = yaw + terms[YAW] + terms[MOUNT_YAW] - delay_s * yaw_rate
        mount_yaw = telemetry.yaw_offset * telemetry.is_mount_offset
        self.pitch = pose.pitch + terms[PITCH] + terms[MOUNT_PITCH] - delay_s * pitch_rate
        self.roll = pose.roll + terms[ROLL] + terms[MOUNT_ROLL] - delay_s * roll_rate
        attitude = build_rotation(self.yaw - mount_yaw, self.pitch, self.roll)
        self._matrix = attitude @ _build_mount_matrix(telemetry.mount_deg, mount_yaw)
        self._image_axes, self._optical_axis = self._matrix[:, :2].T.copy(), self._matrix[:, 2]
        self._slope = complex(terms[SLOPE_N], terms[SLOPE_E])
        self._radial, self._rotation_s = terms[RADIAL], terms[READOUT_ROTATION]
        self._row_scale = lens.focal_px / lens.size_wh[1]  # image heights per unit of ray
        # Each rotation axis, as a tilt of the vertical and a spin about the vertical.
        forward = cmath.exp(1j * (self.yaw - mount_yaw))
        self._pitch_axis = forward, 0.0
        self._roll_axis = -1j * forward * math.cos(self.pitch), -math.sin(self.pitch)
        tilt_rate = pitch_rate * forward + roll_rate * self._roll_axis[0]
        self._angular_velocity = tilt_rate, yaw_rate + roll_rate * self._roll_axis[1]

    @property
    def gsd_m(self) -> float:
        return self.height_m / self.telemetry.lens.focal_px / max(self._matrix[2, 2], _MIN_RAY_Z)

    @property
    def tilt_deg(self) -> float:
        return math.degrees(math.acos(max(-1.0, min(1.0, self._matrix[2, 2]))))

    def get_outline(self) -> np.ndarray:
        return self.to_ground(self.telemetry.lens.outline)

    def to_ground(self, rays: np.ndarray) -> np.ndarray:
        offsets, row = self._compute_offsets(rays, self._radial), rays[:, 1] * self._row_scale
        if self._rotation_s:
            offsets += self._rotation_s * row * _compute_flow(offsets, *self._angular_velocity)
        if self._slope:
            offsets = offsets / np.maximum(1 + (offsets * self._slope.conjugate()).real, _MIN_RAY_Z)
        return self.position + self.height_m * offsets + row * (self._readout_s * self._velocity)

    def to_rays(self, points: np.ndarray) -> np.ndarray:
        """Invert the projection by fixed-point iteration, for `points` in or near the frame."""
        target = points
        for _ in range(2):
            target = target + points - self.to_ground(self._unproject_pinhole(target))
        return self._unproject_pinhole(target)

    def compute_ray_steps(self, points: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """Return the approximate change in the rays of ground `points` for small `steps`."""
        rays = self._unproject_pinhole(np.concatenate([points, points + steps]))
        return rays[len(points) :] - rays[: len(points)]

    def compute_jacobian(self, rays: np.ndarray) -> np.ndarray:
        """Return d(ground point) / d(correction), complex, with one row for each of `rays`."""
        height, telemetry = self.height_m, self.telemetry
        offsets, row = self._compute_offsets(rays, self._radial), rays[:, 1] * self._row_scale
        offsets_m = height * offsets
        rotation_m_s = height * _compute_flow(offsets, *self._angular_velocity)
        columns = np.zeros((CORRECTION_SIZE, len(rays)), complex)
        columns[NORTH], columns[EAST] = 1, 1j
        skew = row * (self._readout_s * self._velocity)
        columns[HEIGHT] = (self.to_ground(rays) - self.position - skew) / height
        columns[YAW] = columns[MOUNT_YAW] = 1j * height * columns[HEIGHT]
        columns[PITCH] = columns[MOUNT_PITCH] = height * _compute_flow(offsets, *self._pitch_axis)
        columns[ROLL] = columns[MOUNT_ROLL] = height * _compute_flow(offsets, *self._roll_axis)
        columns[SLOPE_N], columns[SLOPE_E] = -offsets_m * offsets.real, -offsets_m * offsets.imag
        velocity = self._velocity * self._has_velocity
        columns[LATENCY] = -velocity - telemetry.climb_m_s * offsets - rotation_m_s
        columns[LATENCY] -= row * (self._readout_s * telemetry.acceleration)
        columns[READOUT_TRANSLATION], columns[READOUT_ROTATION] = row * velocity, row * rotation_m_s
        columns[SPEED_N] = (row * self._readout_s - self._delay_s) * self._speed_axis
        columns[SPEED_E] = 1j * columns[SPEED_N]
        perturbed = self._compute_offsets(rays, self._radial + _RADIAL_STEP)
        columns[RADIAL] = (perturbed - offsets) * (1 / _RADIAL_STEP * height)
        return columns.T

    def get_area_scale(self, ray: np.ndarray) -> float:
        """Return the ground area per unit of ray area at `ray`."""
        return 2 * compute_ring_area(self.to_ground(ray + _TRIANGLE)) / _TRIANGLE.max() ** 2

    def compute_area_gradient(self, ray: np.ndarray) -> np.ndarray:
        """Return d(log ground area) / d(correction) at `ray`."""
        rays = ray + _TRIANGLE
        points, jacobian = self.to_ground(rays), self.compute_jacobian(rays)
        (right, down), (d_right, d_down) = points[1:] - points[0], jacobian[1:] - jacobian[0]
        change = d_right.conjugate() * down + right.conjugate() * d_down
        return change.imag / (right.conjugate() * down).imag

    def _compute_offsets(self, rays: np.ndarray, radial: float) -> np.ndarray:
        """Return the ground offsets of `rays` per metre of height, with `radial` distortion."""
        if radial:
            rays = rays * (1 + radial * np.einsum("ij,ij->i", rays, rays))[:, None]
        directions = rays @ self._image_axes + self._optical_axis
        return as_points(directions[:, :2] / np.maximum(directions[:, 2:], _MIN_RAY_Z))

    def _unproject_pinhole(self, points: np.ndarray) -> np.ndarray:
        offsets = as_xy((points - self.position) / self.height_m)
        camera = offsets @ self._matrix[:2] + self._matrix[2]
        return camera[:, :2] / np.maximum(camera[:, 2:], _MIN_RAY_Z)


def _compute_flow(offsets: np.ndarray, tilt: complex, spin: float) -> np.ndarray:
    """Return the optical flow of ground `offsets` for a camera rotation of `tilt` and `spin`."""
    return tilt + offsets * ((offsets * tilt.conjugate()).real + 1j * spin)
