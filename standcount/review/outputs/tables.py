"""Writes CSV files, escaping text that a spreadsheet would evaluate."""

from __future__ import annotations

import csv
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from standcount.edge.tables import escape_formula

Columns = Mapping[str, np.ndarray]
_CHUNK_ROWS = 50_000


def write_csv(path: Path, columns: Columns) -> None:
    """Write `columns` to `path`. Text has dtype object, and NaN becomes an empty cell."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(escape_formula, columns))
        for start in range(0, len(next(iter(columns.values()))), _CHUNK_ROWS):
            chunks = (column[start : start + _CHUNK_ROWS] for column in columns.values())
            writer.writerows(zip(*map(_format_cells, chunks)))


def _format_cells(column: np.ndarray) -> list[Any]:
    values = column.tolist()
    if column.dtype == object:
        escaped = {text: escape_formula(text or "") for text in set(values)}
        return [escaped[text] for text in values]
    if column.dtype.kind == "f":
        known = ~np.isnan(column)
        is_integral = (column[known] % 1 == 0).all()  # a nullable count is stored as a float
        if is_integral or not known.all():
            return ["" if x != x else int(x) if is_integral else x for x in values]
    return values
