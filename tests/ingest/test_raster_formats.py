"""Georeferences, drivers, bands and tiles of rasters."""

import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.shutil
from PIL import Image
from rasterio.control import GroundControlPoint

from standcount.counting import CountSettings
from standcount.edge.errors import StandcountError
from standcount.edge.flightlog import open_flight
from standcount.edge.images import write_image
from standcount.ingest.inputs import collect_inputs
from standcount.ingest.mosaic import build_mosaics
from standcount.ingest.raster import Raster
from standcount.ingest.windows import plan_windows
from tests.ingest.makers import read_csv_rows, run_count, write_raster

WORLD_FILE = "0.004\n0\n0\n-0.004\n500000.002\n4499999.998\n"


@pytest.fixture
def patch(ground):
    return ground[:256, :320]


def collect_paths(path):
    return collect_inputs([path], CountSettings())


def read_pixels(path, reference):
    return plan_windows(build_mosaics([Raster(path)])[0], reference.info)[0]().bgr


def assert_raster_matches(directory, patch, reference):
    [path] = collect_paths(directory).rasters
    expected = pyproj.Transformer.from_crs(32615, 4326).transform(500_000.4, 4_499_999.2)
    assert Raster(path).to_lat_lon(np.array([(100, 200)]))[0] == pytest.approx(expected, abs=1e-8)
    assert np.abs(read_pixels(path, reference)[:256, :320].astype(int) - patch).mean() < 6


@pytest.mark.parametrize(
    ("name", "world_name"),
    [("a.jpg", "a.jgw"), ("a.png", "a.pngw"), ("a.TIF", "a.TFW"), ("a.bmp", "a.wld")],
)
def test_world_file_and_prj_give_georeference(tmp_path, patch, reference, name, world_name):
    write_image(tmp_path / name, patch)
    (tmp_path / world_name).write_text(WORLD_FILE)
    with pytest.raises(StandcountError, match=r"\.prj"):
        Raster(tmp_path / name)
    (tmp_path / "a.prj").write_text(pyproj.CRS(32615).to_wkt("WKT1_ESRI"))
    assert_raster_matches(tmp_path, patch, reference)


@pytest.mark.parametrize(
    ("driver", "suffix"),
    [("PNG", "png"), ("JP2OpenJPEG", "jp2"), ("HFA", "img"), ("GPKG", "gpkg"), ("VRT", "vrt")],
)
def test_driver_gives_same_pixels_and_position(tmp_path, patch, reference, driver, suffix):
    (tmp_path / "in").mkdir()
    source = write_raster(tmp_path / "source.tif", patch)
    rasterio.shutil.copy(source, tmp_path / f"in/a.{suffix}", driver=driver)
    assert_raster_matches(tmp_path / "in", patch, reference)


def test_control_points_are_fitted_or_refused(tmp_path, patch, reference):
    def write_points(error_m):
        corners = [(0, 0), (0, 320), (256, 0), (256, 320)]
        points = [GroundControlPoint(r, c, 5e5 + c * 0.004, 45e5 - r * 0.004) for r, c in corners]
        points[0].x += error_m
        return write_raster(tmp_path / "a.tif", patch, transform=None, gcps=points)

    write_points(0)
    assert_raster_matches(tmp_path, patch, reference)
    with pytest.raises(StandcountError, match="gdalwarp"):
        Raster(write_points(0.2))


def test_vrt_replaces_its_sources_and_names_missing_one(tmp_path, patch):
    source = write_raster(tmp_path / "tile.tif", patch)
    rasterio.shutil.copy(source, tmp_path / "all.vrt", driver="VRT")
    inputs = collect_paths(tmp_path)
    assert inputs.rasters == [tmp_path / "all.vrt"] and list(inputs.skipped) == [source]
    source.unlink()
    assert "tile.tif" in collect_paths(tmp_path).errors[tmp_path / "all.vrt"].cause


def test_jpeg_with_geotiff_tags_is_photo(tmp_path, patch):
    exif = Image.Exif()
    exif[33550] = (0.004, 0.004, 0.0)
    Image.fromarray(patch).save(tmp_path / "a.jpg", exif=exif)
    (tmp_path / "a.jpg.aux.xml").write_text("<PAMDataset><PAMRasterBand/></PAMDataset>")
    assert len(collect_paths(tmp_path).photos) == 1


