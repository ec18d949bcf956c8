"""Reads prescriptions with pyshp, isoxml and OpenCV, which share no code with the writers."""

import cv2
import numpy as np
import shapefile
import shapely
from isoxml.converter.np_grid import to_numpy_array
from isoxml.models.ddi_entities import DDEntity
from isoxml.util.isoxml_io import isoxml_from_path

# (ISOXML's mm³/m² or 1/m² per unit, m² per unit of area)
_UNITS = {
    "L/ha": (100, 1e4),
    "gal/acre": (935.396, 4046.856),
    "oz/acre": (935.396 / 128, 4046.856),
    "seeds/acre": (1 / 4046.856, 4046.856),
}


def compute_m2_per_degree2(lat):
    """Return the area of a square degree of the WGS 84 ellipsoid at `lat`."""
    sine2, e2 = np.sin(np.radians(lat)) ** 2, 0.00669438
    return np.radians(6378137) ** 2 * (1 - e2) * np.sqrt(1 - sine2) / (1 - e2 * sine2) ** 2


def read_polygons(path):
    with shapefile.Reader(path) as reader:
        shapes = np.array([shapely.geometry.shape(shape) for shape in reader.shapes()])
        return shapes, np.array([record["RATE"] for record in reader.records()])


def read_totals(directory, unit):
    """Return the total of each shapefile and of the ISOXML grid in `directory`, by path."""
    si_per_unit, m2_per_unit = _UNITS[unit]
    data, files = isoxml_from_path(directory / "TASKDATA")
    task, grid = data.tasks[0], data.tasks[0].grids[0]
    entity = DDEntity.from_bytes(task.treatment_zones[0].process_data_variables[0].process_data_ddi)
    rates = to_numpy_array(files[grid.filename], grid, [entity]).astype(float) / si_per_unit
    scale = compute_m2_per_degree2(float(grid.minimum_north_position)) / m2_per_unit
    totals = {"TASKDATA": rates.sum() * grid.cell_north_size * grid.cell_east_size * scale}
    for path in directory.rglob(f"{directory.name}.shp"):
        shapes, rates = read_polygons(path)
        totals[path.relative_to(directory).as_posix()] = shapely.area(shapes) @ rates * scale
    return totals


def read_drone_total(directory):
    """Return the total of the DJI Agras raster, whose rates are per hectare."""
    path = directory / "terminals/dji-agras/DJI/Rx" / f"{directory.name}.tif"
    width, _, _, height, _, lat = np.loadtxt(path.with_suffix(".tfw"))
    rates = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
    return rates.sum(dtype=float) * width * -height * compute_m2_per_degree2(lat) / 1e4
