"""An undrain request, and what it tells of the nodes that stay drained. No I/O."""

import errno

from fluxres.model import rankmap
from fluxres.model.errors import InputError, brief
from fluxres.model.idset import IdSet
from fluxres.model.timestamp import format_time
from fluxres.modules.resource.commands import maintenance, orders
from fluxres.modules.resource.sensing import verdicts
from fluxres.modules.resource.values.drains import ADMIN, HEALTH, MAINTENANCE, PARENT, VERIFY, Drain
from fluxres.modules.resource.values.state import Draft, State
from fluxres.wire.message import Json

MAX_TOLD = 10  # Of the drains that stay. Past this, they are told by source alone.

_WAYS_BACK = {
    ADMIN: "an admin has drained it for another reason",
    HEALTH: "its health check must pass first",
    VERIFY: "it must pass verification first, which runs when its broker starts",
    MAINTENANCE: "it is in maintenance",
    PARENT: "the parent instance has drained it",
}


def undrain(
    draft: Draft, order: orders.Order, *, only: str | None = None, overrule: bool = False
) -> Json:
    """Returns the response. Its `held` tells of the targets that are still drained."""
    if overrule and (only is not None or order.source != ADMIN):
        raise InputError("--overrule lifts every drain, and is for admins: give it without --only")
    seq, reply = draft.state.seq + 1, {}
    if only is not None:
        order = order._replace(ranks=orders.undrain_by_reason(draft, order, only))
        reply = {"ranks": str(order.ranks), "nodelist": _hosts(draft.state, order.ranks)}
    elif overrule:
        orders.overrule(draft, order)
    else:
        orders.undrain(draft, order)
        if order.source == ADMIN:
            verdicts.unlatch(draft, order.ranks, order.userid)
    if overrule or order.source == MAINTENANCE:
        maintenance.release(draft, order)
    held = _held(draft.state, order.ranks) if order.source == ADMIN else []
    return {"seq": min(seq, draft.state.seq)} | reply | ({"held": held} if held else {})


def still_drained(held: list[Json], *, has_lifted: bool) -> OSError:
    """For a client that reads no response, such as Flux's: only an error reaches its user."""
    done = "the admins' drains were lifted, but " if has_lifted else ""
    first, *more = held
    others = f", and {len(more)} more: see 'fluxres resource explain'" if more else ""
    return OSError(
        errno.EBUSY,
        f"{done}{brief(first['nodelist'])} stays out: {first['why']}{others}. "
        "To overrule that, run 'fluxres resource undrain --overrule'",
    )


def _held(state: State, ranks: IdSet) -> list[Json]:
    alike = rankmap.group(
        ((drain.source, _why(drain)), part)
        for drain, part in rankmap.restrict(state.drains.groups, ranks)
    )
    if len(alike) > MAX_TOLD:
        alike = rankmap.group(((s, _WAYS_BACK[s]), part) for (s, _), part in alike.items())
    return [
        {"ranks": str(part), "nodelist": _hosts(state, part), "source": source, "why": why}
        for (source, why), part in alike.items()
    ]


def _why(drain: Drain) -> str:
    until = f" until {format_time(drain.until)}" if drain.until else ""
    reason = f" ({brief(drain.reason, 60)})" if drain.reason else ""
    return f"{_WAYS_BACK[drain.source]}{until}{reason}"


def _hosts(state: State, ranks: IdSet) -> str:
    return str(state.nodes.hosts_of(ranks))
