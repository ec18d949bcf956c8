"""Choosing the column that names the features, and grouping features by name."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from pathlib import Path, PurePosixPath
from typing import Sequence

from standcount.edge.errors import StandcountError
from standcount.review.outlines.features import Feature, Layer, format_names, normalise_heading

_PLOT_COLUMNS = ("plot", "plotid", "plotname", "plotno", "plotnumber")
_NAME_COLUMNS = (*_PLOT_COLUMNS, "name", "field", "fieldname", "fieldid", "label", "id")
_MEASUREMENT_COLUMN = re.compile(r"area|acre|hectare|perim|leng")
_DEFAULT_NAME = re.compile(r"untitled (polygon|path)|polygon \d+", re.IGNORECASE)


def assign_names(path: Path, features: Sequence[Feature], name_column: str | None) -> None:
    """Set each feature's name from `name_column`, or from the best column of its layer."""
    requested = None if name_column is None else normalise_heading(name_column)
    headings = dict.fromkeys(key for feature in features for key in feature.attributes)
    if features and requested is not None and requested not in map(normalise_heading, headings):
        remedy = f"Give --name-column one of: {', '.join(headings)}."
        raise StandcountError(path, f"the file has no column {name_column!r}", remedy)
    layers: dict[Layer, list[Feature]] = defaultdict(list)
    for feature in features:
        layers[feature.layer].append(feature)
    for members in layers.values():
        columns = {
            normalise_heading(key): [feature.attributes.get(key, "") for feature in members]
            for key in dict.fromkeys(key for feature in members for key in feature.attributes)
        }
        names = columns[requested] if requested in columns else _choose_column(columns)
        for feature, name in zip(members, names):
            feature.name, feature.has_name = name, bool(name) and not _DEFAULT_NAME.fullmatch(name)
    for number, feature in enumerate(features, 1):
        feature.name = feature.name or f"unnamed {number}"


def group_features(
    features: Sequence[Feature], should_merge: bool, warnings: list[str]
) -> list[list[Feature]]:
    """Return the features of each outline. Layers that share names prefix them with their own."""
    groups: dict[object, list[Feature]] = defaultdict(list)
    for index, feature in enumerate(features):
        groups[(feature.layer, feature.name) if should_merge else index].append(feature)
    counts = Counter((feature.layer, feature.name) for feature in features)
    if repeated := [name for (_, name), count in counts.items() if count > 1]:
        outcome = "are merged into one outline" if should_merge else "stay separate outlines"
        warnings.append(f"features with the same name {outcome}: {format_names(repeated)}")
    layer_counts = Counter(name for _, name in counts)
    if layers := {layer for layer, name in counts if layer_counts[name] > 1}:
        prefixes = _choose_prefixes(layers)
        for feature in (feature for feature in features if feature.layer in layers):
            feature.name = f"{prefixes[feature.layer]}/{feature.name}"
        listed = format_names(sorted(prefixes.values()))
        warnings.append(f"the layers {listed} share names, so each name starts with its layer's")
    return list(groups.values())


def _choose_prefixes(layers: set[Layer]) -> dict[Layer, str]:
    """Return the layers' names, after the innermost part of their paths that tells them apart."""
    parts = {layer: PurePosixPath(layer.source).with_suffix("").parts for layer in layers}
    prefixes = {layer: layer.name for layer in layers}
    for depth in range(1, max(map(len, parts.values())) + 1):
        if len(set(prefixes.values())) == len(layers):
            break
        prefixes = {
            layer: "/".join(dict.fromkeys((*parts[layer][-depth:], layer.name))) for layer in layers
        }
    return prefixes


def _choose_column(columns: dict[str, list[str]]) -> list[str]:
    known = [key for key in _NAME_COLUMNS if any(columns.get(key, ()))]
    for key in known:
        # Border and check plots repeat a name, but a farm's name is the same in every row.
        fraction = _compute_distinct_fraction(columns[key])
        if fraction > 0.5 or (key in _PLOT_COLUMNS and len(set(columns[key])) > 1):
            return columns[key]
    others = [
        values
        for key, values in columns.items()
        if not _MEASUREMENT_COLUMN.search(key) and all(v and "." not in v for v in values)
    ]
    best = max(others, key=_compute_distinct_fraction, default=[])
    if best and _compute_distinct_fraction(best) > 0.5:
        return best
    return columns[known[0]] if known else []


def _compute_distinct_fraction(values: list[str]) -> float:
    non_empty = [value for value in values if value]
    return len(set(non_empty)) / len(non_empty)
