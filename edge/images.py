"""Find, read and write image files. All readers apply the EXIF orientation."""

from __future__ import annotations

import os
import threading
from pathlib import Path
from typing import Iterable

import cv2
import numpy as np
from PIL import Image

from standcount.edge.errors import StandcountError, check_type, convert_path

_JPEG_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif"})
_HEIF_SUFFIXES = frozenset({".heic", ".heif", ".hif"})
IMAGE_SUFFIXES = _JPEG_SUFFIXES | _HEIF_SUFFIXES | {".png", ".tif", ".tiff", ".bmp", ".webp"}
VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".avi", ".mkv", ".m4v", ".ts", ".webm"})
MAX_PIXELS = 250_000_000  # the largest survey cameras have 150 million
MAX_FILE_BYTES = 2 << 30  # cv2.imdecode takes a 32-bit length
_LIMIT_REMEDY = "Save it as a GeoTIFF, which is read by window, or split it."
_WIDTH_TAG, _HEIGHT_TAG, _ORIENTATION_TAG = 0x0100, 0x0101, 0x0112
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)
_FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # by orientation, after any transpose
_JPEG_FILL = 128
_PILLOW_LIMIT_LOCK = threading.Lock()


def find_files(paths: Iterable[Path], suffixes: frozenset[str] = IMAGE_SUFFIXES) -> list[Path]:
    """Return the files in `paths`, and non-hidden files with `suffixes` under its directories."""
    files: list[Path] = []
    for path in paths:
        if path.is_dir():
            files += sorted(
                file
                for file in path.rglob("*")
                if file.suffix.lower() in suffixes
                and file.is_file()
                and not any(part.startswith(".") for part in file.relative_to(path).parts)
            )
        elif not path.exists():
            raise StandcountError(path, "there is no such file or directory", "Check the path.")
        elif not path.name.startswith("._"):
            files.append(path)
    return list(dict.fromkeys(files))


def open_image(path: Path) -> Image.Image:
    """Open `path` lazily, without Pillow's pixel limit, which is lower than MAX_PIXELS."""
    if path.suffix.lower() in _HEIF_SUFFIXES:
        _register_heif_decoder(path)
    with _PILLOW_LIMIT_LOCK:  # the limit belongs to the application, so it is restored
        limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            return Image.open(path)
        finally:
            Image.MAX_IMAGE_PIXELS = limit


def _register_heif_decoder(path: Path) -> None:
    try:
        import pi_heif
    except ImportError as error:
        remedy = "In Standcount's directory, run: pip install '.[review]'"
        raise StandcountError(path, "HEIC needs pi-heif, which is not installed", remedy) from error
    pi_heif.register_heif_opener()


def read_upright_size(path: Path) -> tuple[int, int]:
    """Return the width and height of the image at `path` after EXIF rotation."""
    return _read_header(path)[0]


def _read_header(path: Path) -> tuple[tuple[int, int], int]:
    """Check the limits. Return the upright size and the orientation to apply after decoding."""
    try:
        if path.stat().st_size >= MAX_FILE_BYTES:
            cause = f"the file is past the limit of {MAX_FILE_BYTES >> 30} GiB for one image"
            raise StandcountError(path, cause, _LIMIT_REMEDY)
        with open_image(path) as image:
            width, height = image.size
            if width * height > MAX_PIXELS:  # before getexif, which decodes a PNG
                cause = (
                    f"{width} x {height} pixels is past the limit of {MAX_PIXELS:,} for one image"
                )
                raise StandcountError(path, cause, _LIMIT_REMEDY)
            exif, is_tiff = image.getexif(), image.format == "TIFF"
            orientation = exif.get(_ORIENTATION_TAG, 1)
            if is_tiff:  # only some Pillow releases rotate its size; OpenCV rotates its pixels
                width, height = exif[_WIDTH_TAG], exif[_HEIGHT_TAG]
    except StandcountError:
        raise
    except Exception as error:  # Pillow raises many types for a corrupt file
        cause = getattr(error, "strerror", None) or "the file is damaged, or not an image"
        raise StandcountError(path, cause, "Copy it again, or save it as JPEG or PNG.") from error
    size_wh = (height, width) if orientation in _TRANSPOSED_ORIENTATIONS else (width, height)
    return size_wh, 1 if is_tiff else orientation


def read_image(path: str | os.PathLike[str]) -> np.ndarray:
    """Return the image at `path` as upright uint8 BGR pixels."""
    path = convert_path("path", path)
    _, orientation = _read_header(path)
    is_heif = path.suffix.lower() in _HEIF_SUFFIXES
    pixels = _decode_heif(path) if is_heif else _decode_with_opencv(path, orientation)
    if pixels is None:
        raise StandcountError(path, "the pixel data is damaged or cut short", "Copy it again.")
    if orientation in _TRANSPOSED_ORIENTATIONS:
        pixels = cv2.transpose(pixels)
    if orientation in _FLIP_CODES:
        pixels = cv2.flip(pixels, _FLIP_CODES[orientation])
    return (
        pixels
        if pixels.dtype == np.uint8
        else convert_to_uint8(pixels, estimate_white_level(pixels))
    )


def _decode_with_opencv(path: Path, orientation: int) -> np.ndarray | None:
    data = np.fromfile(path, np.uint8)
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    # Which formats OpenCV rotates depends on its release.
    pixels = cv2.imdecode(data, flags | cv2.IMREAD_IGNORE_ORIENTATION * (orientation != 1))
    return None if pixels is None or _is_truncated_jpeg(path, data, pixels) else pixels


def _decode_heif(path: Path) -> np.ndarray | None:
    """The decoder rotates the pixels, and resets the EXIF orientation."""
    try:
        with open_image(path) as image:
            return cv2.cvtColor(np.asarray(image.convert("RGB")), cv2.COLOR_RGB2BGR)
    except (OSError, ValueError, EOFError, SyntaxError, RuntimeError):
        return None


def _is_truncated_jpeg(path: Path, data: np.ndarray, pixels: np.ndarray) -> bool:
    """Detect missing JPEG data, which libjpeg decodes as grey and would count as bare ground."""
    if path.suffix.lower() not in _JPEG_SUFFIXES:
        return False
    if data[-2:].tobytes() != b"\xff\xd9":  # truncated (OpenCV 4 hides that), or has a trailer
        try:
            with open_image(path) as image:
                image.draft("L", (1, 1))
                image.load()
        except OSError:
            return True
    edges = pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]  # any may be last, once rotated
    return 0 < sum(bool((edge == _JPEG_FILL).all()) for edge in edges) < len(edges)


def check_pixels(bgr: np.ndarray) -> None:
    check_type("image", bgr, np.ndarray)
    if bgr.dtype != np.uint8 or bgr.ndim != 3 or bgr.shape[2] != 3 or not bgr.size:
        cause = f"the array has dtype {bgr.dtype} and shape {bgr.shape}"
        raise StandcountError("image", cause, "Pass uint8 pixels, height x width x 3 (BGR).")


def estimate_white_level(sample: np.ndarray) -> float:
    """Estimate the white level of `sample`. Cameras store 10, 12 or 14 bits in 16-bit files."""
    peak = float(np.nanmax(sample, initial=0))
    return next((2.0**bits - 1 for bits in (1, 8, 10, 12, 14, 16) if peak < 2**bits), peak)


def convert_to_uint8(pixels: np.ndarray, white: float) -> np.ndarray:
    return cv2.convertScaleAbs(pixels, alpha=255 / white)


def write_image(path: Path, bgr: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imencode(path.suffix, bgr)[1].tofile(path)
