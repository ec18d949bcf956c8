"""Robust least-squares adjustment of a flight's registrations and telemetry."""

from __future__ import annotations

import cmath
from dataclasses import replace

import numpy as np

from standcount.edge.mapping.filter import noise_model
from standcount.edge.mapping.heading import round_yaw_error
from standcount.edge.mapping.placement import Placement
from standcount.edge.mapping.plane import Similarity
from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.mapping.view import (
    CORRECTION_SIZE,
    FRAME_SIZE,
    HEIGHT,
    SLOPE_E,
    SLOPE_N,
    YAW,
    View,
)
from standcount.review.refinement.equations import Equations, Solution, solve_blocks
from standcount.review.refinement.given_height import combine_with_given_height

_COLUMNS = FRAME_SIZE + CORRECTION_SIZE
_SLOPES = slice(SLOPE_N, SLOPE_E + 1)
_HUBER_SIGMAS = 3.0  # larger residuals are down-weighted
_MAX_LEVEL_SLOPE, _LEVEL_SIGMA = 0.01, 0.001  # attitude drift alone can produce such a slope
_CONVERGED_STEP, _MAX_STEP = 5e-4, 0.3  # radians, or fractions of the height
_MAX_ITERATIONS = 10
_FIXED_HEIGHT_SIGMA = 0.001  # as a fraction of the height
_MAX_RESIDUAL = 0.01  # of the median registration, in heights
_MAX_HEIGHT_RATIO = 1.3  # against the heights estimated in flight


class AdjustmentError(Exception):
    """The solution is implausible, as a false registration can make it."""


class Adjustment:
    def __init__(self, placements: dict[int, Placement], settings: MappingSettings) -> None:
        order = {index: position for position, index in enumerate(placements)}
        views = [placement.view for placement in placements.values()]
        on_mount = views[-1].telemetry.is_mount_offset  # the final decision of the flight
        self.views = [
            View(replace(v.telemetry, is_mount_offset=on_mount), v.correction) for v in views
        ]
        self._links = [
            (order[earlier], order[later], ties)
            for later, placement in placements.items()
            for earlier, ties in placement.ties.items()
            if earlier in order
        ]
        self._propagate_yaws([placement.is_heading_confirmed for placement in placements.values()])
        self._prior, self._process = _build_telemetry_equations(self.views, settings)
        self._is_scaled = np.array([noise_model.get_scaled_terms(v.telemetry) for v in views])[1:]
        self._corrections = np.array([view.correction for view in self.views])
        shared_steps = self._corrections[-1, FRAME_SIZE:] - self._corrections[:, FRAME_SIZE:]
        self._apply_steps(np.pad(shared_steps, ((0, 0), (FRAME_SIZE, 0))))
        self.shared_sigma = np.full(CORRECTION_SIZE - FRAME_SIZE, np.inf)
        self.residuals_m: list[float] = []  # of each registration
        self.scale_sigma = np.inf  # relative standard deviation of lengths
        is_given = all(view.telemetry.pose.height_source == "given" for view in views)
        self._has_given_height = is_given and settings.correct_scale

    def solve(self) -> None:
        live_heights_m = np.array([view.height_m for view in self.views])
        constraints: list[Equations] = []
        solution = self._run_gauss_newton(constraints)
        self.shared_sigma = solution.shared_sigma
        # Tilting the ground and all cameras together changes no image, so attitude drift biases
        # the slope and every geotag. A nearly level field is constrained to be level.
        slopes = self._corrections[:, _SLOPES]
        if self._links and (slopes**2).sum(1).mean() < _MAX_LEVEL_SLOPE**2:
            pairs = np.arange(len(slopes))[:, None] + (0, 0)
            jacobians = np.tile(np.eye(2, _COLUMNS, SLOPE_N) / _LEVEL_SIGMA, (len(pairs), 1, 1))
            constraints.append(Equations(pairs, jacobians, np.zeros(slopes.shape)))
            solution = self._run_gauss_newton(constraints)
        self.scale_sigma = solution.height_sigma_m / np.mean([v.height_m for v in self.views])
        if self._links and self._has_given_height:
            self._apply_given_height(constraints)
        if not any(view.telemetry.pose.rtk for view in self.views):
            # Images do not constrain the map's translation, so centre it on the GNSS positions.
            steps = np.zeros(self._corrections.shape)
            steps[:, :HEIGHT] = -np.median(self._corrections[:, :HEIGHT], 0)
            self._apply_steps(steps)
        ratio = np.median([view.height_m for view in self.views] / live_heights_m)
        if not 1 / _MAX_HEIGHT_RATIO < ratio < _MAX_HEIGHT_RATIO:
            raise AdjustmentError(f"heights changed by a factor of {ratio:.2f}")
        residual_m = np.median(self.residuals_m or [0.0])
        if not residual_m < _MAX_RESIDUAL * np.median(live_heights_m):
            raise AdjustmentError(f"the median registration residual is {residual_m:.2f} m")

    def _apply_given_height(self, constraints: list[Equations]) -> None:
        """Rescale the solution: over a short flight, GNSS drift exceeds a given height's error."""
        heights_m = np.array([view.height_m for view in self.views])
        given_m = np.array([view.telemetry.pose.height_m for view in self.views])
        measured = np.log(heights_m.mean() / given_m.mean())
        combined, self.scale_sigma = combine_with_given_height(measured, self.scale_sigma)
        targets = self._corrections[:, HEIGHT] + heights_m * np.expm1(combined - measured)
        jacobians = np.tile(np.eye(1, _COLUMNS, HEIGHT), (len(targets), 1, 1))
        heights = Equations(np.arange(len(targets))[:, None] + (0, 0), jacobians, -targets[:, None])
        weights = 1 / (_FIXED_HEIGHT_SIGMA * heights_m[:, None])
        self._run_gauss_newton([*constraints, heights.apply_weights(weights)])

    def _run_gauss_newton(self, constraints: list[Equations]) -> Solution:
        """Iterate to convergence, and return the last solution."""
        heights = np.array([view.height_m for view in self.views])
        for _ in range(_MAX_ITERATIONS):
            parts = [
                each.apply_weights(np.maximum(np.abs(each.residuals) / _HUBER_SIGMAS, 1) ** -0.5)
                for each in (self._evaluate_linear(self._prior), self._linearise_process())
            ]
            parts += [*map(self._evaluate_linear, constraints), *self._linearise_ties()]
            solution = solve_blocks(len(self.views), parts)
            steps = solution.steps
            angles = np.hstack([steps[:, YAW : SLOPE_E + 1], steps[:, FRAME_SIZE:]])
            size = max(np.abs(angles).max(), np.abs(steps[:, HEIGHT] / heights).max())
            self._apply_steps(steps / max(size / _MAX_STEP, 1))
            if size < _CONVERGED_STEP:
                break
        return solution

    def _apply_steps(self, steps: np.ndarray) -> None:
        self._corrections = self._corrections + steps
        self.views = [
            View(view.telemetry, each) for view, each in zip(self.views, self._corrections)
        ]

    def _evaluate_linear(self, linear: Equations) -> Equations:
        """Evaluate `linear`, whose stored residuals are those at zero corrections."""
        earlier, later = self._corrections[linear.frames.T]
        values = np.hstack([earlier[:, :FRAME_SIZE], later])
        change = np.einsum("pec,pc->pe", linear.jacobians, values)
        return linear._replace(residuals=linear.residuals + change)

    def _linearise_process(self) -> Equations:
        """Evaluate the process model, with the noise of scaled terms proportional to the height."""
        process = self._evaluate_linear(self._process)
        heights_m = np.array([view.height_m for view in self.views])[1:, None]
        jacobians = process.jacobians.copy()
        scaled_residuals = self._is_scaled * process.residuals[:, :FRAME_SIZE]
        jacobians[:, :FRAME_SIZE, FRAME_SIZE + HEIGHT] -= scaled_residuals / heights_m
        return process._replace(jacobians=jacobians)

    def _linearise_ties(self) -> list[Equations]:
        if not self._links:
            return []
        views = self.views
        linearised = [ties.compute_residuals(views[i], views[j]) for i, j, ties in self._links]
        residuals, d_earlier, jacobians = map(np.array, zip(*linearised))
        jacobians[..., FRAME_SIZE:] += d_earlier[..., FRAME_SIZE:]
        jacobians = np.concatenate([d_earlier[..., :FRAME_SIZE], jacobians], 2)
        chi2 = (residuals**2).mean(1)
        units_m = [ties.sigma * self.views[j].height_m for _, j, ties in self._links]
        self.residuals_m = (np.sqrt(2 * chi2) * units_m).tolist()
        # A large median residual indicates model error, so it down-weights all registrations.
        weights = (max(np.median(chi2), 1) + chi2 / _HUBER_SIGMAS**2) ** -0.5
        pairs = np.array([link[:2] for link in self._links])
        return [Equations(pairs, jacobians, residuals).apply_weights(weights[:, None])]

    def _propagate_yaws(self, confirmed: list[bool]) -> None:
        """Propagate yaw corrections back to frames that were logged before the error was found."""
        for earlier, later, ties in reversed(self._links):
            if confirmed[earlier]:
                continue
            view, later_view = self.views[earlier], self.views[later]
            transform = Similarity.fit(
                view.to_ground(ties.earlier), later_view.to_ground(ties.later)
            )
            yaw_fix = view.telemetry.yaw_offset + round_yaw_error(
                cmath.phase(transform.factor), view
            )
            self.views[earlier] = View(replace(view.telemetry, yaw_offset=yaw_fix), view.correction)
            confirmed[earlier] = True


