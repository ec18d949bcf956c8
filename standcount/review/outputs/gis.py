"""GIS files, all in WGS 84."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import shapely

from standcount.edge.errors import StandcountError
from standcount.review.agronomy.grid import Grid
from standcount.review.agronomy.zones import Zones
from standcount.review.outputs.layers import Layer
from standcount.review.plane import Plane

NODATA = -9999.0
_DRIVER_OPTIONS = {
    ".gpkg": {"driver": "GPKG", "dataset_options": {"VERSION": "1.2"}},  # older QGIS warns at 1.4
    ".geojson": {
        "driver": "GeoJSON",
        "layer_options": {"RFC7946": "YES", "COORDINATE_PRECISION": 9},
    },
    ".shp": {"driver": "ESRI Shapefile", "layer_options": {"RESIZE": "YES"}},
}


def write_layer(path: Path, layer: Layer) -> None:
    """Write `layer` in the format of `path`'s suffix, appending to an existing GeoPackage."""
    from pyogrio import errors, raw

    try:
        raw.write(
            str(path),
            shapely.to_wkb(layer.shapes),
            [np.ascontiguousarray(column) for column in layer.columns.values()],
            list(layer.columns),
            layer=layer.name,
            geometry_type=layer.geometry_type,
            crs="EPSG:4326",
            **_DRIVER_OPTIONS[path.suffix],
        )
    except (errors.DataSourceError, errors.DataLayerError) as error:
        raise StandcountError(path.name, str(error), "Check the free disk space.") from error


def write_density(path: Path, zones: Zones, plane: Plane) -> None:
    """Write crop plants per hectare as a GeoTIFF. Cells without coverage are nodata."""
    values, label = np.nan_to_num(zones.plants_per_ha, nan=NODATA), ("crop plants", "plants/ha")
    write_raster(path, zones.grid, values, plane, label, nodata=NODATA, compress="deflate")


def write_raster(
    path: Path,
    grid: Grid,
    values: np.ndarray,
    plane: Plane,
    label: tuple[str, str],
    **options: object,
) -> None:
    """Write a one-band GeoTIFF. `label` is its description and unit; rasterio takes `options`."""
    import rasterio

    west, north = plane.to_lon_lat(np.array([grid.west, grid.south + grid.rows * grid.cell_m]))
    width, height = grid.cell_m / plane.metres_per_degree
    band = values.reshape(grid.rows, grid.columns)
    transform = rasterio.Affine(width, 0, west, 0, -height, north)
    with rasterio.open(
        path,
        "w",
        driver="GTiff",
        width=grid.columns,
        height=grid.rows,
        count=1,
        dtype="float32",
        crs="EPSG:4326",
        transform=transform,
        **options,
    ) as raster:
        raster.write(band[::-1].astype(np.float32), 1)
        raster.descriptions, raster.units = label[:1], label[1:]
