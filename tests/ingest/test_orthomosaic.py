import os
import pickle

import cv2
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import cKDTree

from standcount.edge.flightlog import open_flight
from standcount.ingest import windows
from standcount.ingest.mosaic import build_mosaics
from standcount.ingest.outlines import trace_outlines
from standcount.ingest.raster import Raster
from tests.ingest.makers import read_csv_rows, run_count, write_raster

PIXEL_M2 = (0.004 / 0.9996) ** 2  # UTM's scale on its central meridian


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(windows, "WINDOW_PX", 512)


@pytest.fixture(scope="module")
def expected_detections(ground, reference):
    return reference.detect(ground, 0.4)


def read_columns(out, *names):
    return np.array(
        [[row[name] for name in names] for row in read_csv_rows(out / "detections.csv")], float
    )


def test_windows_detect_each_plant_once(tmp_path, ground, expected_detections):
    result = run_count(write_raster(tmp_path / "a.tif", ground), tmp_path / "out")
    x, y, lat, lon = read_columns(tmp_path / "out", "x", "y", "lat", "lon").T
    assert result.frames > 3
    assert result.plants == pytest.approx(len(expected_detections), rel=0.01)
    assert np.mean(cKDTree(expected_detections.xy).query(np.column_stack([x, y]))[0] < 1) > 0.99
    duplicate_counts = [
        len(cKDTree(xy).query_pairs(2)) for xy in (np.column_stack([x, y]), expected_detections.xy)
    ]
    assert duplicate_counts[0] <= duplicate_counts[1]
    east, north = pyproj.Transformer.from_crs(4326, 32615).transform(lat, lon)
    assert east == pytest.approx(500_000 + x * 0.004, abs=0.002)
    assert north == pytest.approx(4_500_000 - y * 0.004, abs=0.002)
    assert result.area_m2 == pytest.approx(1100 * 800 * PIXEL_M2, rel=1e-5)
    flight = open_flight(tmp_path / "out")
    assert sum(len(record.counted) for record in flight.records) == result.plants
    assert flight.snapshots


def apply_nodata(ground, valid, kind):
    def fill_nodata(pixels, blank):
        return np.where(valid[..., None], pixels, blank).astype(pixels.dtype)

    return {
        "alpha": (ground, {"alpha": valid * np.uint8(255)}),
        "nodata": (fill_nodata(ground, 0), {"nodata": 0, "tiled": False, "compress": "lzw"}),
        "white": (fill_nodata(ground, 255), {}),
        "float": (
            fill_nodata(ground.astype("f4"), -3.4e38),
            {"nodata": -3.4e38, "interleave": "band"},
        ),
        "nan": (fill_nodata(ground.astype("f8") / 255, np.nan), {}),
        "16-bit": (fill_nodata(ground.astype("u2") * 16, 65535), {"nodata": 65535}),
    }[kind]


@pytest.mark.parametrize("kind", ["alpha", "nodata", "white", "float", "nan", "16-bit"])
def test_nodata_has_no_area_and_no_plants(tmp_path, ground, expected_detections, kind):
    valid = np.ones((500, 700), bool)
    valid[:, 560:] = valid[100:200, 150:300] = False
    pixels, profile = apply_nodata(ground[:500, :700], valid, kind)
    result = run_count(write_raster(tmp_path / "a.tif", pixels, **profile), tmp_path / "out")
    assert result.area_m2 == pytest.approx(valid.sum() * PIXEL_M2, rel=0.001)
    x, y = read_columns(tmp_path / "out", "x", "y").astype(int).T
    assert valid[y, x].all()
    x, y = expected_detections.xy[(expected_detections.xy < (700, 500)).all(1)].astype(int).T
    assert result.plants == pytest.approx(valid[y, x].sum(), rel=0.06)
    to_utm = pyproj.Transformer.from_crs(4326, 32615).transform
    rings = [ring for record in open_flight(tmp_path / "out").records for ring in record.coverage]
    coverage = shapely.union_all([shapely.Polygon(np.transpose(to_utm(*ring.T))) for ring in rings])
    assert coverage.area == pytest.approx(result.area_m2, rel=0.01)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:3857", rasterio.Affine(0.008, 0, 1e6, 0, -0.008, 8_399_738)),  # 60 degrees north
        ("EPSG:2232", rasterio.Affine(0.004 / 0.3048, 0, 3e6, 0, -0.004 / 0.3048, 1.5e6)),  # feet
        ("EPSG:4326", rasterio.Affine(7.168e-8, 0, 179.99999, 0, -3.59e-8, 60)),
    ],
)
def test_area_is_measured_on_ellipsoid(tmp_path, ground, crs, transform):
    path = write_raster(tmp_path / "a.tif", ground[:300, :400], crs=crs, transform=transform)
    result = run_count(path, tmp_path / "out")
    assert result.area_m2 == pytest.approx(300 * 400 * 0.004**2, rel=0.005)
    assert np.abs(read_columns(tmp_path / "out", "lon")).max() <= 180


