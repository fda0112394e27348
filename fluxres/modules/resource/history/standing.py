"""How every rank stood at one point of the eventlog, rebuilt from events alone. No I/O."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from fluxres.model import rankmap
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes
from fluxres.model.setops import mover
from fluxres.modules.resource.values.drains import (
    ADMIN,
    Drain,
    Drains,
    pack_checkpoint,
    unpack_checkpoint,
)
from fluxres.store.database import FAULTS, Record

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
NOT_JOINED, TORPID, PENDING = Blame("offline", "not joined"), Blame("torpid"), Blame("pending")

_TROUBLES = ("offline", "torpid", "unknown", "pending")  # The weightiest first.
_BEGINS = {
    "offline": "offline",
    "torpid": "torpid",
    "probe-failed": "unknown",
    "pending": "pending",
}
_ENDS = {
    "offline": ("offline", "torpid", "pending"),
    "online": ("offline",),
    "lively": ("torpid",),
    "checked": ("pending",),
    "discover": ("unknown",),
    "probe-failed": ("unknown",),
}
_parse = functools.lru_cache(RECENT_SETS)(IdSet.parse)


class Step(NamedTuple):
    """Events that took effect at one instant."""

    timestamp: float
    records: list[Record]

    @property
    def restarts(self) -> bool:
        return self.records[0].event.name == "restart"

    @property
    def last_alive(self) -> float:
        """For a restart after a crash, the last sign of life of the run before. Otherwise 0."""
        return float(min(self.records[0].event.context.get("last_alive", 0), self.timestamp))


def steps(records: Iterable[Record]) -> Iterator[Step]:
    """Imported events have older times, but took effect with the `import` that follows them."""
    group, time = list[Record](), 0.0
    for record in records:
        timestamp, name, context = record.event
        own_time = 0.0 if "imported" in context else timestamp
        if time and (own_time != time or name == "restart"):
            yield Step(time, group)
            group = []
        group.append(record)
        time = own_time
    if group:
        yield Step(time, group)


class Standing:
    def __init__(self) -> None:
        self.clock = 0.0  # The latest time so far: it waits while the real clock is set back.
        self.running = False
        self.ending = STOPPED  # How the last run ended. It matters only while none is running.
        self.nodes, self.drains = Nodes(), Drains.of([])
        self.excluded = self.removed = EMPTY
        self.troubles: dict[Blame, IdSet] = {}
        self.defined_at = 0  # The number of the event that has this run's R.

    def apply(self, record: Record) -> IdSet:
        """Returns the ranks that the event is about. A malformed one is about none."""
        try:
            return self._apply(record)
        except FAULTS:
            return EMPTY

    def _apply(self, record: Record) -> IdSet:
        seq, event, attachment = record
        name, context = event.name, event.context
        ranks = _parse(context.get("idset", ""))
        if name in _BEGINS or name in _ENDS:
            self._end(_ENDS.get(name, ()), ranks)
            if name in _BEGINS:
                why = context.get("cause") or context.get("reason", "")
                self._begin(Blame(_BEGINS[name], why), ranks)
        elif name == "restart":
            self._restart(context)
            return self.nodes.ranks
        elif name == "truncate" and attachment:
            self.load(attachment["standing"])
            self.defined_at = seq
            return self.nodes.ranks
        elif name == "stop":
            self.running, self.ending = False, STOPPED
            return self.nodes.ranks
        elif name == "join" and (new := ranks - self.nodes.ranks):
            told = Nodes(ranks, Hostlist.parse(context["nodelist"]))
            self._move_to(Nodes.union_of([self.nodes, told]))
            self._begin(NOT_JOINED, new)
        elif name == "remove":
            self.removed |= ranks & self.nodes.ranks
        elif name == "exclude":
            self.excluded, ranks = ranks, ranks ^ self.excluded
        elif name == "resource-define" and attachment:
            entries = attachment["execution"]["R_lite"]
            known = IdSet.union_of(IdSet.parse(entry["rank"]) for entry in entries)
            ranks = known & (self.removed | self.ranks_with("unknown"))
            self.removed, self.defined_at = self.removed - known, seq
            self._end(["unknown"], known)
        elif name == "import":
            self._keep_absent(context.get("absent", []), context["userid"], context.get("id", 0))
        elif ranks <= self.nodes.ranks:  # Or a damaged store has lost the event that named them.
            self.drains = self.drains.apply(event)
        return ranks

    def _restart(self, context: dict[str, Any]) -> None:
        nodes = Nodes(IdSet.parse(context["ranks"]), Hostlist.parse(context["nodelist"]))
        self.removed = mover(self.nodes, nodes)(self.removed)
        self._move_to(nodes)
        self.excluded, self.running = IdSet.parse(context.get("exclude", "")), True
        self.troubles, self.defined_at = {NOT_JOINED: nodes.ranks}, 0
        self._end(["offline"], IdSet.parse(context.get("online", "")))

    def _move_to(self, nodes: Nodes) -> None:
        self.nodes, self.drains = nodes, self.drains.moved(self.nodes, nodes)

    def _keep_absent(self, absent: list[tuple[str, float, str]], userid: int, id_: int) -> None:
        held = {who for who, d in self.drains.absent if (d.source, d.id) == (ADMIN, id_)}
        more = [
            ((host, 0), Drain(ADMIN, timestamp, reason, False, userid, id=id_))
            for host, timestamp, reason in absent
            if (host, 0) not in held
        ]
        self.drains = self.drains._replace(absent=(*self.drains.absent, *more))

    def _begin(self, trouble: Blame, ranks: IdSet) -> None:
        self.troubles[trouble] = self.troubles.get(trouble, EMPTY) | ranks

    def _end(self, causes: Iterable[str], ranks: IdSet) -> None:
        self.troubles = {
            trouble: rest
            for trouble, held in self.troubles.items()
            if (rest := held - ranks if trouble.cause in causes else held)
        }

    def ranks_with(self, cause: str) -> IdSet:
        return IdSet.union_of(r for trouble, r in self.troubles.items() if trouble.cause == cause)

    def shown_drains(self, ranks: IdSet) -> dict[Drain, IdSet]:
        if not any(ranks.meets(self.drains.by_source.values())):
            return {}
        groups = dict(rankmap.restrict(self.drains.groups, ranks))
        return self.drains._replace(groups=groups).shown() if len(groups) > 1 else groups

    def blames(self, ranks: IdSet) -> dict[Blame, IdSet]:
        """The one cause of each of `ranks` that cannot be used.

        A drain outweighs being offline: a node that reboots for its repair is lost to the repair.
        """
        causes = [(REMOVED, self.removed), (EXCLUDED, self.excluded)]
        if self.running:
            drains = self.shown_drains(ranks).items()
            causes += [(Blame("drained", d.reason, d.source), held) for d, held in drains]
            causes += sorted(self.troubles.items(), key=lambda t: _TROUBLES.index(t[0].cause))
        else:
            causes.append((self.ending, ranks))
        blames: dict[Blame, IdSet] = {}
        for blame, held in causes:
            if not held.isdisjoint(ranks):
                blames[blame], ranks = blames.get(blame, EMPTY) | (held & ranks), ranks - held
        return blames

    def pack(self) -> dict[str, Any]:
        """A `truncate` event stores this: a change to it is a new store format."""
        return pack_checkpoint(self.nodes, self.drains) | {
            "clock": self.clock,
            "running": self.running,
            "excluded": str(self.excluded),
            "removed": str(self.removed),
            "troubles": [[t.cause, t.reason, str(ranks)] for t, ranks in self.troubles.items()],
            "defined_at": self.defined_at,
        }

    def load(self, packed: dict[str, Any]) -> None:
        self.nodes, self.drains = unpack_checkpoint(packed)
        self.clock, self.running = packed["clock"], packed["running"]
        self.excluded, self.removed = (IdSet.parse(packed[key]) for key in ("excluded", "removed"))
        self.troubles = {Blame(c, why): IdSet.parse(ranks) for c, why, ranks in packed["troubles"]}
        self.defined_at = packed["defined_at"]
