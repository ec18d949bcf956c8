"""The diagnostic bundle's file format: a ZIP archive with a fixed set of member names."""

from __future__ import annotations

import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any, NamedTuple

from standcount.edge.errors import StandcountError

FORMAT_VERSION = 1
MAX_BUNDLE_BYTES = 512 << 20  # compressed or not; three 6 MP frames take 19 MB
NOTICE = (
    "This bundle holds the aircraft's GNSS positions, camera images and the model."
    " It holds no signing key, message signature, token or GStreamer pipeline."
)
CONTENT_ERRORS = (KeyError, TypeError, ValueError)  # raised by a manifest with wrong values
_MANIFEST_NAME = "bundle.json"
_MAX_MANIFEST_BYTES = 4 << 20
_MEMBER_PATTERN = re.compile(
    r"README\.txt|bundle\.json|engine\.log|flight\.tlog|model\.onnx|frames/[0-9]\.raw"
)
# Other methods are decompressed without a limit on their output.
_COMPRESSION_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class Bundle(NamedTuple):
    manifest: dict[str, Any]
    members: dict[str, bytes]  # by name, without the manifest


def write_bundle(path: Path, bundle: Bundle) -> None:
    manifest = {"format": FORMAT_VERSION, "notice": NOTICE, **bundle.manifest}
    members = {
        "README.txt": f"{NOTICE}\nReplay it with: standcount doctor --replay FILE\n".encode(),
        _MANIFEST_NAME: json.dumps(manifest, indent=1).encode(),
        **bundle.members,
    }
    if sum(map(len, members.values())) > MAX_BUNDLE_BYTES:
        cause = f"the bundle would exceed the limit of {MAX_BUNDLE_BYTES >> 20} MiB"
        raise StandcountError(path.name, cause, "Use a smaller camera.region or model.")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def read_bundle(path: Path) -> Bundle:
    """Read the bundle at `path` into memory, after checking its size and member names."""
    try:
        _check_size("the file", path.stat().st_size, MAX_BUNDLE_BYTES)
        with zipfile.ZipFile(path) as archive:
            entries = {entry.filename: entry for entry in archive.infolist() if not entry.is_dir()}
            for name, entry in entries.items():
                if not _MEMBER_PATTERN.fullmatch(name):
                    raise ValueError(f"unexpected member {name!r:.80}")
                if entry.compress_type not in _COMPRESSION_METHODS:
                    raise ValueError(f"{name} is neither stored nor deflated")
            _check_size(_MANIFEST_NAME, entries[_MANIFEST_NAME].file_size, _MAX_MANIFEST_BYTES)
            _check_size("its content", sum(e.file_size for e in entries.values()), MAX_BUNDLE_BYTES)
            members = {name: archive.open(e).read(e.file_size) for name, e in entries.items()}
        manifest = json.loads(members.pop(_MANIFEST_NAME))
        if manifest["format"] > FORMAT_VERSION:
            cause = f"bundle format {manifest['format']} is newer than format {FORMAT_VERSION}"
            raise StandcountError(path, cause, "Upgrade Standcount.")
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, *CONTENT_ERRORS) as error:
        raise build_bundle_error(path, error) from error
    return Bundle(manifest, members)


def build_bundle_error(path: Path, error: Exception) -> StandcountError:
    detail = f"{error} is missing" if isinstance(error, KeyError) else str(error)
    remedy = "Give the unchanged file that `standcount doctor --bundle` wrote."
    return StandcountError(path, f"this is not a valid bundle ({detail})", remedy)


def _check_size(subject: str, size_bytes: int, max_bytes: int) -> None:
    if size_bytes > max_bytes:
        raise ValueError(f"{subject} exceeds the limit of {max_bytes >> 20} MiB")
