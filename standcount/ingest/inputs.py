"""Classifies the input paths as photos, videos, orthomosaics and logs, and names each file."""

from __future__ import annotations

import dataclasses
import fnmatch
import functools
import importlib.util
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Sequence

from standcount.edge.errors import StandcountError
from standcount.edge.images import IMAGE_SUFFIXES, VIDEO_SUFFIXES, find_files
from standcount.edge.output_directory import ARCHIVE_DIRECTORY, STATE_DIRECTORY
from standcount.ingest.geotags import GEO_FILE, is_geotag_table, read_geotags
from standcount.ingest.photos import Photo, parse_photo
from standcount.ingest.raster_files import (
    GEOPACKAGE_SUFFIX,
    RASTER_SUFFIXES,
    is_georeferenced,
    list_vrt_sources,
)
from standcount.ingest.result import RESULT_PATTERNS
from standcount.ingest.settings import CountSettings
from standcount.ingest.tags import Tags, read_tags

FRAME_TABLE, SUBTITLES_SUFFIX = "frames.csv", ".srt"
_LOG_SUFFIXES = frozenset({".tlog", ".bin", ".ulg"})
_TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt"})
# Image formats that are reported, as nothing here decodes them.
_UNSUPPORTED_SUFFIXES = frozenset(
    {".dng", ".arw", ".cr2", ".cr3", ".nef", ".raf", ".orf", ".rw2", ".pef", ".srw", ".iiq", ".3fr"}
    | {".gpr", ".raw", ".avif", ".jxl", ".gif", ".mpo", ".psd", ".exr", ".tga", ".ppm", ".pgm"}
    | {".ecw", ".sid", ".mbtiles", ".kmz"}
)
_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | RASTER_SUFFIXES | _UNSUPPORTED_SUFFIXES
_SUFFIXES = (_SUFFIXES | _LOG_SUFFIXES | _TABLE_SUFFIXES) - {".kmz"}  # usually an outline
_TIFF_MAGIC_BYTES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


@dataclass
class Inputs:
    """Every path is absolute."""

    photos: list[Photo] = field(default_factory=list)
    videos: list[Path] = field(default_factory=list)
    rasters: list[Path] = field(default_factory=list)
    vrt_sources: dict[Path, list[Path]] = field(default_factory=dict)  # for each of `rasters`
    tables: list[Path] = field(default_factory=list)
    named_geotags: list[Path] = field(default_factory=list)
    discovered_geotags: list[Path] = field(default_factory=list)  # tables that may hold geotags
    skipped: dict[Path, str] = field(default_factory=dict)  # with the reason
    named_logs: list[Path] = field(default_factory=list)
    discovered_logs: list[Path] = field(default_factory=list)
    errors: dict[Path, StandcountError] = field(default_factory=dict)
    names: dict[Path, str] = field(default_factory=dict)  # unique; used in the results
    times: dict[Path, tuple[Path, float]] = field(default_factory=dict)  # frame table and time

    @property
    def has_images(self) -> bool:
        return bool(self.photos or self.videos or self.rasters)

    def estimate_pixel_count(self) -> int:
        pixels = sum(photo.size_wh[0] * photo.size_wh[1] for photo in self.photos)
        rasters = [
            *self.rasters,
            *(file for path in self.rasters for file in self.vrt_sources[path]),
        ]
        pixels += sum(2 * path.stat().st_size for path in rasters)
        return pixels + sum(30 * path.stat().st_size for path in self.videos)


