"""Numbers the ids of a graph's vertices from 0, in the order in which they are first seen."""

from array import array
from collections.abc import Iterable, Sequence

ABSENT = -1

_PAGE_IDS = 10
_SLOTS = {str(digit): digit for digit in range(_PAGE_IDS)}
_EMPTY_PAGE = array("i", [ABSENT] * _PAGE_IDS)
# Joined by a stem, these give all ids of its page.
_ENDINGS = ("", "0 ", "1 ", "2 ", "3 ", "4 ", "5 ", "6 ", "7 ", "8 ", "9")


class RowIndex:
    """Ids that differ only in their last digit share a page, at a quarter of a dict's memory.

    Writers count their ids up, so most pages are filled, and looked up, in one step.
    """

    def __init__(self) -> None:
        self.count = 0
        self._pages: dict[str, array[int] | range] = {}  # A range if it was filled in one step.
        self._unpaged: dict[str, int] = {}

    def rows(self, given: Iterable[str | int]) -> list[int]:
        ids, rows = [f"{id_}" for id_ in given], list[int]()
        while (at := len(rows)) < len(ids):
            if ids[at][-1:] == "0" and (page := self._whole_page(ids[at : at + _PAGE_IDS])):
                rows += page
            else:
                rows.append(self._row(ids[at]))
        return rows

    def _whole_page(self, ids: list[str]) -> Sequence[int] | None:
        """The rows of `ids`, if those are a whole page in order, and all new or all known."""
        stem = ids[0][:-1]
        if len(ids) < _PAGE_IDS or " " in stem or " ".join(ids) != stem.join(_ENDINGS):
            return None
        if (page := self._pages.get(stem)) is None:
            page = self._pages[stem] = range(self.count, self.count + _PAGE_IDS)
            self.count += _PAGE_IDS
        return None if ABSENT in page else page

    def _row(self, id_: str) -> int:
        if (slot := _SLOTS.get(id_[-1:])) is None:
            row = self._unpaged.setdefault(id_, self.count)
        else:
            page = self._pages.get(id_[:-1]) or self._pages.setdefault(id_[:-1], _EMPTY_PAGE[:])
            if (row := page[slot]) == ABSENT and isinstance(page, array):
                row = page[slot] = self.count
        if row == self.count:
            self.count += 1
        return row

    def id_of(self, row: int) -> str:
        """This is slow, since it searches all ids."""
        ids = (f"{stem}{page.index(row)}" for stem, page in self._pages.items() if row in page)
        return next(ids, None) or next(id_ for id_, at in self._unpaged.items() if at == row)
