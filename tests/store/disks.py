"""A disk for tests: the real tables in memory, behind commits that can be held up or fail."""

import asyncio
import contextlib
import errno
import sqlite3

from fluxres.store.tables import IN_MEMORY, Tables


class MemoryDisk:
    """It outlasts the logs that use it, so a new log on it is a restart after a crash."""

    path = "memory"

    def __init__(self):
        self.tables, self.batches = Tables(IN_MEMORY), []
        self.is_full, self.works, self.is_writing = False, asyncio.Event(), asyncio.Event()
        self.works.set()

    async def load(self):
        return self.tables.load()

    async def commit(self, batch):
        self.is_writing.set()
        await self.works.wait()
        await asyncio.sleep(0.001)
        self.is_writing.clear()
        if self.is_full:
            raise OSError(errno.ENOSPC, "the disk is full")
        self.batches.append(batch)
        return self.tables.commit(batch)

    async def read(self, reader):
        return reader(self.tables)

    async def close(self):
        pass


def execute(path, script):
    """Change a store's file behind its back."""
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(script)