def collect_inputs(paths: Sequence[Path], settings: CountSettings) -> Inputs:
    inputs = Inputs()
    files: dict[Path, str] = {}
    for input_path in paths:
        root = _make_absolute(input_path)
        try:
            file_paths = _find_input_files(root)
        except StandcountError as error:
            inputs.errors[root], inputs.names[root] = error, str(input_path)
            continue
        for path in file_paths:
            if path.suffix.lower() in _LOG_SUFFIXES:
                (inputs.named_logs if path == root else inputs.discovered_logs).append(path)
            elif path.suffix.lower() in _TABLE_SUFFIXES:
                _classify_table(inputs, path, is_named=path == root)
            elif path.suffix.lower() != SUBTITLES_SUFFIX:  # subtitles are found from their video
                files.setdefault(
                    path, path.name if path == root else _format_relative_path(path, root)
                )
    if settings.log and settings.log.suffix.lower() in _TABLE_SUFFIXES:
        inputs.named_geotags.append(_make_absolute(settings.log))
    elif settings.log:
        inputs.named_logs = list(dict.fromkeys([*inputs.named_logs, _make_absolute(settings.log)]))
    _read_tables(inputs, files)
    inputs.names.update(_make_names_unique(files))
    decodable = {
        path.with_suffix(""): path for path in files if path.suffix.lower() in IMAGE_SUFFIXES
    }
    for path in _remove_aliases(list(files)):
        try:
            if path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
                _skip_unsupported_file(inputs, path, decodable.get(path.with_suffix("")))
            else:
                _classify_file(inputs, path, settings)
        except StandcountError as error:
            inputs.errors[path] = error
    _skip_vrt_sources(inputs)
    if not settings.separate:
        _apply_geotags(inputs, settings.height_m)
    return inputs


def _classify_table(inputs: Inputs, path: Path, is_named: bool) -> None:
    if path.name.lower() == FRAME_TABLE:
        inputs.tables.append(path)
    elif not is_named:
        inputs.discovered_geotags.append(path)
    elif path.suffix.lower() == ".txt" or is_geotag_table(path):
        inputs.named_geotags.append(path)
    else:
        inputs.tables.append(path)


def _apply_geotags(inputs: Inputs, height_m: float | None) -> None:
    """A named table and a geo.txt replace tagged positions. Any other table only adds them."""
    paths = [photo.path for photo in inputs.photos]
    geotags: dict[Path, dict[str, float]] = {}
    for table in dict.fromkeys(inputs.named_geotags):
        geotags.update(_read_required_geotags(table, paths))
    if not (inputs.named_geotags or inputs.named_logs):
        adjacent = filter(Path.is_file, {path.with_name(GEO_FILE) for path in paths})
        untagged = [photo.path for photo in inputs.photos if not photo.position]
        for table in sorted({*adjacent, *inputs.discovered_geotags}):
            is_geo_file = table.name.lower() == GEO_FILE
            below = [p for p in (paths if is_geo_file else untagged) if table.parent in p.parents]
            if is_geo_file and not set(below).isdisjoint(untagged):
                geotags.update(_read_required_geotags(table, below))
            elif below and (is_geo_file or is_geotag_table(table, below)):
                geotags.update(read_geotags(table, below))
    for index, path in enumerate(paths):
        if path in geotags:
            tags = read_tags(path)
            tags = dataclasses.replace(tags, values={**tags.values, **geotags[path]})
            inputs.photos[index] = parse_photo(path, tags, height_m)


def _read_required_geotags(table: Path, paths: list[Path]) -> dict[Path, dict[str, float]]:
    if geotags := read_geotags(table, paths):
        return geotags
    cause = "the table gives a position for none of the photos"
    raise StandcountError(table, cause, "Check its image names, or pass --separate.")


def _skip_unsupported_file(inputs: Inputs, path: Path, sibling: Path | None) -> None:
    if sibling is None:
        cause = f"{path.suffix[1:].upper()} images are not supported"
        raise StandcountError(path, cause, "Convert it to JPEG or GeoTIFF, with its tags.")
    inputs.skipped[path] = f"{sibling.name} is counted instead"


def _skip_vrt_sources(inputs: Inputs) -> None:
    vrt_by_source = {file: vrt for vrt, files in inputs.vrt_sources.items() for file in files}
    if not vrt_by_source:
        return
    for path in [*inputs.rasters, *(photo.path for photo in inputs.photos)]:
        if vrt := vrt_by_source.get(path.resolve()):
            inputs.skipped[path] = f"it is counted as a part of {vrt.name}"
    inputs.rasters = [path for path in inputs.rasters if path not in inputs.skipped]
    inputs.photos = [photo for photo in inputs.photos if photo.path not in inputs.skipped]


def _make_absolute(path: Path) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))  # a symlink keeps its own name


def detect_log_format(path: Path) -> str | None:
    """Identify the format by its magic bytes, as cameras and receivers write .bin files too."""
    magic = _read_magic_bytes(path)
    if magic == b"ULog":
        return "ulog"
    if magic[:3] == b"\xa3\x95\x80":
        return "dataflash"
    return "tlog" if magic and path.suffix.lower() not in (".bin", ".ulg") else None


