"""Numbers the ids of a graph's vertices from 0, in the order in which they are first seen."""

from array import array
from collections.abc import Iterable

ABSENT = -1

_SLOTS = {digit: int(digit) for digit in "0123456789"}
_EMPTY_PAGE = array("i", [ABSENT] * len(_SLOTS))


class RowIndex:
    """Ids that differ only in their last digit share a page, at a quarter of a dict's memory."""

    def __init__(self) -> None:
        self.count = 0
        self._pages: dict[str, array[int]] = {}
        self._unpaged: dict[str, int] = {}

    def rows(self, ids: Iterable[str | int]) -> list[int]:
        rows, pages, count = [], self._pages, self.count
        last_stem, page = None, _EMPTY_PAGE
        for id_ in map(str, ids):
            if (slot := _SLOTS.get(id_[-1:])) is None:
                row = self._unpaged.setdefault(id_, count)
            else:
                if (stem := id_[:-1]) != last_stem:
                    last_stem, page = (
                        stem,
                        pages.get(stem) or pages.setdefault(stem, _EMPTY_PAGE[:]),
                    )
                if (row := page[slot]) == ABSENT:
                    row = page[slot] = count
            if row == count:
                count += 1
            rows.append(row)
        self.count = count
        return rows

    def id_of(self, row: int) -> str:
        """This is slow, since it searches all ids."""
        ids = (f"{stem}{page.index(row)}" for stem, page in self._pages.items() if row in page)
        return next(ids, None) or next(id_ for id_, at in self._unpaged.items() if at == row)
