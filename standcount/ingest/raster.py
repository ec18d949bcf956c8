"""Opens a georeferenced raster, and reads its pixels by window."""

from __future__ import annotations

import contextlib
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Sequence

import cv2
import numpy as np
import pyproj
import rasterio
from rasterio.enums import MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from standcount.edge.errors import StandcountError
from standcount.edge.geodesy import wrap_degrees
from standcount.ingest.bands import Bands, ToneCurve, identify_bands
from standcount.ingest.blocks import read_blocks
from standcount.ingest.georeference import EXPORT_REMEDY, read_capture_time, read_georeference
from standcount.ingest.nodata import compute_border_mask, compute_declared_mask, fill_small_holes
from standcount.ingest.overlaps import OverlapCache
from standcount.ingest.patches import read_patches
from standcount.ingest.raster_files import VRT_SUFFIX, list_vrt_sources

MAX_RASTER_PIXELS = 10**12  # 1,600 ha at 0.4 cm/px
MAX_BLOCK_BYTES = 1 << 30
_GDAL_CACHE_BYTES = 32 << 20  # by default GDAL keeps 5% of the machine's memory
# Local formats only: other drivers would follow a file's contents to a web service.
_DRIVERS = ("GTiff", "JPEG", "PNG", "BMP", "WEBP", "JP2OpenJPEG", "HFA", "ENVI", "GPKG")
_SAMPLE_GRID_SIZES = (7, 56)  # the denser grid finds thin strips
_SAMPLE_PX, _SAMPLE_COUNT = 64, 4096
_MIN_PIXEL_M, _MAX_PIXEL_ASPECT = 1e-5, 10
_ELLIPSOID = pyproj.Geod(ellps="WGS84")


@dataclass(frozen=True)
class RasterReader:
    """Reads windows of one file. It is picklable."""

    path: Path
    bands: Bands
    tone_curve: ToneCurve
    version: int  # in the journal's key, so that a changed neighbour or source is inferred again

    def read_window(
        self, xyxy: Sequence[int], overlaps: OverlapCache
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return uint8 BGR, and the valid mask, or None if every pixel is valid."""
        with _open_raster(self.path) as dataset:
            pixels, mask = _read_pixels(dataset, self.bands, xyxy, overlaps)
        pixels = self.tone_curve.convert_pixels(pixels)
        return pixels, fill_small_holes(compute_border_mask(pixels) if mask is None else mask)


class Raster:
    def __init__(self, path: Path) -> None:
        self.path = path
        sources = list_vrt_sources(path)
        for source in sources:
            with _open_raster(source):
                pass  # refuses a damaged source, and one in a format that is not local
        with _open_raster(path) as dataset:
            _check_size(path, dataset)
            self.size_wh: tuple[int, int] = (dataset.width, dataset.height)
            self.is_striped: bool = dataset.block_shapes[0][1] >= dataset.width
            self.dtype: str = dataset.dtypes[0]
            self.to_crs, self.crs = read_georeference(path, dataset)
            self.time = read_capture_time(dataset)
            self.bands = identify_bands(path, dataset)
            # Values for `fit_tone_curve`, which the tiles of a mosaic share.
            self.sample = _sample_values(dataset, self.bands)
        self.version = sum(file.stat().st_mtime_ns for file in (path, *sources))
        self._to_degrees = _create_transformer(path, self.crs)
        corners = np.array([(0, 0), self.size_wh, (0, self.size_wh[1]), (self.size_wh[0], 0)])
        with np.errstate(all="ignore"):
            is_in_bounds = (np.abs(self.to_lat_lon(corners)) <= (90, 180)).all()
            width_m, height_m, area_m2 = self.measure_pixel(
                self.size_wh[0] / 2, self.size_wh[1] / 2
            )
        if not is_in_bounds:
            cause = "the raster's coordinates lie outside its coordinate system"
            raise StandcountError(path, cause, "Assign the right one in QGIS or with gdal_edit.")
        if not max(width_m, height_m, _MIN_PIXEL_M) ** 2 < _MAX_PIXEL_ASPECT * area_m2:
            cause = f"the georeference is damaged: a pixel is {width_m:.2g} x {height_m:.2g} m"
            raise StandcountError(path, cause, EXPORT_REMEDY)

    def to_lat_lon(self, xy: np.ndarray) -> np.ndarray:
        (a, b, c), (d, e, f) = self.to_crs
        x, y = xy.astype(np.float64).T
        lon, lat = self._to_degrees.transform(a * x + b * y + c, d * x + e * y + f)
        return np.column_stack([lat, wrap_degrees(lon)])

    def measure_pixel(self, x: float, y: float) -> tuple[float, float, float]:
        """Return the ground width, height and area of pixel (`x`, `y`), in metres."""
        step = 256
        lat, lon = self.to_lat_lon(np.array([(x, y), (x, y), (x + step, y), (x, y + step)])).T
        azimuths, _, lengths = _ELLIPSOID.inv(lon[:2], lat[:2], lon[2:], lat[2:])
        width, height = (lengths / step).tolist()
        skew = abs(float(np.sin(np.radians(azimuths[0] - azimuths[1]))))
        return width, height, width * height * skew


def has_raster_bands(path: Path) -> bool:
    try:
        with _open_raster(path) as dataset:
            return bool(dataset.count or dataset.subdatasets)
    except StandcountError:
        return False


def _read_pixels(
    dataset: rasterio.DatasetReader, bands: Bands, xyxy: Sequence[int], overlaps: OverlapCache
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return BGR in the raster's data type, and the declared valid mask."""
    left, top, right, bottom = xyxy
    dtype = dataset.dtypes[0] if dataset.dtypes[0] in ("uint8", "uint16") else "float32"
    layers = [np.empty((bottom - top, right - left, 3), dtype)]
    if bands.alpha:
        layers.append(np.empty(layers[0].shape[:2], dtype))
    x, y = overlaps.restore_strips(xyxy, layers)
    remainder = Window.from_slices((top + y, bottom), (left + x, right))
    _decode_bands(dataset, bands, remainder, [layer[y:, x:] for layer in layers])
    overlaps.store_strips(xyxy, layers)
    alpha = layers[1] if bands.alpha else None
    if alpha is None and MaskFlags.per_dataset in dataset.mask_flag_enums[0]:
        alpha = dataset.read_masks(1, window=Window.from_slices((top, bottom), (left, right)))
    return layers[0], compute_declared_mask(layers[0], alpha, dataset.nodata)


def _decode_bands(
    dataset: rasterio.DatasetReader, bands: Bands, window: Window, layers: list[np.ndarray]
) -> None:
    """Read alpha with the colour bands, as GDAL's mask band would decode every block again."""
    is_plain = bands.bgr == (3, 2, 1) and dataset.count == (bands.alpha or 3)
    if is_plain and dataset.driver == "GTiff" and read_blocks(dataset, window, *layers):
        return
    indexes = [*bands.bgr, bands.alpha] if bands.alpha else bands.bgr
    planes = dataset.read(indexes, window=window, out_dtype=layers[0].dtype)
    cv2.merge(list(planes[:3]), layers[0])
    if bands.alpha:
        layers[1][:] = planes[3]


@contextlib.contextmanager
def _open_raster(path: Path) -> Iterator[rasterio.DatasetReader]:
    try:
        with rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES):
            warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
            drivers = ["VRT"] if path.suffix.lower() == VRT_SUFFIX else list(_DRIVERS)
            # Unlike `rasterio.open`, the constructor takes several drivers.
            with rasterio.DatasetReader(str(path.resolve()), driver=drivers) as dataset:
                yield dataset
    except UnicodeError as error:
        cause = "the name of the file or of its coordinate system is not UTF-8"
        raise StandcountError(path, cause, "Rename it, or assign the system again.") from error
    except RasterioError as error:
        raise StandcountError(path, "the file is damaged or cut short", "Copy it again.") from error


