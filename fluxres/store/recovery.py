"""Checks a store, and saves what can be read of a damaged one. The original is never written."""

import contextlib
import itertools
import os
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Generic

from fluxres.model.errors import brief
from fluxres.store import checkpoint, rows
from fluxres.store.backup import copy_store, finish_copy
from fluxres.store.carving import carve
from fluxres.store.definition import Definition
from fluxres.store.draft import Draft
from fluxres.store.events import Codec, Record, S
from fluxres.store.rows import FORMAT_VERSION, Meta, verified
from fluxres.store.tables import Batch, Stored, Tables, connect

_TABLES = ("meta", "checkpoint", "entries", "events", "blobs", "blob_uses")
_LARGEST_LOSS = 100_000  # A larger gap between events is a jump of their numbers, after a restart.


def check(definition: Definition[S], path: str, now: float) -> list[str]:
    """The store's problems. Each names a place."""
    found = _read(definition, path, keeps_all=False)
    found.rebuild(now)
    return found.problems


def recover(definition: Definition[S], path: str, target: str, now: float) -> list[str]:
    """Write a sound store to `target`. Returns the problems of the original."""
    if not check(definition, path, now):
        copy_store(path, target)
        return []
    found = _read(definition, path, keeps_all=True)
    with contextlib.closing(Tables(target)) as tables:
        tables.commit(found.rebuild(now))
    finish_copy(target)
    return found.problems


def _read(definition: Definition[S], path: str, *, keeps_all: bool) -> "_Found[S]":
    with tempfile.TemporaryDirectory() as folder:
        copy_store(path, copy := os.path.join(folder, "copy"))
        try:
            found = _Found(definition, keeps_all)
            for row in _select_all(copy, path):
                found.take(row)
        except sqlite3.Error as error:
            found = _Found(definition, keeps_all=True)
            found.problems.append(f"SQLite cannot read it whole: {brief(error, 200)}")
            for rowid, columns in carve(Path(copy).read_bytes()):
                found.take(_as_selected(rowid, columns))
            found.name_gaps()
    return found


def _select_all(copy: str, path: str) -> Iterator[Sequence[Any]]:
    with contextlib.closing(connect(copy, "rw")) as db:
        is_old = rows.format_of(db, path) < FORMAT_VERSION
        if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict.rpartition("\n")[2])
        for table in ("meta", "checkpoint", "events") if is_old else _TABLES:
            columns = "subject, state, checksum, 'entry'" if table == "entries" else "*"
            yield from db.execute(f"SELECT {columns} FROM {table}")


def _as_selected(rowid: int, columns: list[Any]) -> Sequence[Any]:
    """A page has NULL for a column that is the row's id, which events and entries begin with."""
    if columns[:1] != [None]:
        return columns
    is_entry = len(columns) == 3 and isinstance(columns[1], bytes)
    return [rowid, *columns[1:], *(["entry"] if is_entry else [])]


