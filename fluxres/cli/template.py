"""Flux's format strings: a line of fields, columns that can vanish or widen, and a sort order.

A field is only looked up in `headings`, so a format string cannot reach any object's attributes.
"""

import re
import string
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from fluxres.cli.formatfield import FormatField, is_blank
from fluxres.cli.output import paint
from fluxres.model.errors import InputError, quote

Row = Mapping[str, object]
LINE_COLOR = " color"  # No field has such a name.

_SORT = re.compile(r"sort:([^{\s]+) ?")
_PREFIX = re.compile(r"\?\+:|\?:|\+:")


class _Piece(NamedTuple):
    """Literal text and the field after it. The text may end in one of Flux's prefixes."""

    text: str
    field: FormatField | None

    @property
    def vanishes(self) -> bool:
        """The prefix `?:` leaves the column out if all its values are blank."""
        return self.text.endswith(("?:", "?+:"))

    @property
    def widens(self) -> bool:
        """The prefix `+:` makes the column as wide as its longest value."""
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
        self.fields |= {field.name for _, field in self._pieces if field}

    def _parse(self, text: str) -> Iterator[_Piece]:
        for literal, typed, spec, conversion in string.Formatter().parse(text):
            name = typed and self._known(typed.removeprefix("0."))
            field = FormatField.parse(name, conversion or "", spec or "") if name else None
            yield _Piece(literal, field)

    def _known(self, field: str) -> str:
        if field not in self._headings:
            raise InputError(f"no field {quote(field)}: use one of {', '.join(self._headings)}")
        return field

    def drop(self, fields: Collection[str]) -> None:
        """Remove these fields.

        As in Flux, the space before a field goes too, and other text stays.
        """
        kept = []
        for piece in self._pieces:
            if not piece.field or piece.field.name not in fields:
                kept.append(piece)
            elif piece.text.strip() and not _PREFIX.fullmatch(piece.text.strip()):
                kept.append(_Piece(piece.text, None))
        self._pieces = kept

    def appearance(self, row: Row) -> tuple[str, ...]:
        """A key that is equal for rows which print alike. Fields that `row` lacks are skipped."""
        return tuple(
            (field.bare() if piece.widens else field).show(row[field.name])
            for piece in self._pieces
            if (field := piece.field) and field.name in row
        )

    def print(self, rows: Sequence[Row], *, header: bool) -> None:
        """A row with the key `LINE_COLOR` is painted whole."""
        pieces, rows = self._fitted(rows, header=header), self._sorted(rows)
        lines = [
            "".join(text + (field.show(row[field.name]) if field else "") for text, field in pieces)
            for row in rows
        ]
        if header:
            print("".join(t + (c.heading(self._headings[c.name]) if c else "") for t, c in pieces))
        for line, row in zip(lines, rows, strict=True):
            if line.strip():
                print(paint(line, str(row.get(LINE_COLOR, "")), True))

    def _fitted(self, rows: Sequence[Row], *, header: bool) -> list[_Piece]:
        """The pieces, with the prefixes `?:` and `+:` applied to these rows."""
        if not any(piece.vanishes or piece.widens for piece in self._pieces):
            return self._pieces
        fitted = []
        for piece in self._pieces:
            if (field := piece.field) and (piece.vanishes or piece.widens):
                texts = map(field.bare().show, [row[field.name] for row in rows])
                width = max((len(text) for text in texts if not is_blank(text)), default=0)
                if piece.vanishes and not width:
                    continue
                if piece.widens:
                    field = field.widened(max(width, header * len(self._headings[field.name])))
            fitted.append(_Piece(_PREFIX.sub("", piece.text), field))
        return fitted

    def _sorted(self, rows: Sequence[Row]) -> Sequence[Row]:
        for key in reversed(self._order):
            places = [_sort_key(row[key.removeprefix("-")]) for row in rows]
            order = sorted(range(len(rows)), key=places.__getitem__, reverse=key.startswith("-"))
            rows = [rows[index] for index in order]
        return rows


def _sort_key(value: object) -> tuple[int, float, str]:
    """Missing values sort first, then numbers, then text."""
    if (text := str(value)) in ("", "-"):
        return 0, 0, ""
    try:
        return 1, float(text), ""
    except ValueError:
        return 2, 0, text
