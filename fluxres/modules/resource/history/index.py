"""`history.sqlite`: what the eventlog implies, laid out for questions. It can always be rebuilt."""

import contextlib
import functools
import json
import os
import sqlite3
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from fluxres.model.idset import IdSet
from fluxres.modules.resource import events
from fluxres.modules.resource.history.replay import RECENT_SETS, Step, is_imported, steps
from fluxres.modules.resource.history.spans import Accounts, Period, Span
from fluxres.store.events import Codec, Record
from fluxres.store.files import create_database
from fluxres.store.rows import EventRow, reporting_damage
from fluxres.store.tables import Tables

VERSION = 4  # Raise it when the tables or the rules of `spans` change. Then every index is rebuilt.
BUCKET = 63  # The ids of one row of `mentions`, as the bits of a positive integer.
EVENTS_PER_SNAPSHOT = 2500

_CODEC = Codec(events.ALL)
_TABLES = f"""
    CREATE TABLE head (seq, timestamp, accounts);
    CREATE TABLE snapshots (seq INTEGER PRIMARY KEY, clock, replay);
    CREATE INDEX snapshots_by_clock ON snapshots (clock);
    CREATE TABLE mentions (bucket, time, seq, mask, PRIMARY KEY (bucket, time, seq)) WITHOUT ROWID;
    CREATE TABLE imported (seq INTEGER PRIMARY KEY, ids);
    CREATE TABLE spans ({", ".join(Span._fields)});
    CREATE TABLE periods ({", ".join(Period._fields)});
    PRAGMA user_version = {VERSION};
"""


