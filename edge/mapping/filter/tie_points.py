"""A registration reduced to a few tie points: pairs of rays that intersect on the ground."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from standcount.edge.mapping.view import View

_GROUPS_ALONG, _GROUPS_ACROSS = 4, 2  # the matches are averaged in this grid
_SHUTTER_SIGMA = 0.004  # rolling-shutter distortion in a turn of unknown rate, in heights
_CORRELATED_FRACTION = 0.25  # of the error is relief and lens error, which averaging cannot remove
_MIN_ERROR_PX = 0.5


class TiePoints(NamedTuple):
    earlier: np.ndarray  # rays, (n, 2)
    later: np.ndarray
    sigma: float  # in ray units: metres per metre of height

    @classmethod
    def from_matches(
        cls, views: tuple[View, View], points: tuple[np.ndarray, np.ndarray], error_m: float
    ) -> TiePoints:
        """`points` holds the matched points on the planes of the earlier and the later view."""
        size = len(points[1]) // (_GROUPS_ALONG * _GROUPS_ACROSS)
        offsets = points[1][: size * _GROUPS_ALONG * _GROUPS_ACROSS]
        offsets = offsets - points[1].sum() / len(points[1])
        offsets = offsets * np.exp(-0.5j * np.angle(np.dot(offsets, offsets)))  # principal axes
        bands = offsets.real.argsort().reshape(_GROUPS_ALONG, -1)
        groups = np.take_along_axis(bands, offsets.imag[bands].argsort(), 1).reshape(-1, size)
        earlier, later = (view.to_rays(xy[groups].sum(1) / size) for view, xy in zip(views, points))
        error_m = max(error_m, _MIN_ERROR_PX * views[1].gsd_m)
        sigma = error_m * (1 / size + _CORRELATED_FRACTION**2) ** 0.5 / views[1].height_m
        if views[1].telemetry.pose.rates_ypr is None:
            sigma += _SHUTTER_SIGMA * min(abs(3 * math.sin(views[1].yaw - views[0].yaw)), 1) ** 2
        return cls(earlier, later, sigma)

    def compute_residuals(self, earlier: View, later: View) -> tuple[np.ndarray, ...]:
        """Return whitened residuals, and their Jacobians for the corrections of each view.

        Jacobians are evaluated at each pair's midpoint; the noisy rays would bias the scale low.
        """
        sigma_m = (earlier.height_m + later.height_m) / 2 * self.sigma
        source, target = earlier.to_ground(self.earlier), later.to_ground(self.later)
        errors = target - source
        earlier_rays = self.earlier + earlier.compute_ray_steps(source, errors / 2)
        later_rays = self.later + later.compute_ray_steps(target, -errors / 2)
        parts = errors, -earlier.compute_jacobian(earlier_rays), later.compute_jacobian(later_rays)
        return tuple(np.concatenate([part.real, part.imag]) / sigma_m for part in parts)