def _check_size(path: Path, dataset: rasterio.DatasetReader) -> None:
    if not dataset.count:
        cause = f"the file holds {len(dataset.subdatasets)} rasters instead of one"
        raise StandcountError(path, cause, EXPORT_REMEDY)
    if dataset.width * dataset.height > MAX_RASTER_PIXELS:
        cause = (
            f"{dataset.width} x {dataset.height} exceeds the limit of {MAX_RASTER_PIXELS:,} pixels"
        )
        raise StandcountError(path, cause, "Split it.")
    rows, columns = dataset.block_shapes[0]
    if rows * columns * dataset.count * np.dtype(dataset.dtypes[0]).itemsize > MAX_BLOCK_BYTES:
        cause = f"blocks of {columns} x {rows} pixels exceed the limit of 1 GiB"
        raise StandcountError(path, cause, "Tile it: gdal_translate -co TILED=YES")


def _create_transformer(path: Path, crs: pyproj.CRS) -> pyproj.Transformer:
    try:
        return pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        cause = f"the coordinate system cannot be converted to WGS 84 ({error})"
        raise StandcountError(path, cause, EXPORT_REMEDY) from error


def _sample_values(dataset: rasterio.DatasetReader, bands: Bands) -> np.ndarray:
    """Return valid values from a grid of patches, or none for an 8-bit raster."""
    if dataset.dtypes[0] == "uint8":
        return np.empty(0)

    def read_values(window: Window) -> np.ndarray:
        (top, bottom), (left, right) = window.toranges()
        bgr, valid_mask = _read_pixels(dataset, bands, (left, top, right, bottom), OverlapCache())
        return (bgr if valid_mask is None else bgr[valid_mask > 0]).ravel()

    for grid_size in _SAMPLE_GRID_SIZES:
        patches = list(read_patches(read_values, dataset.shape, _SAMPLE_PX, grid_size))
        values = np.concatenate(patches) if patches else np.empty(0)
        values = values[(values > 0) & (values < 1e9) & (values != 65535)]  # exclude nodata
        if values.size:
            break
    return np.random.default_rng(0).choice(values, min(values.size, _SAMPLE_COUNT), replace=False)
