"""Telemetry errors as Gauss-Markov processes, for the Kalman filter and the bundle adjustment."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from standcount.edge.mapping import view
from standcount.edge.mapping.odometer import UNKNOWN_TRAVEL_M2
from standcount.edge.mapping.plane import wrap_radians
from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.mapping.view import (
    CORRECTION_SIZE,
    EAST,
    FRAME_SIZE,
    HEIGHT,
    NORTH,
    ROLL,
    YAW,
    PlanePose,
)

# Standard deviations of the shared corrections.
_LATENCY_S, _KNOWN_READOUT_S, _UNKNOWN_READOUT_S = 0.1, 0.01, 0.025
_CALIBRATED_RADIAL, _UNCALIBRATED_RADIAL, _MOUNT_DEG = 0.003, 0.08, 3
# Per-frame errors, as (standard deviation, correlation time in seconds).
_RTK, _GNSS, _SLOPE, _SPEED = (0.025, 5.0), (2.0, 600.0), (0.03, math.inf), (0.06, 4.0)
# Errors that depend on the height, as (constant, fraction of the height, correlation time).
_FIXED_HEIGHT, _RANGEFINDER, _PHOTO_SPEED = (0, 0.003, 0.01), (0.1, 0.01, 3.0), (2.0, 0.05, 20.0)
_BAROMETER_M, _BAROMETER_FRACTION = 2.0, 0.2
_YAW_DEG, _UNKNOWN_YAW_DEG, _YAW_CORRELATION_S = 3, 20, 100.0
_TILT_DEG, _PHOTO_TILT_DEG, _TILT_CORRELATION_S = 0.5, 3, 15.0
_SLOPE_CORRELATION_M, _SLOPE_NOISE = 200.0, 1e-5
# White noise added at each step.
_TIMESTAMP_JITTER_S, _VELOCITY_CHANGE_S, _RATE_CHANGE_S, _YAW_SCALE_ERROR = 0.003, 0.01, 0.03, 0.01
_RTK_GEOTAG_M, _GEOTAG_M, _GEOTAG_PER_STEP, _ODOMETRY_M = 0.02, 0.1, 0.02, 0.01
_BAROMETER_WALK, _TERRAIN_GRADIENT, _CLIMB_ERROR = 0.05, 0.04, 0.05
_RESTART_S, _MIN_VIDEO_STEP_S, _MIN_PHOTO_STEP_S = 60.0, 0.02, 1.0  # assumed step durations


class ProcessModel(NamedTuple):
    """Per-frame corrections = `decay` * previous corrections + `shift`, with noise `sigma`."""

    decay: np.ndarray
    shift: np.ndarray
    sigma: np.ndarray


class Odometry(NamedTuple):
    """Two equations: `later` @ later corrections + `earlier` @ earlier corrections = `target`."""

    later: np.ndarray
    earlier: np.ndarray
    target: np.ndarray
    sigma: float


def build_prior(pose: PlanePose, settings: MappingSettings) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and standard deviation of the corrections before any registration."""
    mean, sigma = np.zeros(CORRECTION_SIZE), np.empty(CORRECTION_SIZE)
    sigma[:FRAME_SIZE] = _get_error_parameters(pose, settings)[0]
    mean[view.READOUT_TRANSLATION] = settings.readout_s
    mean[view.READOUT_ROTATION] = 0.0 if pose.pose.gimballed else settings.readout_s
    sigma[view.LATENCY] = _LATENCY_S
    readouts = [view.READOUT_TRANSLATION, view.READOUT_ROTATION]
    sigma[readouts] = _KNOWN_READOUT_S if settings.readout_s else _UNKNOWN_READOUT_S
    sigma[view.RADIAL] = _CALIBRATED_RADIAL if pose.lens.distortion.any() else _UNCALIBRATED_RADIAL
    sigma[view.MOUNT_YAW :] = math.radians(_MOUNT_DEG)
    return mean, sigma


