"""A similarity plus a regularised cubic polynomial, between the ground planes of two frames."""

from __future__ import annotations

from typing import Callable, NamedTuple, Union

import numpy as np

from standcount.edge.mapping.plane import Similarity

# Prior standard deviations of the terms (tilt, shutter and lens errors), in units of height.
_TERM_SIGMAS = np.array([0.1, 0.02, 0.02, 0.015, 0.015, 0.015, 0.015, 0.015, 0.015, 0.015])


def build_design_matrix(offsets: np.ndarray) -> np.ndarray:
    """Return the monomials up to degree 3 of `offsets`, which are in units of height."""
    design = np.empty((len(_TERM_SIGMAS), len(offsets)))
    design[0], design[1], design[2] = 1, offsets.real, offsets.imag
    design[3:5], design[5] = design[1:3] * design[1], design[2] * design[2]
    design[6:9], design[9] = design[3:6] * design[1], design[5] * design[2]
    return design.T


def solve_ridge(
    design: np.ndarray, residuals: np.ndarray, noise_heights: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return ridge regression coefficients, and their covariance relative to the noise variance."""
    covariance = np.linalg.inv(design.T @ design + np.diag((noise_heights / _TERM_SIGMAS) ** 2))
    return covariance @ (design.T @ residuals), covariance


class Match(NamedTuple):
    """An earlier frame registered to a later one. Calling it maps points from one to the other."""

    method: str  # "plants" or "texture"
    earlier: np.ndarray  # the matched points, each on its own frame's plane
    later: np.ndarray
    error_m: float  # root mean square, per axis
    similarity: Similarity
    centre: complex
    height_m: float
    coefficients: np.ndarray

    @classmethod
    def fit(
        cls, method: str, earlier: np.ndarray, later: np.ndarray, height_m: float, noise_m: float
    ) -> Match:
        similarity, centre = Similarity.fit(earlier, later), complex(earlier.sum() / len(earlier))
        design = build_design_matrix((earlier - centre) / height_m)
        residuals = later - similarity(earlier)
        coefficients, _ = solve_ridge(design, residuals, noise_m / height_m)
        errors = residuals - design @ coefficients
        error_m = float(np.vdot(errors, errors).real / (2 * max(len(errors) - 5, 1))) ** 0.5
        return cls(method, earlier, later, error_m, similarity, centre, height_m, coefficients)

    def compute_distortion_m(self) -> float:
        """Return the root mean square of the warp's departure from its similarity."""
        offsets = build_design_matrix((self.earlier - self.centre) / self.height_m)
        return float(np.linalg.norm(offsets @ self.coefficients)) / len(offsets) ** 0.5

    def __call__(self, points: np.ndarray) -> np.ndarray:
        distortion = build_design_matrix((points - self.centre) / self.height_m) @ self.coefficients
        return self.similarity(points) + distortion


# mypy does not accept a named tuple as a Callable.
PointTransform = Union[Match, Similarity, Callable[[np.ndarray], np.ndarray]]
