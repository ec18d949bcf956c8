"""Write the images, videos and orthomosaics that count_speed.py times (about 6 GB)."""

from __future__ import annotations

import argparse
import itertools
import shutil
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.windows import Window

from standcount.edge.images import find_files, read_image, write_image
from standcount.simulation.field import render_field

GSD_CM = 0.4
FRAME_WH, VIDEO_WH = (3072, 2048), (1920, 1080)
GROUND_PX = 4096
SIDES_PX = {"small": 10_000, "large": 31_623}  # a tenth of a gigapixel, and one
TILED = {"tiled": True, "blockxsize": 512, "blockysize": 512}
LAYOUTS = {
    "jpeg": {**TILED, "count": 3, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90},
    "plain": {**TILED, "count": 4},
    "deflate": {**TILED, "count": 4, "compress": "deflate", "predictor": 2, "zlevel": 1},
    "lzw": {**TILED, "count": 4, "compress": "lzw", "predictor": 2},
    "strips": {"count": 4, "compress": "lzw", "predictor": 2},
}


def make_ground(tile_directory: Path | None) -> np.ndarray:
    if tile_directory is None:
        return render_field(GROUND_PX, GROUND_PX, seed=11).bgr
    images = itertools.cycle(read_image(path)[:512, :512] for path in find_files([tile_directory]))
    indices = range(GROUND_PX // 512)
    return np.vstack([np.hstack([next(images) for _ in indices]) for _ in indices])


def write_orthomosaic(path: Path, ground: np.ndarray, side_px: int, layout: dict) -> None:
    bands = np.dstack([ground[..., ::-1], np.full(ground.shape[:2], 255, np.uint8)])
    bands = bands.transpose(2, 0, 1)[: layout["count"]]
    strip = np.tile(bands, -(-side_px // GROUND_PX))[..., :side_px]
    transform = rasterio.Affine(GSD_CM / 100, 0, 500_000, 0, -GSD_CM / 100, 4_500_000)
    profile = {"crs": "EPSG:32615", "transform": transform, "dtype": "uint8", "bigtiff": "yes"}
    with rasterio.open(path, "w", "GTiff", side_px, side_px, **profile, **layout) as dataset:
        for top in range(0, side_px, GROUND_PX):
            rows = strip[:, : side_px - top]
            dataset.write(rows, window=Window(0, top, side_px, rows.shape[1]))


def write_video(path: Path, ground: np.ndarray, frame_count: int) -> None:
    video = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), 30, VIDEO_WH)
    for top in range(0, 5 * frame_count, 5):
        video.write(ground[top : top + VIDEO_WH[1], : VIDEO_WH[0]])
    video.release()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tiles", type=Path, help="real images at 0.4 cm/px (default: synthetic)")
    args = parser.parse_args()
    ground, directory = make_ground(args.tiles), args.directory
    write_image(directory / "small.jpg", ground[:640, :640])
    write_image(directory / "frame.jpg", ground[: FRAME_WH[1], : FRAME_WH[0]])
    for size, count in (("small", 10), ("large", 100)):
        (directory / f"images-{size}").mkdir(exist_ok=True)
        for index in range(count):
            shutil.copy(directory / "frame.jpg", directory / f"images-{size}/{index:03d}.jpg")
        write_video(directory / f"video-{size}.mp4", ground, 3 * count)
    for name, layout in LAYOUTS.items():
        write_orthomosaic(directory / f"{name}-small.tif", ground, SIDES_PX["small"], layout)
    for name in ("jpeg", "plain"):
        write_orthomosaic(directory / f"{name}-large.tif", ground, SIDES_PX["large"], LAYOUTS[name])


if __name__ == "__main__":
    main()
