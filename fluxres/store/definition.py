"""What the owner of an eventlog declares: its events, and the state that follows from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic

from fluxres.store.draft import Draft
from fluxres.store.events import Derived, Event, Json, Record, S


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
    upgrade: Callable[[Json | None, list[Record], Draft[S]], None] | None = None

    # For `fluxres store recover`.
    safer_kept: Sequence[type[Event]] = ()  # Kept even with a wrong checksum, if they can be read.
    after_damage: Callable[[Draft[S]], None] | None = None  # Posts what a loss calls for.
