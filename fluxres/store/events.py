"""Typed events, and the records in which a log holds them."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from msgspec import Struct

from fluxres.store import jsontext
from fluxres.store.rows import FAULTS, EventRow, digest_of

S = TypeVar("S")
Json = dict[str, Any]


class Event(Struct, frozen=True, omit_defaults=True):
    """The base of typed events. An event's fields are the context of its RFC 18 entry."""

    event_name: ClassVar[str]


class Unknown(Event, frozen=True):
    """A stored event whose name the definition lacks. Its record still has all of it."""


class Blob(NamedTuple):
    """Large data that many subjects may share. It is stored once, and events name its digest."""

    digest: str
    data: bytes

    @classmethod
    def of(cls, data: bytes) -> Self:
        return cls(digest_of(data), data)


class Record(Struct, gc=False):
    """An event at its place in a log."""

    seq: int
    timestamp: float
    event: Event
    subject: int | None  # What the event is about, such as a job's id.
    attachment: Json | None  # Data that goes with the event but is not part of it, such as R.
    row: EventRow
    # These two are set only on the way to the disk, which stores them in the same transaction.
    blobs: Sequence[Blob] = ()
    derived: tuple[Any, ...] | None = None

    @classmethod
    def of(
        cls,
        seq: int,
        timestamp: float,
        event: Event,
        subject: int | None = None,
        attachment: Json | None = None,
    ) -> Self:
        more = None if attachment is None else jsontext.encode(attachment)
        row = seq, float(timestamp), event.event_name, jsontext.encode(event), more, subject
        return cls(seq, timestamp, event, subject, attachment, row)

    @property
    def name(self) -> str:
        return self.row[2]

    def to_json(self) -> Json:
        """The RFC 18 entry, with every key that was stored."""
        entry: Json = {"timestamp": self.timestamp, "name": self.name}
        context = jsontext.decode(self.row[3], Json)
        return entry | {"context": context} if context else entry


class Codec:
    """Turns stored rows into records."""

    def __init__(self, events: Sequence[type[Event]]) -> None:
        self._types = {kind.event_name: kind for kind in events}

    def decode(self, row: EventRow) -> Record:
        seq, timestamp, name, context, more, subject = row
        try:
            event = jsontext.decode(context, self._types.get(name, Unknown))
            attachment = None if more is None else jsontext.decode(more, Json)
        except FAULTS as error:
            raise ValueError(f"event {seq}: {error}") from None
        return Record(seq, timestamp, event, subject, attachment, row)


class Derived(NamedTuple, Generic[S]):
    """A table for queries, with at most one row for each subject. It follows from the log."""

    schema: str  # CREATE TABLE derived (subject INTEGER PRIMARY KEY, ...), then any indexes.
    row: Callable[[S, Record], tuple[Any, ...] | None]  # Gets the state before the event.
