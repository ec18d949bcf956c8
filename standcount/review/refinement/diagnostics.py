"""Camera latency, readout time and mount angles, from a solved adjustment."""

from __future__ import annotations

import math

import numpy as np

from standcount.edge.mapping import view
from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.mapping.view import build_rotation
from standcount.review.refinement.adjustment import Adjustment

# Config key: (correction index, unit factor, standard deviation above which it is unobservable).
_SETTINGS = {
    "latency_s": (view.LATENCY, 1.0, 0.01),
    "readout_s": (view.READOUT_TRANSLATION, 1.0, 0.005),
    "mount_yaw_deg": (view.MOUNT_YAW, math.degrees(1), 2.5),
    "mount_pitch_deg": (view.MOUNT_PITCH, math.degrees(1), 0.7),
    "mount_roll_deg": (view.MOUNT_ROLL, math.degrees(1), 0.7),
}


def estimate_settings(
    adjustment: Adjustment, settings: MappingSettings
) -> tuple[dict[str, float], dict[str, float]]:
    """Return the observable `settings`, corrected, and their standard deviations, by config key."""
    correction, pose = adjustment.views[-1].correction, adjustment.views[-1].telemetry
    mount = build_rotation(*correction[view.MOUNT_YAW :])
    mount = mount @ build_rotation(pose.yaw_offset * pose.is_mount_offset, 0, 0)
    mount = mount @ build_rotation(*np.radians(settings.mount_deg))
    angles = np.arctan2(*mount[[1, 0], 0]), -np.arcsin(mount[2, 0]), np.arctan2(*mount[2, 1:])
    times_s = settings.latency_s + correction[view.LATENCY], correction[view.READOUT_TRANSLATION]
    values = dict(zip(_SETTINGS, (*times_s, *np.degrees(angles))))
    sigmas = {
        key: sigma
        for key, (index, unit, limit) in _SETTINGS.items()
        if (sigma := float(adjustment.shared_sigma[index - view.FRAME_SIZE]) * unit) < limit
    }
    return {key: round(float(values[key]), 4) for key in sigmas}, sigmas
