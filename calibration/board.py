"""Corner detection on a printed chessboard or ChArUco board."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from standcount.edge.errors import StandcountError

_SEARCH_PX = 1280  # the board is detected at this size; corners are refined at full size
_MIN_CORNERS = 12
# Each family's smaller dictionaries are prefixes of its largest.
_DICTIONARIES = ("DICT_4X4_1000", "DICT_5X5_1000", "DICT_6X6_1000", "DICT_7X7_1000")


@dataclass(frozen=True)
class Board:
    inner_corners: tuple[int, int] | None = None  # of a chessboard; None detects the size
    charuco_squares: tuple[int, int] | None = None  # set for a ChArUco board
    marker_fraction: float = 0.7  # ChArUco marker side / square side


class Corners(NamedTuple):
    object_points: np.ndarray  # float32 (n, 3), in squares
    image_points: np.ndarray  # float32 (n, 2), the first pixel's centre at (0, 0)


def find_corners(bgr: np.ndarray, board: Board) -> Corners | None:
    grey = cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY)
    corners = (_detect_charuco if board.charuco_squares else _detect_chessboard)(grey, board)
    if corners is None or len(corners.object_points) < _MIN_CORNERS:
        return None
    return corners if np.ptp(corners.object_points[:, :2], axis=0).min() >= 2 else None


def _detect_chessboard(grey: np.ndarray, board: Board) -> Corners | None:
    scale = min(1.0, _SEARCH_PX / max(grey.shape))
    resized = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    flags = 0 if board.inner_corners else cv2.CALIB_CB_LARGER
    pattern_size = board.inner_corners or (4, 4)
    is_detected, points, grid = cv2.findChessboardCornersSBWithMeta(resized, pattern_size, flags)
    if not is_detected:
        return None
    rows, columns = grid.shape
    points = ((points.reshape(rows, columns, 2) + 0.5) / scale - 0.5).astype(np.float32)
    pitch = min(np.linalg.norm(np.diff(points, axis=axis), axis=2).min() for axis in (0, 1))
    radius = int(np.clip(pitch / 3, 2, 25))
    criteria = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_MAX_ITER, 40, 0.001)
    points = cv2.cornerSubPix(grey, points.reshape(-1, 1, 2), (radius,) * 2, (-1, -1), criteria)
    object_points = [(x, y, 0) for y in range(rows) for x in range(columns)]
    return Corners(np.array(object_points, np.float32), points.reshape(-1, 2))


def _detect_charuco(grey: np.ndarray, board: Board) -> Corners | None:
    """Try each dictionary, orientation and layout, which a printed board does not state."""
    if not hasattr(getattr(cv2, "aruco", None), "CharucoParameters"):
        cause = f"OpenCV {cv2.__version__} cannot find ChArUco boards"
        raise StandcountError("--charuco", cause, "Use a chessboard, or OpenCV 4.8 or later.")
    aruco = cv2.aruco
    dictionaries = [aruco.getPredefinedDictionary(getattr(aruco, name)) for name in _DICTIONARIES]
    results = [(item, *aruco.ArucoDetector(item).detectMarkers(grey)[:2]) for item in dictionaries]
    dictionary, markers, marker_ids = max(results, key=lambda result: len(result[1]))
    if not markers:
        return None
    assert board.charuco_squares
    candidates = []
    for squares in (board.charuco_squares, board.charuco_squares[::-1]):
        for legacy in (False, True):  # OpenCV before 4.6 began even boards with a white square
            pattern = aruco.CharucoBoard(squares, 1.0, board.marker_fraction, dictionary)
            pattern.setLegacyPattern(legacy)
            detector = aruco.CharucoDetector(pattern)
            points, ids, _, _ = detector.detectBoard(grey, None, None, markers, marker_ids)
            if ids is not None:
                grid = np.asarray(pattern.getChessboardCorners(), np.float32).reshape(-1, 3)
                candidates.append(Corners(grid[ids.ravel()], points.reshape(-1, 2)))
    return max(candidates, key=lambda corners: len(corners.object_points), default=None)