def test_non_square_pixels_are_resampled(tmp_path, ground, expected_detections):
    transform = rasterio.Affine(0.002, 0, 500_000, 0, -0.004, 4_500_000)
    path = write_raster(tmp_path / "a.tif", cv2.resize(ground, (2200, 800)), transform=transform)
    assert run_count(path, tmp_path / "out").plants == pytest.approx(
        len(expected_detections), rel=0.05
    )


@pytest.mark.parametrize(
    "profile",
    [{}, {"tiled": False}, {"compress": "jpeg", "photometric": "ycbcr"}, {"compress": "deflate"}],
)
def test_block_layouts_match_gdal(tmp_path, ground, reference, profile):
    path = write_raster(tmp_path / "a.tif", ground[:790, :1099], **profile)
    with rasterio.open(path) as dataset:
        expected = dataset.read([3, 2, 1]).transpose(1, 2, 0)
    for window in windows.plan_windows(build_mosaics([Raster(path)])[0], reference.info):
        (left, top, right, bottom), actual = window.xyxy, window().bgr
        error = cv2.absdiff(actual, expected[top:bottom, left:right]).mean()
        assert error <= (1.5 if "photometric" in profile else 0)
        unpickled = pickle.loads(pickle.dumps(window))  # without the cached overlaps
        assert np.array_equal(unpickled().bgr, actual)


@pytest.mark.parametrize("layout", ["uint8", "uint16", "float32", "unnamed alpha"])
def test_truncated_file_keeps_readable_windows(tmp_path, ground, expected_detections, layout):
    pixels = {"uint16": ground * np.uint16(257), "float32": ground / np.float32(255)}
    profile = {"blockxsize": 64, "blockysize": 64}
    if layout == "unnamed alpha":
        profile.update(alpha=np.full(ground.shape[:2], 255, np.uint8), photometric="MINISBLACK")
    path = write_raster(tmp_path / "a.tif", pixels.get(layout, ground), **profile)
    # Rows from 512 are lost, which includes part of the central patch.
    os.truncate(path, int(0.63 * path.stat().st_size))
    result = run_count(path, tmp_path / "out")
    assert "cut short" in result.problems[0] and 0 < result.plants < len(expected_detections)
    uncounted_m2 = result.parts[0]["uncounted_m2"]
    assert result.area_m2 + uncounted_m2 == pytest.approx(1100 * 800 * PIXEL_M2, rel=1e-5)


@pytest.mark.parametrize(
    ("bands", "profile", "cause"),
    [
        (1, {}, "1 band"),
        (3, {"crs": None}, "no coordinate system"),
        (3, {"crs": "EPSG:4326"}, "outside its coordinate system"),
        (3, {"transform": rasterio.Affine(0.004, 0, 5e5, 0, -1e-200, 4e6)}, "georeference is"),
    ],
)
def test_unusable_raster_is_rejected_with_cause(tmp_path, ground, bands, profile, cause):
    path = write_raster(tmp_path / "a.tif", ground[:64, :64, :bands], **profile)
    result = run_count(path, tmp_path / "out")
    assert cause in result.problems[0] and result.plants is None


def test_non_utf8_name_is_rejected_with_cause(tmp_path, ground):
    path = write_raster(tmp_path / "a.tif", ground[:64, :64])
    renamed = path.rename(tmp_path / os.fsdecode(b"caf\xe9.tif"))
    assert "not UTF-8" in run_count(renamed, tmp_path / "out").problems[0]


def test_coarse_raster_has_no_total(tmp_path, ground):
    result = run_count(write_raster(tmp_path / "a.tif", ground[:200, :200], 0.02), tmp_path / "out")
    assert result.plants is None and "too coarse" in result.notes[0]


def test_only_disjoint_rasters_are_summed(tmp_path, ground):
    paths = [
        write_raster(
            tmp_path / f"{x}.tif",
            ground[:256, x : x + 256],
            transform=rasterio.Affine(0.004, 0, 700_000 + x * 0.004, 0, -0.004, 4_500_000),
        )
        for x in (0, 256, 128)
    ]
    tiles = run_count(paths[:2], tmp_path / "tiles")
    assert tiles.plants == sum(part["plants"] for part in tiles.parts)
    assert run_count(paths, tmp_path / "twice").plants is None


@given(st.integers(1, 5000), st.integers(200, 900), st.integers(0, 96))
def test_window_cores_partition_axis(length, step, halo):
    spans = list(windows.split_axis(length, step, halo))
    assert [0, *(span[3] for span in spans)] == [*(span[2] for span in spans), length]
    for start, stop, core_start, core_stop in spans:
        assert core_start < core_stop
        assert (start, stop) == (max(core_start - halo, 0), min(core_stop + halo, length))


@pytest.mark.parametrize("seed", range(5))
def test_outlines_have_no_holes_and_match_mask_area(seed):
    noise = cv2.resize(np.random.default_rng(seed).random((9, 9)), (500, 500))
    valid = (noise > 0.3).astype(np.uint8)
    area = sum(shapely.Polygon(ring).area for ring in trace_outlines(valid))
    assert area == pytest.approx(valid.sum(), rel=0.015)
