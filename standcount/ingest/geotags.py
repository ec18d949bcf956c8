"""Photo positions from a sidecar table: a CSV with headings, or OpenDroneMap's geo.txt."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Callable, Iterator, NamedTuple, Sequence

from standcount.edge.errors import StandcountError
from standcount.edge.tables import MAX_TABLE_BYTES, read_table

GEO_FILE = "geo.txt"
_HEADINGS = {
    "image": (
        "image name",
        "image file",
        "file",
        "file name",
        "name",
        "label",
        "photo",
        "source file",
    ),
    "latitude": ("lat", "gps latitude", "latitude deg", "latitude decimal degrees", "y latitude"),
    "longitude": (
        *("lon", "long", "lng", "gps longitude"),
        *("longitude deg", "longitude decimal degrees", "x longitude"),
    ),
    "height_agl": ("agl", "height agl m", "relative altitude", "rel alt"),
    "horizontal_accuracy": (
        *("h accuracy", "accuracy horz", "accuracy horizontal"),
        *("accuracy horizontal meter", "horizontal accuracy m"),
    ),
    "yaw": ("yaw deg", "yaw degrees"),
    "pitch": ("pitch deg", "pitch degrees"),
    "roll": ("roll deg", "roll degrees"),
}
_ANGLES = ("yaw", "pitch", "roll")
_LATITUDE_HEADING = re.compile(rb"(?<![a-z])(gps)?lat(itude)?(?![a-z]|_\d|_ts|_of)")  # not PROJ's
_HEAD_BYTES = 1 << 16
_GEO_ACCURACY_INDEX = 7  # after the name, x, y, z and three angles
_GEO_REMEDY = "Start with a line such as EPSG:4326, then give 'image x y' on each line."


class _Entry(NamedTuple):
    line: int
    name: str
    values: dict[str, float]  # by key of `_HEADINGS`


def is_geotag_table(path: Path, mentioning: Sequence[Path] | None = None) -> bool:
    """Return whether `path` starts like a table of positions, of a photo in `mentioning`."""
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES).lower()
    except OSError:
        return False
    if not _LATITUDE_HEADING.search(head) or b"unix_time" in head:
        return False
    text = head.decode(errors="replace")
    return mentioning is None or any(photo.name.lower() in text for photo in mentioning)


def read_geotags(path: Path, photo_paths: Sequence[Path]) -> dict[Path, dict[str, float]]:
    """Return the tags that the table at `path` gives to each of `photo_paths` that it lists."""
    match_photo = _create_matcher(path, photo_paths)
    entries: dict[Path, _Entry] = {}
    is_text = path.suffix.lower() == ".txt"
    is_geo_file = path.name.lower() == GEO_FILE or (is_text and not is_geotag_table(path))
    for entry in _read_geo_file(path) if is_geo_file else _read_csv(path, match_photo):
        subject, photo_path = f"{path}, line {entry.line}", match_photo(entry.name)
        lat, lon = entry.values["latitude"], entry.values["longitude"]
        if not (abs(lat) <= 90 and abs(lon) <= 180):
            cause = f"latitude {lat:g} and longitude {lon:g} are out of range"
            raise StandcountError(subject, cause, "Check the column order and the units.")
        if photo_path and entries.setdefault(photo_path, entry).values != entry.values:
            cause = f"{entry.name} has other values on line {entries[photo_path].line}"
            raise StandcountError(subject, cause, "Keep one line for each photo.")
    _check_precision(path, list(entries.values()))
    has_angles = any(entry.values.get(name) for entry in entries.values() for name in _ANGLES)
    return {
        photo_path: {
            f"camera:{name.title()}" if name in _ANGLES else f"table:{name}": value
            for name, value in entry.values.items()
            if has_angles or name not in _ANGLES  # columns of zeros are placeholders
        }
        for photo_path, entry in entries.items()
    }


def _create_matcher(path: Path, photo_paths: Sequence[Path]) -> Callable[[str], Path | None]:
    """Return a function that finds the photo of a table's name, in any case and directory."""
    by_name: dict[str, list[Path]] = defaultdict(list)
    for photo_path in photo_paths:
        for name in (photo_path.name, photo_path.stem):
            by_name[name.casefold()].append(photo_path)

    def match_photo(name: str) -> Path | None:
        parts = PurePosixPath(name.replace("\\", "/").casefold()).parts
        matches = by_name.get(parts[-1], []) if parts else []
        for depth in range(2, len(parts) + 1):
            if len(matches) > 1:
                matches = [m for m in matches if m.parts[-depth:][0].casefold() == parts[-depth]]
        if len(matches) > 1:
            cause = f"{name} could be {matches[0]} or {matches[1]}"
            raise StandcountError(path, cause, "Give each name with its directory and suffix.")
        return matches[0] if matches else None

    return match_photo


def _read_csv(path: Path, match_photo: Callable[[str], Path | None]) -> Iterator[_Entry]:
    columns = list(_HEADINGS)
    for row in read_table(path, columns[:3], columns[3:], _HEADINGS):
        if match_photo(row["image"]) and (row["latitude"] or row["longitude"]):
            names = [*columns[1:3], *(name for name in columns[3:] if row[name])]
            yield _Entry(row.line, row["image"], {name: row.parse_number(name) for name in names})


def _read_geo_file(path: Path) -> Iterator[_Entry]:
    """Ignore the angles, which are omega, phi and kappa only in some releases."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise ValueError(f"the file is past the limit of {MAX_TABLE_BYTES // 10**6} MB")
        text = path.read_text("utf-8-sig")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise StandcountError(path, cause, "Give the table as UTF-8 text.") from error
    to_degrees = None
    for line, content in enumerate(text.splitlines(), 1):
        cells, subject = content.split(), f"{path}, line {line}"
        if not cells or cells[0].startswith("#"):
            continue
        if to_degrees is None:
            to_degrees = _create_transform(subject, " ".join(cells))
            continue
        try:
            lon, lat = to_degrees(*map(float, (*cells, "", "")[1:3]))
            accuracy_m = float([*cells[_GEO_ACCURACY_INDEX:], "inf"][0])
        except ValueError as error:
            cause = f"{content.strip()[:80]!r} is not a name and coordinates"
            raise StandcountError(subject, cause, _GEO_REMEDY) from error
        values = {"latitude": lat, "longitude": lon, "horizontal_accuracy": accuracy_m}
        yield _Entry(line, cells[0], values)


def _create_transform(subject: str, crs: str) -> Callable[..., tuple[float, float]]:
    import pyproj

    if utm := re.fullmatch(r"WGS84 UTM (\d\d?)([NS])", crs.upper()):
        crs = f"EPSG:{(32600 if utm[2] == 'N' else 32700) + int(utm[1])}"
    try:
        return pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform
    except pyproj.exceptions.ProjError as error:
        cause = f"{crs[:80]!r} is not a coordinate system"
        raise StandcountError(subject, cause, _GEO_REMEDY) from error


def _check_precision(path: Path, entries: Sequence[_Entry]) -> None:
    """Refuse coordinates that a spreadsheet has rounded until several photos share them."""
    positions = {(entry.values["latitude"], entry.values["longitude"]) for entry in entries}
    is_rounded = all(value == round(value, 4) for position in positions for value in position)
    if is_rounded and len(positions) < len(entries):
        cause = "the coordinates are rounded to 4 decimals (11 m) or fewer"
        raise StandcountError(path, cause, "Save them with 7 decimals or more.")
