"""Reading tables that are typed by hand: CSV files and Excel workbooks."""

from __future__ import annotations

import csv
import io
import itertools
import math
import re
import warnings
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence

from standcount.edge.errors import StandcountError

MAX_TABLE_BYTES = 64_000_000  # ten hours of frames at 29 a second make 40 MB
_MAX_HEADER_LINE = 50
_SEPARATORS = ",;\t|"
_CORRECT_CELL = "Correct the cell."
_SENTINEL = "\uffff"  # a sentinel line that detects an unclosed quote
_GROUPING_SPACES = re.compile(r"(?<=\d)[ '’\u00a0\u202f](?=\d{3}(?!\d))")
_NUMBER_BY_DECIMAL_MARK = {
    ".": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)([eE][+-]?\d+)?"),
    ",": re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][+-]?\d+)?"),
}


_Lines = Iterator["tuple[int, list[str]]"]  # the number and cells of each non-empty line


class _NumericCell(str):
    """The text of a workbook's numeric cell, in which a point is always the decimal mark."""


@dataclass(frozen=True)
class Row:
    """One table row. `row[column]` is the cell's text, or empty if the column is absent."""

    line: int
    cells: dict[str, str]
    table: _Table

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def parse_number(self, column: str) -> float:
        values = _parse_number(self[column])
        if len(set(values.values())) > 1:  # 1,234 or 1.234
            values = {mark: values[mark] for mark in self.table.decimal_marks}
        if not values:
            raise self.create_error(
                f"{column} is {self[column]!r}, which is not a number", _CORRECT_CELL
            )
        if len(set(values.values())) > 1:
            cause = f"{column} is {self[column]!r}, which could be a decimal or thousands"
            remedy = "Omit thousands marks, and use a decimal point in a comma-separated file."
            raise self.create_error(cause, remedy)
        return next(iter(values.values()))

    def parse_integer(self, column: str) -> int:
        """Parse `column` as an integer, so the mark in 1,234 or 1.234 separates thousands."""
        values = set(_parse_number(self[column]).values())
        integers = [value for value in values if value.is_integer()]
        value = integers[0] if len(integers) == 1 else self.parse_number(column)
        if not value.is_integer():
            raise self.create_error(
                f"{column} is {self[column]!r}, not a whole number", _CORRECT_CELL
            )
        return int(value)

    def create_error(self, cause: str, remedy: str) -> StandcountError:
        return StandcountError(f"{self.table.path}, line {self.line}", cause, remedy)


class _Table:
    def __init__(self, path: Path, separator: str) -> None:
        self.path, self.separator = path, separator
        self.rows: list[Row] = []

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The file's possible decimal marks, inferred from its unambiguous numbers."""
        cells = [cell for row in self.rows for cell in row.cells.values()]
        marks = {
            mark for parsed in map(_parse_number, cells) if len(parsed) == 1 for mark in parsed
        }
        if marks:
            return marks
        has_commas = any("," in cell and _parse_number(cell) for cell in cells)
        return {"."} if self.separator != ";" and not has_commas else {".", ","}


def read_table(
    path: Path,
    columns: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, Sequence[str]] | None = None,
) -> list[Row]:
    """Return the rows of `path` under the first line that names all of `columns`.

    Headings match regardless of case, spacing and punctuation; `aliases` gives other headings
    for a column. Other columns are kept under their own headings.
    """
    column_by_heading = {
        _normalize_heading(heading): column
        for column in (*columns, *optional)
        for heading in (column, *(aliases or {}).get(column, ()))
    }

    def find_rows(separator: str, lines: _Lines) -> list[Row] | None:
        for line, cells in lines:
            header = [column_by_heading.get(_normalize_heading(cell), cell) for cell in cells]
            if set(columns) <= set(header) and not _has_wrong_separator(cells, columns):
                for column in set(column_by_heading.values()):
                    if header.count(column) > 1:
                        cause = f"line {line} has two columns for {column}"
                        raise StandcountError(path, cause, "Remove or rename one.")
                return _read_rows(_Table(path, separator), header, cells, lines)
            if line > _MAX_HEADER_LINE:
                break
        return None

    if path.suffix.lower() in (".xlsx", ".xlsm"):
        sheets = _read_sheets(path).items()
        tables = {name: rows for name, lines in sheets if (rows := find_rows("", lines))}
        if len(tables) > 1:
            cause = f"the sheets {', '.join(tables)} each have the columns {', '.join(columns)}"
            raise StandcountError(path, cause, "Save the sheet to use as a file of its own.")
        if tables:
            return tables.popitem()[1]
    else:
        text = _read_text(path)
        for separator in _SEPARATORS:
            if (rows := find_rows(separator, _split_rows(path, text, separator))) is not None:
                return rows
    remedy = f"Start the table with the line: {','.join(columns)}"
    raise StandcountError(path, f"no line names the columns {', '.join(columns)}", remedy)


