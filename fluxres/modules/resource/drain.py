"""Drains. A request is checked whole, and then applied to all its targets or to none.

A drain goes from here to `store/eventlog.py`, which stores its event before anyone hears of it.
That calls `apply` in `eventlog.py`, which leaves the work to `state/drains.py`.
"""

import errno
from collections.abc import Awaitable, Iterable, Sequence
from typing import Any, NamedTuple, Self

from fluxres.broker.module import Request, rpc
from fluxres.messages import resource as messages
from fluxres.messages.resource import ADMIN, OVERWRITE, Done, Terms
from fluxres.model.errors import InputError, brief
from fluxres.model.idset import EMPTY, IdSet
from fluxres.modules.resource import eventlog, events
from fluxres.modules.resource.eventlog import Draft, Log
from fluxres.modules.resource.state import resolve
from fluxres.modules.resource.state.drains import Drain

MAX_DRAINS = 100  # That admins have set on one rank or item.


class DrainRequests:
    def __init__(self, log: Log) -> None:
        self._log = log

    @rpc(messages.Drain)
    def drain(self, request: messages.Drain, sender: Request) -> Awaitable[Done] | Done:
        ranks = resolve(self._log.state.present, request.targets)
        order, stop = Order.of(request, sender.userid, ranks), isinstance(request, messages.Down)

        def decide(draft: Draft) -> Done:
            seq = drain(draft, order, stop=stop)
            return Done(seq, ranks, draft.state.nodelist(ranks)) if request.dry_run else Done(seq)

        return eventlog.submit(self._log, decide, dry_run=request.dry_run)

    @rpc(messages.Down)
    def down(self, request: messages.Down, sender: Request) -> Awaitable[Done] | Done:
        return self.drain(request, sender)


class Order(NamedTuple):
    """A request with its targets resolved, or what a part of this module asks for itself."""

    ranks: IdSet
    userid: int
    reason: str = ""
    mode: str = ""
    source: str = ADMIN
    by: str = ""
    deadline_s: float | None = None
    duration_s: float | None = None

    @classmethod
    def of(cls, terms: Terms, userid: int, ranks: IdSet = EMPTY) -> Self:
        timers = terms.deadline, terms.duration
        return cls(ranks, userid, terms.reason, terms.mode, terms.source, terms.by, *timers)

    @property
    def overwrite(self) -> int:
        return OVERWRITE[self.mode]

    @property
    def author(self) -> dict[str, Any]:
        """The fields in which an event tells who asked for it, and why."""
        return {"reason": self.reason, "by": self.by, "userid": self.userid}

    def timers(self, now: float) -> dict[str, float]:
        spans = {"deadline": self.deadline_s, "until": self.duration_s}
        return {key: now + span_s for key, span_s in spans.items() if span_s is not None}

    def is_separate(self, held: Iterable[Drain], *, stop: bool = False) -> bool:
        """Whether it is a drain of its own, beside those that admins have set on its targets.

        An order with no reason, timer or stop adds nothing, unless a `held` drain will lift itself.
        """
        has_timer = self.deadline_s is not None or self.duration_s is not None
        adds = bool(self.reason) or stop or has_timer or any(drain.until for drain in held)
        return self.source == ADMIN and not self.overwrite and adds

    def check_room(self, stacks: Iterable[Sequence[Drain]]) -> None:
        """`stacks` are the drains that the targets hold."""
        for held in stacks:
            if len(held) >= MAX_DRAINS and not any(d.has_reason(self.reason) for d in held):
                raise InputError(
                    f"a target has {MAX_DRAINS} drains with different reasons, which is the limit: "
                    "use --force to replace them with this one"
                )


def drain(draft: Draft, order: Order, *, stop: bool = False) -> int:
    """As in Flux, a rank whose drain has no reason may be drained again without a mode."""
    state = draft.state
    if order.source == ADMIN and (excluded := order.ranks & state.excluded):
        raise InputError(
            f"cannot drain {state.name(excluded)}: excluded by resource.exclude. "
            "Leave it out of the targets"
        )
    held = state.drains.held_by(order.source, order.ranks)
    taken = [(d, ranks) for d, ranks in held if d.reason and (d.stop or not stop)]
    if taken and not order.mode:
        raise OSError(
            errno.EEXIST,
            f"{state.name(IdSet.union_of(ranks for _, ranks in taken))} already "
            f"{'down' if stop else 'drained'} ({brief(taken[0][0].reason, 40)}): "
            "use --update to add yours beside it, or use --force to replace it",
        )
    more: dict[str, Any] = order.timers(draft.now) | ({"stop": True} if stop else {})
    if held and order.is_separate((drain for drain, _ in held), stop=stop):
        order.check_room(stack for stack, _ in state.drains.stacks(ADMIN, order.ranks))
        more["separate"] = True
    return post(draft, events.Drain, order, **more)


def post(draft: Draft, kind: type[events.Drain | events.Undrain], order: Order, **more: Any) -> int:
    """Post a drain or undrain with no checks, since timers and windows must never be refused."""
    more |= order.author | {"overwrite": order.overwrite, "source": order.source}
    event = kind(order.ranks, nodelist=draft.state.nodelist(order.ranks), **more)
    return eventlog.post(draft, event)
