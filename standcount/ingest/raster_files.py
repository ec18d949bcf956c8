"""Recognises georeferenced rasters by their names, tags and sidecars, without importing GDAL."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

from standcount.edge.errors import StandcountError
from standcount.ingest.tags import Tags

VRT_SUFFIX = ".vrt"
GEOPACKAGE_SUFFIX = ".gpkg"  # may hold outlines instead of pixels
# Pillow does not open these.
RASTER_SUFFIXES = frozenset({VRT_SUFFIX, GEOPACKAGE_SUFFIX, ".jp2", ".j2k", ".img"})
_GEOTIFF_TAGS = ("33550", "33922", "34264")  # ModelPixelScale, ModelTiepoint, ModelTransformation
_MAX_XML_BYTES = 64_000_000
_MAX_VRT_DEPTH = 8


def is_georeferenced(path: Path, tags: Tags) -> bool:
    # An editor copies GeoTIFF tags into a JPEG even after a crop, so GDAL ignores them there.
    suffix = path.suffix.lower()
    if suffix.startswith(".tif") and any(tag in tags.values for tag in _GEOTIFF_TAGS):
        return True
    if find_sidecar(path, f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld", ".tab"):
        return True
    auxiliary = find_sidecar(path, f"{path.suffix}.aux.xml")  # may hold only statistics
    return auxiliary is not None and any(
        element.tag in ("GeoTransform", "GCPList") for element in _parse_xml(auxiliary)
    )


def find_sidecar(path: Path, *suffixes: str) -> Path | None:
    names = (path.stem + cased for suffix in suffixes for cased in (suffix, suffix.upper()))
    return next(filter(Path.is_file, map(path.with_name, names)), None)


def list_vrt_sources(path: Path, depth: int = 0) -> list[Path]:
    """Return the files that `path` reads if it is a VRT. Refuse any that is not a local file."""
    if path.suffix.lower() != VRT_SUFFIX:
        return []
    if depth > _MAX_VRT_DEPTH:
        cause = f"the VRT files nest more than {_MAX_VRT_DEPTH} deep"
        raise StandcountError(path, cause, "Build one VRT from the tiles.")
    sources: dict[Path, None] = {}
    for element in _parse_xml(path).iter():
        if element.tag.rpartition("}")[2].lower() in ("sourcefilename", "sourcedataset"):
            is_relative = element.get("relativeToVRT", "0") != "0"
            source = (path.resolve().parent if is_relative else Path()) / (element.text or "")
            if not source.is_file():
                cause = f"the source {element.text} is not a file on this computer"
                raise StandcountError(path, cause, "Copy the sources with the VRT.")
            sources[source.resolve()] = None
    return [*sources, *(each for file in sources for each in list_vrt_sources(file, depth + 1))]


def _parse_xml(path: Path) -> ElementTree.Element:
    try:
        if path.stat().st_size > _MAX_XML_BYTES:
            raise ValueError(f"past the limit of {_MAX_XML_BYTES // 10**6} MB")
        return ElementTree.parse(path).getroot()
    except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
        raise StandcountError(
            path, f"the XML is unreadable ({error})", "Export it again."
        ) from error
