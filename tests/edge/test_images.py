import os
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from standcount.edge.errors import StandcountError
from standcount.edge.images import find_files, read_image, read_upright_size, write_image

BGR = cv2.resize(np.random.default_rng(0).integers(0, 255, (6, 8, 3), np.uint8), (160, 96))


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_read_image_applies_exif_orientation(tmp_path, suffix, orientation):
    image, path = Image.fromarray(BGR[..., ::-1]), tmp_path / f"a{suffix}"
    image.getexif()[0x0112] = orientation
    image.save(path, exif=image.getexif())
    expected = ImageOps.exif_transpose(image)
    assert read_upright_size(path) == expected.size
    assert cv2.absdiff(read_image(path), np.array(expected)[..., ::-1].copy()).mean() < 4


@pytest.mark.parametrize(
    "pixels",
    [
        cv2.cvtColor(BGR, cv2.COLOR_BGR2BGRA),
        BGR.astype(np.uint16) * 257,
        BGR.astype(np.uint16) * 16,
    ],
    ids=["alpha", "16 bits", "12 bits in 16"],
)
def test_read_image_converts_bit_depths(tmp_path, pixels):
    write_image(tmp_path / "Süd 田.PNG", pixels)
    assert cv2.absdiff(read_image(tmp_path / "Süd 田.PNG"), BGR).max() <= 1


@pytest.mark.parametrize("trailer", [b"", b"\xff\xd9"])
def test_read_image_rejects_truncated_jpeg(tmp_path, trailer):
    data = cv2.imencode(".jpg", BGR)[1].tobytes()
    (tmp_path / "half.jpg").write_bytes(data[: len(data) // 2] + trailer)
    with pytest.raises(StandcountError, match=r"half\.jpg: .*cut short"):
        read_image(tmp_path / "half.jpg")


def test_oversized_bmp_is_rejected_from_header(tmp_path):
    data = bytearray(cv2.imencode(".bmp", BGR)[1])
    data[18:26] = struct.pack("<ii", 30_000, 30_000)
    (tmp_path / "huge.bmp").write_bytes(data)
    with pytest.raises(StandcountError, match="past the limit"):
        read_image(tmp_path / "huge.bmp")


def test_oversized_png_is_rejected_before_decoding(tmp_path):
    data = bytearray(cv2.imencode(".png", BGR)[1])  # decoding it at the new size would fail
    data[16:24] = struct.pack(">II", 17_000, 17_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(StandcountError, match="17000 x 17000 pixels is past the limit"):
        read_image(tmp_path / "huge.png")


def test_oversized_file_is_rejected_before_reading(tmp_path):
    write_image(tmp_path / "huge.jpg", BGR)
    os.truncate(tmp_path / "huge.jpg", 5 << 30)  # a sparse file
    with pytest.raises(StandcountError, match="past the limit of 2 GiB"):
        read_image(tmp_path / "huge.jpg")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp", ".webp"])
def test_read_image_ignores_pillow_limit(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    write_image(tmp_path / f"a{suffix}", BGR)
    assert read_image(str(tmp_path / f"a{suffix}")).shape == BGR.shape
    assert Image.MAX_IMAGE_PIXELS == 100


def test_find_files_skips_hidden_and_non_image_files(tmp_path):
    for name in ("b.JPG", "._b.JPG", "notes.txt", ".cache/c.png", "day/a.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_files([tmp_path]) == [tmp_path / "b.JPG", tmp_path / "day/a.png"]
