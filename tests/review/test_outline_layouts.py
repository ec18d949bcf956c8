"""Outline files as farm software, terminals and Google Earth write them."""

import json
import zipfile

import numpy as np
import pytest
import shapefile
import shapely

from standcount.edge.errors import StandcountError
from standcount.review.outlines import read_boundary, read_outlines
from standcount.review.plane import Plane

PLANE = Plane(52.0, 9.0)
FIELD, POND, SECOND_POND = (0, 0, 100, 80), (10, 10, 30, 20), (50, 50, 60, 60)


def make_ring(bounds):
    return PLANE.to_lon_lat(shapely.get_coordinates(shapely.box(*bounds))).tolist()


def make_plot_bounds(count, north=0):
    return [(5 * index, north, 5 * index + 4, north + 10) for index in range(count)]


def format_line(ring, tag="LinearRing"):
    return f"<{tag}><coordinates>{' '.join(f'{x},{y}' for x, y in ring)}</coordinates></{tag}>"


def format_polygon(ring, *holes):
    inner = "".join(map(format_line, holes))
    inner = inner and f"<innerBoundaryIs>{inner}</innerBoundaryIs>"
    return f"<Polygon><outerBoundaryIs>{format_line(ring)}</outerBoundaryIs>{inner}</Polygon>"


def format_placemark(name, geometry):
    geometry = geometry if isinstance(geometry, str) else format_polygon(make_ring(geometry))
    return f"<Placemark><name>{name}</name>{geometry}</Placemark>"


def write_kml(directory, *elements):
    body = f"<Document>{''.join(elements)}</Document>"
    (directory / "a.kml").write_text(f'<kml xmlns="http://www.opengis.net/kml/2.2">{body}</kml>')
    return directory / "a.kml"


def write_shapefile(path, bounds, **columns):
    with shapefile.Writer(path) as writer:
        for column in columns:
            writer.field(column)
        for box, *values in zip(bounds, *columns.values()):
            writer.poly([make_ring(box)[::-1]])
            writer.record(*values)
    return path.with_suffix(".shp")


def write_archive(directory, name="all.zip"):
    files = sorted(file for file in directory.rglob("*") if file.is_file())
    with zipfile.ZipFile(directory / name, "w") as archive:
        for file in files:
            archive.write(file, file.relative_to(directory))
            file.unlink()
    return directory / name


def assert_outlines(outlines, names, areas_m2):
    assert outlines.names.tolist() == names
    assert shapely.area(outlines.shapes) == pytest.approx(areas_m2, rel=1e-3)


def test_repeated_names_stay_separate_and_keep_attributes(tmp_path):
    columns = {"plot": ["B", "3", "1", "B"], "id": "5678", "variety": ["", "P9", "K2", ""]}
    outlines = read_outlines(write_shapefile(tmp_path / "a", make_plot_bounds(4), **columns), PLANE)
    assert_outlines(outlines, columns["plot"], [40] * 4)
    assert {k: v.tolist() for k, v in outlines.attributes.items()} == {
        key: list(values) for key, values in columns.items()
    }
    assert "stay separate outlines: B" in outlines.warnings[0]


def test_name_column_merges_features_with_warning(tmp_path):
    path = write_shapefile(tmp_path / "a", make_plot_bounds(3), entry="xyx", block="123")
    outlines = read_outlines(path, PLANE, "Entry")
    assert_outlines(outlines, ["x", "y"], [80, 40])
    assert outlines.attributes["block"].tolist() == ["1; 3", "2"]
    assert "merged into one outline: x" in outlines.warnings[0]


@pytest.mark.parametrize("name_column", [None, "plot"])
@pytest.mark.parametrize("layers", [("east", "west"), ("east/plots", "west/plots")])
def test_layers_with_same_plot_numbers_are_not_merged(tmp_path, layers, name_column):
    for index, layer in enumerate(layers):
        write_shapefile(tmp_path / layer, make_plot_bounds(2, 20 * index), plot="12")
    outlines = read_outlines(write_archive(tmp_path), PLANE, name_column)
    assert_outlines(outlines, [f"{layer}/{n}" for layer in layers for n in "12"], [40] * 4)
    assert "share names" in outlines.warnings[0]


