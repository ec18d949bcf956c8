"""XML parsing that the PASCAL VOC and CVAT readers share."""

from __future__ import annotations

import re
from pathlib import Path
from xml.etree import ElementTree

from standcount.edge.errors import StandcountError
from standcount.training.labels.dataset import MAX_LABEL_BYTES, read_label_bytes

_HEADER_BYTES = 4096


def read_root_tag(path: Path) -> str:
    """Return the first tag in `path`, which may be damaged after it, or an empty string."""
    with path.open("rb") as file:
        match = re.search(rb"<([A-Za-z][\w:.-]*)", file.read(_HEADER_BYTES))
    return match[1].decode() if match else ""


def parse_xml(path: Path, remedy: str, limit_bytes: int = MAX_LABEL_BYTES) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_label_bytes(path, limit_bytes))
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise StandcountError(path, f"the file is not valid XML ({error})", remedy) from error


def parse_xml_number(text: str, name: str, source: object, remedy: str) -> float:
    try:
        value = float(text.replace(",", "."))
        round(value)  # refuses NaN and infinity
    except (ValueError, OverflowError) as error:
        raise StandcountError(source, f"{name} is {text!r:.60}, not a number", remedy) from error
    return value
