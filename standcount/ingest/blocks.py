"""Reading uncompressed and JPEG blocks of a GeoTIFF directly into BGR.

GDAL de-interleaves each block, and the JPEG library in rasterio's wheels is several times
slower than OpenCV's, so reading a window through rasterio costs as much as inference.
"""

from __future__ import annotations

import itertools
from typing import BinaryIO

import cv2
import numpy as np
from rasterio import DatasetReader
from rasterio.windows import Window


def read_blocks(
    dataset: DatasetReader, window: Window, bgr: np.ndarray, alpha: np.ndarray | None = None
) -> bool:
    """Read `window` into `bgr` and `alpha`. Return False if not RGB or RGBA, or if corrupt."""
    layout = dataset.tags(ns="IMAGE_STRUCTURE")
    is_jpeg = layout.get("COMPRESSION") == "YCbCr JPEG"
    if dataset.dtypes[0] != "uint8" or layout.get("INTERLEAVE") != "PIXEL" or "NBITS" in layout:
        return False
    if not is_jpeg and {"COMPRESSION", "SOURCE_COLOR_SPACE"} & set(layout):
        return False
    tables = bytes.fromhex((is_jpeg and dataset.get_tag_item("JPEGTABLES", "TIFF", 1)) or "")
    height, width = dataset.block_shapes[0]
    (top, bottom), (left, right) = window.toranges()
    rows = range(top - top % height, bottom, height)
    columns = range(left - left % width, right, width)
    with open(dataset.name, "rb", buffering=0) as file:
        for y, x in itertools.product(rows, columns):
            data = _read_block_bytes(dataset, file, f"{x // width}_{y // height}")
            block = _decode_jpeg(tables, data) if is_jpeg else _decode_raw(data, dataset)
            y0, y1 = max(y, top), min(y + height, bottom)
            x0, x1 = max(x, left), min(x + width, right)
            if block is None or block.shape[1] != width or not y1 - y <= len(block) <= height:
                return False
            pixels = block[y0 - y : y1 - y, x0 - x : x1 - x]
            target = np.s_[y0 - top : y1 - top, x0 - left : x1 - left]
            if is_jpeg:
                bgr[target] = pixels
            else:
                cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGR, bgr[target])
            if alpha is not None:
                cv2.extractChannel(pixels, 3, alpha[target])
    return True


def _read_block_bytes(dataset: DatasetReader, file: BinaryIO, block_id: str) -> bytes:
    offset, size = (
        int(dataset.get_tag_item(f"BLOCK_{item}_{block_id}", "TIFF", 1) or 0)
        for item in ("OFFSET", "SIZE")
    )
    height, width = dataset.block_shapes[0]
    if not 0 < size <= 4 * height * width + 4096 or offset >= 1 << 62:
        return b""
    file.seek(offset)
    data = file.read(size)
    return data if len(data) == size else b""


def _decode_raw(data: bytes, dataset: DatasetReader) -> np.ndarray | None:
    width, band_count = dataset.block_shapes[0][1], dataset.count
    if not data or len(data) % (width * band_count):
        return None
    return np.frombuffer(data, np.uint8).reshape(-1, width, band_count)


def _decode_jpeg(tables: bytes, data: bytes) -> np.ndarray | None:
    """Decode `data` with the file's shared `tables`, which are a JPEG stream without an image."""
    stream = tables[:-2] + data[2:] if tables else data
    return cv2.imdecode(np.frombuffer(stream, np.uint8), cv2.IMREAD_COLOR) if data else None
