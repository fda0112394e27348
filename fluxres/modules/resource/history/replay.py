"""The state at a past point of the eventlog, and what each lost node is blamed on. No I/O."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from fluxres.model import rankmap
from fluxres.model.idset import EMPTY, IdSet
from fluxres.modules.resource import checkpoint, events, state
from fluxres.modules.resource.eventlog import apply
from fluxres.modules.resource.state import State
from fluxres.modules.resource.state.drains import Drain
from fluxres.store.events import Record, Unknown
from fluxres.store.rows import FAULTS

RECENT_SETS = 4096  # The events of an incident name the same ranks, so work on them is cached.


class Blame(NamedTuple):
    cause: str
    reason: str = ""
    source: str = ""  # Of a drain.


REMOVED, EXCLUDED = Blame("removed"), Blame("excluded")
NOT_RUNNING = "not running"  # The cause while rank 0 is down.
STOPPED, CRASHED = Blame(NOT_RUNNING, "rank 0 was stopped"), Blame(NOT_RUNNING, "rank 0 crashed")
# Time that is neither up nor lost: a node's first start, and what a log of format 1 does not tell.
UNCOUNTED = Blame("uncounted")
NOT_JOINED, TORPID, PENDING = Blame("offline", state.NOT_JOINED), Blame("torpid"), Blame("pending")


class Step(NamedTuple):
    """Events that took effect at one instant."""

    timestamp: float
    records: list[Record]

    @property
    def restarts(self) -> bool:
        return isinstance(self.records[0].event, events.Restart)

    @property
    def last_alive(self) -> float:
        """For a restart after a crash, the last sign of life of the run before. Otherwise 0."""
        event = self.records[0].event
        return min(event.last_alive, self.timestamp) if isinstance(event, events.Restart) else 0.0


def is_imported(record: Record) -> bool:
    return isinstance(record.event, events.Drain | events.Undrain) and record.event.imported


def steps(records: Iterable[Record]) -> Iterator[Step]:
    """Imported events have older times, but took effect with the `import` that follows them."""
    group, time = list[Record](), 0.0
    for record in records:
        own_time = 0.0 if is_imported(record) else record.timestamp
        if time and (own_time != time or isinstance(record.event, events.Restart)):
            yield Step(time, group)
            group = []
        group.append(record)
        time = own_time
    if group:
        yield Step(time, group)


class Replay:
    def __init__(self) -> None:
        self.state = State()
        self.clock = 0.0  # The latest time so far: it waits while the real clock is set back.
        self.ending = STOPPED  # How the last run ended. It matters only while none is running.

    def apply(self, record: Record) -> IdSet:
        """Returns the ranks that the event is about. A malformed one is about none."""
        before = self.state
        try:
            if isinstance(record.event, Unknown):  # A later version may have written it.
                return IdSet.parse(record.to_json()["context"]["idset"])
            self.state = apply(before, record)
        except FAULTS:
            return EMPTY
        match record.event:
            case events.Exclude(ranks):
                return ranks ^ before.excluded
            case events.OnRanks(idset=ranks) | events.OnWindow(idset=ranks):
                return ranks
            case events.ResourceDefine():
                unknown = IdSet.union_of(before.failures.values()) - before.defined
                return self.state.defined & (before.removed | unknown)
            case events.Restart() | events.Truncate() | events.Stop():
                self.ending = STOPPED
                return self.state.nodes.ranks
        return EMPTY

    def shown_drains(self, ranks: IdSet) -> dict[Drain, IdSet]:
        drains = self.state.drains
        if not any(ranks.meets(drains.by_source.values())):
            return {}
        groups = dict(rankmap.restrict(drains.groups, ranks))
        return drains._replace(groups=groups).shown() if len(groups) > 1 else groups

    def blames(self, ranks: IdSet) -> dict[Blame, IdSet]:
        """The one cause of each of `ranks` that cannot be used.

        A drain outweighs being offline: a node that reboots for its repair is lost to the repair.
        """
        now = self.state
        causes = [(REMOVED, now.removed), (EXCLUDED, now.excluded)]
        if now.is_running:
            drains = self.shown_drains(ranks).items()
            causes += [(Blame("drained", d.reason, d.source), held) for d, held in drains]
            causes += [(Blame("offline", why), held) for why, held in now.departures.items()]
            causes.append((TORPID, now.torpid))
            causes += [(Blame("unknown", why), r - now.defined) for why, r in now.failures.items()]
            causes.append((PENDING, now.pending))
        else:
            causes.append((self.ending, ranks))
        blames: dict[Blame, IdSet] = {}
        for blame, held in causes:
            if not held.isdisjoint(ranks):
                blames[blame], ranks = blames.get(blame, EMPTY) | (held & ranks), ranks - held
        return blames

    def pack(self) -> dict[str, Any]:
        return {"state": checkpoint.pack(self.state), "clock": self.clock}

    def load(self, packed: dict[str, Any]) -> None:
        self.state, self.clock = checkpoint.unpack(packed["state"]), packed["clock"]
