"""Reads table rows straight from a SQLite file's pages, for when SQLite itself gives up.

It follows https://sqlite.org/fileformat2.html, and trusts no page to lead to another: each table
leaf is read for itself, so damage costs only the rows that it touches.

SQLite's own recovery cannot do this job. It is part of the `sqlite3` shell and not of the library,
and it needs the table `sqlite_dbpage`, which common builds such as Debian's leave out.
"""

import struct
from collections.abc import Iterator

Value = int | float | str | bytes | None

_PAGE_BYTES = 4096  # SQLite's default, which the store keeps.
_TABLE_LEAF = 0x0D
_INTEGER_BYTES = (0, 1, 2, 3, 4, 6, 8)


def carve(data: bytes) -> Iterator[tuple[int, list[Value]]]:
    """(rowid, columns) for every readable row of every table, in no order; deleted ones too."""
    for start in range(_PAGE_BYTES, len(data), _PAGE_BYTES):  # The first page has the schema.
        page = data[start : start + _PAGE_BYTES]
        if page[0] != _TABLE_LEAF:
            continue
        for at in range(8, min(8 + 2 * int.from_bytes(page[3:5]), len(page)), 2):
            try:
                yield _cell(data, page, int.from_bytes(page[at : at + 2]))
            except (IndexError, ValueError, struct.error):
                continue


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for place in range(at, at + 8):
        value = value << 7 | data[place] & 0x7F
        if data[place] < 0x80:
            return value, place + 1
    return value << 8 | data[at + 8], at + 9


def _cell(data: bytes, page: bytes, at: int) -> tuple[int, list[Value]]:
    size, at = _varint(page, at)
    rowid, at = _varint(page, at)
    if size > len(data):
        raise ValueError("a row is larger than the file")
    most, least = _PAGE_BYTES - 35, (_PAGE_BYTES - 12) * 32 // 255 - 23
    local = size if size <= most else least + (size - least) % (_PAGE_BYTES - 4)
    local = local if local <= most else least
    payload, pointer = bytearray(page[at : at + local]), page[at + local : at + local + 4]
    while len(payload) < size:  # The rest is on a chain of overflow pages.
        start = (int.from_bytes(pointer) - 1) * _PAGE_BYTES
        if not 0 < start <= len(data) - _PAGE_BYTES:
            raise ValueError("a row's chain of pages is broken")
        pointer = data[start : start + 4]
        payload += data[start + 4 : start + _PAGE_BYTES]
    return rowid, _record(bytes(payload[:size]))


def _record(payload: bytes) -> list[Value]:
    header_end, at = _varint(payload, 0)
    values, start = list[Value](), header_end
    while at < header_end:
        kind, at = _varint(payload, at)
        size = _INTEGER_BYTES[kind] if kind < 7 else 8 if kind == 7 else max(0, (kind - 12) // 2)
        values.append(_value(kind, payload[start : start + size]))
        start += size
    if start != len(payload):
        raise ValueError("a row's columns do not add up")
    return values


def _value(kind: int, raw: bytes) -> Value:
    if kind >= 12:
        return raw.decode() if kind % 2 else raw
    if kind == 7:
        return float(struct.unpack(">d", raw)[0])
    return None if kind == 0 else kind - 8 if kind > 7 else int.from_bytes(raw, signed=True)
