"""Which ranks are drained, by whom and why. An immutable value that only events change."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from fluxres.model import rankmap
from fluxres.model.eventlog import Event
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Identity, Nodes
from fluxres.model.setops import mover

ADMIN, VERIFY, HEALTH, MAINTENANCE = "admin", "verify", "health", "maintenance"
SOURCES = (ADMIN, VERIFY, HEALTH, MAINTENANCE, "parent")
EXPIRED = "expired"  # The cause of the undrain with which a drain lifts itself.
MATCHED = "matched"  # The cause of an undrain that picked its drains by their reason.


class Drain(NamedTuple):
    source: str
    timestamp: float
    reason: str
    stop: bool
    userid: int
    by: str = ""
    deadline: float = 0.0  # When it becomes a stop, or 0 for never.
    until: float = 0.0  # When it lifts itself, or 0 for never.

    @property
    def due(self) -> float:
        return self.deadline or self.until or math.inf

    def to_json(self) -> dict[str, Any]:
        return {k: v for k, v in self._asdict().items() if v or k not in self._field_defaults}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Drain":
        return cls(**{name: entry[name] for name in cls._fields if name in entry})


class Drains(NamedTuple):
    """A rank holds at most one drain for each source."""

    groups: Mapping[Drain, IdSet]
    by_source: Mapping[str, IdSet]
    stopped: IdSet
    absent: tuple[tuple[Identity, Drain], ...] = ()  # Kept for targets that are not configured now.
    due: float = math.inf  # When the first timer runs out.

    @classmethod
    def of(
        cls, pairs: Iterable[tuple[Drain, IdSet]], absent: Iterable[tuple[Identity, Drain]] = ()
    ) -> "Drains":
        groups = rankmap.group(pairs)
        by_source = rankmap.group((drain.source, ranks) for drain, ranks in groups.items())
        stopped = IdSet.union_of(ranks for drain, ranks in groups.items() if drain.stop)
        return cls(groups, by_source, stopped, tuple(absent), _first_due(groups))

    @property
    def ranks(self) -> IdSet:
        return IdSet.union_of(self.by_source.values())

    def held_by(self, source: str, ranks: IdSet) -> list[tuple[Drain, IdSet]]:
        if not (ranks := ranks & self.by_source.get(source, EMPTY)):
            return []
        return [pair for pair in rankmap.restrict(self.groups, ranks) if pair[0].source == source]

    def liftable_by(self, source: str) -> IdSet:
        return self.ranks if source == ADMIN else self.by_source.get(source, EMPTY)

    def shown(self) -> dict[Drain, IdSet]:
        """One drain for each rank: the admin's, else the oldest."""
        shown = {d: ranks for d, ranks in self.groups.items() if d.source == ADMIN}
        taken = self.by_source.get(ADMIN, EMPTY)
        for drain in sorted(self.groups.keys() - shown.keys(), key=lambda d: (d.timestamp, d)):
            if ranks := self.groups[drain] - taken:
                shown[drain], taken = ranks, taken | ranks
        return shown

    def apply(self, event: Event) -> "Drains":
        """Live requests and the replay of the store both come through here."""
        if event.name not in ("drain", "undrain"):
            return self
        context = event.context
        ranks, source = IdSet.parse(context["idset"]), context["source"]
        if event.name == "undrain":
            lifts_all = source == ADMIN and context.get("cause") not in (EXPIRED, MATCHED)
            return self._without(ranks, SOURCES if lifts_all else (source,))
        stop, overwrite = context.get("stop", False), context["overwrite"]
        who = context["userid"], context.get("by", "")
        timers = 0.0 if stop else context.get("deadline", 0.0), context.get("until", 0.0)
        new = Drain(source, event.timestamp, context.get("reason", ""), stop, *who, *timers)
        held = self.held_by(source, ranks)
        fresh = ranks - self.by_source.get(source, EMPTY)
        kept = self._without(ranks, (source,)) if held else self
        return kept._with([(new, fresh), *((renewed(old, new, overwrite), r) for old, r in held)])

    def _with(self, pairs: list[tuple[Drain, IdSet]]) -> "Drains":
        groups, by_source, stopped = dict(self.groups), dict(self.by_source), self.stopped
        for drain, ranks in pairs:
            if ranks:
                groups[drain] = groups.get(drain, EMPTY) | ranks
                by_source[drain.source] = by_source.get(drain.source, EMPTY) | ranks
                stopped |= ranks if drain.stop else EMPTY
        due = min([self.due, *(drain.due for drain, ranks in pairs if ranks)])
        return Drains(groups, by_source, stopped, self.absent, due)

    def _without(self, ranks: IdSet, sources: tuple[str, ...]) -> "Drains":
        groups, stopped = dict(self.groups), self.stopped - ranks
        for drain, lifted in rankmap.restrict(self.groups, ranks):
            if drain.source not in sources:
                stopped |= lifted if drain.stop else EMPTY
            elif rest := groups[drain] - lifted:
                groups[drain] = rest
            else:
                del groups[drain]
        by_source = {
            s: held - ranks if s in sources else held for s, held in self.by_source.items()
        }
        due = _first_due(groups) if self.due < math.inf else self.due
        return Drains(groups, rankmap.group(by_source.items()), stopped, self.absent, due)

    def moved(self, old: Nodes, new: Nodes) -> "Drains":
        """The same drains on the same targets, which may now have other ranks, or none."""
        if old == new:
            return self
        move = mover(old, new)
        pairs = [(drain, move(ranks)) for drain, ranks in self.groups.items()]
        absent = list(self.absent)
        if gone := self.ranks - mover(new, old)(new.ranks):
            who = {rank: identity for rank, identity in old.identities() if rank in gone}
            absent += [
                (who[r], d) for d, ranks in rankmap.restrict(self.groups, gone) for r in ranks
            ]
        rank_of = {identity: rank for rank, identity in new.identities()} if self.absent else {}
        pairs += [(drain, IdSet([rank_of[who]])) for who, drain in absent if who in rank_of]
        return Drains.of(pairs, (pair for pair in absent if pair[0] not in rank_of))