class Index:
    """The caller sees to it that only one process at a time opens or updates it."""

    def __init__(self, path: str, log: Tables) -> None:
        self.log, self.accounts, self.seq = log, Accounts(), 0
        if not os.path.exists(path):
            create_database(path)
        self.db = sqlite3.connect(path, isolation_level=None)
        try:
            self._resume()
        except (sqlite3.DatabaseError, LookupError) as error:
            if getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY:
                raise
            self.db.close()
            discard(path)
            create_database(path)
            self.db = sqlite3.connect(path, isolation_level=None)
            self.db.executescript(f"BEGIN; {_TABLES} COMMIT;")
        self.db.execute("PRAGMA synchronous = NORMAL")

    def _resume(self) -> None:
        if self.db.execute("PRAGMA user_version").fetchone()[0] != VERSION:
            raise LookupError("there is none, or it is another version's")
        for seq, timestamp, accounts in self.db.execute("SELECT * FROM head").fetchall():
            last = self.record(seq)
            if not last or (last.timestamp != timestamp and last.name != "truncate"):
                raise LookupError("it is of another eventlog, such as one from before a restore")
            self.accounts.load(json.loads(accounts))
            self.seq = seq

    def _read(self, after: int, max_bytes: int) -> list[Record]:
        with reporting_damage(self.log.path):
            return list(map(_decode, self.log.read(after, max_bytes)))

    def record(self, seq: int) -> Record | None:
        return next((found for found in self._read(seq - 1, 1) if found.seq == seq), None)

    def records(self, after: int) -> Iterator[Record]:
        while page := self._read(after, 2**16):
            yield from page
            after = page[-1].seq

    @property
    def first(self) -> Record:
        """The oldest event that is kept: a `restart`, or a `truncate`."""
        return self._read(0, 1)[0]

    def update(self) -> None:
        """Take in the events that are new. Work that is cut short is kept, batch by batch."""
        batch: list[Step] = []
        for step in steps(self.records(self.seq)):
            batch.append(step)
            if step.records[-1].seq - batch[0].records[0].seq >= EVENTS_PER_SNAPSHOT:
                self._take(batch)
                batch = []
        if batch:
            self._take(batch)

    def _take(self, batch: list[Step]) -> None:
        accounts, mentions, imported = self.accounts, [], []
        for step in batch:
            for record, ids in accounts.take(step):
                time = accounts.replay.clock
                if is_imported(record):
                    time = record.timestamp
                    imported.append((record.seq, str(ids)))
                mentions += [
                    (bucket, time, record.seq, mask) for bucket, mask in masks(ids).items()
                ]
        self.seq = (last := batch[-1].records[-1]).seq
        packed = accounts.pack()
        with self._transaction():
            self.insert("mentions", mentions)
            self.insert("imported", imported)
            self.insert("spans", accounts.spans)
            self.insert("periods", accounts.periods)
            self.db.execute("DELETE FROM head")
            self.insert("head", [(self.seq, last.timestamp, json.dumps(packed))])
            (latest,) = self.db.execute("SELECT coalesce(max(seq), 0) FROM snapshots").fetchone()
            if self.seq - latest >= EVENTS_PER_SNAPSHOT:
                replay = json.dumps(packed["replay"])
                self.insert("snapshots", [(self.seq, accounts.replay.clock, replay)])
        accounts.spans, accounts.periods = [], []

    def insert(self, table: str, rows: list[Any]) -> None:
        if rows:
            marks = ", ".join("?" * len(rows[0]))
            self.db.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)

    def forget_dropped(self) -> None:
        """Free the rows of what retention has dropped. No answer reads them any more."""
        if (first := self.first).name == "truncate":
            with self._transaction():
                for table in ("mentions", "imported", "snapshots"):
                    self.db.execute(f"DELETE FROM {table} WHERE seq < ?", [first.seq])
                for table in ("spans", "periods"):
                    self.db.execute(f"DELETE FROM {table} WHERE end < ?", [first.timestamp])

    def prehistory(self) -> list[Step]:
        """The imported events from before this log began, in a run whose ranks are the ids.

        Its nodes are the first run's, and all count as online, since only drains are imported.
        """
        if not isinstance(restart := (first := self.first).event, events.Restart):
            return []
        records, ids = [], restart.ranks  # The first run's ranks are ids.
        for seq, text in self.db.execute("SELECT * FROM imported").fetchall():
            if (found := self.record(seq)) and found.timestamp < first.timestamp:
                ids |= (named := IdSet.parse(text))
                event = replace(
                    found.event, idset=named, imported=False
                )  # It takes effect at once.
                records.append(replace(found, event=event))
        if not records:
            return []
        records.sort(key=lambda record: record.timestamp)
        known, began = self.accounts.known, records[0].timestamp
        opening = [
            replace(restart, ranks=known.ranks, nodelist=str(known.hosts), online=ids),
            events.Remove(known.ranks - ids, ""),
        ]
        first_step = Step(began, [Record.of(0, began, event) for event in opening])
        return [first_step, *(Step(record.timestamp, [record]) for record in records)]

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield


def _decode(row: EventRow) -> Record:
    """An event whose context is malformed counts as an unknown one."""
    try:
        return _CODEC.decode(row)
    except ValueError:
        return Codec(()).decode(row)


def discard(path: str) -> None:
    for suffix in ("-wal", "-shm", ""):
        with contextlib.suppress(FileNotFoundError):
            os.remove(path + suffix)


@functools.lru_cache(RECENT_SETS)
def masks(ids: IdSet) -> dict[int, int]:
    """By bucket."""
    found: dict[int, int] = {}
    for low, high in ids.ranges():
        for bucket in range(low // BUCKET, high // BUCKET + 1):
            start, stop = max(low - bucket * BUCKET, 0), min(high + 1 - bucket * BUCKET, BUCKET)
            found[bucket] = found.get(bucket, 0) | (1 << stop) - (1 << start)
    return found


def ids_of(by_bucket: dict[int, int]) -> IdSet:
    """The inverse of `masks`."""
    ranges = []
    for bucket in by_bucket:
        base, mask = bucket * BUCKET, by_bucket[bucket]
        while mask:
            lowest = mask & -mask
            past = (mask + lowest) & ~mask  # The bit above the lowest run of ones.
            ranges.append((base + lowest.bit_length() - 1, base + past.bit_length() - 2))
            mask &= mask + lowest
    return IdSet.from_ranges(ranges)
