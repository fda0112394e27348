"""Reads a log's published events: the latest from memory, and the rest from the disk."""

import asyncio
import errno
from bisect import bisect_right
from collections.abc import AsyncGenerator, Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

from fluxres.store.disk import Disk
from fluxres.store.events import Codec, Record
from fluxres.store.rows import EventRow, reporting_damage
from fluxres.store.tables import Tables

T = TypeVar("T")

_RECORDS_IN_MEMORY, _RECORDS_FORGOTTEN_AT_ONCE = 1024, 128
_PAGE_BYTES, _PAGE_RECORDS = 48 * 2**10, 128

_NO_PAGE: tuple[list[EventRow], int] = [], 0


class Page(NamedTuple):
    records: list[Record]
    has_gap: bool  # Whether retention has dropped events that the cursor had not read.


class Reader:
    """The writer keeps it up to date, and never waits for it."""

    def __init__(self, disk: Disk, codec: Codec) -> None:
        self.seq = 0  # The last event that is published.
        self.stored_seq = 0  # The last that is on disk. Any later row there is not published.
        self.has_file = False
        self._disk, self._codec = disk, codec
        self._recent: list[Record] = []  # Every published record after `_recent_after`.
        self._recent_after = 0
        self._published, self._is_closed, self._failure = asyncio.Event(), False, ""

    def begin(self, seq: int, has_file: bool) -> None:
        self.seq = self.stored_seq = self._recent_after = seq
        self.has_file = has_file

    def publish(self, records: list[Record]) -> None:
        if records:
            self.seq = records[-1].seq
            self._recent += records
            if len(self._recent) > _RECORDS_IN_MEMORY + _RECORDS_FORGOTTEN_AT_ONCE:
                self.forget_through(min(self._recent[-_RECORDS_IN_MEMORY - 1].seq, self.stored_seq))
        self._published.set()
        self._published.clear()

    def forget_through(self, seq: int) -> None:
        del self._recent[: self._index_after(seq)]
        self._recent_after = max(self._recent_after, seq)

    def close(self, failure: str = "") -> None:
        """With a failure, those who wait for events get it. Without, their module cancels them."""
        self._is_closed, self._failure = True, failure
        if failure:
            self._published.set()

    async def changed(self) -> None:
        """Wait until events are published, or an immutable state is replaced."""
        await self._published.wait()
        if self._failure:
            raise OSError(errno.ENOSYS, self._failure)

    async def read(self, after: int) -> list[Record]:
        """The next page of records. It is empty if the caller has them all."""
        return (await self._read_page(after))[0]

    async def follow(self, after: int = 0) -> AsyncGenerator[Page, None]:
        """A cursor. It is only a place in the log, so a slow one costs nothing."""
        # A cursor that starts from 0 asks for what is kept, and so has missed nothing yet.
        told_of, has_gap = after or None, False
        while True:
            while self.seq <= after:
                await self.changed()
            end = self.seq
            records, dropped = await self._read_page(after)
            has_gap |= told_of is not None and dropped > max(after, told_of)
            told_of = max(dropped, told_of or 0)
            after = records[-1].seq if records else end
            if records:
                yield Page(records, has_gap)
                has_gap = False

    async def has(self, seq: int) -> bool:
        """False if the event was dropped, or was published and then lost in a crash."""
        return any(record.seq == seq for record in (await self.read(seq - 1))[:1])

    async def read_subject(self, subject: int) -> list[Record]:
        """The subject's events, as far as they are on disk."""
        limit = self.stored_seq
        return self._decode(await self._on_disk(lambda t: t.read_subject(subject), []), limit)

    async def read_blob(self, digest: str) -> bytes | None:
        return await self._on_disk(lambda tables: tables.read_blob(digest), None)

    async def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Select from the table `derived`. Before the first commit, any query has no rows."""
        return await self._on_disk(lambda tables: tables.query(sql, parameters), [])

    async def _read_page(self, after: int) -> tuple[list[Record], int]:
        """Also returns the last event that retention had dropped, if the disk was read."""
        dropped = 0
        while after < self._recent_after:
            limit = self.stored_seq
            rows, dropped = await self._on_disk(partial(_page_and_dropped, after), _NO_PAGE)
            if records := self._decode(rows, limit):
                return records, dropped
            after = max(limit, after + 1)
        start = self._index_after(after)
        page, room = [], _PAGE_BYTES
        for record in self._recent[start : start + _PAGE_RECORDS]:
            page.append(record)
            if (room := room - len(record.row[3]) - len(record.row[4] or "")) <= 0:
                break
        return page, dropped

    async def _on_disk(self, read: Callable[[Tables], T], without_file: T) -> T:
        if self._is_closed:
            raise OSError(errno.ENOSYS, self._failure or f"{self._disk.path} is closed")
        return await self._disk.read(read) if self.has_file else without_file

    def _decode(self, rows: list[EventRow], limit: int) -> list[Record]:
        with reporting_damage(self._disk.path):
            return [self._codec.decode(row) for row in rows if row[0] <= limit]

    def _index_after(self, seq: int) -> int:
        return bisect_right(self._recent, seq, key=attrgetter("seq"))


def _page_and_dropped(after: int, tables: Tables) -> tuple[list[EventRow], int]:
    return tables.read(after, _PAGE_BYTES), tables.last_dropped()
