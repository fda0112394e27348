"""`history.sqlite`: what the eventlog implies, laid out for questions. It can always be rebuilt."""

import contextlib
import functools
import json
import os
import sqlite3
from collections.abc import Iterator
from typing import Any

from fluxres.model.eventlog import Event
from fluxres.model.idset import IdSet
from fluxres.modules.resource.history.ledger import Ledger, Period, Span
from fluxres.modules.resource.history.standing import RECENT_SETS, Step, steps
from fluxres.store.database import Database, Record
from fluxres.store.files import create_database

VERSION = 2  # Raise it when the tables or the ledger's rules change. Then every index is rebuilt.
BUCKET = 63  # The ids of one row of `mentions`, as the bits of a positive integer.
EVENTS_PER_SNAPSHOT = 2500

_TABLES = f"""
    CREATE TABLE head (seq, timestamp, ledger);
    CREATE TABLE snapshots (seq INTEGER PRIMARY KEY, clock, standing);
    CREATE INDEX snapshots_by_clock ON snapshots (clock);
    CREATE TABLE mentions (bucket, time, seq, mask, PRIMARY KEY (bucket, time, seq)) WITHOUT ROWID;
    CREATE TABLE imported (seq INTEGER PRIMARY KEY, ids);
    CREATE TABLE spans ({", ".join(Span._fields)});
    CREATE TABLE periods ({", ".join(Period._fields)});
    PRAGMA user_version = {VERSION};
"""


class Index:
    """The caller sees to it that only one process at a time opens or updates it."""

    def __init__(self, path: str, log: Database) -> None:
        self.log, self.ledger, self.seq = log, Ledger(), 0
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
        for seq, timestamp, ledger in self.db.execute("SELECT * FROM head").fetchall():
            last = self.record(seq)
            if not last or (last.event.timestamp != timestamp and last.event.name != "truncate"):
                raise LookupError("it is of another eventlog, such as one from before a restore")
            self.ledger.load(json.loads(ledger))
            self.seq = seq

    def record(self, seq: int) -> Record | None:
        return next((found for found in self.log.read(seq - 1, 1) if found.seq == seq), None)

    def records(self, after: int) -> Iterator[Record]:
        while page := self.log.read(after, 2**16):
            yield from page
            after = page[-1].seq

    @property
    def first(self) -> Record:
        """The oldest event that is kept: a `restart`, or a `truncate`."""
        return self.log.read(0, 1)[0]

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
        ledger, mentions, imported = self.ledger, [], []
        for step in batch:
            for (seq, event, _), ids in ledger.take(step):
                time = ledger.standing.clock
                if "imported" in event.context:
                    time = event.timestamp
                    imported.append((seq, str(ids)))
                mentions += [(bucket, time, seq, mask) for bucket, mask in masks(ids).items()]
        self.seq, last, _ = batch[-1].records[-1]
        packed = ledger.pack()
        with self._transaction():
            self.insert("mentions", mentions)
            self.insert("imported", imported)
            self.insert("spans", ledger.spans)
            self.insert("periods", ledger.periods)
            self.db.execute("DELETE FROM head")
            self.insert("head", [(self.seq, last.timestamp, json.dumps(packed))])
            (latest,) = self.db.execute("SELECT coalesce(max(seq), 0) FROM snapshots").fetchone()
            if self.seq - latest >= EVENTS_PER_SNAPSHOT:
                standing = json.dumps(packed["standing"])
                self.insert("snapshots", [(self.seq, ledger.standing.clock, standing)])
        ledger.spans, ledger.periods = [], []

    def insert(self, table: str, rows: list[Any]) -> None:
        if rows:
            marks = ", ".join("?" * len(rows[0]))
            self.db.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)

    def forget_dropped(self) -> None:
        """Free the rows of what retention has dropped. No answer reads them any more."""
        if (first := self.first).event.name == "truncate":
            with self._transaction():
                for table in ("mentions", "imported", "snapshots"):
                    self.db.execute(f"DELETE FROM {table} WHERE seq < ?", [first.seq])
                for table in ("spans", "periods"):
                    self.db.execute(f"DELETE FROM {table} WHERE end < ?", [first.event.timestamp])

    def prehistory(self) -> list[Step]:
        """The imported events from before this log began, in a run whose ranks are the ids.

        Its nodes are the first run's, and all count as online, since only drains are imported.
        """
        if (first := self.first).event.name != "restart":
            return []
        records = [
            Record(seq, found.event._replace(context=found.event.context | {"idset": ids}))
            for seq, ids in self.db.execute("SELECT * FROM imported").fetchall()
            if (found := self.record(seq)) and found.event.timestamp < first.event.timestamp
        ]
        if not records:
            return []
        records.sort(key=lambda record: record.event.timestamp)
        named = IdSet.union_of(IdSet.parse(record.event.context["idset"]) for record in records)
        ids = IdSet.parse(first.event.context["ranks"]) | named  # The first run's ranks are ids.
        known, began = self.ledger.known, records[0].event.timestamp
        run = {"ranks": str(known.ranks), "nodelist": str(known.hosts), "online": str(ids)}
        opening = [
            Record(0, Event(began, "restart", first.event.context | run)),
            Record(0, Event(began, "remove", {"idset": str(known.ranks - ids)})),
        ]
        return [Step(began, opening), *(Step(r.event.timestamp, [r]) for r in records)]

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield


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
