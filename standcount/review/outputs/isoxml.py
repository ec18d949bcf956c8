"""ISO 11783-10 task data, version 3.3, with the rates as a grid of type 2."""

from __future__ import annotations

from importlib.metadata import version
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
import shapely

from standcount.review.agronomy.prescriptions import Prescription
from standcount.review.plane import Plane
from standcount.review.units import RATE_UNITS

_GRID_FILE = "GRD00001"
_GRID_ZONE, _DEFAULT_ZONE, _POSITION_LOST_ZONE, _OUT_OF_FIELD_ZONE = 1, 2, 3, 4


def write_taskdata(directory: Path, prescription: Prescription, field_name: str) -> None:
    plane, outline, title = prescription.plane, prescription.outline, prescription.title
    unit, (grid, rates) = RATE_UNITS[prescription.unit], prescription.raster
    cells = np.rint(rates * unit.steps_per_unit).astype("<i4").tobytes()  # southern row first
    unseen = round(prescription.rates[-1] * unit.steps_per_unit)
    root = Element(
        "ISO11783_TaskData",
        VersionMajor="3",
        VersionMinor="3",
        ManagementSoftwareManufacturer="Standcount",
        ManagementSoftwareVersion=version("standcount"),
        DataTransferOrigin="1",
    )
    # Some terminals list a task only under a customer and a farm.
    _add_element(root, "CTR", A="CTR1", B="Standcount")
    _add_element(root, "FRM", A="FRM1", B="Standcount", I="CTR1")
    area_m2 = round(outline.area)
    designator = "".join(filter(str.isprintable, field_name))[:32]
    partfield = _add_element(root, "PFD", A="PFD1", C=designator, D=area_m2, E="CTR1", F="FRM1")
    _add_boundary(partfield, outline, plane)
    _add_element(root, "PDT", A="PDT1", B=prescription.kind)
    decimals = 0 if prescription.unit.startswith("seeds") else 2
    scale = f"{1 / unit.steps_per_unit:.9f}"
    _add_element(root, "VPN", A="VPN1", B=0, C=scale, D=decimals, E=prescription.unit)
    task = _add_element(root, "TSK", A="TSK1", B=title, C="CTR1", D="FRM1", E="PFD1", G=1)
    task.attrib.update(H=str(_DEFAULT_ZONE), I=str(_POSITION_LOST_ZONE), J=str(_OUT_OF_FIELD_ZONE))
    for code, name, value in (
        (_GRID_ZONE, "Grid", unseen),
        (_DEFAULT_ZONE, "Default", unseen),
        (_POSITION_LOST_ZONE, "Position lost", unseen),
        (_OUT_OF_FIELD_ZONE, "Out of field", 0),
    ):
        zone = _add_element(task, "TZN", A=code, B=name)
        _add_element(zone, "PDV", A=f"{unit.ddi:04X}", B=value, C="PDT1", E="VPN1")
    south, west = plane.to_lat_lon(np.array([grid.west, grid.south]))
    width, height = grid.cell_m / plane.metres_per_degree
    extent = {"A": f"{south:.9f}", "B": f"{west:.9f}", "C": f"{height:.15f}", "D": f"{width:.15f}"}
    size = {"E": grid.columns, "F": grid.rows, "G": _GRID_FILE, "H": len(cells)}
    _add_element(task, "GRD", **extent, **size, I=2, J=_GRID_ZONE)
    directory.mkdir()
    (directory / f"{_GRID_FILE}.bin").write_bytes(cells)
    ElementTree(root).write(directory / "TASKDATA.XML", "UTF-8", xml_declaration=True)


def _add_element(parent: Element, tag: str, **attributes: object) -> Element:
    return SubElement(parent, tag, {key: str(v) for key, v in attributes.items()})


def _add_boundary(partfield: Element, boundary: shapely.Geometry, plane: Plane) -> None:
    """Add `boundary` as one polygon with every ring, since version 3 allows only one."""
    polygon = _add_element(partfield, "PLN", A=1)
    for member in shapely.get_parts(boundary):
        for index, ring in enumerate(shapely.get_rings(member)):
            line = _add_element(polygon, "LSG", A=2 if index else 1)
            for lat, lon in plane.to_lat_lon(shapely.get_coordinates(ring)):
                _add_element(line, "PNT", A=2, C=f"{lat:.9f}", D=f"{lon:.9f}")