def _is_result(path: Path) -> bool:
    """Return whether `count` wrote `path`, which must not become input."""
    patterns = (ARCHIVE_DIRECTORY, *RESULT_PATTERNS)
    has_result_name = any(fnmatch.fnmatch(path.name, pattern) for pattern in patterns)
    return has_result_name and (path.parent / RESULT_PATTERNS[0]).is_file()


def _find_input_files(root: Path) -> list[Path]:
    if STATE_DIRECTORY in root.parts:
        raise StandcountError(root, "the path is in a state directory", "Give the original files.")
    is_result = functools.lru_cache(None)(_is_result)

    def is_input(path: Path) -> bool:
        if any(map(is_result, list(path.parents)[: len(path.parts) - len(root.parts) - 1])):
            return False
        if path.suffix.lower() in _TABLE_SUFFIXES:
            is_known = path.name.lower() in (FRAME_TABLE, GEO_FILE)
            return is_known or (path.suffix.lower() != ".txt" and not is_result(path))
        if path.suffix.lower() == GEOPACKAGE_SUFFIX:
            return _contains_raster(path)
        return path.suffix.lower() not in _LOG_SUFFIXES or detect_log_format(path) is not None

    file_paths = [path for path in find_files([root], _SUFFIXES) if path == root or is_input(path)]
    if root.is_dir() and all(
        path.suffix.lower() in _TABLE_SUFFIXES and path.name.lower() != FRAME_TABLE
        for path in file_paths
    ):
        remedy = "Give JPEG, HEIC, PNG or TIFF images, a video, an orthomosaic or a .tlog."
        raise StandcountError(root, "the directory contains nothing to count", remedy)
    return file_paths


def _contains_raster(path: Path) -> bool:
    if not importlib.util.find_spec("rasterio"):
        return False
    from standcount.ingest.raster import has_raster_bands

    return has_raster_bands(path)


def _read_tables(inputs: Inputs, files: dict[Path, str]) -> None:
    """Read image times from each frames.csv. A table among the inputs also names its images."""
    adjacent = {path.parents[1] / FRAME_TABLE for path in files if path.parent.name == "frames"}
    implied = sorted(path for path in adjacent if path.is_file()) if inputs.named_logs else []
    for table in dict.fromkeys([*inputs.tables, *implied]):
        from standcount.edge.cameras.recorded import FrameTable

        for frame in FrameTable(table).read_frames():
            path = _make_absolute(Path(str(frame.path)))
            inputs.times[path] = table, frame.time
            if table in inputs.tables:
                files[path] = frame.name


def _make_names_unique(files: dict[Path, str]) -> dict[Path, str]:
    if len({name.casefold() for name in files.values()}) == len(files):
        return files
    common = Path(os.path.commonpath([path.parent for path in files]))
    return {path: _format_relative_path(path, common) for path in files}


def _remove_aliases(paths: list[Path]) -> list[Path]:
    """Keep only the first of the `paths` that resolve to one file."""
    by_real_path: dict[str, Path] = {}
    for path in paths:
        by_real_path.setdefault(os.path.realpath(path), path)
    return list(by_real_path.values())


def _classify_file(inputs: Inputs, path: Path, settings: CountSettings) -> None:
    if path.suffix.lower() in VIDEO_SUFFIXES:
        inputs.videos.append(path)
        return
    tags = None if path.suffix.lower() in RASTER_SUFFIXES else _read_image_tags(path)
    if tags and ((settings.separate and settings.gsd_cm) or not is_georeferenced(path, tags)):
        inputs.photos.append(parse_photo(path, tags, settings.height_m))
    else:
        inputs.vrt_sources[path] = list_vrt_sources(path)
        inputs.rasters.append(path)


def _read_image_tags(path: Path) -> Tags | None:
    """Return None for a TIFF that only GDAL opens, such as one with floats or many bands."""
    try:
        return read_tags(path)
    except StandcountError:
        if _read_magic_bytes(path) in _TIFF_MAGIC_BYTES and importlib.util.find_spec("rasterio"):
            return None
        raise


def _read_magic_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(4)
    except OSError as error:
        raise StandcountError(path, error.strerror or str(error), "Check the path.") from error


def _format_relative_path(path: Path, directory: Path) -> str:
    return path.relative_to(directory).as_posix()
