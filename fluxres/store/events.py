"""What the owner of an eventlog declares: its events, and the state that follows from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from msgspec import Struct

from fluxres.store import jsontext
from fluxres.store.rows import FAULTS, EventRow, digest_of

if TYPE_CHECKING:
    from fluxres.store.draft import Draft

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


@dataclass(frozen=True, kw_only=True)
class Definition(Generic[S]):
    """One kind of log. Live traffic, replay and recovery all go by it."""

    file: str
    events: Sequence[type[Event]]
    empty: Callable[[], S]
    apply: Callable[[S, Record], S]  # A mutable state changes itself, and returns itself.
    is_immutable: bool = False
    # These facts wait a few milliseconds to share a commit, unless somebody awaits the disk.
    may_linger: frozenset[type[Event]] = frozenset()

    # The checkpoint. It is MessagePack, and `unpack` must read that of every earlier format.
    pack: Callable[[S], Json]
    unpack: Callable[[Json], S]
    events_per_checkpoint: int = 1000
    keeps_history: bool = True  # If not, each checkpoint drops the events that it covers.

    # A large state keeps one entry for each subject outside `pack`. An event may then change only
    # its own subject's entry, and a checkpoint writes only the entries that have had events.
    entry: Callable[[S, int], object] | None = None  # Returns None if the subject has no entry.
    entry_type: Any = Any
    restore: Callable[[S, int, Any], None] = lambda state, subject, entry: None

    derived: Derived[S] | None = None

    # Converts a store of format 1 or 2, given its checkpoint and the events after that.
    # What it posts replaces them.
    upgrade: Callable[[Json | None, list[Record], "Draft[S]"], None] | None = None

    # For `fluxres store recover`.
    safer_kept: Sequence[type[Event]] = ()  # Kept even with a wrong checksum, if they can be read.
    after_damage: Callable[["Draft[S]"], None] | None = None  # Posts what a loss calls for.
