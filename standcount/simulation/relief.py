"""The third dimension of a simulated field: rolling ground, and plants with height and sway."""

from __future__ import annotations

import cmath
import math

import numpy as np

_RAY_ITERATIONS = 5
_SWAY_HZ = (0.7, 2.5)


class Terrain:
    """A sinusoid of random direction and phase. Points are north + 1j * east, in metres."""

    def __init__(self, amplitude_m: float, wavelength_m: float, rng: np.random.Generator) -> None:
        direction, self._phase = rng.uniform(0, math.tau, 2)
        self._amplitude_m = amplitude_m
        self._wave_vector = cmath.rect(math.tau / wavelength_m, direction)

    def get_elevation(self, points: np.ndarray) -> np.ndarray:
        return self._amplitude_m * np.sin((points * self._wave_vector).real + self._phase)

    def intersect_rays(
        self, origins: np.ndarray | complex, gradients: np.ndarray, altitude_m: float
    ) -> np.ndarray:
        """Return how far each ray descends from `altitude_m` before it meets the ground.

        A ray starts above `origins`, and moves by `gradients` for each metre that it descends.
        """
        depth_m = np.full(len(gradients), altitude_m)
        for _ in range(_RAY_ITERATIONS if self._amplitude_m else 0):
            depth_m = altitude_m - self.get_elevation(origins + depth_m * gradients)
        return depth_m


class Canopy:
    """Plants of uniformly distributed height, each swaying independently along both axes."""

    def __init__(
        self,
        plant_count: int,
        height_range_m: tuple[float, float],
        sway_m: float,
        rng: np.random.Generator,
    ) -> None:
        """`sway_m` is the standard deviation of a plant's displacement along each axis."""
        self.heights_m = rng.uniform(*height_range_m, plant_count)
        self._amplitude_m = math.sqrt(2) * sway_m
        self._rates = math.tau * rng.uniform(*_SWAY_HZ, (2, plant_count))
        self._phases = rng.uniform(0, math.tau, (2, plant_count))

    def get_sway(self, time: float) -> np.ndarray:
        north, east = self._amplitude_m * np.sin(self._rates * time + self._phases)
        return north + 1j * east