def escape_formula(value: str) -> str:
    """Escape `value` so that a spreadsheet does not evaluate it as a formula."""
    return f"'{value}" if value.startswith(("=", "+", "-", "@", "\t", "\r")) else value


def _read_rows(table: _Table, header: list[str], headings: list[str], lines: _Lines) -> list[Row]:
    for line, cells in lines:
        is_comment = cells[0].startswith("#") and not any(cells[1:])
        if is_comment or cells == headings:  # concatenated files repeat their header
            continue
        row = Row(line, {name: cell for name, cell in zip(header, cells) if name}, table)
        if table.separator and any(cells[len(header) :]):  # a workbook has no separator
            cause = f"the row has {len(cells)} cells under {len(header)} headings"
            raise row.create_error(
                cause, f"Put quotes around any cell that holds {table.separator!r}."
            )
        table.rows.append(row)
    return table.rows


def _has_wrong_separator(cells: list[str], columns: Sequence[str]) -> bool:
    """True if a single column matched only under the wrong separator, as 'image;' under a comma."""
    return len(columns) == len(cells) == 1 and any(mark in cells[0] for mark in _SEPARATORS)


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TABLE_BYTES + 1)
    except OSError as error:
        raise StandcountError(path, error.strerror or str(error), "Check the path.") from error
    _check_size(path, len(data))
    return data


def _check_size(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        cause = f"the file is past the limit of {MAX_TABLE_BYTES // 10**6} MB for a table"
        raise StandcountError(path, cause, "Split the table.")


def _read_sheets(path: Path) -> dict[str, _Lines]:
    """Return the lines of each visible sheet, with formulas replaced by their saved values."""
    import openpyxl

    file, sheets = io.BytesIO(_read_bytes(path)), {}
    try:
        _check_size(path, sum(member.file_size for member in zipfile.ZipFile(file).infolist()))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # some programs record them wrongly
                    rows = (list(map(_format_cell, row)) for row in sheet.values)
                    sheets[sheet.title] = iter([x for x in enumerate(rows, 1) if any(x[1])])
    except StandcountError:
        raise
    except Exception as error:  # openpyxl raises many types for a damaged file
        remedy = "Save it again as an Excel workbook with no password, or as 'CSV UTF-8'."
        raise StandcountError(path, f"the workbook cannot be read ({error})", remedy) from error
    return sheets


def _format_cell(value: Any) -> str:
    if isinstance(value, float):
        return _NumericCell(f"{value:.15g}")
    return "" if value is None else str(value).strip()


def _read_text(path: Path) -> str:
    try:
        return _read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise StandcountError(path, "not UTF-8 text", "Save it as 'CSV UTF-8'.") from error


def _split_rows(path: Path, text: str, separator: str) -> _Lines:
    """Yield the line number and cells of each non-empty row of `text`."""
    lines = itertools.chain(io.StringIO(text, newline=""), [_SENTINEL])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if cells and cells[-1].endswith(_SENTINEL):
                if cells != [_SENTINEL]:  # a quoted cell consumed the remaining lines
                    raise csv.Error("a quote is never closed")
                return
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        remedy = "Correct the line, or save the file again as 'CSV UTF-8'."
        raise StandcountError(f"{path}, line {line}", str(error), remedy) from error


def _normalize_heading(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def _parse_number(text: str) -> dict[str, float]:
    """Return the finite value of `text` for each decimal mark under which it parses."""
    if isinstance(text, _NumericCell):
        return {".": float(text)} if math.isfinite(float(text)) else {}
    text = _GROUPING_SPACES.sub("", text).replace("−", "-")
    values = {
        mark: float(text.replace("," if mark == "." else ".", "").replace(",", "."))
        for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items()
        if pattern.fullmatch(text)
    }
    return {mark: value for mark, value in values.items() if math.isfinite(value)}
