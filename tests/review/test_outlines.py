import contextlib
import json
import zipfile

import numpy as np
import pyproj
import pytest
import shapefile
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from pyogrio import raw

from standcount.edge.errors import StandcountError
from standcount.review.outlines import read_outlines
from standcount.review.plane import Plane
from tests.review.fields import SOYBEAN, has_warning, summarise_paths
from tests.support.stand import write_outlines

PLANE = Plane(*SOYBEAN.origin_lat_lon)
PLOT = SOYBEAN.build_outline((0, 0, 4, 10))


def project_plot(epsg):
    transformer = pyproj.Transformer.from_crs(4326, epsg, always_xy=True)
    return shapely.transform(PLOT, lambda xy: np.column_stack(transformer.transform(*xy.T)))


def write_geojson(directory):
    return write_outlines(directory / "a.GeoJSON", SOYBEAN, {"Süd": (0, 0, 4, 10)})


def write_shapefile(directory):
    """Write the plot in US survey feet."""
    with shapefile.Writer(directory / "a") as writer:
        writer.field("PLOT_ID")
        writer.shape(project_plot(3418))
        writer.record("Süd")
    (directory / "a.cpg").write_text("UTF-8")
    (directory / "a.prj").write_text(pyproj.CRS(3418).to_wkt("WKT1_ESRI"))
    return directory / "a.shp"


def write_archive(path, files, prefix=""):
    with zipfile.ZipFile(path, "w") as archive:
        for file in files:
            archive.write(file, prefix + file.name)
    return path


def write_zip(directory):
    return write_archive(directory / "b.zip", list(write_shapefile(directory).parent.glob("a.*")))


def write_nested_zip(directory):
    return write_archive(
        directory / "b.zip", list(write_shapefile(directory).parent.glob("a.*")), "Plots/"
    )


def write_geopackage(directory):
    shapes, names = shapely.to_wkb([project_plot(32615)]), [np.array(["Süd"], object)]
    raw.write(
        directory / "a.gpkg", shapes, names, ["Plot"], geometry_type="Polygon", crs="EPSG:32615"
    )
    return directory / "a.gpkg"


def write_kml(directory):
    """Write the plot as a closed line in a KML Folder that also has a point."""
    ring = " ".join(f"{lon},{lat},0" for lon, lat in PLOT.exterior.coords)
    (directory / "doc.kml").write_text(
        '<kml xmlns="http://www.opengis.net/kml/2.2"><Document><Folder><name>Farm</name>'
        "<Placemark><name>Gate</name><Point><coordinates>-93,41</coordinates></Point></Placemark>"
        f"<Placemark><name>Süd</name><LineString><coordinates>{ring}</coordinates></LineString>"
        "</Placemark></Folder></Document></kml>",
        encoding="utf-8",
    )
    return directory / "doc.kml"


def write_kmz(directory):
    return write_archive(directory / "a.kmz", [write_kml(directory)])


@pytest.mark.parametrize(
    "write_file",
    [
        write_geojson,
        write_shapefile,
        write_zip,
        write_nested_zip,
        write_geopackage,
        write_kml,
        write_kmz,
    ],
)
def test_formats_and_crs_give_same_outline(tmp_path, write_file):
    outlines = read_outlines(write_file(tmp_path), PLANE)
    assert outlines.names.tolist() == ["Süd"]
    assert outlines.shapes[0].hausdorff_distance(shapely.transform(PLOT, PLANE.from_lon_lat)) < 0.01


def test_projected_shapefile_without_prj_is_refused(tmp_path):
    path = write_shapefile(tmp_path)
    path.with_suffix(".prj").unlink()
    with pytest.raises(StandcountError, match="not degrees"):
        read_outlines(path, PLANE)


def test_unknown_name_column_lists_columns(tmp_path):
    with pytest.raises(StandcountError, match="one of: name"):
        read_outlines(write_geojson(tmp_path), PLANE, "variety")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_invalid_outline_is_reported_by_unique_column(tmp_path, stand_flight):
    shapes = {7: PLOT.__geo_interface__, 8: {"type": "Polygn", "coordinates": []}}
    features = [
        {"type": "Feature", "properties": {"block": 1, "area": n / 3, "Parzelle": n}, "geometry": g}
        for n, g in shapes.items()
    ]
    file = tmp_path / "a.geojson"
    file.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    summary = summarise_paths(stand_flight, plots=file)
    assert [plot["plot"] for plot in summary["plots"]] == ["7"]
    assert has_warning(summary, "no valid outline: 8 in a.geojson")


def test_distant_boundary_is_refused_with_distance(tmp_path, stand_flight):
    file = write_outlines(tmp_path / "a.geojson", SOYBEAN, {"next": (111.4, 0, 150, 16)})
    with pytest.raises(StandcountError, match="the nearest is 100 m away"):
        summarise_paths(stand_flight, boundary=file)


@pytest.mark.parametrize(
    "text", ["", "{", "[]", '{"type": "Point", "coordinates": [1, 2]}', "<OGRVRTDataSource/>"]
)
def test_file_without_polygons_is_refused(tmp_path, text):
    (tmp_path / "a.geojson").write_text(text)
    with pytest.raises(StandcountError, match="Save the outlines as polygons"):
        read_outlines(tmp_path / "a.geojson", PLANE)


DEGREES = st.sampled_from([-93.5, -93.4999, 41.0, 41.0001, 0, 1e300])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=60)
@given(st.lists(st.lists(st.lists(DEGREES, min_size=2, max_size=3), max_size=6), max_size=2))
def test_arbitrary_rings_give_valid_shapes_or_standcount_error(tmp_path_factory, rings):
    file = tmp_path_factory.getbasetemp() / "rings.geojson"
    file.write_text(json.dumps({"type": "Polygon", "coordinates": rings}))
    with contextlib.suppress(StandcountError):
        shapes = read_outlines(file, PLANE).shapes
        assert shapely.is_valid(shapes).all()
        assert (shapely.area(shapes) > 0).all()
