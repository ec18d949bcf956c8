"""Writes a prescription's directory: a shapefile, ISOXML, terminal layouts and a README."""

from __future__ import annotations

import shutil
from pathlib import Path

import numpy as np
import shapely

from standcount.review.agronomy.prescriptions import Prescription
from standcount.review.outputs.gis import write_layer, write_raster
from standcount.review.outputs.isoxml import write_taskdata
from standcount.review.outputs.layers import Layer
from standcount.review.prescription_text import describe_prescription
from standcount.review.units import RATE_UNITS, Units

# The directory, from the root of a USB drive, in which each terminal looks for a shapefile.
TERMINAL_DIRECTORIES = {
    "john-deere": "Rx",
    "trimble-cfx-fmx": "AgGPS/Prescriptions",
    "trimble-gfx": "AgData/Prescriptions",
    "case-pro-700": "Shapefile",
    "mueller": "SHP",
    "raven-crx": "",
}


def write_prescription(directory: Path, prescription: Prescription, field_name: str) -> None:
    directory.mkdir()
    kind, layer = prescription.kind, _build_layer(prescription)
    write_layer(directory / f"{kind}.shp", layer)
    write_taskdata(directory / "TASKDATA", prescription, field_name)
    for terminal, subdirectory in TERMINAL_DIRECTORIES.items():
        (destination := directory / "terminals" / terminal / subdirectory).mkdir(parents=True)
        for path in directory.glob(f"{kind}.*"):
            shutil.copyfile(path, destination / path.name)
    if drone_unit := prescription.drone_unit:
        _write_agras(directory / "terminals/dji-agras/DJI", prescription, *drone_unit)
    units = Units(prescription.settings.units == "us")
    lines = [
        field_name,
        prescription.title,
        f"Column RATE is in {prescription.unit}. Choose that unit on the display.",
        *(f"  {name}: {rate:.10g}" for name, rate in zip(prescription.names, prescription.rates)),
    ]
    if "MIX" in layer.columns:
        lines.append(
            f"RATE and TASKDATA are of the product. For a sprayer that meters the tank mix, use"
            f" column MIX, in {_get_mix_unit(prescription)}."
        )
    lines += describe_prescription(kind, prescription.to_dict(), units)
    lines.append("Copy the content of your terminal's directory to the root of a USB drive.\n")
    (directory / "README.txt").write_text("\n".join(lines), encoding="utf-8")


def _get_mix_unit(prescription: Prescription) -> str:
    return "gal/acre" if prescription.unit.endswith("acre") else "L/ha"


def _build_layer(prescription: Prescription) -> Layer:
    classes, shapes = prescription.polygons
    columns = {
        "RATE": np.array(prescription.rates, float)[classes],
        "UNIT": np.full(len(classes), prescription.unit, object),
        "CLASS": np.array(prescription.names, object)[classes],
        "NOTE": np.full(len(classes), prescription.title, object),
    }
    if prescription.settings.water_l_per_ha and (factor := prescription.mix_factor):
        mix_steps = RATE_UNITS[_get_mix_unit(prescription)].steps_per_unit
        l_per_ha = columns["RATE"] * factor
        columns["MIX"] = (l_per_ha * RATE_UNITS["L/ha"].steps_per_unit / mix_steps).round(3)
    polygons = prescription.plane.shapes_to_lon_lat(shapes)
    return Layer(prescription.kind, "Polygon", columns, polygons)


def _write_agras(directory: Path, prescription: Prescription, unit: str, factor: float) -> None:
    for name in ("Shapefile", "Rx"):
        (directory / name).mkdir(parents=True)
    plane, (grid, rates) = prescription.plane, prescription.raster
    polygons = plane.shapes_to_lon_lat(shapely.get_parts(prescription.outline))
    boundary = Layer("boundary", "Polygon", {"ID": np.arange(1, len(polygons) + 1)}, polygons)
    write_layer(directory / "Shapefile/boundary.shp", boundary)
    path = directory / "Rx" / f"{prescription.kind}.tif"
    write_raster(path, grid, rates * factor, plane, (prescription.kind, unit), tfw="YES")
