"""The same pixels give the same result from every kind of source."""

import cv2
import numpy as np
import pytest

from standcount.edge.images import write_image
from tests.ingest.makers import read_csv_rows, run_count, write_photo, write_raster, write_video


def read_detections(output_directory):
    columns = ("x", "y", "width", "height", "score")
    table = read_csv_rows(output_directory / "detections.csv")
    return np.array(sorted([float(row[name]) for name in columns] for row in table)).reshape(-1, 5)


@pytest.mark.parametrize("sigma", [0, 8, 12, 24])
def test_sources_give_same_status_and_detections(tmp_path, ground, sigma):
    bgr = (cv2.GaussianBlur(ground, (0, 0), sigma) if sigma else ground)[:512, :640]
    write_image(tmp_path / "image.png", bgr)
    xmp = {"Camera:Yaw": 0, "Camera:Pitch": 0, "Camera:AboveGroundAltitude": 2}
    alpha = np.full(bgr.shape[:2], 255, np.uint8)
    alpha[:20, :20] = 0
    paths = [
        tmp_path / "image.png",
        write_photo(tmp_path / "photo.png", bgr, xmp, position=(42, 10)),
        write_video(tmp_path / "video.avi", [bgr], 10),
        write_raster(tmp_path / "mosaic.tif", bgr),
        write_raster(tmp_path / "nodata.tif", bgr, alpha=alpha),
    ]
    results = [run_count(path, tmp_path / path.stem, gsd_cm=0.4, height_m=2.0) for path in paths]
    kinds = [result.parts[0]["source"] for result in results]
    assert kinds == ["pictures", "photos", "video", "orthomosaic", "orthomosaic"]
    expected_status = "uncountable" if sigma else "counted"
    assert [result.by_status for result in results] == [{expected_status: 1}] * len(paths)

    expected, *others, masked = (read_detections(result.out) for result in results)
    assert len(expected) == 0 if sigma else len(expected) > 50
    for detections in others:
        assert np.array_equal(detections, expected)
    # The fill colour of nodata changes the scores within the network's receptive field.
    masked, expected = (each[each[:, :2].max(axis=1) > 200] for each in (masked, expected))
    assert masked == pytest.approx(expected, abs=0.11)
