"""Which ranks are drained, by whom and why. An immutable value that only events change.

A rank may hold several drains. Each has its own reason, deadline and expiry, so lifting one leaves
the others as they were. A drain's identity is its source and its id.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fluxres.model import rankmap
from fluxres.model.eventlog import Event
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Identity, Nodes
from fluxres.model.setops import mover

ADMIN, VERIFY, HEALTH, MAINTENANCE = "admin", "verify", "health", "maintenance"
PARENT = "parent"
SOURCES = (ADMIN, VERIFY, HEALTH, MAINTENANCE, PARENT)
EXPIRED = "expired"  # The cause of the undrain with which a drain lifts itself.
MATCHED = "matched"  # The cause of an undrain that picked its drains by their reason.
OVERRULED = "overruled"  # The cause of an admin's undrain that lifts the drains of every source.
IMPORTED_ID = -1  # The id of the drains that were taken over from another eventlog.


class Drain(NamedTuple):
    source: str
    timestamp: float
    reason: str
    stop: bool
    userid: int
    by: str = ""
    deadline: float = 0.0  # When it becomes a stop, or 0 for never.
    until: float = 0.0  # When it lifts itself, or 0 for never.
    # 0 for a source's first drain of a rank. A window's drain has the window's id, and a drain that
    # an admin sets beside another has its event's number.
    id: int = 0

    @property
    def due(self) -> float:
        return self.deadline or self.until or math.inf

    def has_reason(self, reason: str) -> bool:
        """Letter case and spacing make no difference."""
        return self.reason.casefold().split() == reason.casefold().split()

    def to_json(self) -> dict[str, Any]:
        return {k: v for k, v in self._asdict().items() if v or k not in self._field_defaults}

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Drain":
        return cls(**{name: entry[name] for name in cls._fields if name in entry})


class Drains(NamedTuple):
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

    def stacks(self, source: str, ranks: IdSet) -> list[tuple[tuple[Drain, ...], IdSet]]:
        """Those of `ranks` that `source` has drained, in parts that hold the same drains."""
        held = self.held_by(source, ranks)
        parts = [part for _, part in held]
        if sum(map(len, parts)) == len(IdSet.union_of(parts)):
            return [((drain,), part) for drain, part in held]  # No rank holds two.
        places_of: dict[int, list[int]] = {}
        for place, part in enumerate(parts):
            for rank in part:
                places_of.setdefault(rank, []).append(place)
        ranks_with: dict[tuple[int, ...], list[int]] = {}
        for rank, places in places_of.items():
            ranks_with.setdefault(tuple(places), []).append(rank)
        return [
            (tuple(held[place][0] for place in places), IdSet(part))
            for places, part in ranks_with.items()
        ]

    def shown(self) -> dict[Drain, IdSet]:
        """One drain for each rank: the admins' drains as one, else those of the oldest source."""
        shown, others = list[tuple[Drain, IdSet]](), list[tuple[Drain, IdSet]]()
        for source, ranks in self.by_source.items():
            parts = ((combined(stack), part) for stack, part in self.stacks(source, ranks))
            (shown if source == ADMIN else others).extend(parts)
        taken = self.by_source.get(ADMIN, EMPTY)
        for drain, ranks in sorted(others, key=lambda pair: (pair[0].timestamp, pair[0])):
            shown.append((drain, ranks - taken))
            taken |= ranks
        return rankmap.group(shown)

    def apply(self, event: Event) -> "Drains":
        """Live requests and the replay of the store both come through here."""
        if event.name not in ("drain", "undrain"):
            return self
        context = event.context
        ranks, source = IdSet.parse(context["idset"]), context["source"]
        if event.name == "undrain":
            return self._without(ranks, lambda drain: is_lifted(drain, context))
        new, stacks = _drain_of(event), self.stacks(source, ranks)
        pairs = [(new, ranks - self.by_source.get(source, EMPTY))]
        pairs += [(drain, part) for old, part in stacks for drain in stacked(old, new, context)]
        kept = self._without(ranks, lambda drain: drain.source == source) if stacks else self
        return kept._with(pairs)

    def _with(self, pairs: list[tuple[Drain, IdSet]]) -> "Drains":
        groups, by_source, stopped = dict(self.groups), dict(self.by_source), self.stopped
        for drain, ranks in pairs:
            if ranks:
                groups[drain] = groups.get(drain, EMPTY) | ranks
                by_source[drain.source] = by_source.get(drain.source, EMPTY) | ranks
                stopped |= ranks if drain.stop else EMPTY
        due = min([self.due, *(drain.due for drain, ranks in pairs if ranks)])
        return Drains(groups, by_source, stopped, self.absent, due)

    def _without(self, ranks: IdSet, is_lifted: Callable[[Drain], bool]) -> "Drains":
        groups, stopped = dict(self.groups), self.stopped - ranks
        by_source = [(source, held - ranks) for source, held in self.by_source.items()]
        for drain, part in rankmap.restrict(self.groups, ranks):
            if not is_lifted(drain):
                by_source.append((drain.source, part))
                stopped |= part if drain.stop else EMPTY
            elif rest := groups[drain] - part:
                groups[drain] = rest
            else:
                del groups[drain]
        due = _first_due(groups) if self.due < math.inf else self.due
        return Drains(groups, rankmap.group(by_source), stopped, self.absent, due)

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


