"""Events that nobody has heard of yet. No I/O and no clock."""

from collections.abc import Callable, Sequence
from typing import Generic, Protocol, TypeVar

from fluxres.store.events import Blob, Derived, Event, Json, Record, S

T = TypeVar("T")


class Rules(Protocol[S]):
    """The part of a log's `Definition` that a draft needs."""

    @property
    def apply(self) -> Callable[[S, Record], S]: ...
    @property
    def is_immutable(self) -> bool: ...
    @property
    def derived(self) -> Derived[S] | None: ...


class Draft(Generic[S]):
    """A draft of an immutable state has the state that its events lead to.

    A draft of a mutable state has the live state, and leaves it alone unless `applies` is set.
    """

    def __init__(
        self, rules: Rules[S], state: S, seq: int, now: float, *, applies: bool = False
    ) -> None:
        self.state, self.seq, self.now = state, seq, now  # `seq` is the last number that is taken.
        self.base = state  # The state that it began with.
        self.records: list[Record] = []
        self.needs_checkpoint = False
        self.drop_through, self.drop_subjects = 0, list[int]()
        self.replacements: list[Record] = []  # These stand in for dropped events.
        self._rules = rules
        self._applies = applies or rules.is_immutable

    @property
    def is_empty(self) -> bool:
        drops = self.drop_through or self.drop_subjects
        return not (self.records or self.needs_checkpoint or drops) and self.state is self.base

    def post(
        self,
        event: Event,
        subject: int | None = None,
        attachment: Json | None = None,
        blobs: Sequence[Blob] = (),
        timestamp: float | None = None,
    ) -> Record:
        record = Record.of(self.seq + 1, timestamp or self.now, event, subject, attachment)
        prepare(self._rules, self.state, record, blobs)
        if self._applies:
            self.state = self._rules.apply(self.state, record)
        self.seq = record.seq
        self.records.append(record)
        return record

    def attempt(self, command: "Callable[[Draft[S]], T]") -> T | Exception:
        """The command's result. If it raises, that is returned, and what it posted is undone."""
        state, seq, count = self.state, self.seq, len(self.records)
        try:
            return command(self)
        except Exception as error:
            self.state, self.seq = state, seq
            del self.records[count:]
            return error


def prepare(rules: Rules[S], state: S, record: Record, blobs: Sequence[Blob]) -> None:
    """Give a record what must be stored with it. `state` is the one before its event."""
    if blobs:
        assert record.subject is not None, "a blob is kept for as long as its subjects are"
        record.blobs = blobs
    if rules.derived:
        record.derived = rules.derived.row(state, record)
