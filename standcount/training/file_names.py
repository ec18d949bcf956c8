"""Output names for images from different directories, which may share a name."""

from __future__ import annotations

from collections import Counter


def reserve_stem(stem: str, use_counts: Counter[str]) -> str:
    """Return `stem`, or `stem-N` if `use_counts` has it in any letter case, and record the use."""
    unique_stem = stem
    while use_counts[unique_stem.casefold()]:
        use_counts[stem.casefold()] += 1
        unique_stem = f"{stem}-{use_counts[stem.casefold()]}"
    use_counts[unique_stem.casefold()] += 1
    return unique_stem