def test_nested_archive_with_sidecars_and_second_format_gives_each_plot_once(tmp_path):
    bounds = make_plot_bounds(2)
    write_shapefile(tmp_path / "plots", bounds, plot="12", variety="ab")
    write_kml(tmp_path, *map(format_placemark, "12", bounds))
    for name in ("plots-Metadata.json", "plots.shp.xml", "._plots.shp", "readme.txt"):
        (tmp_path / name).write_text('{"Version": "1.0"}')
    write_archive(tmp_path, "inner.zip")
    outlines = read_outlines(write_archive(tmp_path), PLANE)
    assert_outlines(outlines, ["1", "2"], [40, 40])
    assert outlines.attributes["variety"].tolist() == ["a", "b"]


def test_damaged_archive_member_is_named(tmp_path):
    write_shapefile(tmp_path / "east", make_plot_bounds(1), plot="1")
    (tmp_path / "west.geojson").write_text('{"type": "FeatureCollection", "features": [')
    with pytest.raises(StandcountError, match=r"all\.zip/west\.geojson: the file cannot be read"):
        read_outlines(write_archive(tmp_path), PLANE)


OVERLAY = (
    "<GroundOverlay><name>Map</name><Icon><href>map.png</href></Icon><LatLonBox><north>52.01"
    "</north><south>51.99</south><east>9.01</east><west>8.99</west></LatLonBox></GroundOverlay>"
)
NORTH = format_placemark("North", FIELD)
RINGS = [make_ring(bounds) for bounds in (FIELD, POND, SECOND_POND)]
PARTS = f"<MultiGeometry>{''.join(map(format_polygon, RINGS))}</MultiGeometry>"
KML_FIELDS = {
    "holes in one element": (format_placemark("North", format_polygon(*RINGS)), 7700),
    "open rings": (format_placemark("North", format_polygon(*(r[:-1] for r in RINGS))), 7700),
    "nested parts": (format_placemark("North", PARTS), 7700),
    "unnamed obstacle": (NORTH + format_placemark("", POND), 7800),
    "obstacle across the edge": (NORTH + format_placemark("Pond 2", (90, 0, 110, 10)), 7900),
    "obstacle layer": (
        f"{NORTH}<Folder><name>Obstacles</name>{format_placemark('Oak', POND)}</Folder>",
        7800,
    ),
    "overlay": (OVERLAY + NORTH, 8000),
    "driven twice": (format_placemark("North", format_line(RINGS[0] * 2, "LineString")), 8000),
}


@pytest.mark.parametrize("read_file", [read_outlines, read_boundary])
@pytest.mark.parametrize("layout", KML_FIELDS)
def test_kml_field_has_sown_area(tmp_path, layout, read_file):
    elements, area_m2 = KML_FIELDS[layout]
    assert_outlines(read_file(write_kml(tmp_path, elements), PLANE), ["North"], [area_m2])


def test_named_inner_polygon_is_hole_only_in_boundary(tmp_path):
    path = write_kml(tmp_path, NORTH, format_placemark("Teich", POND))
    assert_outlines(read_outlines(path, PLANE), ["North", "Teich"], [8000, 200])
    boundary = read_boundary(path, PLANE)
    assert_outlines(boundary, ["North"], [7800])
    assert "Teich" in boundary.warnings[0]
    flown = read_boundary(path, PLANE, coverage=shapely.box(*POND).buffer(1))
    assert flown.names.tolist() == ["North", "Teich"]


@pytest.mark.parametrize("bounds", [make_plot_bounds(6), [(10, 10, 90, 70)]])
def test_plots_and_zones_are_not_obstacles(tmp_path, bounds):
    path = write_kml(tmp_path, NORTH, *(format_placemark("", box) for box in bounds))
    outlines = read_boundary(path, PLANE)
    assert len(outlines.names) == 1 + len(bounds)
    assert outlines.shapes[0].area == pytest.approx(8000)


