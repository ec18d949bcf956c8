"""The TOML configuration. Each section is a frozen dataclass defined beside the code it sets."""

from __future__ import annotations

import dataclasses
import difflib
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Collection

from standcount.edge.cameras.settings import CameraSettings
from standcount.edge.daemon.settings import FlightSettings, LensSettings
from standcount.edge.detection.settings import BACKENDS, SUPPRESSIONS, DetectorSettings
from standcount.edge.errors import StandcountError
from standcount.edge.flightlog.settings import LogSettings
from standcount.edge.link.settings import LinkSettings
from standcount.edge.mapping.settings import MappingSettings
from standcount.edge.rows.settings import GuidanceSettings

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

if TYPE_CHECKING:
    from standcount.edge.lens import Lens

MAX_CONFIG_BYTES = 64_000  # every key with a comment takes a tenth of this
_PATH_KEYS = {"detector.model", "lens.file", "link.signing_key_file", "log.out"}
_OPTIONAL_PATH_KEYS = {"camera.source", "link.mavlink"}  # a path, a device or an address
_CHOICES = {"detector.backend": BACKENDS, "detector.suppression": SUPPRESSIONS}
_POSITIVE_KEYS = {"detector.threshold", "detector.threads"}
_TYPE_DESCRIPTIONS = {
    "str": "text in quotes",
    "int": "a whole number, without quotes",
    "float": "a number, without quotes or a unit",
    "bool": "true or false, without quotes",
}
_DOCS_HINT = "docs/configuration.md lists every key."


@dataclass(frozen=True)
class Config:
    detector: DetectorSettings = field(default_factory=DetectorSettings)
    camera: CameraSettings = field(default_factory=CameraSettings)
    lens: LensSettings = field(default_factory=LensSettings)
    mapping: MappingSettings = field(default_factory=MappingSettings)
    link: LinkSettings = field(default_factory=LinkSettings)
    flight: FlightSettings = field(default_factory=FlightSettings)
    log: LogSettings = field(default_factory=LogSettings)
    guidance: GuidanceSettings = field(default_factory=GuidanceSettings)

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def with_values(self, section: str, **values: Any) -> Config:
        """Return a copy with `values` replaced in `section`, ignoring those that are None."""
        changes = {key: value for key, value in values.items() if value is not None}
        settings = dataclasses.replace(getattr(self, section), **changes)
        return dataclasses.replace(self, **{section: settings})

    def open_lens(self, size_wh: tuple[int, int]) -> Lens | None:
        """Return the lens for images of `size_wh`, or None if no lens is configured."""
        from standcount.edge.lens import Lens

        if self.lens.file is None:
            if self.lens.focal_mm is None or self.lens.pixel_um is None:
                return None
            return Lens.from_focal(self.lens.focal_mm, self.lens.pixel_um, size_wh)
        lens = Lens.load(self.lens.file)
        x, y, width, height = self.camera.region or (0, 0, *lens.size_wh)
        if x + width <= lens.size_wh[0] and y + height <= lens.size_wh[1]:
            # The calibration covers the full sensor, so crop it to `camera.region`.
            matrix = lens.matrix.copy()
            matrix[:2, 2] -= x, y
            lens = Lens((width, height), matrix, lens.distortion)
        return lens.resize_to(size_wh)


# Annotations by section and key, as text: Python 3.8 cannot evaluate `int | None`.
_SCHEMA = {
    name: {key.name: str(key.type) for key in dataclasses.fields(section)}
    for name, section in vars(Config()).items()
}


