"""The one writer of the pools' store. Events change the book at once, and are written behind."""

import asyncio
import errno
import logging
import os
import time
from typing import Any

from fluxres.broker.changed import Changed
from fluxres.model.errors import describe
from fluxres.model.eventlog import Event
from fluxres.modules.pool.book import Book
from fluxres.store.database import DAMAGED, Checkpoint, Record
from fluxres.store.store import Store

_MIN_EVENTS_PER_CHECKPOINT = 2000
_log = logging.getLogger("pool")


class BookLog:
    """The store is made when the first event is written."""

    def __init__(self, path: str) -> None:
        self.book, self.written = Book(), 0  # The last event that is on disk.
        self.failure = ""  # Why the store cannot be written, while that lasts.
        self._store, self._is_open = Store(path), False
        self._unstored: list[Record] = []
        self._checkpointed = 0
        self._attempted, self._one_at_a_time = Changed(), asyncio.Lock()

    async def open(self) -> None:
        if not os.path.exists(self._store.path):
            return
        stored, self._is_open = await self._store.open(), True
        try:
            if stored.checkpoint:
                self.book.unpack(*stored.checkpoint)
                self._checkpointed = self.book.seq
            for record in stored.records:
                self.book.apply(record)
        except (LookupError, TypeError, ValueError) as error:
            await self._store.close()
            text = f"cannot read {self._store.path}: {error!r}. {DAMAGED}"
            raise OSError(errno.EIO, text) from None
        self.written = self.book.seq

    def record(self, name: str, **context: Any) -> None:
        record = Record(self.book.seq + 1, Event(time.time(), name, context))
        self.book.apply(record)
        self._unstored.append(record)

    async def stored(self, *, or_failed: bool = False) -> None:
        """Wait until all that was recorded is on disk, or with `or_failed`, the disk fails."""
        recorded = self.book.seq
        while self.written < recorded and not (or_failed and self.failure):
            await self._attempted.wait()

    async def commit(self) -> None:
        """If it fails, the events are kept for the next one."""
        async with self._one_at_a_time:
            if not (records := self._unstored.copy()):
                return
            due, checkpoint = max(_MIN_EVENTS_PER_CHECKPOINT, len(self.book.leases)), None
            if self.book.seq - self._checkpointed >= due:
                checkpoint = Checkpoint(self.book.seq, self.book.pack())
            try:
                if not self._is_open:
                    await self._store.open()
                    self._is_open = True
                await self._store.append(records, checkpoint, prune=True)
            except OSError as error:
                if not self.failure:
                    _log.warning("%s", describe(error))
                self.failure = describe(error)
            else:
                self.failure, self.written = "", records[-1].seq
                self._checkpointed = checkpoint.seq if checkpoint else self._checkpointed
                del self._unstored[: len(records)]
            self._attempted.notify()

    async def close(self) -> None:
        await self.commit()
        if self._is_open:
            await self._store.close()