def _build_telemetry_equations(views: list[View], settings: MappingSettings) -> list[Equations]:
    """Return the equations of the prior, the process model and the odometry."""
    poses = [view.telemetry for view in views]
    mean, sigma = noise_model.build_prior(poses[0], settings)
    start = np.eye(CORRECTION_SIZE, _COLUMNS, FRAME_SIZE) / sigma[:, None]
    residuals = np.zeros((len(poses) - 1, FRAME_SIZE + 2))
    jacobians = np.zeros((*residuals.shape, _COLUMNS))
    for jacobian, residual, earlier, later in zip(jacobians, residuals, poses, poses[1:]):
        process = noise_model.build_process_model(earlier, later, settings)
        jacobian[:FRAME_SIZE, :FRAME_SIZE] = np.diag(-process.decay / process.sigma)
        jacobian[:FRAME_SIZE, FRAME_SIZE : 2 * FRAME_SIZE] = np.diag(1 / process.sigma)
        residual[:FRAME_SIZE] = -process.shift / process.sigma
        odometry = noise_model.build_odometry(earlier, later)
        if odometry is not None:
            coefficients = np.hstack([odometry.earlier, odometry.later])
            jacobian[FRAME_SIZE:, : 2 * FRAME_SIZE] = coefficients / odometry.sigma
            residual[FRAME_SIZE:] = -odometry.target / odometry.sigma
    pairs = np.arange(len(jacobians))[:, None] + (0, 1)
    prior = Equations(np.zeros((1, 2), int), start[None], -(mean / sigma)[None])
    return [prior, Equations(pairs, jacobians, residuals)]