class _Found(Generic[S]):
    """The rows that could be read. Without `keeps_all`, those that no replay needs are not kept."""

    def __init__(self, definition: Definition[S], keeps_all: bool) -> None:
        self.problems: list[str] = []
        self._definition, self._keeps_all = definition, keeps_all
        self._codec = Codec(definition.events)
        self._safer_kept = {kind.event_name for kind in definition.safer_kept}
        self._meta: Meta | None = None
        self._is_old = False
        self._checkpoint: tuple[int, bytes] | None = None
        self._entries: dict[int, bytes] = {}
        self._lacks_entries = False
        self._records: dict[int, Record] = {}
        self._blobs: dict[str, bytes] = {}
        self._blob_uses: list[tuple[int, str]] = []

    def take(self, row: Sequence[Any]) -> None:
        """A row that was carved from a page names no table, so rows are told by their columns."""
        try:
            match row:
                case [int(), float() | int(), str(), _, _] | [int(), _, _, _, _, _, _]:
                    self._take_event(row)
                case [int(subject), _, _, "entry"]:
                    self._take_entry(subject, row)
                case [int(seq), bytes(state), *_]:
                    verified(row, 2, "the checkpoint")
                    self._checkpoint = max(self._checkpoint or (0, b""), (seq, state))
                case [str(digest), bytes(data)]:
                    rows.verified_blob(digest, data)
                    self._blobs[digest] = data if self._keeps_all else b""
                case [int(subject), str(digest)]:
                    self._blob_uses.append((subject, digest))
                case [str(), int(), *_]:
                    self._is_old = len(row) == 2
                    self._meta = Meta(*verified(row, 4, "the table `meta`"))
                case _ if not self._definition.derived:
                    self.problems.append(f"a row of no table: {brief(row)}")
        except ValueError as error:
            self.problems.append(brief(error, 200))

    def _take_entry(self, subject: int, row: Sequence[Any]) -> None:
        try:
            self._entries[subject] = verified(row, 2, "the checkpoint of {0}")[1]
        except ValueError:
            self._lacks_entries = True
            raise

    def _take_event(self, row: Sequence[Any]) -> None:
        self._is_old |= len(row) == 5 and self._meta is None
        try:
            record = self._decode(rows.event_row(row))
        except ValueError:
            if row[2] in self._safer_kept:
                with contextlib.suppress(ValueError):
                    self._records[row[0]] = self._decode(rows.event_row(row[:6]))
            raise
        if self._keeps_all or not self._checkpoint or record.seq > self._checkpoint[0]:
            self._records[record.seq] = record

    def _decode(self, row: rows.EventRow) -> Record:
        return (Codec(()) if self._needs_upgrade else self._codec).decode(row)

    @property
    def _needs_upgrade(self) -> bool:
        return self._is_old and self._definition.upgrade is not None

    def name_gaps(self) -> None:
        """For rows that were carved: whole pages of them may be missing."""
        self._lacks_entries = self._definition.entry is not None
        dropped = self._meta.dropped if self._meta else 0
        numbers = [dropped, *sorted(seq for seq in self._records if seq > dropped)]
        for last, seq in itertools.pairwise(numbers):
            if 1 < seq - last < _LARGEST_LOSS:
                self.problems.append(f"events {last + 1} to {seq - 1} are missing")

    def rebuild(self, now: float) -> Batch:
        """Replay what was found, noting further problems. Returns what a sound store holds."""
        definition, records = self._definition, [r for _, r in sorted(self._records.items())]
        if self._meta is None:
            self.problems.append("the table `meta` has no readable row")
        meta = self._meta or Meta("")
        covered = self._checkpoint[0] if self._checkpoint else 0
        tail = [record.row for record in records if record.seq > covered]
        version, entries = 2 if self._is_old else FORMAT_VERSION, sorted(self._entries.items())
        stored = Stored(version, meta, False, self._checkpoint, entries, tail)
        if definition.is_immutable and self._meta and stored.last_seq > meta.reserved:
            self.problems.append(f"event {stored.last_seq} has a number that was never given out")
        for digest in sorted({digest for _, digest in self._blob_uses} - self._blobs.keys()):
            self.problems.append(f"blob {brief(digest, 64)} is lost")

        last = max(stored.last_seq, meta.reserved)
        if self._needs_upgrade:
            state, records = self._upgraded(stored, now)
        else:
            state = self._replayed(stored, records)
        draft = Draft(
            definition, state, max(last, records[-1].seq if records else 0), now, applies=True
        )
        if self.problems and definition.after_damage:
            definition.after_damage(draft)
        records += draft.records
        batch = checkpoint.whole_batch(definition, draft.state, draft.seq, records, self._entries)
        batch.blobs |= self._blobs
        batch.blob_uses += [use for use in self._blob_uses if use[1] in self._blobs]
        batch.reserved = draft.seq
        return batch

    def _upgraded(self, stored: Stored, now: float) -> tuple[S, list[Record]]:
        """If the owner cannot convert it all, it gets the longest beginning that it can."""
        good, bad = -1, len(stored.events) + 1
        count, draft = len(stored.events), None
        while good + 1 < bad:
            try:
                part = stored._replace(events=stored.events[:count])
                draft, good = checkpoint.upgrade(self._definition, part, now), count
            except ValueError as error:
                bad, problem = count, str(error)
            count = (good + bad) // 2
        if good < len(stored.events):
            self.problems.append(
                f"{problem}, so {len(stored.events) - max(good, 0)} events are lost"
            )
        return (draft.state, draft.records) if draft else (self._definition.empty(), [])

    def _replayed(self, stored: Stored, records: list[Record]) -> S:
        """From the checkpoint if it is whole, and else from the first event that is kept."""
        definition, covered = self._definition, stored.checkpoint[0] if stored.checkpoint else 0
        try:
            state = checkpoint.unpack(definition, stored)
            if self._lacks_entries:
                raise ValueError("the checkpoint is not whole")
        except ValueError as error:
            self.problems.append(f"{error}, so the events that are kept are replayed")
            if not self._keeps_all:
                return definition.empty()
            state, covered = definition.empty(), 0
        if covered and definition.derived and self._keeps_all:
            history = definition.empty()  # This replay only gives the records their derived rows.
            for record in records:
                with contextlib.suppress(ValueError):
                    history = checkpoint.replay(definition, history, record)
        for record in [record for record in records if record.seq > covered]:
            try:
                state = checkpoint.replay(definition, state, record)
            except ValueError as error:
                self.problems.append(str(error))
                self._records.pop(record.seq)
        records[:] = [record for record in records if record.seq in self._records]
        return state