def _first_due(drains: Iterable[Drain]) -> float:
    return min((drain.due for drain in drains), default=math.inf)


def renewed(old: Drain, new: Drain, overwrite: int) -> Drain:
    """RFC 44: 0 sets only a missing reason, 1 the reason, 2 the time as well. A stop stays.

    With 1 and 2 the timers are the new drain's. With 0 both drains must get what they asked for:
    the earlier deadline, and the later end, where a drain that never ends outlasts any other.
    """
    stop, kept = old.stop or new.stop, new
    if overwrite == 0:
        if not (new.reason or new.stop or new.due < math.inf):
            return old
        kept = (old if old.reason or not new.reason else new)._replace(
            deadline=min(filter(None, (old.deadline, new.deadline)), default=0.0),
            until=old.until and new.until and max(old.until, new.until),
        )
    return kept._replace(
        stop=stop,
        timestamp=new.timestamp if overwrite == 2 else old.timestamp,
        deadline=0.0 if stop else kept.deadline,
    )


def pack_checkpoint(nodes: Nodes, drains: Drains) -> dict[str, Any]:
    """This is stored: a change to it is a new store format."""
    return {
        "ranks": str(nodes.ranks),
        "nodelist": str(nodes.hosts),
        "drains": [drain.to_json() | {"idset": str(r)} for drain, r in drains.groups.items()],
        "absent": [drain.to_json() | {"host": h, "ordinal": n} for (h, n), drain in drains.absent],
    }


def unpack_checkpoint(state: dict[str, Any]) -> tuple[Nodes, Drains]:
    nodes = Nodes(IdSet.parse(state["ranks"]), Hostlist.parse(state["nodelist"]))
    return nodes, Drains.of(
        ((Drain.from_json(entry), IdSet.parse(entry["idset"])) for entry in state["drains"]),
        (((entry["host"], entry["ordinal"]), Drain.from_json(entry)) for entry in state["absent"]),
    )
