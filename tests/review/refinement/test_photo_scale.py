"""The scale of photo surveys, from exact tie points, so that any error is a bias."""

from dataclasses import replace

import numpy as np
import pytest

from standcount.edge.lens import Lens
from standcount.edge.mapping.filter.kalman_filter import KalmanFilter
from standcount.edge.mapping.filter.tie_points import TiePoints
from standcount.edge.mapping.placement import Placement
from standcount.edge.mapping.plane import LocalPlane
from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.mapping.view import CORRECTION_SIZE, HEIGHT, PlanePose, View
from standcount.edge.pose import Pose
from standcount.review.refinement.adjustment import Adjustment

HEIGHT_M, STEP_M = 3.25, 0.8
LENS = Lens.from_focal(8.0, 9.6, (768, 512))


def filter_survey(height_source, stated_m, gnss_scale=1.0):
    """Return the filter's placements for a pass whose height varies by 8 cm about HEIGHT_M."""
    wobble_m = 0.08 * np.sin(np.arange(40) * 2 * np.pi / 5)
    pose, settings = Pose(41, -93.5, stated_m, 0, 0, 0, height_source), MappingSettings()
    offsets = (np.array([-0.4, 0.4])[:, None] + 1j * np.linspace(-1, 1, 4)).ravel()
    placements, state, previous = {}, None, None
    for index, change_m in enumerate(wobble_m):
        actual = PlanePose(index, pose, complex(index * STEP_M), LENS, (0, 0, 0))
        view = View(actual, np.eye(CORRECTION_SIZE)[HEIGHT] * (HEIGHT_M + change_m - stated_m))
        reported, ties = replace(actual, position=gnss_scale * actual.position), {}
        if state is None:
            state = KalmanFilter.from_prior(settings, reported)
        else:
            points = actual.position - STEP_M / 2 + offsets
            ties[index - 1] = TiePoints(previous.to_rays(points), view.to_rays(points), 3e-4)
            state = state.predict_state(reported).update_state(ties[index - 1], state)[0]
        plane, previous = LocalPlane(41, -93.5), view
        placements[index] = Placement(plane, state.view, state.sigma, True, None, 0, ties, {})
    return placements


def measure_scale_error(placements):
    adjustment = Adjustment(placements, MappingSettings())
    adjustment.solve()
    error = np.mean([view.height_m for view in adjustment.views]) / HEIGHT_M - 1
    assert abs(error) < 2 * adjustment.scale_sigma
    return error


def test_height_variation_does_not_bias_the_scale():
    placements = filter_survey("relative", HEIGHT_M)
    filtered_m = np.mean([placement.view.height_m for placement in placements.values()][-10:])
    assert filtered_m == pytest.approx(HEIGHT_M, rel=0.015)
    assert abs(measure_scale_error(placements)) < 0.015


def test_given_height_outweighs_gnss_drift():
    assert abs(measure_scale_error(filter_survey("given", HEIGHT_M, gnss_scale=0.975))) < 0.01


@pytest.mark.parametrize("ratio", [0.8, 1.5])
def test_wrong_given_height_is_corrected(ratio):
    assert abs(measure_scale_error(filter_survey("given", ratio * HEIGHT_M))) < 0.02
