"""Rank 0's disk: the real tables in memory, behind commits that take time, fail or are cut off."""

import asyncio
import errno
import json
import os
from functools import partial
from pathlib import Path

from fluxres.store.tables import IN_MEMORY, Tables


class Disk:
    def __init__(self, world):
        self.world, self.files = world, {}
        self.failures, self.has_failed, self.slowest_s = 0, False, 0.02
        self.at_next_commit = []  # Callbacks.
        self._in_doubt = {}  # By path: the last commit, unless it is known to have landed.

    def open(self, path):
        """What a module gives its eventlog as a disk."""
        if (name := os.path.basename(path)) not in self.files:
            self.files[name] = Tables(IN_MEMORY)
        return LogDisk(self, Path(path), self.files[name])

    def events(self, name, condition, *values):
        """The number, name and context of each stored event that meets an SQL condition."""
        if not (tables := self.files.get(name)) or not tables.query("SELECT 1 FROM sqlite_master"):
            return []
        query = f"SELECT seq, name, context FROM events WHERE {condition} ORDER BY seq"
        return [(seq, name, json.loads(text)) for seq, name, text in tables.query(query, values)]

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
    def __init__(self, disk, file, tables):
        self.path, self._file, self._disk, self._tables = file.name, file, disk, tables

    async def load(self):
        await asyncio.sleep(self._disk.world.span(0.0005, 0.02))
        return self._tables.load()

    async def commit(self, batch):
        self._file.touch()  # Other modules look whether there is a store.
        return await self._disk.commit(self.path, partial(self._tables.commit, batch))

    async def read(self, reader):
        return reader(self._tables)

    async def close(self):
        pass
