"""Recover rows from a damaged SQLite file by scanning its leaf pages.

SQLite stops at the first bad page, and cannot reach the leaves under a bad interior page. Its
recovery extension is not in Python's module. See https://www.sqlite.org/fileformat2.html.
"""

from __future__ import annotations

import contextlib
import struct
from collections import defaultdict
from pathlib import Path
from typing import Any, BinaryIO, Iterator

# What decoding or validating a corrupt row can raise.
ROW_ERRORS = (ValueError, TypeError, LookupError, OverflowError, RecursionError, struct.error)
PAGE_SIZE = 4096
TABLE_INTERIOR, TABLE_LEAF = b"\x05", b"\x0d"  # the first byte of a page
# A payload of up to _MAX_LOCAL bytes is in its cell. A longer one continues in overflow pages.
_MAX_LOCAL, _MIN_LOCAL = PAGE_SIZE - 35, (PAGE_SIZE - 12) * 32 // 255 - 23
MIN_OVERFLOW_BYTES = _MAX_LOCAL - _MIN_LOCAL  # even the last overflow page holds this many
_FIXED_SIZES = (0, 1, 2, 3, 4, 6, 8, 8, 0, 0)  # by serial type


def scan_rows(path: Path, column_count: int) -> Iterator[tuple[int, list[Any]]]:
    """Yield (rowid, values) for each decodable row with `column_count` columns, by rowid."""
    cell_offsets = defaultdict(list)
    with path.open("rb") as file:
        free_pages = _read_freelist(file)
        for page_number in range(2, path.stat().st_size // PAGE_SIZE + 1):
            page = _read_page(file, page_number)
            if page[:1] != TABLE_LEAF or page_number in free_pages:
                continue
            with contextlib.suppress(*ROW_ERRORS):
                for offset in struct.unpack_from(f">{_read_integer(page[3:5])}H", page, 8):
                    rowid, _ = _read_varint(page, _read_varint(page, offset)[1])
                    cell_offsets[rowid].append((page_number, offset))
        for rowid in sorted(cell_offsets):
            for page_number, offset in cell_offsets[rowid]:
                with contextlib.suppress(*ROW_ERRORS):
                    values = _decode_record(_read_payload(file, page_number, offset))
                    if len(values) == column_count:
                        # An INTEGER PRIMARY KEY is stored as NULL.
                        yield rowid, [rowid if values[0] is None else values[0], *values[1:]]


def _read_freelist(file: BinaryIO) -> set[int]:
    """Return the numbers of the unused pages, which may hold rows that were since replaced."""
    free_pages: set[int] = set()
    trunk = _read_integer(_read_page(file, 1)[32:36])
    with contextlib.suppress(struct.error):
        while trunk and trunk not in free_pages:
            page = _read_page(file, trunk)
            free_pages.update([trunk], struct.unpack_from(f">{_read_integer(page[4:8])}I", page, 8))
            trunk = _read_integer(page[:4])
    return free_pages


def _read_payload(file: BinaryIO, page_number: int, offset: int) -> bytes:
    page = _read_page(file, page_number)
    size, offset = _read_varint(page, offset)
    _, offset = _read_varint(page, offset)
    if size <= _MAX_LOCAL:
        return page[offset : offset + size]
    local_size = _MIN_LOCAL + (size - _MIN_LOCAL) % (PAGE_SIZE - 4)
    end = offset + (local_size if local_size <= _MAX_LOCAL else _MIN_LOCAL)
    chunks, next_page = {page_number: page[offset:end]}, _read_integer(page[end : end + 4])
    while next_page and next_page not in chunks:
        page = _read_page(file, next_page)
        chunks[next_page], next_page = page[4:], _read_integer(page[:4])
    return b"".join(chunks.values())[:size]


def _decode_record(payload: bytes) -> list[Any]:
    header_size, offset = _read_varint(payload, 0)
    values: list[Any] = []
    end = header_size
    while offset < header_size:
        serial_type, offset = _read_varint(payload, offset)
        size = _FIXED_SIZES[serial_type] if serial_type < 12 else (serial_type - 12) // 2
        data, end = payload[end : end + size], end + size
        if serial_type >= 12:
            values.append(data.decode() if serial_type % 2 else data)
        elif serial_type == 7:
            values.append(struct.unpack(">d", data)[0])
        elif size:
            values.append(int.from_bytes(data, "big", signed=True))
        else:
            values.append({0: None, 8: 0, 9: 1}[serial_type])
    if end != len(payload):
        raise ValueError(f"expected a payload of {end} bytes, got {len(payload)}")
    return values


def _read_page(file: BinaryIO, page_number: int) -> bytes:
    file.seek((page_number - 1) * PAGE_SIZE)
    return file.read(PAGE_SIZE)


def _read_integer(data: bytes) -> int:
    return int.from_bytes(data, "big")


def _read_varint(data: bytes, offset: int) -> tuple[int, int]:
    """Return the integer at `offset` and the offset after it. No log needs a ninth byte."""
    value = 0
    for index in range(offset, offset + 8):
        value = value << 7 | data[index] & 0x7F
        if data[index] < 0x80:
            return value, index + 1
    raise ValueError(f"the varint at offset {offset} is longer than 8 bytes")
