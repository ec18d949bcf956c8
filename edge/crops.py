"""Crop names: aliases, and the syntax of `--crop`."""

from __future__ import annotations

import re
from typing import Iterable

_ALIASES = {"corn": "maize", "soy": "soybean", "soya": "soybean", "soybeans": "soybean"}
GENERIC_CROP = "crop"  # the class of any crop that a model cannot name
KNOWN_CROPS = frozenset(_ALIASES.values())


def normalize_crop_name(name: str) -> str:
    """Return `name` in lower case, with an alias resolved: "Corn" becomes "maize"."""
    name = name.strip().lower()
    return _ALIASES.get(name, name)


def parse_crop_names(crop: str, classes: Iterable[str] = ()) -> list[str]:
    """Return the distinct normalised names in `crop`, in order. "+" and "," separate them.

    A hyphen separates too, but only if every part is one of `classes` or a known crop.
    """
    class_names = {normalize_crop_name(name) for name in classes}
    names = []
    for name in map(normalize_crop_name, re.split(r"[+,]", crop)):
        parts = [normalize_crop_name(part) for part in name.split("-")]
        is_list = name not in class_names and set(parts) <= class_names | KNOWN_CROPS
        names += parts if is_list else [name]
    return [name for name in dict.fromkeys(names) if name]
