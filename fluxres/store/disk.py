"""A log's tables behind threads, so that a slow disk never stalls the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol, TypeVar

from fluxres.store.rows import Meta
from fluxres.store.tables import Batch, Stored, Tables

T = TypeVar("T")


class Disk(Protocol):
    """Failures raise OSError, with a text that names the file and the mend."""

    path: str

    async def load(self) -> Stored: ...

    async def commit(self, batch: Batch) -> Meta: ...

    async def read(self, reader: Callable[[Tables], T]) -> T: ...

    async def close(self) -> None: ...


class FileDisk:
    """Reads have a thread and a read-only connection of their own, and never hold up a commit."""

    def __init__(self, path: str) -> None:
        self.path, self._written, self._read = path, Tables(path), Tables(path)
        self._writer = ThreadPoolExecutor(1, "store-writer")
        self._reader = ThreadPoolExecutor(1, "store-reader")

    async def load(self) -> Stored:
        return await asyncio.wrap_future(self._writer.submit(self._written.load))

    async def commit(self, batch: Batch) -> Meta:
        return await asyncio.wrap_future(self._writer.submit(self._written.commit, batch))

    async def read(self, reader: Callable[[Tables], T]) -> T:
        return await asyncio.wrap_future(self._reader.submit(reader, self._read))

    async def close(self) -> None:
        """The writer closes last, since only it can fold the write-ahead log into the file."""
        for thread, tables in ((self._reader, self._read), (self._writer, self._written)):
            await asyncio.wrap_future(thread.submit(tables.close))
            thread.shutdown(wait=False)