@pytest.mark.parametrize(
    "names",
    [
        ("Red edge", "Blue", "Red", "Green", "NIR"),
        ("RedEdge-717", "B1_blue", "Band 3: Red (668 nm)", "G", "Near infrared"),
        ("717 nm", "475nm", "668.5 nm", "560 nm", "842 nm"),
    ],
)
def test_bands_are_found_by_name(tmp_path, patch, reference, names):
    bands = np.dstack([patch[..., 0] // 2, patch[..., [0, 2, 1]], patch[..., 1] // 2])
    path = write_raster(tmp_path / "a.tif", bands[..., ::-1], names=names)
    assert np.array_equal(read_pixels(path, reference), patch)


@pytest.mark.parametrize(
    ("dtype", "names", "cause"),
    [
        ("uint16", ("Green", "Red", "Red edge", "NIR"), "no blue band"),
        ("uint8", ("NIR", "Red", "Green"), "no blue band"),
        ("uint16", ("",) * 4, "without names"),
    ],
)
def test_raster_without_known_rgb_is_refused(tmp_path, patch, dtype, names, cause):
    bands = patch[..., [0, 1, 2, 0][: len(names)]].astype(dtype)
    with pytest.raises(StandcountError, match=cause):
        Raster(write_raster(tmp_path / "a.tif", bands, names=names))


@pytest.mark.parametrize(
    ("dtype", "white", "gamma"),
    [("f4", 1, 2.2), ("u2", 32768, 2.2), ("i2", 1e4, 2.2), ("f4", 0.2, 1)],
)
def test_reflectance_gives_count_of_photo(tmp_path, patch, reference, dtype, white, gamma):
    path = write_raster(tmp_path / "a.tif", (white * (patch / 255) ** gamma).astype(dtype))
    bgr = read_pixels(path, reference)
    assert 50 < np.median(bgr) < 200
    expected_count = len(reference.detect(patch, 0.4))
    assert len(reference.detect(bgr, 0.4)) == pytest.approx(expected_count, rel=0.1)


@pytest.mark.parametrize("buffer_px", [0, 24])
def test_tiles_give_one_flight_with_count_of_whole(tmp_path, ground, reference, buffer_px):
    whole = ground[:400, :480]
    for x, y in [(0, 0), (240, 0), (0, 200), (240, 200)]:
        write_raster(
            tmp_path / f"{x}_{y}.tif",
            whole[y : y + 200 + buffer_px, x : x + 240 + buffer_px],
            transform=rasterio.Affine(0.004, 0, 5e5 + x * 0.004, 0, -0.004, 45e5 - y * 0.004),
            tags={"TIFFTAG_DATETIME": "2026:06:01 10:00:00"},
        )
    result = run_count(tmp_path, tmp_path / "out")
    # A row lies 3 px from the seam, so tiles without a buffer cut its 18 plants in two.
    tolerance = 3 if buffer_px else 5
    assert result.plants == pytest.approx(len(reference.detect(whole, 0.4)), abs=tolerance)
    assert result.area_m2 == pytest.approx(400 * 480 * (0.004 / 0.9996) ** 2, rel=1e-5)
    assert open_flight(result.out).records[-1].time == pytest.approx(1_780_308_000, abs=1)
    rows = read_csv_rows(result.out / "images.csv")
    assert len(rows) == 4 and sum(int(row["plants"]) for row in rows) == result.plants
    to_utm = pyproj.Transformer.from_crs(4326, 32615).transform
    for row in read_csv_rows(result.out / "detections.csv"):
        x = int(row["image"].split("_")[0]) + float(row["x"])
        assert to_utm(row["lat"], row["lon"])[0] == pytest.approx(5e5 + x * 0.004, abs=0.002)


def test_tiles_of_different_dates_stay_separate(tmp_path, patch):
    paths = [
        write_raster(
            tmp_path / f"{day}.tif",
            patch,
            transform=rasterio.Affine(0.004, 0, 5e5 + day * 1.28, 0, -0.004, 45e5),
            tags={"ACQUISITION_DATE": f"2026-06-0{day}"},
        )
        for day in (1, 2)
    ]
    first, second = build_mosaics([Raster(path) for path in paths])
    assert second.time - first.time == 86_400
