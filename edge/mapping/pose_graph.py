"""The poses of nearby keyframes on the current frame's ground plane.

A long chain of registrations drifts, so there is no global map. Each keyframe's pose comes from
the path of least uncertainty (Dijkstra's algorithm), or from its geotag if no path exists.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from typing import Iterable

import numpy as np
import shapely

from standcount.edge.mapping.keyframe import Keyframe, RelativePose
from standcount.edge.mapping.plane import Similarity, make_polygon

GEOTAG_UNCERTAINTY_M = 3.0  # uncertainty of a pose from a geotag alone
EDGE_UNCERTAINTY_M = 0.02  # added by each registration on a path
_MAX_UNCHECKED_M = 4.5 * EDGE_UNCERTAINTY_M  # a path of higher uncertainty is checked for drift
_MAX_SCALE_DRIFT, _SCALE_SIGMAS = 0.03, 3
_UNLINKED = RelativePose(Similarity(), GEOTAG_UNCERTAINTY_M)


class PoseGraph:
    def __init__(
        self, keyframes: dict[int, Keyframe], known_poses: dict[int, RelativePose]
    ) -> None:
        self.keyframes = keyframes
        self.poses = {index: known_poses.get(index, _UNLINKED) for index in keyframes}
        self._edges: dict[int, list[tuple[int, RelativePose, bool]]] = defaultdict(list)
        for index, keyframe in keyframes.items():
            for neighbour, pose in keyframe.neighbours.items():
                if neighbour in keyframes:
                    self._edges[index].append((neighbour, pose, False))
                    self._edges[neighbour].append((index, pose, True))
        self._propagate_poses(self.poses)

    def transform_poses(
        self, transform: Similarity, added_m: float = 0.0, threshold_m: float = -1.0
    ) -> None:
        """Transform each pose whose uncertainty exceeds `threshold_m`, and add `added_m` to it."""
        for index, pose in self.poses.items():
            if pose.uncertainty_m > threshold_m:
                uncertainty_m = min(pose.uncertainty_m + added_m, GEOTAG_UNCERTAINTY_M)
                self.poses[index] = RelativePose(
                    pose.similarity.compose_with(transform), uncertainty_m
                )

    def set_pose(self, index: int, similarity: Similarity) -> None:
        """Set the registered pose of keyframe `index`, and propagate it to linked keyframes."""
        self.poses[index] = RelativePose(similarity, 0.0)
        self._propagate_poses([index])

    def get_linked_poses(self) -> dict[int, RelativePose]:
        return {
            index: pose
            for index, pose in self.poses.items()
            if pose.uncertainty_m < GEOTAG_UNCERTAINTY_M
        }

    def compute_outline(self, index: int) -> shapely.Polygon:
        return make_polygon(self.poses[index].similarity(self.keyframes[index].outline))

    def find_outlines(self, position: complex, radius_m: float) -> tuple[np.ndarray, np.ndarray]:
        """Return indices and polygons, newest first, within `radius_m` of `position`."""
        rings = {
            index: pose.similarity(keyframe.outline)
            for index, pose in sorted(self.poses.items(), reverse=True)
            for keyframe in [self.keyframes[index]]
            if abs(pose.similarity(keyframe.view.position) - position)
            < radius_m + keyframe.radius_m + min(2 * pose.uncertainty_m, GEOTAG_UNCERTAINTY_M / 2)
        }
        if not rings:
            return np.empty(0, int), np.empty(0, object)
        coordinates = np.array(list(rings.values())).view(float).reshape(len(rings), -1, 2)
        return np.array(list(rings)), shapely.polygons(coordinates)

    def _propagate_poses(self, start_indices: Iterable[int]) -> None:
        queue = sorted((self.poses[index].uncertainty_m, index) for index in start_indices)
        while queue:
            uncertainty_m, index = heapq.heappop(queue)
            for neighbour, edge, is_reversed in self._edges[index]:
                total_m = uncertainty_m + edge.uncertainty_m + EDGE_UNCERTAINTY_M
                if total_m < self.poses[neighbour].uncertainty_m:
                    step = edge.similarity.inverse() if is_reversed else edge.similarity
                    self.poses[neighbour] = RelativePose(
                        step.compose_with(self.poses[index].similarity), total_m
                    )
                    heapq.heappush(queue, (total_m, neighbour))
        self._unlink_drifted_poses()

    def _unlink_drifted_poses(self) -> None:
        """Use geotags beyond the first keyframe whose path contradicts its estimated scale.

        Curved ground biases each registration's scale, and a path multiplies the biases.
        """
        drifted_m = [
            uncertainty_m
            for index, (similarity, uncertainty_m) in self.poses.items()
            if uncertainty_m > _MAX_UNCHECKED_M
            and abs(abs(similarity.factor) - 1)
            > _MAX_SCALE_DRIFT + _SCALE_SIGMAS * self.keyframes[index].scale_sigma
        ]
        if drifted_m:
            limit_m = min(drifted_m)
            far = [index for index, pose in self.poses.items() if pose.uncertainty_m >= limit_m]
            self.poses.update(dict.fromkeys(far, _UNLINKED))
