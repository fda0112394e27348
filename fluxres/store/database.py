"""A store's rows as untyped records. Every call blocks: `Store` keeps them off the event loop."""

import errno
import json
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgpack

from fluxres.model.eventlog import Event
from fluxres.store.rows import DAMAGED as DAMAGED
from fluxres.store.rows import FAULTS as FAULTS
from fluxres.store.rows import EventRow, first_number_after_restore
from fluxres.store.tables import Batch, Tables


class Record(NamedTuple):
    seq: int
    event: Event
    attachment: dict[str, Any] | None = None  # Data that goes with the event but is not part of it.


class Checkpoint(NamedTuple):
    seq: int  # The last event that `state` covers.
    state: dict[str, Any]


class Contents(NamedTuple):
    """All that is needed to rebuild a state."""

    epoch: str
    reserved: int  # No number above this was ever given out.
    checkpoint: Checkpoint | None
    records: list[Record]  # Those after the checkpoint.
    is_restored: bool = False  # Whether this is a copy, which may lack later events.


class Database:
    """Without `open` it only reads, and may do so beside the process that writes."""

    def __init__(self, path: str) -> None:
        self.path, self._tables = path, Tables(path)

    def open(self) -> Contents:
        stored = self._tables.load()
        epoch, reserved, *_ = stored.meta
        if stored.is_restored:
            reserved = max(reserved, first_number_after_restore(time.time()))
        try:
            packed = stored.checkpoint
            checkpoint = Checkpoint(packed[0], msgpack.unpackb(packed[1])) if packed else None
            records = list(map(decode_row, stored.events))
        except (ValueError, TypeError) as error:
            self.close()
            raise OSError(errno.EIO, f"cannot open {self.path}: {error}. {DAMAGED}") from None
        return Contents(epoch, reserved, checkpoint, records, stored.is_restored)

    def hold_still(self) -> None:
        """Later reads see the store as it is now."""
        self._tables.hold_still()

    def append(
        self,
        records: Sequence[Record],
        checkpoint: Checkpoint | None,
        reserved: int | None,
        prune: bool = False,
        void_after: int | None = None,
    ) -> None:
        """With `prune`, the checkpoint stands in for the events that it covers."""
        batch = Batch(list(map(_row, records)), reserved=reserved, void_after=void_after)
        if checkpoint:
            batch.checkpoint = checkpoint.seq, msgpack.packb(checkpoint.state)
            if prune:
                batch.drop_through = checkpoint.seq
        self._tables.commit(batch)

    def replace_through(self, record: Record) -> None:
        """Put `record` in the place of all events up to its number, which the checkpoint covers."""
        self._tables.commit(Batch(drop_through=record.seq, replacements=[_row(record)]))

    def read(self, after: int, max_bytes: int) -> list[Record]:
        """The next records: at least one if there is one, and about `max_bytes` of them."""
        try:
            return list(map(decode_row, self._tables.read(after, max_bytes)))
        except ValueError as error:
            raise OSError(errno.EIO, f"cannot read {self.path}: {error}. {DAMAGED}") from None

    def close(self) -> None:
        self._tables.close()


def _row(record: Record) -> EventRow:
    seq, (timestamp, name, context), more = record
    attachment = None if more is None else json.dumps(more)
    return seq, float(timestamp), name, json.dumps(context), attachment, None


def decode_row(row: Sequence[Any]) -> Record:
    seq, timestamp, name, context, more = row[:5]
    try:
        entry = {"timestamp": timestamp, "name": name, "context": json.loads(context)}
        return Record(seq, Event.from_json(entry), None if more is None else json.loads(more))
    except (ValueError, TypeError) as error:
        raise ValueError(f"event {seq}: {error}") from None