def _drain_of(event: Event) -> Drain:
    context = event.context
    stop = context.get("stop", False)
    return Drain(
        context["source"],
        event.timestamp,
        context.get("reason", ""),
        stop,
        context["userid"],
        context.get("by", ""),
        deadline=0.0 if stop else context.get("deadline", 0.0),
        until=context.get("until", 0.0),
        id=context["seq"] if context.get("separate") else context.get("id", 0),
    )


def is_lifted(drain: Drain, undrain: Mapping[str, Any]) -> bool:
    """Whether an undrain event with this context lifts `drain`."""
    source = undrain["source"]
    if "id" in undrain:
        return (drain.source, drain.id) == (source, undrain["id"])
    if "only" in undrain:
        return drain.source == source and drain.has_reason(undrain["only"])
    if source == ADMIN and undrain.get("cause") not in (EXPIRED, MATCHED):
        return drain.source not in undrain.get("kept", ())
    return bool(drain.source == source)


def stacked(held: Sequence[Drain], new: Drain, context: Mapping[str, Any]) -> tuple[Drain, ...]:
    """The drains that one source holds on a rank or an item, after a drain event of that source."""
    if context.get("separate"):  # An order that is given again is still one drain.
        renews = [d for d in held if d.has_reason(new.reason) and d.id != IMPORTED_ID][:1]
    elif "id" in context or new.source != ADMIN:
        renews = [drain for drain in held if drain.id == new.id]
    elif context["overwrite"]:  # The admin replaces all that admins have set.
        return (renewed(combined(held), new, context["overwrite"])._replace(id=0),)
    else:
        return tuple(renewed(drain, new, 0) for drain in held)
    if not renews:
        return (*held, new)
    again = renewed(renews[0], new, context["overwrite"])
    if context.get("separate") and not new.until:
        again = again._replace(until=0.0)
    return tuple(again if drain in renews else drain for drain in held)


def combined(drains: Sequence[Drain]) -> Drain:
    """Several drains of one source, as the one drain that Flux's clients can show.

    It has the reason of the oldest stop, else of the oldest drain, and the timers that decide.
    """
    if len(drains) == 1:
        return drains[0]
    first = min(
        drains, key=lambda d: (not d.reason, not d.stop, d.id == IMPORTED_ID, d.timestamp, d.id)
    )
    stop, ends = any(drain.stop for drain in drains), [drain.until for drain in drains]
    return first._replace(
        timestamp=min(drain.timestamp for drain in drains),
        stop=stop,
        deadline=0.0 if stop else min((d.deadline for d in drains if d.deadline), default=0.0),
        until=max(ends) if all(ends) else 0.0,
    )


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
        id=old.id,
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
