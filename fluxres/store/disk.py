"""A log's tables behind threads, so that a slow disk never stalls the event loop."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar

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
        self._writer, self._reader = _Thread("store-writer"), _Thread("store-reader")

    async def load(self) -> Stored:
        return await self._writer.call(self._written.load)

    async def commit(self, batch: Batch) -> Meta:
        return await self._writer.call(partial(self._written.commit, batch))

    async def read(self, reader: Callable[[Tables], T]) -> T:
        return await self._reader.call(partial(reader, self._read))

    async def close(self) -> None:
        """The writer closes last, since only it can fold the write-ahead log into the file."""
        for thread, tables in ((self._reader, self._read), (self._writer, self._written)):
            await thread.call(tables.close)
            thread.stop()


class _Thread:
    """Runs calls in order. An executor takes more steps, for which every job would wait."""

    def __init__(self, name: str) -> None:
        self._calls = queue.SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None]()
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._is_stopped = False

    def call(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """If the future is canceled before its turn, the work is not done."""
        if self._is_stopped:
            raise RuntimeError(f"{self._thread.name} has stopped")
        if self._thread.ident is None:
            self._thread.start()
        future = asyncio.get_running_loop().create_future()
        self._calls.put((work, future))
        return future

    def stop(self) -> None:
        self._is_stopped = True
        self._calls.put(None)

    def _run(self) -> None:
        while call := self._calls.get():
            _carry_out(*call)
            del call  # Or its batch would stay in memory until the next one.


def _carry_out(work: Callable[[], T], future: asyncio.Future[T]) -> None:
    if future.cancelled():
        return
    try:
        answer = partial(future.set_result, work())
    except Exception as error:
        answer = partial(future.set_exception, error)
    with contextlib.suppress(RuntimeError):  # The loop has closed.
        future.get_loop().call_soon_threadsafe(lambda: future.cancelled() or answer())
