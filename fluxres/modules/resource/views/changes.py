"""What the latest events have changed. A stream that resumes catches up by that."""

from collections import deque
from typing import NamedTuple

from fluxres.messages.resource import Since
from fluxres.model.idset import EMPTY, IdSet
from fluxres.modules.resource.eventlog import Log
from fluxres.modules.resource.state import State, Why
from fluxres.store.events import Record

KEPT_CHANGES = 4096


class Change(NamedTuple):
    """What the events above `after` and up to `seq` did."""

    after: int
    seq: int
    availability: IdSet
    inventory: IdSet


class Changes:
    def __init__(self, log: Log) -> None:
        self._log, self._kept = log, deque[Change](maxlen=KEPT_CHANGES)
        log.on_published.append(self._note)

    def _note(self, before: State, records: list[Record]) -> None:
        if records:
            state, described = self._log.state, EMPTY
            if (new := state.resources) is not (old := before.resources):
                described = new.differences_from(old) | (old.ranks - new.ranks)
            moved = differing(before.why, state.why) | (state.ranks - before.ranks)
            self._kept.append(Change(before.seq, state.seq, moved, described))

    def since(self, place: Since | None) -> Change | None:
        """All changes after that place, as one. None if they are not all kept."""
        now = self._log.state.seq
        oldest = self._kept[0].after if self._kept else now
        if (seq := seq_of(place, self._log)) is None or seq < oldest:
            return None
        later = [change for change in self._kept if change.seq > seq]
        availability = IdSet.union_of(change.availability for change in later)
        return Change(seq, now, availability, IdSet.union_of(change.inventory for change in later))


def seq_of(place: Since | None, log: Log) -> int | None:
    """The reader's last sequence number, if it gave one that belongs to this log."""
    is_ours = place and place.epoch == log.epoch and 0 <= place.seq <= log.state.seq
    return place.seq if place and is_ours else None


def differing(one: Why, other: Why) -> IdSet:
    """The ranks whose causes differ."""
    return IdSet.union_of(one.get(c, EMPTY) ^ other.get(c, EMPTY) for c in {*one, *other})