def build_process_model(
    earlier: PlanePose, later: PlanePose, settings: MappingSettings
) -> ProcessModel:
    previous, pose = earlier.pose, later.pose
    jump = later.jumps - earlier.jumps
    step_m, step_s = abs(later.position - earlier.position - jump), _get_step_s(earlier, later)
    sigma, correlation_s = _get_error_parameters(later, settings)
    decay = np.exp(-step_s / correlation_s)
    decay[view.SLOPE_N : view.SLOPE_E + 1] = math.exp(-step_m / _SLOPE_CORRELATION_M)
    shift, noise = np.zeros(FRAME_SIZE), np.zeros(FRAME_SIZE)

    speed, speed_change = abs(later.velocity), abs(later.velocity - earlier.velocity)
    noise[:HEIGHT] = _TIMESTAMP_JITTER_S * speed + _VELOCITY_CHANGE_S * speed_change + abs(jump)
    noise[YAW : ROLL + 1] = [
        _TIMESTAMP_JITTER_S * abs(rate) + _RATE_CHANGE_S * abs(rate - previous_rate)
        for rate, previous_rate in zip(later.rates, earlier.rates)
    ]
    yaw_change = wrap_radians(pose.yaw + later.yaw_offset - previous.yaw - earlier.yaw_offset)
    noise[YAW] += _YAW_SCALE_ERROR * abs(yaw_change)
    noise[view.SLOPE_N : view.SLOPE_E + 1] = _SLOPE_NOISE
    if pose.velocity_ned is None:  # a photo's tags are not synchronised with its exposure
        noise[:HEIGHT] = _RTK_GEOTAG_M if pose.rtk else _GEOTAG_M + _GEOTAG_PER_STEP * step_m
        noise[YAW : ROLL + 1] += math.radians(_TILT_DEG if pose.gimballed else _PHOTO_TILT_DEG)

    if pose.rtk != previous.rtk:
        decay[:HEIGHT] = 0
    elif pose.rtk:  # the jitter must not accumulate beyond the RTK error
        decay[:HEIGHT] *= sigma[NORTH] ** 2 / (sigma[NORTH] ** 2 + noise[NORTH] ** 2)
    else:  # a jump is a change of the GNSS error, not of the position
        shift[NORTH], shift[EAST] = -jump.real, -jump.imag
    if not (pose.yaw_known and previous.yaw_known):
        decay[YAW] = 0
    climb_m = pose.height_m - previous.height_m
    if correlation_s[HEIGHT] == math.inf:  # a random walk: barometer drift and terrain relief
        drift_m = _BAROMETER_WALK * math.sqrt(step_s)
        noise[HEIGHT] = math.hypot(drift_m, _TERRAIN_GRADIENT * step_m, _CLIMB_ERROR * climb_m)
        if pose.height_source != previous.height_source:
            shift[HEIGHT] = (earlier.climb_m_s + later.climb_m_s) / 2 * step_s - climb_m
    elif pose.height_source != previous.height_source:
        decay[HEIGHT] = 0
    return ProcessModel(decay, shift, np.sqrt(sigma**2 * (1 - decay**2) + noise**2))


def get_scaled_terms(pose: PlanePose) -> np.ndarray:
    """Return a mask of the per-frame corrections whose changes only the images measure.

    Such changes are proportional to the estimated height. If their noise were fixed in metres,
    a smaller map would have smaller residuals, and each frame would bias the scale low.
    """
    mask = np.zeros(FRAME_SIZE, bool)
    mask[[HEIGHT, view.SPEED_N, view.SPEED_E]] = pose.pose.velocity_ned is None
    return mask


def build_odometry(earlier: PlanePose, later: PlanePose) -> Odometry | None:
    """Equate the displacement with the integrated velocity; None if the velocity is unknown."""
    variance = later.travel_variance - earlier.travel_variance
    if variance > UNKNOWN_TRAVEL_M2 / 2:
        return None
    step_s = _get_step_s(earlier, later)
    position, speed = np.eye(2, FRAME_SIZE, NORTH), np.eye(2, FRAME_SIZE, view.SPEED_N) * step_s / 2
    error = later.travel - earlier.travel - (later.position - earlier.position)
    sigma = math.sqrt(max(variance, 0) + _ODOMETRY_M**2 * (1 + step_s**3))
    return Odometry(position - speed, -position - speed, np.array([error.real, error.imag]), sigma)


def _get_step_s(earlier: PlanePose, later: PlanePose) -> float:
    min_step_s = _MIN_VIDEO_STEP_S if later.pose.velocity_ned else _MIN_PHOTO_STEP_S
    has_restarted = later.restart_count != earlier.restart_count
    return _RESTART_S if has_restarted else max(abs(later.time - earlier.time), min_step_s)


def _get_error_parameters(plane_pose: PlanePose, settings: MappingSettings) -> np.ndarray:
    """Return the standard deviations and correlation times of the per-frame corrections."""
    pose = plane_pose.pose
    fixed_height, rangefinder, photo_speed = (
        (constant + fraction * pose.height_m, correlation_s)
        for constant, fraction, correlation_s in (_FIXED_HEIGHT, _RANGEFINDER, _PHOTO_SPEED)
    )
    barometer = (max(_BAROMETER_M, _BAROMETER_FRACTION * pose.height_m), math.inf)
    height = rangefinder if pose.height_source == "rangefinder" else barometer
    height = height if settings.correct_scale else fixed_height
    yaw = (math.radians(_YAW_DEG if pose.yaw_known else _UNKNOWN_YAW_DEG), _YAW_CORRELATION_S)
    tilt_deg = _TILT_DEG if pose.velocity_ned or pose.gimballed else _PHOTO_TILT_DEG
    tilt = (math.radians(tilt_deg), _TILT_CORRELATION_S)
    position, speed = _RTK if pose.rtk else _GNSS, _SPEED if pose.velocity_ned else photo_speed
    return np.array([position, position, height, yaw, tilt, tilt, _SLOPE, _SLOPE, speed, speed]).T
