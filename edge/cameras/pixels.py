"""Conversion of a camera's raw bytes to BGR."""

from __future__ import annotations

from typing import Any, NamedTuple

import cv2
import numpy as np

from standcount.edge.errors import StandcountError


class PixelFormat(NamedTuple):
    name: str  # GenICam's
    code: int  # GenICam's
    channels: int
    conversion: int | None

    @property
    def is_mono(self) -> bool:
        return self.name == "Mono8"

    @property
    def bayer_cell(self) -> np.ndarray | None:
        """The BGR channel index of each pixel in a mosaic's 2 x 2 cell, or None."""
        return _BAYER_CELLS.get(self.name)


_BAYER_CELLS = {
    f"Bayer{colours[:2]}8": np.reshape(["BGR".index(colour) for colour in colours], (2, 2))
    for colours in ("RGGB", "GRBG", "GBRG", "BGGR")
}
_SAMPLE_GRID_SIZE, _SAMPLE_BLOCK_PX = 48, 4

# In order of preference: a mosaic needs a third of the bandwidth, and is debayered on demand.
# GenICam names a mosaic by its first two pixels, and OpenCV by the second row's next two.
FORMATS = {
    entry.name: entry
    for entry in (
        PixelFormat("BayerRG8", 0x01080009, 1, cv2.COLOR_BayerBG2BGR),
        PixelFormat("BayerGR8", 0x01080008, 1, cv2.COLOR_BayerGB2BGR),
        PixelFormat("BayerGB8", 0x0108000A, 1, cv2.COLOR_BayerGR2BGR),
        PixelFormat("BayerBG8", 0x0108000B, 1, cv2.COLOR_BayerRG2BGR),
        PixelFormat("BGR8", 0x02180015, 3, None),
        PixelFormat("BGR8Packed", 0x02180015, 3, None),
        PixelFormat("RGB8", 0x02180014, 3, cv2.COLOR_RGB2BGR),
        PixelFormat("RGB8Packed", 0x02180014, 3, cv2.COLOR_RGB2BGR),
        PixelFormat("BGRa8", 0x02200017, 4, cv2.COLOR_BGRA2BGR),
        PixelFormat("RGBa8", 0x02200016, 4, cv2.COLOR_RGBA2BGR),
        PixelFormat("Mono8", 0x01080001, 1, cv2.COLOR_GRAY2BGR),
    )
}


def get_pixel_format(code: int) -> PixelFormat:
    for entry in FORMATS.values():
        if entry.code == code:
            return entry
    remedy = f"Set camera.pixel_format to one of {', '.join(FORMATS)}."
    raise StandcountError("camera", f"pixel format {code:#010x} is not supported", remedy)


def view_pixels(memory: Any, width: int, height: int, channels: int, padding: int) -> np.ndarray:
    """Return a view of the image in `memory`, whose rows end in `padding` bytes."""
    pitch = width * channels + padding
    rows = np.frombuffer(memory, np.uint8, pitch * height).reshape(height, pitch)
    return rows[:, : width * channels].reshape(height, width, channels)


def convert_to_bgr(
    raw: np.ndarray, pixel_format: PixelFormat, tables: np.ndarray | None = None
) -> np.ndarray:
    """Return `raw` as a new BGR array, mapped through the 256 x 3 lookup `tables` if given."""
    cell, (height, width) = pixel_format.bayer_cell, raw.shape[:2]
    if tables is not None and cell is not None and width % 2 == 0 and height > 1:
        # A mosaic has a third of the values. Its even and odd rows are two-channel images.
        mosaic = np.empty((height, width // 2, 2), np.uint8)
        pairs = raw.reshape(mosaic.shape)
        for row, channels in enumerate(cell):
            table = np.ascontiguousarray(tables[None, :, channels])
            cv2.LUT(pairs[row::2], table, mosaic[row::2])
        raw, tables = mosaic.reshape(height, width), None
    conversion = pixel_format.conversion
    bgr = raw.copy() if conversion is None else cv2.cvtColor(raw, conversion)
    return bgr if tables is None else cv2.LUT(bgr, tables[None], bgr)


def build_tone_tables(gains_bgr: np.ndarray, gamma: float) -> np.ndarray:
    """Return the 256 x 3 lookup tables that apply `gains_bgr` and then `gamma`."""
    linear = np.minimum(np.linspace(0, 1, 256)[:, None] * gains_bgr, 1)
    return np.rint(255 * linear ** (1 / gamma)).astype(np.uint8)


def sample_bgr(raw: np.ndarray, pixel_format: PixelFormat) -> np.ndarray:
    """Return the N x 3 mean BGR values of small blocks on a grid over `raw`."""
    block_px = _SAMPLE_BLOCK_PX
    rows, columns = (
        np.arange(0, side - block_px + 1, block_px * -(-side // (block_px * _SAMPLE_GRID_SIZE)))
        for side in raw.shape[:2]
    )
    offsets = np.arange(block_px)
    pixels = raw[np.ix_((rows[:, None] + offsets).ravel(), (columns[:, None] + offsets).ravel())]
    cell = pixel_format.bayer_cell
    if cell is None:
        planes = cv2.split(convert_to_bgr(pixels, pixel_format))
    else:  # not debayered, which would mix adjacent blocks
        pixels = pixels.reshape(pixels.shape[:2]).astype(np.float32)
        planes = [
            np.mean([pixels[y::2, x::2] for y, x in np.argwhere(cell == channel)], 0)
            for channel in range(3)
        ]
    image = cv2.merge(planes).astype(np.float32)
    return cv2.resize(image, (len(columns), len(rows)), interpolation=cv2.INTER_AREA).reshape(-1, 3)
