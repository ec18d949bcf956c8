"""Lens intrinsics from a photo's tags."""

from __future__ import annotations

import contextlib
import math

import numpy as np

from standcount.edge.lens import Lens
from standcount.ingest.tags import Tags

NO_FOCAL_LENGTH = "the file gives no focal length"
_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}  # FocalPlaneResolutionUnit
_FILM_DIAGONAL_MM = math.hypot(36, 24)
_FOCAL_RATIO_RANGE = (0.2, 50.0)  # focal length / image width; other values are corrupt
# Sensor aspect ratios by range of crop factor.
_SENSOR_ASPECTS = (
    (0.95, 1.7, 3 / 2),  # full frame and APS-C
    (1.9, 2.15, 4 / 3),  # Four Thirds
    (2.55, 2.85, 3 / 2),  # 1 inch
    (3.2, 6.2, 4 / 3),  # 1/1.3 to 1/2.3 inch
)
_QUAD_BAYER_WIDTHS_PX = (4096, 8192)  # of the 50 MP sensors, which are 4:3 at any size
_MAKES_WITH_ZOOMED_35MM = ("apple", "google")
_MIN_NATIVE_35MM, _COMMON_NATIVE_35MM, _MAX_CROP_FACTOR = 19, 24, 7
_MAX_RAY_LENGTH = 2.0  # the range of `Lens`: 63 degrees off the axis


class UnknownLensError(ValueError):
    """The tags give a focal length, but it may not describe the stored pixels."""


def read_lens(tags: Tags) -> Lens | None:
    """Return the lens for the stored image, which may be smaller than the camera's original."""
    if (
        tags.get_text("camera:HasCrop") == "True"
        and tags.get_text("camera:AlreadyApplied") == "True"
    ):
        raise UnknownLensError("the photo was cropped in an editor, so its scale is unknown")
    lens = _read_calibrated_lens(tags) or _read_pix4d_lens(tags)
    if lens is None:
        return _read_exif_lens(tags)
    zoom = _read_zoom(tags)
    if zoom == 1:
        return lens
    with contextlib.suppress(UnknownLensError):
        nominal = _read_exif_lens(tags)
        if nominal and nominal.focal_px < lens.focal_px * math.sqrt(zoom):
            return lens  # the calibration includes the zoom
    offset = (lens.matrix[:2, 2] - (np.array(lens.size_wh) - 1) / 2) * zoom
    focal = lens.matrix.diagonal()[:2] * zoom
    return create_lens(lens.size_wh, tuple(focal), tuple(offset), tuple(lens.distortion))


def create_lens(
    size_wh: tuple[int, int],
    focal_xy: tuple[float, float],
    centre_offset_xy: tuple[float, float] = (0, 0),
    distortion: tuple[float, ...] = (0, 0, 0, 0, 0),
) -> Lens | None:
    """Return a lens from lengths in pixels, or None if they are implausible."""
    low, high = (ratio * max(size_wh) for ratio in _FOCAL_RATIO_RANGE)
    if not all(low < focal < high for focal in focal_xy):
        return None
    if not all(abs(offset) < side / 4 for offset, side in zip(centre_offset_xy, size_wh)):
        return None
    x, y = ((side - 1) / 2 + offset for side, offset in zip(size_wh, centre_offset_xy))
    matrix = np.array([[focal_xy[0], 0, x], [0, focal_xy[1], y], [0, 0, 1]])
    return Lens(size_wh, matrix, np.array(distortion, float))


def convert_35mm_focal(
    focal_35mm: float, size_wh: tuple[int, int], sensor_aspect: float | None = None
) -> float:
    """Return `focal_35mm`, which refers to the full sensor, in pixels of an image cut from it.

    Without `sensor_aspect`, only an image wider than 3:2 is cut, from a 4:3 sensor.
    """
    long, short = max(size_wh), min(size_wh)
    aspect = sensor_aspect or (long / short if long < 1.6 * short else 4 / 3)
    sensor_width = max(long, short * aspect)
    return focal_35mm / _FILM_DIAGONAL_MM * math.hypot(sensor_width, sensor_width / aspect)


