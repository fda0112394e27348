"""Applies many imported drains and undrains at once.

Each change to `Drains` copies it, which is too slow for a log of 100,000 events. Imported events
touch only the imported drain of each rank, so a run of them can be followed rank by rank.
"""

from collections.abc import Iterable
from itertools import groupby

from msgspec import Struct

from fluxres.messages.resource import ADMIN, PastEvent
from fluxres.model import rankmap
from fluxres.model.idset import IdSet
from fluxres.modules.resource import events
from fluxres.modules.resource.state.drains import IMPORTED_ID, Drain, Drains, renewed

_MANY_RANKS = 256  # An event about more is quicker as a whole.

Past = tuple[float, events.Drain | events.Undrain]  # With its time.


class Waiting(Struct, frozen=True):
    """The imported events that await their `import` event, as a chain from the last."""

    past: Past
    earlier: "Waiting | None"


def event_of(past: PastEvent, nodelist: str, userid: int) -> events.Drain | events.Undrain:
    return (events.Drain if past.name == "drain" else events.Undrain)(
        past.ranks,
        nodelist=nodelist,
        reason=past.reason,
        userid=userid,
        overwrite=past.overwrite,
        source=ADMIN,
        imported=True,
        id=IMPORTED_ID,
    )


def in_order(waiting: Waiting | None) -> list[Past]:
    chain = []
    while waiting:
        chain.append(waiting.past)
        waiting = waiting.earlier
    return chain[::-1]


def after(drains: Drains, imported: Iterable[Past]) -> Drains:
    for is_large, run in groupby(imported, lambda past: len(past[1].idset) > _MANY_RANKS):
        if not is_large:
            drains = _rank_by_rank(drains, list(run))
            continue
        for timestamp, event in run:
            if isinstance(event, events.Drain):
                drains = drains.after_drain(event, timestamp, 0)
            else:
                drains = drains.after_undrain(event)
    return drains


def _rank_by_rank(drains: Drains, run: list[Past]) -> Drains:
    touched = IdSet.union_of(event.idset for _, event in run)
    before = rankmap.restrict(drains.groups, touched)
    held = rankmap.by_rank(pair for pair in before if pair[0].id == IMPORTED_ID)
    for timestamp, event in run:
        if isinstance(event, events.Undrain):
            for rank in event.idset:
                held.pop(rank, None)
            continue
        new = Drain(event.source, timestamp, event.reason, False, event.userid, id=IMPORTED_ID)
        for rank in event.idset:
            held[rank] = renewed(held[rank], new, event.overwrite) if rank in held else new
    groups = rankmap.group_ranks((drain, rank) for rank, drain in held.items())
    return drains.without(touched, lambda drain: drain.id == IMPORTED_ID).plus(list(groups.items()))
