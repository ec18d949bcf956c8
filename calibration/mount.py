"""Camera mount angles and latency, estimated from a recorded flight."""

from __future__ import annotations

from standcount.edge.errors import StandcountError
from standcount.review.refinement.result import Refinement

_MIN_REGISTRATIONS = 8
_REMEDY = "Fly two overlapping passes in opposite directions, over plants or rough soil."


def check_mount_estimate(refinement: Refinement) -> None:
    """Raise StandcountError unless `refinement` determines the mount's pitch and roll."""
    if (count := refinement.registration_count) < _MIN_REGISTRATIONS:
        cause = f"{count} overlaps are registered, and {_MIN_REGISTRATIONS} are needed"
        raise StandcountError("flight", cause, _REMEDY)
    if not {"mount_pitch_deg", "mount_roll_deg"} <= set(refinement.sigmas):
        cause = "the camera's tilt cannot be separated from the slope of the ground"
        raise StandcountError("flight", cause, _REMEDY)


def format_mount_config(refinement: Refinement) -> str:
    """Return the estimates as a TOML [mapping] section. The yaw includes the compass bias."""
    lines = [
        f"{key} = {value}  # +/- {refinement.sigmas[key]:.2g}"
        for key, value in refinement.estimates.items()
    ]
    return "\n".join(["[mapping]", *lines]) + "\n"