def test_neighbouring_field_named_pond_is_kept(tmp_path):
    path = write_kml(tmp_path, NORTH, format_placemark("Pond", (99, 0, 150, 80)))
    assert_outlines(read_boundary(path, PLANE), ["North", "Pond"], [8000, 4080])


def test_driven_outline_is_closed_and_open_line_is_reported(tmp_path):
    xy = np.array([(0, 0), (4, 0), (4, 10), (0, 10), (0, 0.3)])
    driven, track = (format_line(PLANE.to_lon_lat(line), "LineString") for line in (xy, xy[:3]))
    path = write_kml(tmp_path, format_placemark("A", driven), format_placemark("Track", track))
    outlines = read_outlines(path, PLANE)
    assert_outlines(outlines, ["A"], [40])
    assert outlines.invalid_names == ["Track"]


def test_open_geojson_ring_is_closed(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"type": "Polygon", "coordinates": [RINGS[0][:4]]}))
    assert_outlines(read_outlines(tmp_path / "a.json", PLANE), ["unnamed 1"], [8000])


def format_isoxml_polygon(polygon_type, *typed_rings):
    lines = "".join(
        f'<LSG A="{line_type}">'
        + "".join(f'<PNT A="2" C="{lat}" D="{lon}"/>' for lon, lat in ring[:-1])
        + "</LSG>"
        for line_type, ring in typed_rings
    )
    return f'<PLN A="{polygon_type}">{lines}</PLN>'


def write_task_data(directory):
    """Write a field with a hole, an obstacle and a headland in an external file."""
    polygons = format_isoxml_polygon(1, (1, RINGS[0]), (2, RINGS[1]))
    polygons += format_isoxml_polygon(6, (1, RINGS[2]))
    polygons += format_isoxml_polygon(10, (1, make_ring((5, 5, 95, 75))))
    directory = directory / "TASKDATA"
    directory.mkdir()
    partfield = f'<PFD A="PFD1" C="North" F="FRM1">{polygons}</PFD>'
    (directory / "pfd00001.xml").write_text(f"<XFC>{partfield}</XFC>")
    (directory / "TASKDATA.XML").write_text(
        '<ISO11783_TaskData><FRM A="FRM1" B="Home"/><XFR A="PFD00001" B="1"/>'
        '<PFD A="PFD2" C="South"/></ISO11783_TaskData>'
    )
    return directory / "TASKDATA.XML"


@pytest.mark.parametrize("form", ["file", "directory", "archive"])
def test_isoxml_partfield_excludes_holes_and_obstacles(tmp_path, form):
    path = write_task_data(tmp_path)
    path = write_archive(tmp_path) if form == "archive" else path if form == "file" else path.parent
    outlines = read_outlines(path, PLANE)
    assert_outlines(outlines, ["North"], [7700])
    assert (outlines.invalid_names, outlines.attributes["farm"].tolist()) == (["South"], ["Home"])


def test_isoxml_without_external_file_is_refused(tmp_path):
    path = write_task_data(tmp_path)
    path.with_name("pfd00001.xml").unlink()
    with pytest.raises(StandcountError, match=r"PFD00001\.XML is missing"):
        read_outlines(path, PLANE)


def test_geojson_entry_that_gdal_skips_is_refused(tmp_path):
    geometry = {"type": "Polygon", "coordinates": [RINGS[0]]}
    features = [{"type": kind, "geometry": geometry} for kind in ("FEATURE", "Feature")]
    (tmp_path / "a.json").write_text(
        json.dumps({"type": "FeatureCollection", "features": features})
    )
    with pytest.raises(StandcountError, match="only 1 of the 2 features"):
        read_outlines(tmp_path / "a.json", PLANE)


def test_kml_folders_with_same_name_are_both_read(tmp_path):
    folders = [
        f"<Folder><name>Plots</name>{format_placemark(name, bounds)}</Folder>"
        for name, bounds in zip("ab", (POND, SECOND_POND))
    ]
    assert_outlines(read_outlines(write_kml(tmp_path, *folders), PLANE), ["a", "b"], [200, 100])
