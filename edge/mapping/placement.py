"""The registration state that a record stores, for resuming and refining a flight."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from standcount.edge.lens import Lens
from standcount.edge.mapping.filter.tie_points import TiePoints
from standcount.edge.mapping.keyframe import RelativePose
from standcount.edge.mapping.plane import LocalPlane, Similarity
from standcount.edge.mapping.view import PlanePose, View
from standcount.edge.pose import Pose
from standcount.edge.records import FrameRecord


@dataclass
class Placement:
    plane: LocalPlane
    view: View
    sigma: np.ndarray  # of the view's corrections
    is_heading_confirmed: bool
    owned_ray: np.ndarray  # to the centroid of the ground that the frame owns
    total_area_m2: float  # of the flight so far, at the scale estimate of this frame
    ties: dict[int, TiePoints]  # by the earlier frame's index
    neighbours: dict[int, RelativePose]

    def to_arrays(self) -> dict[str, np.ndarray]:
        plane_pose, lens = self.view.telemetry, self.view.telemetry.lens
        odometer = (
            plane_pose.travel.real,
            plane_pose.travel.imag,
            plane_pose.jumps.real,
            plane_pose.jumps.imag,
        )
        acceleration = plane_pose.acceleration.real, plane_pose.acceleration.imag
        flight = self.plane.lat, self.plane.lon, plane_pose.restart_count, self.total_area_m2
        ties = [
            np.column_stack([np.full((len(t.later), 2), (index, t.sigma)), t.earlier, t.later])
            for index, t in self.ties.items()
        ]
        neighbours = [
            (index, uncertainty_m, factor.real, factor.imag, shift.real, shift.imag)
            for index, ((factor, shift), uncertainty_m) in self.neighbours.items()
        ]
        return {
            "flight": np.array(flight),
            "odometer": np.array([*odometer, plane_pose.travel_variance, *acceleration]),
            "heading": np.array(
                [
                    plane_pose.yaw_offset,
                    self.is_heading_confirmed,
                    *plane_pose.mount_deg,
                    plane_pose.is_mount_offset,
                ]
            ),
            "lens": np.concatenate([lens.size_wh, lens.matrix.ravel(), lens.distortion]),
            "correction": np.array([self.view.correction, self.sigma]),
            "owned_ray": self.owned_ray,
            "ties": np.concatenate([np.empty((0, 6)), *ties]),
            "neighbours": np.array(neighbours).reshape(-1, 6),
        }

    @classmethod
    def from_record(cls, record: FrameRecord) -> Placement | None:
        """Return None if `record` has no placement, or one with missing or misshapen arrays."""
        try:
            return cls._parse_arrays(record, record.pose) if record.pose else None
        except (LookupError, TypeError, ValueError):
            return None

    @classmethod
    def _parse_arrays(cls, record: FrameRecord, pose: Pose) -> Placement:
        arrays = record.placement
        lat, lon, restarts, total_area_m2 = arrays["flight"].tolist()
        yaw_fix, confirmed, *mount = arrays["heading"].tolist()
        odometer = arrays["odometer"].tolist()
        plane = LocalPlane(lat, lon)
        plane_pose = PlanePose(
            *(record.time, pose, complex(plane.to_points(pose.lat, pose.lon))),
            lens=_build_lens(tuple(arrays["lens"].tolist())),
            mount_deg=tuple(mount[:3]),
            is_mount_offset=any(mount[3:]),
            yaw_offset=yaw_fix,
            travel=complex(*odometer[:2]),
            jumps=complex(*odometer[2:4]),
            travel_variance=odometer[4],
            acceleration=complex(*odometer[5:]),
            restart_count=int(restarts),
        )
        ties = {}
        for index in dict.fromkeys(arrays["ties"][:, 0].tolist()):
            rows = arrays["ties"][arrays["ties"][:, 0] == index]
            ties[int(index)] = TiePoints(rows[:, 2:4], rows[:, 4:], float(rows[0, 1]))
        neighbours = {
            int(row[0]): RelativePose(Similarity(complex(*row[2:4]), complex(*row[4:])), row[1])
            for row in arrays["neighbours"].tolist()
        }
        correction, sigma = arrays["correction"]
        view, ray = View(plane_pose, correction), arrays["owned_ray"]
        return cls(plane, view, sigma, bool(confirmed), ray, total_area_m2, ties, neighbours)


@lru_cache(maxsize=8)
def _build_lens(values: tuple[float, ...]) -> Lens:
    return Lens((int(values[0]), int(values[1])), np.array(values[2:11]), np.array(values[11:]))
