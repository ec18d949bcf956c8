"""The true path of a simulated aircraft, and the errors of its sensors."""

from __future__ import annotations

import math
from typing import NamedTuple, Sequence

import cv2
import numpy as np

STEP_S = 0.02
_TURN_RAD_S = 1.2
_SMOOTHING_S = 0.3


class Waypoint(NamedTuple):
    along_m: float  # along the crop rows
    across_m: float  # to their right
    height: float = 1.0  # as a fraction of the planned height
    hover_s: float = 0.0


def plan_lawnmower_route(length_m: float, spacing_m: float, pass_count: int) -> list[Waypoint]:
    return [
        Waypoint(along, index * spacing_m)
        for index in range(pass_count)
        for along in ((length_m, 0.0) if index % 2 else (0.0, length_m))
    ]


def simulate_track(route: Sequence[Waypoint], speed_m_s: float, height_m: float) -> np.ndarray:
    """Return a smoothed (along, across, height, heading) row for each time step of `route`."""
    positions = np.array([(p.along_m, p.across_m, p.height * height_m) for p in route])
    times, knots = [0.0], [[*positions[0], 0.0]]
    for index, waypoint in enumerate(route):
        step, heading = positions[index] - knots[-1][:3], knots[-1][3]
        if step.any():
            turn = math.atan2(step[1], step[0]) - heading if step[:2].any() else 0.0
            turn = (turn + math.pi) % math.tau - math.pi
            if index == 1:  # the initial heading is that of the first leg
                heading, turn = heading + turn, 0.0
                knots = [[*knot[:3], heading] for knot in knots]
            turning_s = abs(turn) / _TURN_RAD_S
            leg_s = max(float(np.linalg.norm(step)) / speed_m_s, turning_s)
            times += [times[-1] + turning_s, times[-1] + leg_s]
            turn_end = knots[-1][:3] + step * turning_s / leg_s
            knots += [[*turn_end, heading + turn], [*positions[index], heading + turn]]
        times.append(times[-1] + waypoint.hover_s)
        knots.append(knots[-1])
    step_times = np.arange(0, times[-1] + 2 * STEP_S, STEP_S)
    path = np.column_stack([np.interp(step_times, times, column) for column in np.transpose(knots)])
    sigma = _SMOOTHING_S / STEP_S
    return cv2.GaussianBlur(path, (1, 0), 0, sigmaY=sigma, borderType=cv2.BORDER_REPLICATE)


def sample_gusts(rng: np.random.Generator, step_count: int, sigmas: Sequence[float]) -> np.ndarray:
    """Return sums of random sinusoids, with one column for each of `sigmas`."""
    wave_count = 5
    frequency, phase = rng.uniform((0.5, 0), (2.5, math.tau), (wave_count, 1, len(sigmas), 2)).T
    step_times = np.arange(step_count)[:, None] * STEP_S
    return np.sin(frequency * step_times + phase).sum(2).T * math.sqrt(2 / wave_count) * sigmas


def sample_drift(
    rng: np.random.Generator, step_count: int, sigmas: Sequence[float], time_constant_s: float
) -> np.ndarray:
    """Return first-order Gauss-Markov noise, with one column for each of `sigmas`."""
    decay = math.exp(-STEP_S / time_constant_s)
    errors = rng.normal(size=(step_count, len(sigmas)))
    for step in range(1, step_count):
        errors[step] = decay * errors[step - 1] + math.sqrt(1 - decay**2) * errors[step]
    return errors * sigmas
