"""Lens calibration from images of a printed board. An inadequate image set is rejected."""

from __future__ import annotations

import itertools
import logging
import os
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Sequence

import cv2
import numpy as np

from standcount.calibration.board import Board, Corners, find_corners
from standcount.edge.errors import StandcountError
from standcount.edge.files import write_atomically
from standcount.edge.images import find_files, read_image
from standcount.edge.lens import Lens
from standcount.edge.output_directory import stage_output_file

log = logging.getLogger(__name__)

MIN_VIEWS = 5
_MAX_VIEWS = 60  # solver time is cubic in the views, and more do not improve accuracy
_MIN_TILT_DEG = 10.0  # fronto-parallel views leave focal length and distance ambiguous
_MAX_FOCAL_UNCERTAINTY = 0.02  # one standard deviation; the area error is twice this
_MAX_ERROR_FRACTION = 0.001
_SAVED_KEYS = (
    b"image_width image_height camera_matrix distortion_coefficients avg_reprojection_error"
)
_JSON_KEYS = {"focal_uncertainty": "focal_doubt", "rejected": "left_out"}
_REMEDY = "Take 10 or more sharp images of a flat board, tilted several ways, in every corner."


@dataclass(frozen=True)
class LensCalibration:
    lens: Lens
    reprojection_error_px: float  # root mean square over every corner
    focal_uncertainty: float  # standard deviation, as a fraction of the focal length
    coverage: float  # fraction of the image inside the corners' convex hull
    views: dict[str, float]  # reprojection error of each image that was used
    rejected: dict[str, str]  # reason for each image that was not

    def to_dict(self) -> dict[str, Any]:
        values = {**vars(self), "lens": self.lens.to_dict()}
        return {_JSON_KEYS.get(name, name): value for name, value in values.items()}


def calibrate_lens(paths: Sequence[Path], board: Board | None = None) -> LensCalibration:
    subject = ", ".join(map(str, paths[:3]))
    size_wh, views, rejected = _find_views(paths, board or Board())
    while True:
        if len(views) < MIN_VIEWS:
            image_count = len(views) + len(rejected)
            cause = f"only {len(views)} of {image_count} images show the board well enough"
            hint = "--board counts inner corners; --charuco counts squares."
            raise StandcountError(subject, cause, f"{_REMEDY} {hint}")
        result, tilt_deg = _fit_lens(size_wh, views, rejected)
        worst = max(result.views, key=result.views.__getitem__)
        if result.views[worst] <= max(3 * np.median(list(result.views.values())), 0.5):
            break
        _reject_view(rejected, worst, f"the reprojection error is {result.views[worst]:.1f} px")
        del views[worst]
    if not result.reprojection_error_px <= max(_MAX_ERROR_FRACTION * size_wh[0], 1):
        cause = f"no lens fits: the reprojection error is {result.reprojection_error_px:.1f} px"
        raise StandcountError(subject, cause, _REMEDY)
    if tilt_deg < _MIN_TILT_DEG or not result.focal_uncertainty <= _MAX_FOCAL_UNCERTAINTY:
        cause = "the board is not tilted enough between images to determine the focal length"
        raise StandcountError(subject, cause, _REMEDY)
    if result.coverage < 0.6:
        message = "The board covered %.0f%% of the image: distortion at the edges is extrapolated."
        log.warning(message, 100 * result.coverage)
    return result


def save_calibration(calibration: LensCalibration, path: Path) -> None:
    """Write `path`, keeping an earlier calibration as NAME-N.yaml. Refuse any other file."""
    with stage_output_file(path, "calibrate lens", _is_saved_calibration) as staged_path:
        calibration.lens.save(staged_path, avg_reprojection_error=calibration.reprojection_error_px)
        if path.exists():
            backups = (path.with_name(f"{path.stem}-{n}{path.suffix}") for n in itertools.count(1))
            backup_path = next(backup for backup in backups if not os.path.lexists(backup))
            write_atomically(backup_path, path.read_bytes())
            log.info("Kept the previous calibration as %s", backup_path)


def _is_saved_calibration(path: Path) -> bool:
    with path.open("rb") as file:
        keys = re.findall(rb"^(\w+):", file.read(4096), re.MULTILINE)
    return b" ".join(keys) == _SAVED_KEYS


def _find_views(
    paths: Sequence[Path], board: Board
) -> tuple[tuple[int, int], dict[str, Corners], dict[str, str]]:
    views, sizes = {}, {}
    rejected: dict[str, str] = {}
    files = find_files(paths)
    for path in files[:: max(1, -(-len(files) // _MAX_VIEWS))]:
        try:
            bgr = read_image(path)
        except StandcountError as error:
            _reject_view(rejected, str(path), error.cause)
            continue
        corners = find_corners(bgr, board)
        if corners is None:
            _reject_view(rejected, str(path), "no board was found")
        else:
            views[str(path)], sizes[str(path)] = corners, (bgr.shape[1], bgr.shape[0])
    size_wh = Counter(sizes.values()).most_common(1)[0][0] if sizes else (0, 0)
    for name, (width, height) in sizes.items():
        if (width, height) != size_wh:
            _reject_view(
                rejected, name, f"the size {width} x {height} differs from the other images"
            )
            del views[name]
    return size_wh, views, rejected


def _reject_view(rejected: dict[str, str], name: str, cause: str) -> None:
    log.warning("Skipped %s: %s.", name, cause)
    rejected[name] = cause


def _fit_lens(
    size_wh: tuple[int, int], views: dict[str, Corners], rejected: dict[str, str]
) -> tuple[LensCalibration, float]:
    """Return the calibration, and the largest angle in degrees between two board poses."""
    object_points, image_points = (list(points) for points in zip(*views.values()))
    coverage = cv2.contourArea(cv2.convexHull(np.vstack(image_points))) / np.prod(size_wh)
    flags = cv2.CALIB_FIX_K3 if coverage < 0.8 else 0  # k3 diverges outside the covered area
    error, matrix, distortion, rotations, _, sigmas, _, errors = cv2.calibrateCameraExtended(
        object_points, image_points, size_wh, None, None, flags=flags
    )
    normals = np.array([cv2.Rodrigues(rotation)[0][:, 2] for rotation in rotations])
    result = LensCalibration(
        Lens(size_wh, matrix, distortion.ravel()),
        float(error),
        float(sigmas.ravel()[0] / matrix[0, 0]),
        float(coverage),
        dict(zip(views, errors.ravel().tolist())),
        rejected,
    )
    return result, float(np.degrees(np.arccos(np.abs(normals @ normals.T).min().clip(0, 1))))
