"""An iterated extended Kalman filter for height, latency and mount errors.

Registration measures motion in units of height and GNSS measures it in metres, so the height is
observable. The accumulated area is part of the state, so a height update also corrects it.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from standcount.edge.mapping.filter import noise_model
from standcount.edge.mapping.filter.tie_points import TiePoints
from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.mapping.view import (
    CORRECTION_SIZE,
    FRAME_SIZE,
    HEIGHT,
    ROLL,
    YAW,
    PlanePose,
    View,
)

# State layout: all corrections of this frame, per-frame corrections of the previous one, log(area).
_FRAME, _SHARED = slice(FRAME_SIZE), slice(FRAME_SIZE, CORRECTION_SIZE)
_PREVIOUS, _AREA = (
    slice(CORRECTION_SIZE, CORRECTION_SIZE + FRAME_SIZE),
    CORRECTION_SIZE + FRAME_SIZE,
)
_MIN_AREA_M2 = 1e-9
_MAX_INNOVATION_CHI2 = 4.0  # per measurement; above it, the process noise is inflated
_MAX_ITERATIONS, _CONVERGED_STEP = 6, 0.015  # radians, or a fraction of the height
_MAX_HEIGHT_RATIO, _MAX_TILT_DEG = 3, 60  # beyond these, the iteration has diverged


class KalmanFilter:
    """An immutable filter state, so a frame that fails midway has no side effects."""

    def __init__(
        self,
        settings: MappingSettings,
        pose: PlanePose,
        mean: np.ndarray,
        covariance: np.ndarray,
        previous_pose: PlanePose | None = None,
    ) -> None:
        self._settings, self._mean, self._covariance = settings, mean, covariance
        self.view, self._previous_pose = View(pose, mean[:CORRECTION_SIZE]), previous_pose

    @classmethod
    def from_prior(
        cls,
        settings: MappingSettings,
        pose: PlanePose,
        prior: tuple[np.ndarray, np.ndarray] | None = None,
        area_m2: float = 0.0,
    ) -> KalmanFilter:
        """`prior` holds the corrections and their standard deviations, when resuming a flight."""
        mean, sigma = np.zeros((2, _AREA + 1))
        mean[:CORRECTION_SIZE], sigma[:CORRECTION_SIZE] = prior or noise_model.build_prior(
            pose, settings
        )
        mean[_AREA] = math.log(area_m2 + _MIN_AREA_M2)
        return cls(settings, pose, mean, np.diag(sigma**2))

    @property
    def area_m2(self) -> float:
        return round(math.exp(self._mean[_AREA]), 6)

    @property
    def sigma(self) -> np.ndarray:
        return np.sqrt(np.abs(self._covariance.diagonal()[:CORRECTION_SIZE]))

    def correct_yaw(self, angle: float, is_on_mount: bool) -> KalmanFilter:
        pose = self.view.telemetry
        pose = replace(pose, yaw_offset=pose.yaw_offset + angle, is_mount_offset=is_on_mount)
        return KalmanFilter(self._settings, pose, self._mean, self._covariance, self._previous_pose)

    def predict_state(self, pose: PlanePose, noise_scale: float = 1.0) -> KalmanFilter:
        """Predict the state at `pose`, with the process noise multiplied by `noise_scale`."""
        previous = self.view.telemetry
        process = noise_model.build_process_model(previous, pose, self._settings)
        transition = np.eye(_AREA + 1)
        transition[_PREVIOUS] = transition[_FRAME]
        transition[_FRAME] *= process.decay[:, None]
        mean, covariance = transition @ self._mean, transition @ self._covariance @ transition.T
        mean[_FRAME] += process.shift
        covariance[_FRAME, _FRAME] += np.diag((noise_scale * process.sigma) ** 2)
        odometry = noise_model.build_odometry(previous, pose) if noise_scale == 1 else None
        if odometry is not None:
            jacobian = np.zeros((2, _AREA + 1))
            jacobian[:, _FRAME], jacobian[:, _PREVIOUS] = odometry.later, odometry.earlier
            innovation = (odometry.target - jacobian @ mean) / odometry.sigma
            step, updated, chi2 = _compute_update(covariance, jacobian / odometry.sigma, innovation)
            if chi2 < 2 * _MAX_INNOVATION_CHI2:
                mean, covariance = mean + step, updated
        return KalmanFilter(self._settings, pose, mean, covariance, previous)

    def update_state(self, ties: TiePoints, previous: KalmanFilter) -> tuple[KalmanFilter, float]:
        """Return the state updated with `ties` to the `previous` frame, and the innovation chi2."""
        updated, innovation_chi2 = self._iterate_update(ties)
        if _MAX_INNOVATION_CHI2 < innovation_chi2 < math.inf:
            noise_scale = math.sqrt(innovation_chi2)
            inflated = ties._replace(sigma=ties.sigma * min(noise_scale, 3))
            updated, _ = previous.predict_state(self.view.telemetry, noise_scale)._iterate_update(
                inflated
            )
        return updated, innovation_chi2

    def add_area(self, area_m2: float, ray: np.ndarray) -> KalmanFilter:
        """Return the state with `area_m2` added, for a region centred on `ray` in this frame."""
        total = math.exp(self._mean[_AREA]) + area_m2
        jacobian = np.eye(_AREA + 1)
        jacobian[_AREA, :CORRECTION_SIZE] = self.view.compute_area_gradient(ray) * (area_m2 / total)
        jacobian[_AREA, _AREA] = 1 - area_m2 / total
        mean = np.append(self._mean[:_AREA], math.log(total))
        covariance = jacobian @ self._covariance @ jacobian.T
        return KalmanFilter(self._settings, self.view.telemetry, mean, covariance)

    def _iterate_update(self, ties: TiePoints) -> tuple[KalmanFilter, float]:
        assert self._previous_pose is not None
        mean, later = self._mean, self.view
        is_scaled = noise_model.get_scaled_terms(later.telemetry)
        min_iterations = 1 + is_scaled.any()
        for iteration in range(1, _MAX_ITERATIONS + 1):
            earlier = View(self._previous_pose, np.concatenate([mean[_PREVIOUS], mean[_SHARED]]))
            residuals, d_earlier, d_later = ties.compute_residuals(earlier, later)
            jacobian = np.hstack([d_later, d_earlier[:, _FRAME], np.zeros((len(residuals), 1))])
            jacobian[:, _SHARED] += d_earlier[:, _SHARED]
            innovation = jacobian @ (mean - self._mean) - residuals
            prior = self._couple_to_height(mean, is_scaled) if is_scaled.any() else self._covariance
            step, covariance, chi2 = _compute_update(prior, jacobian, innovation)
            change, mean = np.abs(self._mean + step - mean), self._mean + step
            updated = KalmanFilter(
                self._settings, later.telemetry, mean, covariance, self._previous_pose
            )
            yaw_change, later = abs(updated.view.yaw - later.yaw), updated.view
            ratio = max(later.height_m / self.view.height_m, self.view.height_m / later.height_m)
            if not (ratio < _MAX_HEIGHT_RATIO and later.tilt_deg < _MAX_TILT_DEG):
                return self, math.inf
            changes = change[HEIGHT] / later.height_m, yaw_change, *change[YAW : ROLL + 1]
            if max(changes) < _CONVERGED_STEP and iteration >= min_iterations:
                break
        return updated, chi2

    def _couple_to_height(self, mean: np.ndarray, is_scaled: np.ndarray) -> np.ndarray:
        """Return the prior covariance, with the `is_scaled` changes proportional to the height."""
        step, transition = mean - self._mean, np.eye(_AREA + 1)
        changes = is_scaled * (step[_FRAME] - step[_PREVIOUS])
        transition[_FRAME, _PREVIOUS.start + HEIGHT] += changes / self.view.height_m
        return transition @ self._covariance @ transition.T


def _compute_update(
    covariance: np.ndarray, jacobian: np.ndarray, innovation: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the state step, covariance and mean innovation chi2, for unit measurement variance."""
    cross_covariance = jacobian @ covariance
    precision = np.linalg.inv(cross_covariance @ jacobian.T + np.eye(len(innovation)))
    gain = cross_covariance.T @ precision
    factor = np.eye(len(covariance)) - gain @ jacobian
    updated = factor @ covariance @ factor.T + gain @ gain.T  # Joseph form, positive definite
    return gain @ innovation, updated, float(innovation @ precision @ innovation) / len(innovation)