def _read_calibrated_lens(tags: Tags) -> Lens | None:
    """Read the calibration of DJI and Autel, or the structures of Skydio."""
    focal = tags.get_number("drone:CalibratedFocalLength", "drone:CalibratedFocalLength/X") or 0
    dewarp = tags.get_numbers("drone:DewarpData")
    if not (focal or dewarp):
        return None
    scale = _compute_calibration_scale(tags)
    if tags.get_number("drone:DewarpFlag") == 1:  # the camera has undistorted the image
        dewarp = []
    if len(dewarp) == 9:
        fx, fy, cx, cy = (value * scale for value in dewarp[:4])
        return create_lens(tags.size_wh, (fx, fy), (cx, cy), tuple(dewarp[4:]))
    focal_y = tags.get_number("drone:CalibratedFocalLength/Y") or focal
    k1, k2, k3 = dewarp if len(dewarp) == 3 else (0, 0, 0)
    return create_lens(tags.size_wh, (focal * scale, focal_y * scale), (0, 0), (k1, k2, 0, 0, k3))


def _compute_calibration_scale(tags: Tags) -> float:
    """Return the stored pixels per pixel of the sensor, whose centre the calibration gives."""
    half_width, half_height = (tags.get_number(f"drone:CalibratedOpticalCenter{a}") for a in "XY")
    resize_factor = _compute_resize_factor(tags)
    if not half_width or half_width < 0:
        return resize_factor
    by_width = max(tags.size_wh) / (2 * max(half_width, half_height or 0))
    by_height = min(tags.size_wh) / (2 * min(half_width, half_height)) if half_height else 0
    return by_height if by_height > 1.05 * by_width else by_width  # such as 4:3 cut from 3:2


def _read_pix4d_lens(tags: Tags) -> Lens | None:
    is_fisheye = tags.get_text("camera:ModelType").lower() == "fisheye"
    focal = tags.get_number("camera:PerspectiveFocalLength") or 0
    if not (focal or is_fisheye):
        return None
    px_per_mm, centre_mm = _compute_px_per_mm(tags), tags.get_numbers("camera:PrincipalPoint")
    x = y = 0.0
    if len(centre_mm) == 2 and px_per_mm:
        x, y = (mm * px_per_mm - side / 2 for mm, side in zip(centre_mm, tags.size_wh))
    if is_fisheye:
        return _fit_fisheye_lens(tags, (x, y))
    is_in_pixels = tags.get_text("camera:PerspectiveFocalLengthUnits") == "px"
    focal *= _compute_resize_factor(tags) if is_in_pixels else px_per_mm
    terms = tags.get_numbers("camera:PerspectiveDistortion")
    r1, r2, r3, t1, t2 = terms if len(terms) == 5 else (0,) * 5
    return create_lens(tags.size_wh, (focal, focal), (x, y), (r1, r2, t1, t2, r3))


def _fit_fisheye_lens(tags: Tags, centre_offset_xy: tuple[float, float]) -> Lens | None:
    """Fit radial terms to Pix4D's model, a polynomial in the off-axis angle over 90 degrees."""
    affine = tags.get_numbers("camera:FisheyeAffineMatrix")
    polynomial = tags.get_numbers("camera:FisheyePolynomial")
    if len(affine) != 4 or len(polynomial) < 2 or min(affine[0], affine[3]) <= 0:
        raise UnknownLensError("the photo is a fisheye view without a calibration")
    rays = np.linspace(0.01, _MAX_RAY_LENGTH, 200)
    radii_px = np.polyval(polynomial[::-1], np.arctan(rays) * 2 / np.pi)
    radii_px *= affine[0] * _compute_resize_factor(tags)
    count = int(np.argmax(radii_px >= math.hypot(*tags.size_wh) / 2)) + 1
    if count < 10:
        raise UnknownLensError("the fisheye view is wider than 126°, which cannot be mapped")
    powers = rays[:count, None] ** np.array([1, 3, 5, 7])
    terms = np.linalg.lstsq(powers, radii_px[:count], rcond=None)[0]
    focal, (k1, k2, k3) = terms[0], terms[1:] / terms[0]
    focal_xy = focal, focal * affine[3] / affine[0]
    return create_lens(tags.size_wh, focal_xy, centre_offset_xy, (k1, k2, 0, 0, k3))


