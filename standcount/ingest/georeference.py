"""A raster's coordinate system, pixel transform and capture time, from any source that has them."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pyproj
import rasterio

from standcount.edge.errors import StandcountError
from standcount.ingest.photos import parse_time
from standcount.ingest.raster_files import find_sidecar

EXPORT_REMEDY = "Export the orthomosaic again as an RGB GeoTIFF."
_WARP_REMEDY = "Rectify it first: gdalwarp IN OUT.tif"
_MAX_CONTROL_ERROR = 0.005  # of the raster's longer side
_MAX_PRJ_BYTES = 100_000
# Capture times come first. OpenDroneMap puts the photos' mean time in the TIFF's own date.
_TIME_KEYS = (
    *("ACQUISITIONDATETIME", "ACQUISITION_DATE", "EXIF_DATETIMEORIGINAL"),
    *("TIFFTAG_DATETIME", "EXIF_DATETIME"),
)


def read_georeference(path: Path, dataset: rasterio.DatasetReader) -> tuple[np.ndarray, pyproj.CRS]:
    """Return the 2 x 3 matrix from pixels to map coordinates, and their coordinate system."""
    (control_points, control_crs), crs = dataset.gcps, dataset.crs
    if not (dataset.transform.is_identity or dataset.transform.is_degenerate):
        matrix = np.reshape(dataset.transform[:6], (2, 3))
    elif control_points:
        matrix, crs = _fit_control_points(path, dataset), control_crs
    elif dataset.rpcs:
        raise StandcountError(path, "the image has only a sensor model (RPC)", _WARP_REMEDY)
    else:
        cause = "the file has no georeference and is not an ordinary image"
        raise StandcountError(path, cause, EXPORT_REMEDY)
    system = pyproj.CRS(crs.to_wkt()) if crs else _read_prj_file(path)
    if system is None or system.geodetic_crs is None:
        cause = "the raster has no coordinate system with a geodetic datum"
        remedy = "Add its .prj file, assign one in QGIS, or pass --separate and --gsd."
        raise StandcountError(path, cause, remedy)
    return matrix, system


def read_capture_time(dataset: rasterio.DatasetReader) -> float | None:
    """Return the raster's date and time, read as UTC, or None."""
    tags = {**dataset.tags(), **dataset.tags(ns="IMAGERY")}
    tags = {key.upper(): value for key, value in tags.items()}
    for key in _TIME_KEYS:
        digits = "".join(filter(str.isdigit, tags.get(key, "")[:19]))
        if time := parse_time(digits + "120000" * (len(digits) == 8), "%Y%m%d%H%M%S"):
            return time
    return None


def _fit_control_points(path: Path, dataset: rasterio.DatasetReader) -> np.ndarray:
    pixels = np.array([(point.col, point.row, 1) for point in dataset.gcps[0]], float)
    coordinates = np.array([(point.x, point.y) for point in dataset.gcps[0]], float)
    if (
        not np.isfinite([*pixels.flat, *coordinates.flat]).all()
        or np.linalg.matrix_rank(pixels) < 3
    ):
        cause = "the raster needs three control points that are not in line"
        raise StandcountError(path, cause, EXPORT_REMEDY)
    matrix = np.linalg.lstsq(pixels, coordinates, rcond=None)[0]
    error_px = np.abs((pixels @ matrix - coordinates) @ np.linalg.pinv(matrix[:2])).max()
    if error_px > _MAX_CONTROL_ERROR * max(dataset.shape):
        cause = f"the control points are up to {error_px:.0f} px from an affine transform"
        raise StandcountError(path, cause, _WARP_REMEDY)
    return matrix.T


def _read_prj_file(path: Path) -> pyproj.CRS | None:
    """GDAL reads a world file, but not the .prj file that is saved with it."""
    prj_path = find_sidecar(path, ".prj", f"{path.suffix}.prj")
    if prj_path is None:
        return None
    try:
        with prj_path.open(encoding="utf-8-sig", errors="replace") as file:
            return pyproj.CRS(file.read(_MAX_PRJ_BYTES).strip())
    except (OSError, pyproj.exceptions.CRSError) as error:
        cause = "the file does not define a coordinate system"
        raise StandcountError(prj_path, cause, "Export it again.") from error
