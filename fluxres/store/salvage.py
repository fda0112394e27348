"""All that can be read from a store of untyped records. The original is never written."""

import contextlib
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgpack

from fluxres.model.errors import brief
from fluxres.store.backup import copy_store, finish_copy
from fluxres.store.carving import carve
from fluxres.store.database import FAULTS, Checkpoint, Database, Record, decode_row
from fluxres.store.rows import event_row, format_of, verified
from fluxres.store.tables import connect
from fluxres.store.writebehind import State

S = TypeVar("S", bound=State)

# To lose one of these would free a node or an item, so they are kept even with a wrong checksum.
_SAFER_KEPT = ("drain", "grant")


class Salvage(NamedTuple):
    checkpoint: Checkpoint | None
    records: list[Record]  # In order.
    reserved: int
    problems: list[str]  # Each names a place.


def salvage(path: str) -> Salvage:
    with tempfile.TemporaryDirectory() as folder:
        copy = os.path.join(folder, os.path.basename(path))
        copy_store(path, copy)
        try:
            return _collect(_read_rows(copy), [])
        except OSError as error:  # Another program's file, or a newer format: not ours to judge.
            raise OSError(error.errno, (error.strerror or "").replace(copy, path)) from None
        except (sqlite3.Error, UnicodeDecodeError) as error:
            rows = (
                (rowid, *columns[1:]) if columns[:1] == [None] else tuple(columns)
                for rowid, columns in carve(Path(copy).read_bytes())
            )
            return _collect(rows, [f"SQLite cannot read it whole: {brief(error, 200)}"])


def _read_rows(copy: str) -> list[Sequence[Any]]:
    with contextlib.closing(connect(copy, "rw")) as db:
        format_of(db, copy)
        if (verdict := db.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(" ".join(verdict.split("\n")[-1:]))
        tables = ("meta", "checkpoint", "events")
        return [row for table in tables for row in db.execute(f"SELECT * FROM {table}")]


def _collect(rows: Iterable[Sequence[Any]], problems: list[str]) -> Salvage:
    """The three tables' rows are told apart by their columns."""
    records, checkpoints, reserved = dict[int, Record](), list[Checkpoint](), list[int]()
    for row in rows:
        try:
            match row:
                case [int(seq), int() | float(), str(name), _, _, *_]:
                    if name in _SAFER_KEPT:
                        with contextlib.suppress(ValueError):
                            records[seq] = decode_row(row)
                    records[seq] = decode_row(event_row(row))
                case [int(seq), bytes(state), *_]:
                    verified(row, 2, "the checkpoint")
                    checkpoints.append(Checkpoint(seq, _unpacked(state)))
                case [str(), int(number), *_]:
                    verified(row, 4, "the table `meta`")
                    reserved.append(number)
                case _:
                    problems.append(f"a row of no table: {brief(row)}")
        except (ValueError, TypeError) as error:
            problems.append(brief(error, 200))
    if not reserved:
        problems.append("the table `meta` has no readable row")
    checkpoint = max(checkpoints, key=lambda one: one.seq, default=None)
    return Salvage(
        checkpoint, [records[seq] for seq in sorted(records)], max([0, *reserved]), problems
    )


def _unpacked(state: bytes) -> dict[str, Any]:
    try:
        return dict(msgpack.unpackb(state))
    except (ValueError, TypeError) as error:
        raise ValueError(f"the checkpoint: {error}") from None


def gaps(records: Sequence[Record], after: int) -> list[tuple[int, Record]]:
    """Each record that does not follow on from the one before, and the first number missing."""
    numbers = [after, *(record.seq for record in records)]
    return [(last + 1, r) for last, r in zip(numbers, records, strict=False) if r.seq > last + 1]


def replay(found: Salvage, blank: Callable[[], S]) -> tuple[S, int, list[str]]:
    """The state that what is left comes to, the number of the last event, and every problem."""
    problems, state, covered = list(found.problems), blank(), 0
    try:
        if found.checkpoint:
            state.unpack(found.checkpoint.state)
            covered = found.checkpoint.seq
    except FAULTS as error:
        problems.append(f"the checkpoint: {brief(repr(error))}")
        state = blank()
    records = [record for record in found.records if record.seq > covered]
    problems += [f"events {first} to {r.seq - 1} are lost" for first, r in gaps(records, covered)]
    for record in records:
        try:
            state.apply(record)
        except FAULTS as error:
            problems.append(f"event {record.seq}: {brief(repr(error))}")
    numbers = (part.seq for part in (found.checkpoint, *records[-1:]) if part)
    return state, max(numbers, default=0), problems


def write_store(path: str, content: Salvage) -> None:
    """It gets a new epoch, since readers cannot resume across what was lost."""
    database = Database(path)
    database.open()
    try:
        database.append(content.records, content.checkpoint, content.reserved)
    finally:
        database.close()
    finish_copy(path)