def _read_exif_lens(tags: Tags) -> Lens | None:
    focal_mm = tags.get_number("FocalLength") or 0
    focal_35mm = tags.get_number("FocalLengthIn35mmFilm") or 0
    if not (focal_mm or focal_35mm):
        return None
    sensor_focal, zoom = focal_mm * _compute_px_per_mm(tags), _read_zoom(tags)
    if zoom > 1 and focal_35mm and _includes_zoom(tags, focal_35mm, focal_mm, sensor_focal):
        focal_35mm /= zoom
    original_wh = _get_original_size(tags)
    aspect = _get_sensor_aspect(focal_35mm / focal_mm, original_wh) if focal_mm else None
    film_focal = convert_35mm_focal(focal_35mm, original_wh, aspect) * _compute_resize_factor(tags)
    # Editors resize an image without updating its focal plane resolution.
    is_stale = film_focal and abs(sensor_focal / film_focal - 1) >= 0.15
    focal = zoom * (film_focal if is_stale else sensor_focal)
    return create_lens(tags.size_wh, (focal, focal))


def _read_zoom(tags: Tags) -> float:
    return max(tags.get_number("DigitalZoomRatio") or 1, 1)  # 0 means no zoom


def _includes_zoom(tags: Tags, focal_35mm: float, focal_mm: float, sensor_focal: float) -> bool:
    """Return whether `focal_35mm` includes the digital zoom, on which makers disagree."""
    zoom = _read_zoom(tags)
    if tags.make in _MAKES_WITH_ZOOMED_35MM:
        return True
    if sensor_focal > 0:
        ratio = convert_35mm_focal(focal_35mm, tags.size_wh) / sensor_focal
        if min(abs(ratio - 1), abs(ratio / zoom - 1)) < 0.1:
            return ratio > math.sqrt(zoom)
    if focal_35mm <= _COMMON_NATIVE_35MM or focal_35mm / zoom < max(_MIN_NATIVE_35MM, focal_mm):
        return False
    if focal_mm and focal_35mm > _MAX_CROP_FACTOR * focal_mm:  # no sensor is so small
        return True
    raise UnknownLensError(
        f"FocalLengthIn35mmFilm ({focal_35mm:g} mm) may or may not include"
        f" DigitalZoomRatio ({zoom:g})"
    )


def _get_sensor_aspect(crop_factor: float, original_wh: tuple[int, int]) -> float | None:
    if max(original_wh) in _QUAD_BAYER_WIDTHS_PX and crop_factor > 2:
        return 4 / 3
    return next((aspect for low, high, aspect in _SENSOR_ASPECTS if low < crop_factor < high), None)


def _compute_px_per_mm(tags: Tags) -> float:
    unit_mm = _MM_PER_UNIT.get(int(tags.get_number("FocalPlaneResolutionUnit") or 2), math.inf)
    return (tags.get_number("FocalPlaneXResolution") or 0) / unit_mm * _compute_resize_factor(tags)


def _get_original_size(tags: Tags) -> tuple[int, int]:
    width, height = (int(tags.get_number(f"ExifImage{side}") or 0) for side in ("Width", "Height"))
    return (width, height) if min(width, height) > 0 else tags.size_wh


def _compute_resize_factor(tags: Tags) -> float:
    """Return the stored pixels per pixel of the camera's original."""
    original_wh = _get_original_size(tags)
    by_short, by_long = (a / b for a, b in zip(sorted(tags.size_wh), sorted(original_wh)))
    if abs(by_short / by_long - 1) < 0.02:
        return by_long
    if max(by_short, by_long) == 1:  # cut to another aspect ratio
        return 1.0
    sizes = "{} x {} to {} x {}".format(*original_wh, *tags.size_wh)
    raise UnknownLensError(f"the photo was cropped from {sizes} pixels, so its scale is unknown")
