"""Flux's format strings: a line of fields, with columns that can vanish or widen, and a sort order.

A field is only ever a key of `headings`, so a format string reaches no attribute of anything.
"""

import re
import string
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from fluxres.cli.cell import Cell, is_blank
from fluxres.model.errors import InputError, quote

Row = Mapping[str, object]

_SORT = re.compile(r"sort:([^{\s]+) ?")
_PREFIX = re.compile(r"\?\+:|\?:|\+:")


class _Piece(NamedTuple):
    text: str
    cell: Cell | None

    @property
    def vanishes(self) -> bool:
        return self.text.endswith(("?:", "?+:"))

    @property
    def widens(self) -> bool:
        return self.text.endswith("+:")


class Template:
    def __init__(self, text: str, headings: Mapping[str, str]) -> None:
        self._headings = headings
        sort = _SORT.match(text)
        self._order = [key for key in sort[1].split(",") if key] if sort else []
        try:
            self._pieces = list(self._parse(text[sort.end() :] if sort else text))
            self.fields = {self._known(key.removeprefix("-")) for key in self._order}
        except ValueError as error:
            raise InputError(f"--format: {error}") from None
        self.fields |= {cell.field for _, cell in self._pieces if cell}

    def _parse(self, text: str) -> Iterator[_Piece]:
        for literal, field, spec, conversion in string.Formatter().parse(text):
            name = field and self._known(field.removeprefix("0."))
            yield _Piece(literal, Cell.parse(name, conversion or "", spec or "") if name else None)

    def _known(self, field: str) -> str:
        if field not in self._headings:
            raise InputError(f"no field {quote(field)}: use one of {', '.join(self._headings)}")
        return field

    def drop(self, fields: Collection[str]) -> None:
        """As in Flux, the space before a field goes with it, and any other text stays."""
        kept = []
        for piece in self._pieces:
            if not piece.cell or piece.cell.field not in fields:
                kept.append(piece)
            elif piece.text.strip() and not _PREFIX.fullmatch(piece.text.strip()):
                kept.append(_Piece(piece.text, None))
        self._pieces = kept

    def appearance(self, row: Row) -> tuple[str, ...]:
        """Equal for rows that would look alike, in the fields that they have."""
        return tuple(
            (cell.bare() if piece.widens else cell).show(row[cell.field])
            for piece in self._pieces
            if (cell := piece.cell) and cell.field in row
        )

    def print(self, rows: Sequence[Row], *, header: bool) -> None:
        pieces = self._fitted(rows, header=header)
        lines = [
            "".join(text + (cell.show(row[cell.field]) if cell else "") for text, cell in pieces)
            for row in self._sorted(rows)
        ]
        if header:
            print("".join(t + (c.heading(self._headings[c.field]) if c else "") for t, c in pieces))
        for line in filter(str.strip, lines):
            print(line)

    def _fitted(self, rows: Sequence[Row], *, header: bool) -> list[_Piece]:
        if not any(piece.vanishes or piece.widens for piece in self._pieces):
            return self._pieces
        fitted = []
        for piece in self._pieces:
            if (cell := piece.cell) and (piece.vanishes or piece.widens):
                texts = map(cell.bare().show, [row[cell.field] for row in rows])
                width = max((len(text) for text in texts if not is_blank(text)), default=0)
                if piece.vanishes and not width:
                    continue
                if piece.widens:
                    cell = cell.widened(max(width, header * len(self._headings[cell.field])))
            fitted.append(_Piece(_PREFIX.sub("", piece.text), cell))
        return fitted

    def _sorted(self, rows: Sequence[Row]) -> Sequence[Row]:
        for key in reversed(self._order):
            places = [_sort_key(row[key.removeprefix("-")]) for row in rows]
            order = sorted(range(len(rows)), key=places.__getitem__, reverse=key.startswith("-"))
            rows = [rows[index] for index in order]
        return rows


def _sort_key(value: object) -> tuple[int, float, str]:
    """What is missing comes first, then numbers, then text."""
    if (text := str(value)) in ("", "-"):
        return 0, 0, ""
    try:
        return 1, float(text), ""
    except ValueError:
        return 2, 0, text
