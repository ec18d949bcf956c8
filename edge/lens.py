"""The camera's intrinsics in OpenCV's model, which map pixels to rays and back."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from standcount.edge.errors import StandcountError
from standcount.edge.files import write_atomically

MAX_FILE_BYTES = 1_000_000  # a calibration that lists every view's corners is a tenth of this
_REMEDY = "Make one with `standcount calibrate lens`, or give the focal length and pixel size."
_NESTING_TOKEN = re.compile(r"[\[{<:]|-(?![\d.])")  # tokens that nest; OpenCV's parser is recursive
_MAX_NESTING_TOKENS = 1000
_TERM_COUNT = 12  # k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4
_OUTLINE_STEPS = 6  # segments per image side, which distortion curves


@dataclass(frozen=True, eq=False)
class Lens:
    size_wh: tuple[int, int]
    matrix: np.ndarray  # 3 x 3, with the first pixel's centre at (0, 0) as in OpenCV
    distortion: np.ndarray  # in OpenCV's order

    def __post_init__(self) -> None:
        object.__setattr__(self, "size_wh", (int(self.size_wh[0]), int(self.size_wh[1])))
        object.__setattr__(self, "matrix", np.array(self.matrix, float).reshape(3, 3))
        object.__setattr__(self, "distortion", np.array(self.distortion, float).ravel())
        if not (np.isfinite(self.matrix).all() and np.isfinite(self.distortion).all()):
            raise ValueError("matrix and distortion must be finite")
        if min(*self.size_wh, *self._focal_xy) <= 0:
            raise ValueError(f"image size {self.size_wh} and focal length must be above zero")
        if self.distortion[_TERM_COUNT:].any():
            raise ValueError("tilted-sensor distortion terms are not supported")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lens) and self.to_dict() == other.to_dict()

    def __reduce__(self) -> tuple[Any, ...]:
        return Lens, (self.size_wh, self.matrix, self.distortion)  # without the cached tables

    @classmethod
    def from_focal(cls, focal_mm: float, pixel_um: float, size_wh: tuple[int, int]) -> Lens:
        if not (focal_mm > 0 and pixel_um > 0):
            cause = f"focal_mm and pixel_um must be above zero, got {focal_mm} and {pixel_um}"
            raise StandcountError("lens", cause, "See the data sheets.")
        focal = 1000 * focal_mm / pixel_um
        x, y = (np.array(size_wh) - 1) / 2
        return cls(size_wh, np.array([[focal, 0, x], [0, focal, y], [0, 0, 1]]), np.zeros(5))

    @classmethod
    def load(cls, path: Path | str) -> Lens:
        """Read the OpenCV FileStorage file at `path`, as OpenCV's calibration sample writes it."""
        try:
            with open(path, "rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
            if len(data) > MAX_FILE_BYTES:
                raise ValueError(f"the file is past the limit of {MAX_FILE_BYTES:,} bytes")
            lines = data.decode("utf-8-sig", "replace").strip().splitlines()
            return cls._parse_calibration("\n".join(lines) + "\n")
        except (OSError, ValueError, OverflowError) as error:
            cause = getattr(error, "strerror", None) or str(error)
            raise StandcountError(path, cause, _REMEDY) from error
        except (cv2.error, SystemError) as error:
            raise StandcountError(path, "not an OpenCV calibration file", _REMEDY) from error

    @classmethod
    def _parse_calibration(cls, text: str) -> Lens:
        if len(_NESTING_TOKEN.findall(text)) > _MAX_NESTING_TOKENS:
            raise ValueError("not an OpenCV calibration file")
        if not text.startswith(("%YAML", "<", "{")):
            text = "%YAML:1.0\n" + text  # ROS leaves this line out, and OpenCV 4 needs it
        storage = cv2.FileStorage(text, cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        if storage.getNode("distortion_model").string() in ("equidistant", "fisheye") or (
            storage.getNode("fisheye_model").real()
        ):
            raise ValueError("fisheye lenses are not supported")

        def read_numbers(key: str, *counts: int) -> np.ndarray:
            node = storage.getNode(key)
            node = node.getNode("data") if node.isMap() else node
            items = [node.at(i) for i in range(node.size())] if node.isSeq() else [node]
            if len(items) not in counts or not all(i.isReal() or i.isInt() for i in items):
                raise ValueError(f"`{key}` is missing, or is not {counts[0]} number(s)")
            return np.array([item.real() for item in items])

        size = int(read_numbers("image_width", 1)[0]), int(read_numbers("image_height", 1)[0])
        distortion = read_numbers("distortion_coefficients", 5, 4, 8, 12, 14)
        return cls(size, read_numbers("camera_matrix", 9), distortion)

    def save(self, path: Path | str, **extra: float) -> None:
        storage = cv2.FileStorage(".yaml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
        storage.write("image_width", self.size_wh[0])
        storage.write("image_height", self.size_wh[1])
        storage.write("camera_matrix", self.matrix)
        storage.write("distortion_coefficients", self.distortion[None])
        for key, value in extra.items():
            storage.write(key, value)
        write_atomically(Path(path), storage.releaseAndGetString().encode())

    def to_dict(self) -> dict[str, Any]:
        return {
            "size_wh": list(self.size_wh),
            "matrix": self.matrix.tolist(),
            "distortion": self.distortion.tolist(),
        }

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Lens:
        return cls(values["size_wh"], values["matrix"], values["distortion"])

    def resize_to(self, size_wh: tuple[int, int]) -> Lens:
        """Return the lens for the same field of view at `size_wh`. Refuse another aspect ratio."""
        if tuple(size_wh) == self.size_wh:
            return self
        factors = np.divide(size_wh, self.size_wh)
        if abs(factors[0] / factors[1] - 1) > 0.01:
            sizes = *self.size_wh, *size_wh
            cause = "the calibration is for {} x {} pixels, and the image has {} x {}"
            remedy = "Calibrate the lens in the camera mode that you fly."
            raise StandcountError("lens", cause.format(*sizes), remedy)
        matrix = np.diag([*(self._focal_xy * factors), 1])
        matrix[:2, 2] = self._principal_point * factors - 0.5
        return Lens(size_wh, matrix, self.distortion)

    @cached_property
    def focal_px(self) -> float:
        return float(self._focal_xy.mean())

    @cached_property
    def half_diagonal(self) -> float:
        """The largest distance from the optical axis to the image border, in ray units."""
        return float(np.hypot(*self.outline.T).max())

    def unproject_pixels(self, xy: np.ndarray) -> np.ndarray:
        """Return rays (right, down) at unit depth for `xy`, in the pixels of `Detections`."""
        distorted = (np.asarray(xy, float).reshape(-1, 2) - self._principal_point) / self._focal_xy
        if not self.distortion.any():
            return distorted
        rays = self._undistort_radially(distorted)
        if self._terms[2:4].any() or self._terms[8:].any():
            for _ in range(4):
                rays = self._undistort_radially(distorted - self._compute_decentring(rays))
        return rays

    def project_rays(self, rays: np.ndarray) -> np.ndarray:
        """Project `rays` to the pixel coordinates of `Detections`."""
        radii, gains = self._radial_table
        gain = np.interp(np.hypot(*rays.T), radii, gains)
        distorted = rays * gain[:, None] + self._compute_decentring(rays)
        return distorted * self._focal_xy + self._principal_point

    @cached_property
    def outline(self) -> np.ndarray:
        """Rays around the image's border, clockwise from the top-left corner."""
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * self.size_wh
        sides = np.linspace(corners[:-1], corners[1:], _OUTLINE_STEPS, endpoint=False, axis=1)
        return self.unproject_pixels(sides)

    @cached_property
    def _focal_xy(self) -> np.ndarray:
        return self.matrix.diagonal()[:2]

    @cached_property
    def _principal_point(self) -> np.ndarray:
        return self.matrix[:2, 2] + 0.5

    @cached_property
    def _terms(self) -> np.ndarray:
        return np.append(self.distortion, np.zeros(_TERM_COUNT))[:_TERM_COUNT]

    @cached_property
    def _radial_table(self) -> tuple[np.ndarray, np.ndarray]:
        """Ray radii and their magnification, truncated before the polynomial stops increasing.

        Real calibrations become non-monotonic in image corners that the board did not cover.
        The magnification is constant beyond the last radius.
        """
        k1, k2, _, _, k3, k4, k5, k6 = self._terms[:8]
        radii = np.linspace(0, 2, 1001)
        gains = np.polyval([k3, k2, k1, 1], radii**2) / np.polyval([k6, k5, k4, 1], radii**2)
        is_increasing = np.diff(radii * gains) > 0.3 * radii[1]
        end = 1 + int(np.append(is_increasing, False).argmin())
        return radii[:end], gains[:end]

    def _undistort_radially(self, distorted: np.ndarray) -> np.ndarray:
        radii, gains = self._radial_table
        radius = np.sqrt(np.einsum("ij,ij->i", distorted, distorted))
        return distorted / np.interp(radius, radii * gains, gains)[:, None]

    def _compute_decentring(self, rays: np.ndarray) -> np.ndarray:
        p1, p2, s1, s2, s3, s4 = self._terms[[2, 3, 8, 9, 10, 11]]
        x, y = rays.T
        r2 = x * x + y * y
        right = 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + s2 * r2)
        down = 2 * p2 * x * y + p1 * (r2 + 2 * y * y) + r2 * (s3 + s4 * r2)
        return np.column_stack([right, down])