def load_config(path: str | os.PathLike[str] | None) -> Config:
    """Load the file at `path` over the defaults. Relative paths start at its directory."""
    if path is None:
        return Config()
    if not isinstance(path, (str, os.PathLike)):
        cause = f"path must be a str or os.PathLike, got {type(path).__name__}"
        raise StandcountError("load_config", cause, "Pass the path of a TOML file.")
    config, path = Config(), Path(os.fsdecode(path))
    for section, table in _normalise_keys(_parse_toml(path), path).items():
        if not isinstance(table, dict):
            raise StandcountError(path, f"`{section}` is not in a [section]", _suggest_key(section))
        if section not in _SCHEMA:
            remedy = _suggest_name(section, _SCHEMA)
            raise StandcountError(path, f"[{section}] is not a section", remedy)
        values = {}
        for key, value in _normalise_keys(table, path).items():
            if key not in _SCHEMA[section]:
                remedy = _suggest_key(key, _SCHEMA[section])
                raise StandcountError(path, f"[{section}] has no key `{key}`", remedy)
            values[key] = _parse_value(f"{section}.{key}", value, _SCHEMA[section][key], path)
        try:
            config = config.with_values(section, **values)
        except ValueError as error:
            raise StandcountError(path, f"in [{section}], {error}", _DOCS_HINT) from None
        except StandcountError as error:
            raise StandcountError(f"{path}, {error.subject}", error.cause, error.remedy) from None
    return config


def _parse_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
        if len(data) > MAX_CONFIG_BYTES:
            cause = f"the config exceeds the limit of {MAX_CONFIG_BYTES:,} bytes"
            raise StandcountError(path, cause, "Check that this is the right file.")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise StandcountError(path, error.strerror or str(error), "Check the path.") from error
    except UnicodeDecodeError:
        raise StandcountError(path, "the file is not UTF-8", "Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        remedy = "Write key = value, with text in straight quotes and a point in decimals."
        raise StandcountError(path, f"the file is not valid TOML: {error}", remedy) from None


def _normalise_keys(table: dict[str, Any], path: Path) -> dict[str, Any]:
    normalised: dict[str, Any] = {}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name in normalised:
            raise StandcountError(path, f"`{name}` is given twice", "Remove one of them.")
        normalised[name] = value
    return normalised


def _suggest_name(name: str, known_names: Collection[str]) -> str:
    matches = difflib.get_close_matches(name[:80], known_names, n=1)
    return f"Did you mean `{matches[0]}`?" if matches else _DOCS_HINT


def _suggest_key(key: str, section_keys: Collection[str] = ()) -> str:
    sections = [section for section, keys in _SCHEMA.items() if key in keys]
    return f"Put it under [{sections[0]}]." if sections else _suggest_name(key, section_keys)


def _parse_value(name: str, value: Any, annotation: str, path: Path) -> Any:
    try:
        value = _convert_value(value, annotation.replace(" | None", ""))
        if name in _CHOICES and value not in _CHOICES[name]:
            raise TypeError(f"one of {', '.join(_CHOICES[name])}")
        if name in _POSITIVE_KEYS and value <= 0:
            raise TypeError("above zero")
    except TypeError as expected:
        cause = f"{name} cannot be {value!r:.60}"
        raise StandcountError(path, cause, f"Make it {expected}.") from None
    if name in _PATH_KEYS | _OPTIONAL_PATH_KEYS:
        resolved = os.path.join(path.parent, os.path.expanduser(value))
        return resolved if name in _PATH_KEYS or os.path.exists(resolved) else value
    return value


def _convert_value(value: Any, annotation: str) -> Any:
    """Convert `value` to `annotation`, or raise TypeError describing the expected value."""
    if match := re.fullmatch(r"tuple\[(\w+),.*\]", annotation):
        length = None if "..." in annotation else annotation.count(",") + 1
        if not isinstance(value, list) or length not in (None, len(value)):
            raise TypeError(f"a list of {length or 'any number of'} values in square brackets")
        return tuple(_convert_value(item, match[1]) for item in value)
    if type(value) in (int, float) and abs(value) < 1e15:  # excludes NaN
        if annotation == "float":
            return float(value)
        if annotation == "int" and value == int(value):
            return int(value)
    elif isinstance(value, bool if annotation == "bool" else str) and annotation in ("bool", "str"):
        if value == "" or "\0" in str(value):
            raise TypeError("text that is not empty")
        return value
    raise TypeError(_TYPE_DESCRIPTIONS[annotation])
