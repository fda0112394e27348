"""A database on a thread of its own, so that a slow disk never stalls the event loop."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fluxres.store.database import Checkpoint, Contents, Database, Record

T = TypeVar("T")


class Store:
    """Calls run one at a time, in order. Failures raise OSError, naming the file and the mend."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._database = Database(path)
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="store")

    async def open(self) -> Contents:
        return await self._run(self._database.open)

    async def append(
        self,
        records: Sequence[Record],
        checkpoint: Checkpoint | None = None,
        reserved: int | None = None,
        *,
        prune: bool = False,
        void_after: int | None = None,
    ) -> None:
        append = self._database.append
        await self._run(lambda: append(records, checkpoint, reserved, prune, void_after))

    async def replace_through(self, record: Record) -> None:
        await self._run(lambda: self._database.replace_through(record))

    async def read(self, after: int, max_bytes: int) -> list[Record]:
        return await self._run(lambda: self._database.read(after, max_bytes))

    async def close(self) -> None:
        await self._run(self._database.close)
        self._thread.shutdown(wait=False)

    async def _run(self, call: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, call)
