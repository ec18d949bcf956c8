"""Which bands of a raster are red, green and blue, and how their values become 8-bit pixels."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import rasterio

from standcount.edge.errors import StandcountError
from standcount.edge.images import convert_to_uint8, estimate_white_level
from standcount.ingest.georeference import EXPORT_REMEDY
from standcount.ingest.patches import read_patches

_BGR = ("blue", "green", "red")
_INVISIBLE = re.compile(r"edge|infra|therm|\b(nir|ir|re|lwir|swir|tir|pan\w*|\w*nd[vr][ie])\b")
_WAVELENGTHS_NM = {"blue": (440, 500), "green": (520, 590), "red": (620, 690)}
_SAMPLE_PX, _SAMPLE_GRID_SIZE = 256, 7
_PHOTO_MEDIANS = (50, 200)  # 8-bit values; a darker image is reflectance or has spare bits
_TARGET_MEDIAN = 110
_TARGET_LOG_CONTRAST = 0.8  # between the 10th and 90th percentiles of field photos
_MIN_EXPONENT = 1 / 2.2


@dataclass(frozen=True)
class ToneCurve:
    """Maps a value to 255 * (value / `white_value`) ** `exponent`."""

    white_value: float = 255.0
    exponent: float = 1.0

    def convert_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Return `pixels` as uint8. A float32 array is overwritten."""
        if pixels.dtype == np.uint8:
            return pixels
        if pixels.dtype == np.float32:
            pixels = np.fmin(np.fmax(pixels, 0, pixels), self.white_value, pixels)  # NaN becomes 0
        if self.exponent != 1:
            pixels = cv2.pow(pixels.astype(np.float32, copy=False), self.exponent)
        return convert_to_uint8(pixels, self.white_value**self.exponent)


@dataclass(frozen=True)
class Bands:
    bgr: tuple[int, ...]
    alpha: int | None


def identify_bands(path: Path, dataset: rasterio.DatasetReader) -> Bands:
    roles = [role.name for role in dataset.colorinterp]
    labels = dataset.descriptions
    # GDAL calls any three 8-bit bands red, green and blue, so descriptions take precedence.
    if not any(map(_classify_band, labels)):
        labels = roles
    names = [_classify_band(label) for label in labels]
    alpha = roles.index("alpha") + 1 if "alpha" in roles else None
    if set(_BGR) <= set(names):
        bgr = tuple(names.index(colour) + 1 for colour in _BGR)
    elif any(names):
        missing = " or ".join(colour for colour in _BGR if colour not in names)
        cause = f"the raster has no {missing} band: its bands are {', '.join(map(str, labels))}"
        raise StandcountError(path, cause, EXPORT_REMEDY)
    elif dataset.count == 3 or (dataset.count == 4 and (alpha == 4 or _is_mask(dataset, 4))):
        bgr = (3, 2, 1)
    else:
        cause = f"expected red, green and blue bands, got {dataset.count} band(s) without names"
        raise StandcountError(path, cause, f"Name the bands in QGIS. Or: {EXPORT_REMEDY}")
    if alpha is None and dataset.count == 4 and 4 not in bgr:
        alpha = 4  # unnamed alpha, or near-infrared, which is zero only where there is no data
    return Bands(bgr, alpha)


def fit_tone_curve(values: np.ndarray) -> ToneCurve:
    """Return the curve that makes the positive sample `values` look like an 8-bit photo.

    Files do not say whether they are linear, so the exponent is only as low as the contrast needs.
    """
    if not values.size:
        return ToneCurve(65535.0)
    low, median, high, peak = np.percentile(values, [10, 50, 90, 99]).tolist()
    white_value = estimate_white_level(np.array([peak]))
    if _PHOTO_MEDIANS[0] < 255 * median / white_value < _PHOTO_MEDIANS[1] and high < 4 * low:
        return ToneCurve(white_value)
    exponent = _TARGET_LOG_CONTRAST / max(math.log(high / low), _TARGET_LOG_CONTRAST)
    exponent = max(exponent, _MIN_EXPONENT)
    return ToneCurve(median * (255 / _TARGET_MEDIAN) ** (1 / exponent), exponent)


def _classify_band(label: str | None) -> str:
    """Return "red", "green", "blue", "invisible", or "" if `label` names no wavelength."""
    text = re.sub(r"[^a-z0-9]+", " ", (label or "").lower()).strip()
    words = re.findall("[a-z]+", text)
    if _INVISIBLE.search(" ".join(words)):
        return "invisible"
    named = [colour for colour in _BGR if colour in words or text == colour[0]]
    if len(named) == 1:
        return named[0]
    if wavelength := re.search(r"\b(\d{3,4})(?: \d+)? ?nm\b", text):
        nm = int(wavelength[1])
        return next((c for c, (a, b) in _WAVELENGTHS_NM.items() if a <= nm <= b), "invisible")
    return ""


def _is_mask(dataset: rasterio.DatasetReader, index: int) -> bool:
    """Return whether band `index` has the few distinct values of an alpha band."""
    patches = read_patches(
        lambda window: dataset.read(index, window=window),
        dataset.shape,
        _SAMPLE_PX,
        _SAMPLE_GRID_SIZE,
    )
    sample = next(filter(np.any, patches), np.zeros(1))  # any band is 0 where there is no data
    return bool(np.mean((sample == sample.max()) | (sample == 0)) > 0.9)
