"""An image's EXIF and XMP tags as one flat mapping, read without decoding pixels."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from PIL import ExifTags, Image

from standcount.edge.errors import StandcountError
from standcount.edge.images import open_image

PARSE_ERROR_KEY = "damage"  # replaces unreadable tags; the pixels may still be valid
_EXIF_IFD, _GPS_IFD, _TIFF_XMP, _WIDTH, _HEIGHT = 0x8769, 0x8825, 700, 256, 257
# Vendors spell a namespace URI in several ways; the first of these words in it is the family.
_XMP_FAMILIES = ("drone", "camera", "sensefly")


@dataclass(frozen=True)
class Tags:
    """Keys are EXIF names (`FocalLength`) or XMP family and name (`drone:GimbalYawDegree`).

    A field of an XMP structure follows a slash (`drone:CameraOrientationNED/Yaw`).
    """

    size_wh: tuple[int, int]  # as stored, before any EXIF rotation
    values: dict[str, Any]
    is_monochrome: bool = False

    @property
    def make(self) -> str:
        return self.get_text("Make").lower()

    def get_text(self, name: str) -> str:
        value = self.values.get(name, "")
        text = value.decode("latin-1") if isinstance(value, bytes) else str(value)
        return text.strip("\0 \t\r\n")

    def get_numbers(self, name: str) -> list[float]:
        """Return the numbers in tag `name`; none if it is absent or any is not finite."""
        value = self.values.get(name, ())
        if isinstance(value, str):
            value = value.rpartition(";")[2].replace(",", " ").split()  # DJI puts a date first
        try:
            parts = value if isinstance(value, (tuple, list, bytes)) else [value]
            numbers = [_parse_number(part) for part in parts]
        except (TypeError, ValueError, ArithmeticError):
            return []
        return numbers if all(map(math.isfinite, numbers)) else []

    def get_number(self, *names: str) -> float | None:
        """Return the value of the first tag in `names` that holds exactly one number."""
        return next((tag[0] for tag in map(self.get_numbers, names) if len(tag) == 1), None)


def read_tags(path: Path) -> Tags:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Pillow warns about non-standard vendor EXIF
            with open_image(path) as image:
                values = {**_read_exif(image), **parse_xmp(_find_xmp_packet(image))}
                tiff = getattr(image, "tag_v2", None)  # Pillow applies orientation to a TIFF's size
                width, height = (tiff[_WIDTH], tiff[_HEIGHT]) if tiff else image.size
                if orientation := image.info.get("original_orientation"):  # HEIF opens rotated
                    values["Orientation"] = orientation
                    width, height = (height, width) if orientation > 4 else (width, height)
                return Tags((width, height), values, Image.getmodebase(image.mode) == "L")
    except (OSError, ValueError, SyntaxError) as error:
        cause = getattr(error, "strerror", None) or "the file is damaged, or not an image"
        raise StandcountError(path, cause, "Copy the file again, or convert it to JPEG.") from error


def parse_xmp(packet: bytes) -> dict[str, str]:
    start, end = packet.find(b"<x:xmpmeta"), packet.rfind(b"</x:xmpmeta>")
    if not 0 <= start < end:
        return {}
    try:
        root = ElementTree.fromstring(packet[start:end] + b"</x:xmpmeta>")
    except ElementTree.ParseError as error:
        return {PARSE_ERROR_KEY: f"the XMP is damaged ({error})"}
    values = {}
    for element in root.iter():
        items = [item.text or "" for item in element.iterfind("./*/{*}li")]
        text = " ".join(items) or element.text or ""
        for qualified_name, value in [(element.tag, text), *element.attrib.items()]:
            if key := _format_xmp_key(qualified_name):
                values[key] = value
        if key := _format_xmp_key(element.tag):
            # RDF writes fields as attributes or elements, with or without an rdf:Description.
            for node in (element, *element.iterfind("{*}Description")):
                fields = [*node.attrib.items(), *((child.tag, child.text or "") for child in node)]
                values.update({f"{key}/{name.rpartition('}')[2]}": text for name, text in fields})
    return values


def _format_xmp_key(qualified_name: str) -> str | None:
    namespace, _, name = qualified_name.rpartition("}")
    return next((f"{word}:{name}" for word in _XMP_FAMILIES if word in namespace.lower()), None)


def _read_exif(image: Image.Image) -> dict[str, Any]:
    try:
        exif = Image.Image.getexif(image)  # a PNG's own method decodes every pixel first
        values = {
            ExifTags.TAGS.get(tag, str(tag)): value
            for ifd in (exif, exif.get_ifd(_EXIF_IFD))
            for tag, value in ifd.items()
        }
        gps = exif.get_ifd(_GPS_IFD)
    except Exception as error:  # corrupt input raises arbitrary exception types
        return {PARSE_ERROR_KEY: f"the EXIF is damaged ({error})"}
    return {**values, **{ExifTags.GPSTAGS.get(tag, str(tag)): gps[tag] for tag in gps}}


def _find_xmp_packet(image: Image.Image) -> bytes:
    packets = [data for _, data in getattr(image, "applist", ()) if b"<x:xmpmeta" in data]
    packets += [getattr(image, "tag_v2", {}).get(_TIFF_XMP), image.info.get("xmp")]
    return next((packet for packet in packets if isinstance(packet, bytes)), b"")


def _parse_number(part: Any) -> float:
    if isinstance(part, str) and "/" in part:
        numerator, denominator = part.split("/")
        return float(numerator) / float(denominator)
    return float(part)
