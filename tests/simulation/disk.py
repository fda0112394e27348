"""Rank 0's disk: the real tables in memory, behind commits that take time, fail or are cut off."""

import asyncio
import errno
from functools import partial

from fluxres.store.database import Database

from fluxres.store.tables import IN_MEMORY, Tables


class Disk:
    def __init__(self, world):
        self.world, self.files = world, {}
        self.failures, self.has_failed, self.slowest_s = 0, False, 0.02
        self.at_next_commit = []  # Callbacks.
        self._in_doubt = {}  # By path: the last commit, unless it is known to have landed.

    def file(self, path):
        if path not in self.files:
            self.files[path] = Database(":memory:")
            self.files[path].append([], None, None)
        return self.files[path]

    def open(self, path):
        """What a module gives its eventlog as a disk."""
        return LogDisk(self, path, self.files.setdefault(path, Tables(IN_MEMORY)))

    def records(self, path):
        return self.files[path].read(0, 2**63) if path in self.files else []

    async def commit(self, path, write):
        """As in SQLite's WAL, a commit that failed may still be found, until the next is begun."""
        self._in_doubt[path] = write
        while self.at_next_commit:
            self.world.outside.call_soon(self.at_next_commit.pop())
        await asyncio.sleep(self.world.span(0.0005, self.slowest_s))
        if self.failures:
            self.has_failed = True
            raise OSError(errno.EIO, f"cannot write to {path}: disk I/O error")
        return self._in_doubt.pop(path)()

    def crash(self):
        for path, write in self._in_doubt.items():
            if lands := self.world.random.random() < 0.5:
                write()
            self.world.note("disk", f"the last commit to {path} {'landed' if lands else 'is lost'}")
        self._in_doubt = {}

    def close(self):
        for database in self.files.values():
            database.close()


class LogDisk:
    def __init__(self, disk, path, tables):
        self.path, self._disk, self._tables = path, disk, tables

    async def load(self):
        await asyncio.sleep(self._disk.world.span(0.0005, 0.02))
        return self._tables.load()

    async def commit(self, batch):
        return await self._disk.commit(self.path, partial(self._tables.commit, batch))

    async def read(self, reader):
        return reader(self._tables)

    async def close(self):
        pass


class Store:
    """Its methods replace those of `fluxres.store.store.Store`, which is given a `disk`."""

    def __init__(self, path):
        self.path, self._in_order = path, asyncio.Lock()

    async def open(self):
        await asyncio.sleep(self.disk.world.span(0.0005, 0.02))
        self._database = self.disk.file(self.path)
        return self._database.open()

    async def append(self, records, checkpoint=None, reserved=None, **options):
        write = partial(self._database.append, list(records), checkpoint, reserved, **options)
        async with self._in_order:
            await self.disk.commit(self.path, write)

    async def read(self, after, max_bytes):
        async with self._in_order:
            return self._database.read(after, max_bytes)

    async def close(self):
        pass
