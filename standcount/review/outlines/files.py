"""Finding the outline files in a file, a directory or an archive."""

from __future__ import annotations

import tempfile
import zipfile
import zlib
from pathlib import Path

from standcount.edge.errors import StandcountError
from standcount.edge.images import find_files
from standcount.review.outlines.features import MAX_OUTLINE_BYTES, REMEDY, Feature
from standcount.review.outlines.isoxml import is_task_data, read_task_data
from standcount.review.outlines.layers import read_layers

_FORMATS, _ARCHIVES = (".geojson", ".json", ".shp", ".kml", ".gpkg", ".xml"), (".zip", ".kmz")
_SUFFIXES = _FORMATS + _ARCHIVES
_MAX_FILES = 20_000
_MAX_ARCHIVE_DEPTH = 3
# RuntimeError is for a password, or an unsupported compression method.
_ARCHIVE_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError)


def read_features(path: Path) -> tuple[list[Feature], list[str]]:
    """Return the features of every layer under `path`, and warnings about what was left out."""
    if not path.is_dir() and path.exists() and path.suffix.lower() not in _SUFFIXES:
        raise StandcountError(path, f"the suffix must be one of {', '.join(_SUFFIXES)}", REMEDY)
    reader = _Reader(path)
    if path.is_dir():
        reader.read_directory(path, str(path), 0)
    else:
        reader.add_size(sum(file.stat().st_size for file in find_files([path])), 1)
        reader.read_file(path, str(path), 0)
    return reader.features, reader.warnings


class _Reader:
    """`source` is a file's name in messages; for an archive's member it is not its path."""

    def __init__(self, root: Path) -> None:
        self._root, self._byte_count, self._file_count = root, 0, 0
        self.features: list[Feature] = []
        self.warnings: list[str] = []

    def add_size(self, byte_count: int, file_count: int) -> None:
        self._byte_count += byte_count
        self._file_count += file_count
        if self._byte_count > MAX_OUTLINE_BYTES or self._file_count > _MAX_FILES:
            cause = (
                f"size is {self._byte_count:,} bytes in {self._file_count:,} files, past the "
                f"limit of {MAX_OUTLINE_BYTES // 10**6} MB or {_MAX_FILES:,} files"
            )
            raise StandcountError(self._root, cause, "Export only this field.")

    def read_file(self, path: Path, source: str, depth: int) -> None:
        if path.suffix.lower() in _ARCHIVES:
            self._read_archive(path, source, depth + 1)
        elif path.suffix.lower() == ".xml":
            self.features += read_task_data(path, source)
        else:
            self.features += read_layers(path, source, self.warnings)

    def read_directory(self, directory: Path, source: str, depth: int) -> None:
        paths = find_files([directory], frozenset(_SUFFIXES))
        if not depth:  # an archive's members are counted before they are extracted
            self.add_size(sum(path.stat().st_size for path in paths), len(paths))
        # Of duplicates the first is kept, and KML often lacks the attribute table.
        for path in sorted(paths, key=lambda path: path.suffix.lower() in (".kml", ".kmz")):
            if not _is_sidecar(path):
                self.read_file(path, f"{source}/{path.relative_to(directory).as_posix()}", depth)

    def _read_archive(self, path: Path, source: str, depth: int) -> None:
        if depth > _MAX_ARCHIVE_DEPTH:
            cause = f"archives are nested past the limit of {_MAX_ARCHIVE_DEPTH} levels"
            raise StandcountError(source, cause, "Extract the archive.")
        with tempfile.TemporaryDirectory() as directory:
            try:
                with zipfile.ZipFile(path) as archive:
                    members = archive.infolist()
                    self.add_size(sum(member.file_size for member in members), len(members))
                    for member in members:
                        member.filename = member.filename.replace("\\", "/")  # from PowerShell
                    archive.extractall(directory, members)
            except _ARCHIVE_ERRORS as error:
                cause = f"the archive cannot be read ({error})"
                raise StandcountError(source, cause, "Extract it, or copy it again.") from error
            self.read_directory(Path(directory), source, depth)


def _is_sidecar(path: Path) -> bool:
    """Return whether `path` is metadata, which exporters put beside the outlines."""
    if path.suffix.lower() == ".json":
        return b'"geometry"' not in (data := path.read_bytes()) and b'"coordinates"' not in data
    return path.suffix.lower() == ".xml" and not is_task_data(path)
