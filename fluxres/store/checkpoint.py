"""From a state to its stored form, and back. No I/O.

A damaged part raises ValueError, with a text that names it.
"""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Generic

import msgpack

from fluxres.model.errors import brief
from fluxres.store import jsontext
from fluxres.store.definition import Definition
from fluxres.store.draft import Draft, prepare
from fluxres.store.events import Codec, Json, Record, S
from fluxres.store.rows import FAULTS
from fluxres.store.tables import Batch, Stored

_ENTRIES_PER_SLICE = 256


class Checkpointer(Generic[S]):
    """Encodes changed entries a slice at a time, so that a checkpoint finds little left to do."""

    def __init__(self, definition: Definition[S]) -> None:
        self._definition = definition
        self._changed: set[int] = set()
        self._encoded: dict[int, bytes | None] = {}

    def note(self, state: S, subject: int | None) -> None:
        """Call this once an event of the subject has been applied."""
        if subject is not None:
            self._changed.add(subject)
            if len(self._changed) >= _ENTRIES_PER_SLICE:
                self._encode_changed(state)

    def _encode_changed(self, state: S) -> None:
        if entry_of := self._definition.entry:
            for subject in self._changed:
                entry = entry_of(state, subject)
                self._encoded[subject] = None if entry is None else jsontext.encode(entry).encode()
        self._changed.clear()

    def add_to(self, batch: Batch, state: S, seq: int) -> None:
        """Add a checkpoint of the state that the events up to `seq` have led to."""
        self._encode_changed(state)
        head = msgpack.packb(self._definition.pack(state), unicode_errors="surrogatepass")
        batch.checkpoint, batch.entries, self._encoded = (seq, head), self._encoded, {}
        if not self._definition.keeps_history:
            batch.drop_through = max(batch.drop_through, seq)

    def take_back(self, batch: Batch) -> None:
        """The batch was not written, so its entries go into the next checkpoint."""
        batch.entries.update(self._encoded)
        self._encoded = batch.entries


def batch_of(records: Sequence[Record]) -> Batch:
    batch = Batch([record.row for record in records])
    for record in records:
        if record.derived:
            batch.derived.append(record.derived)
        for digest, data in record.blobs:
            batch.blobs[digest] = data
            batch.blob_uses.append((record.subject or 0, digest))
    return batch


def unpack(definition: Definition[S], stored: Stored) -> S:
    """The state of the checkpoint."""
    if stored.checkpoint is None:
        # A mutable state's store of format 1 or 2 had no checkpoint while it was young.
        is_young = not stored.events or (stored.events[0][0] == 1 and not definition.is_immutable)
        if stored.version >= 3 or not is_young:
            raise ValueError("the checkpoint is missing")
        return definition.empty()
    with naming("the checkpoint"):
        state = definition.unpack(_head(stored.checkpoint[1]))
        for subject, entry in stored.entries:
            definition.restore(state, subject, jsontext.decode(entry, definition.entry_type))
    return state


def replay(definition: Definition[S], state: S, record: Record) -> S:
    try:
        prepare(definition, state, record, ())
        return definition.apply(state, record)
    except FAULTS as error:
        raise ValueError(f"event {record.seq}: {brief(repr(error), 200)}") from None


def upgrade(definition: Definition[S], stored: Stored, now: float) -> Draft[S]:
    """The events that replace all of an old store's."""
    assert definition.upgrade
    draft = Draft(definition, definition.empty(), stored.last_seq, now, applies=True)
    records = list(map(Codec(()).decode, stored.events))
    with naming(f"a record of format {stored.version}"):
        if not stored.checkpoint and records and records[0].seq != 1:
            raise ValueError("the checkpoint is missing")
        definition.upgrade(
            _head(stored.checkpoint[1]) if stored.checkpoint else None, records, draft
        )
    return draft


def whole_batch(
    definition: Definition[S], state: S, seq: int, records: Sequence[Record], more: Iterable[int]
) -> Batch:
    """All of a store: its records, and a checkpoint of their subjects and of `more`."""
    batch, checkpointer = batch_of(records), Checkpointer(definition)
    for subject in {record.subject for record in records}.union(more):
        checkpointer.note(state, subject)
    checkpointer.add_to(batch, state, seq)
    batch.derived_schema = definition.derived.schema if definition.derived else ""
    batch.void_after, batch.is_routine = 0, False
    return batch


def _head(packed: bytes) -> Json:
    return dict(msgpack.unpackb(packed, unicode_errors="surrogatepass"))


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    try:
        yield
    except FAULTS as error:
        raise ValueError(f"{place}: {brief(repr(error), 200)}") from None
