"""Undrains. Each source lifts its own drains, and an admin is told of the drains that stay."""

import errno
from collections.abc import Awaitable, Callable

from fluxres.broker.module import Request, rpc
from fluxres.messages.resource import (
    ADMIN,
    HEALTH,
    MAINTENANCE,
    PARENT,
    ROLL,
    SICK,
    VERIFY,
    Done,
    Held,
    Undrain,
)
from fluxres.model import rankmap
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.idset import IdSet
from fluxres.model.timestamp import format_time
from fluxres.modules.resource import drain, eventlog, events, maintenance
from fluxres.modules.resource.drain import Order
from fluxres.modules.resource.eventlog import Draft, Log
from fluxres.modules.resource.health import verdicts
from fluxres.modules.resource.state import State, resolve
from fluxres.modules.resource.state.drains import Drain

MAX_TOLD = 10  # Of the drains that stay. Past this, they are told by source alone.

_WAYS_BACK = {
    ADMIN: "an admin has drained it for another reason",
    HEALTH: "its health check must pass first",
    VERIFY: "it must pass verification first, which runs when its broker starts",
    MAINTENANCE: "it is in maintenance",
    SICK: "it has taken itself out",
    ROLL: "a roll is working on it",
    PARENT: "the parent instance has drained it",
}


class UndrainRequests:
    def __init__(self, log: Log, check_now: Callable[[IdSet], None]) -> None:
        self._log, self._check_now = log, check_now

    @rpc(Undrain)
    def undrain(self, request: Undrain, sender: Request) -> Awaitable[Done]:
        """A node that its health check has drained is checked again at once."""
        order = Order.of(request, sender.userid, resolve(self._log.state.present, request.targets))

        def decide(draft: Draft) -> tuple[Done, bool]:
            has_lifted = not order.ranks.isdisjoint(_for_admins(draft.state))
            done = undrain(draft, order, only=request.only, overrule=request.overrule)
            if request.dry_run and done.ranks is None:
                done.ranks, done.nodelist = order.ranks, draft.state.nodelist(order.ranks)
            return done, has_lifted

        # It is submitted before the first await, so that it keeps its place among other requests.
        outcome = eventlog.submit(self._log, decide, dry_run=request.dry_run)

        async def answer() -> Done:
            done, has_lifted = outcome if isinstance(outcome, tuple) else await outcome
            failing = IdSet.union_of(held.ranks for held in done.held if held.source == HEALTH)
            if failing and not request.dry_run:
                self._check_now(failing)
            is_futile = not (has_lifted or failing or order.mode)
            if done.held and (is_futile or not (request.held or request.only is not None)):
                raise _still_drained(done.held, has_lifted=has_lifted and not request.dry_run)
            return done

        return answer()


def undrain(draft: Draft, order: Order, *, only: str | None = None, overrule: bool = False) -> Done:
    if overrule and (only is not None or order.source != ADMIN):
        raise InputError("--overrule lifts every drain, and is for admins: give it without --only")
    done = Done(draft.seq + 1)
    if only is not None:
        order = order._replace(ranks=_having_reason(draft.state, order, only))
        drain.post(draft, events.Undrain, order, cause=events.MATCHED, only=only)
        done.ranks, done.nodelist = order.ranks, draft.state.nodelist(order.ranks)
    else:
        _check_drained(draft.state, order)
        if overrule or order.source != ADMIN:
            drain.post(draft, events.Undrain, order, cause=events.OVERRULED if overrule else "")
        else:
            _lift_admins_drains(draft, order)
            verdicts.unlatch(draft, order.ranks, order.userid)
    if overrule or order.source == MAINTENANCE:
        maintenance.cancel_emptied(draft, order)
    done.seq = min(done.seq, draft.state.seq)
    done.held = _held(draft.state, order.ranks) if order.source == ADMIN else []
    return done


def _having_reason(state: State, order: Order, reason: str) -> IdSet:
    held = state.drains.held_by(order.source, order.ranks)
    if not (ranks := IdSet.union_of(part for one, part in held if one.has_reason(reason))):
        raise OSError(
            errno.ENOENT,
            f"no drain by {order.source} has the reason {quote(reason)} on "
            f"{state.name(order.ranks)}: see 'fluxres resource explain'",
        )
    return ranks


def _check_drained(state: State, order: Order) -> None:
    drains, is_admin = state.drains, order.source == ADMIN
    clear = order.ranks - (drains.ranks if is_admin else drains.of_source(order.source))
    if clear and not order.mode:
        by = "" if is_admin else f" by {order.source}"
        text = f"{state.name(clear)} not drained{by}: use --force to undrain the rest"
        raise OSError(errno.EEXIST, text)


def _for_admins(state: State) -> IdSet:
    """The ranks that hold a drain which is an admin's to lift."""
    return state.drains.of_source(ADMIN) | state.drains.of_source(SICK)


def _lift_admins_drains(draft: Draft, order: Order) -> None:
    others = {s: r for s, r in draft.state.drains.by_source.items() if s not in (ADMIN, SICK)}
    if ranks := order.ranks - (IdSet.union_of(others.values()) - _for_admins(draft.state)):
        kept = sorted(source for source, held in others.items() if not held.isdisjoint(ranks))
        drain.post(draft, events.Undrain, order._replace(ranks=ranks), kept=tuple(kept))


def _still_drained(held: list[Held], *, has_lifted: bool) -> OSError:
    """For a client that reads no response, such as Flux's: only an error reaches its user."""
    done = "the admins' drains were lifted, but " if has_lifted else ""
    first, *more = held
    others = f", and {len(more)} more: see 'fluxres resource explain'" if more else ""
    return OSError(
        errno.EBUSY,
        f"{done}{brief(first.nodelist)} stays out: {first.why}{others}. "
        "To overrule that, run 'fluxres resource undrain --overrule'",
    )


def _held(state: State, ranks: IdSet) -> list[Held]:
    drains = rankmap.restrict(state.drains.groups, ranks)
    alike = rankmap.group(((one.source, _why(one)), part) for one, part in drains)
    if len(alike) > MAX_TOLD:
        alike = rankmap.group(((s, _WAYS_BACK[s]), part) for (s, _), part in alike.items())
    return [Held(part, state.nodelist(part), source, why) for (source, why), part in alike.items()]


def _why(one: Drain) -> str:
    until = f" until {format_time(one.until)}" if one.until else ""
    reason = f" ({brief(one.reason, 60)})" if one.reason else ""
    return f"{_WAYS_BACK[one.source]}{until}{reason}"
