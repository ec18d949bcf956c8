import numpy as np
import pytest

from standcount.edge.cameras.pixels import (
    FORMATS,
    build_tone_tables,
    convert_to_bgr,
    get_pixel_format,
    sample_bgr,
    view_pixels,
)
from standcount.edge.errors import StandcountError

LEVELS = {"R": 200, "G": 120, "B": 40, "a": 255}
MOSAICS = {"BayerRG8": "RGGB", "BayerGR8": "GRBG", "BayerGB8": "GBRG", "BayerBG8": "BGGR"}


@pytest.mark.parametrize("name", sorted(set(FORMATS) - {"Mono8"}))
def test_every_format_with_padded_rows_converts_to_bgr(name):
    pixel_format = FORMATS[name]
    if name in MOSAICS:
        rows = np.tile(np.reshape([LEVELS[c] for c in MOSAICS[name]], (2, 2)), (3, 4))
    else:
        rows = np.tile([LEVELS[c] for c in name[: pixel_format.channels]], (6, 8))
    memory = np.pad(rows, ((0, 0), (0, 5))).astype(np.uint8).tobytes() + b"chunk data"
    raw = view_pixels(memory, 8, 6, pixel_format.channels, 5)
    assert np.array_equal(sample_bgr(raw, pixel_format), [(40, 120, 200)] * 2)
    tables = build_tone_tables(np.array([3, 1, 0.5]), 1)
    for region in (raw, raw[:5], raw[:, :7]):
        assert (convert_to_bgr(region, pixel_format, tables) == (120, 120, 100)).all()
    bgr = convert_to_bgr(raw, get_pixel_format(pixel_format.code))
    assert np.array_equal(bgr, np.full((6, 8, 3), (40, 120, 200)))


def test_gamma_brightens_shadows():
    tables = build_tone_tables(np.ones(3), 2.2)
    raw = np.uint8([0, 46, 255]).reshape(1, 3, 1)
    assert convert_to_bgr(raw, FORMATS["Mono8"], tables)[0, :, 1].tolist() == [0, 117, 255]


def test_unsupported_bit_depth_is_rejected():
    with pytest.raises(StandcountError, match="0x01100007"):
        get_pixel_format(0x01100007)
