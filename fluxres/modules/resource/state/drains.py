"""Which ranks are drained, by whom and why. An immutable value that only events change.

A rank may hold several drains. Each has its own reason, deadline and expiry, so lifting one leaves
the others as they were. A drain's identity is its source and its id.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict, replace

from fluxres.messages.resource import ADMIN
from fluxres.model import rankmap
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Identity, Nodes
from fluxres.model.setops import mover
from fluxres.modules.resource import events

IMPORTED_ID = -1  # The id of the drains that were taken over from another eventlog.


class Drain(Struct, frozen=True, order=True, omit_defaults=True, gc=False):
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

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self).items()
        return {k: v for k, v in fields if v or k not in ("by", "deadline", "until", "id")}

    def has_reason(self, reason: str) -> bool:
        """Letter case and spacing make no difference."""
        return self.reason.casefold().split() == reason.casefold().split()


class Drains(NamedTuple):
    groups: Mapping[Drain, IdSet] = {}
    by_source: Mapping[str, IdSet] = {}
    stopped: IdSet = EMPTY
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

    def of_source(self, source: str) -> IdSet:
        return self.by_source.get(source, EMPTY)

    def held_by(self, source: str, ranks: IdSet) -> list[tuple[Drain, IdSet]]:
        if not (ranks := ranks & self.of_source(source)):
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
        held = self.groups.values()
        if sum(map(len, held)) == len(IdSet.union_of(held)):  # No rank holds two.
            return dict(self.groups)
        shown, others = list[tuple[Drain, IdSet]](), list[tuple[Drain, IdSet]]()
        for source, ranks in self.by_source.items():
            parts = ((combined(stack), part) for stack, part in self.stacks(source, ranks))
            (shown if source == ADMIN else others).extend(parts)
        taken = self.of_source(ADMIN)
        for drain, ranks in sorted(others, key=lambda pair: (pair[0].timestamp, pair[0])):
            shown.append((drain, ranks - taken))
            taken |= ranks
        return rankmap.group(shown)

    def after_drain(self, event: events.Drain, timestamp: float, seq: int) -> "Drains":
        ranks, source = event.idset, event.source
        new = Drain(
            source,
            timestamp,
            event.reason,
            event.stop,
            event.userid,
            event.by,
            deadline=0.0 if event.stop else event.deadline,
            until=event.until,
            id=seq if event.separate else event.id or 0,
        )
        stacks, pairs = self.stacks(source, ranks), [(new, ranks - self.of_source(source))]
        for old, part in stacks:
            held = stacked(old, new, event.overwrite, separate=event.separate, id_=event.id)
            pairs += [(drain, part) for drain in held]
        kept = self.without(ranks, lambda drain: drain.source == source) if stacks else self
        return kept.plus(pairs)

    def after_undrain(self, event: events.Undrain) -> "Drains":
        def is_lifted(drain: Drain) -> bool:
            is_general = event.id is None and event.cause not in (events.EXPIRED, events.MATCHED)
            if event.source == ADMIN and is_general:
                return drain.source not in event.kept
            return drain.source == event.source and is_picked(drain, event)

        return self.without(event.idset, is_lifted)

    def after_import(self, event: events.Import) -> "Drains":
        """Keep the imported drains of hosts that the instance lacks, unless it has them already."""
        known = {who for who, drain in self.absent if (drain.source, drain.id) == (ADMIN, event.id)}
        more = {
            (host, 0): Drain(ADMIN, timestamp, reason, False, event.userid, id=event.id)
            for host, timestamp, reason in event.absent
            if (host, 0) not in known
        }
        return self._replace(absent=(*self.absent, *more.items()))

    def plus(self, pairs: list[tuple[Drain, IdSet]]) -> "Drains":
        groups, by_source, stopped = dict(self.groups), dict(self.by_source), self.stopped
        for drain, ranks in pairs:
            if ranks:
                groups[drain] = groups[drain] | ranks if drain in groups else ranks
                by_source[drain.source] = by_source.get(drain.source, EMPTY) | ranks
                stopped = stopped | ranks if drain.stop else stopped
        due = min([self.due, *(drain.due for drain, ranks in pairs if ranks)])
        return Drains(groups, by_source, stopped, self.absent, due)

    def without(self, ranks: IdSet, is_lifted: Callable[[Drain], bool]) -> "Drains":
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


def is_picked(drain: Drain, event: events.Undrain | events.PoolUndrain) -> bool:
    """Whether an undrain is about this drain of its source. It may pick by id, or by reason."""
    if event.id is not None:
        return drain.id == event.id
    return event.only is None or drain.has_reason(event.only)


def stacked(
    held: Sequence[Drain], new: Drain, overwrite: int, *, separate: bool, id_: int | None = None
) -> tuple[Drain, ...]:
    """The drains that one source holds on a rank or an item, after a drain event of that source."""
    if separate:  # A request that is sent again is still one drain.
        renews = [d for d in held if d.has_reason(new.reason) and d.id != IMPORTED_ID][:1]
    elif id_ is not None or new.source != ADMIN:
        renews = [drain for drain in held if drain.id == new.id]
    elif overwrite:  # The admin replaces all that admins have set.
        return (replace(renewed(combined(held), new, overwrite), id=0),)
    else:
        return tuple(renewed(drain, new, 0) for drain in held)
    if not renews:
        return (*held, new)
    again = renewed(renews[0], new, overwrite)
    if separate and not new.until:
        again = replace(again, until=0.0)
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
    return replace(
        first,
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
        kept = replace(
            old if old.reason or not new.reason else new,
            deadline=min(filter(None, (old.deadline, new.deadline)), default=0.0),
            until=old.until and new.until and max(old.until, new.until),
        )
    return replace(
        kept,
        id=old.id,
        stop=stop,
        timestamp=new.timestamp if overwrite == 2 else old.timestamp,
        deadline=0.0 if stop else kept.deadline,
    )
