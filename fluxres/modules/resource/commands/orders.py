"""Drain, undrain and down: each is checked whole, then applied to all its targets or none."""

import errno
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from fluxres.model.errors import InputError, brief, quote
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.nodes import Nodes, name_ranks
from fluxres.modules.resource.values.drains import ADMIN, MATCHED, OVERRULED, SOURCES, Drain
from fluxres.modules.resource.values.state import Draft, State

MAX_REASON_BYTES = 8192
MAX_NAME_CHARS = 256
MAX_DRAINS = 100  # That admins have set on one rank or item.
MAX_AHEAD_S = 10 * 366 * 86400.0

_OVERWRITE = {"": 0, "update": 0, "overwrite": 1, "force-overwrite": 2}


class Order(NamedTuple):
    ranks: IdSet
    userid: int
    reason: str = ""
    mode: str = ""
    source: str = ADMIN
    by: str = ""  # The person behind `userid`, such as the user of sudo.
    deadline_s: float | None = None  # From now, until the work that still runs is stopped.
    duration_s: float | None = None  # From now, until the drain lifts itself.

    @property
    def overwrite(self) -> int:
        return _OVERWRITE[self.mode]

    def context(self) -> dict[str, Any]:
        """Why, and who asked, as events tell it."""
        given = {"reason": self.reason, "by": self.by}
        return {key: text for key, text in given.items() if text} | {"userid": self.userid}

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

    def check(self) -> None:
        if self.mode not in _OVERWRITE:
            modes = ", ".join(filter(None, _OVERWRITE))
            raise InputError(f"no mode {quote(self.mode)}: use one of {modes}, or none")
        if self.source not in SOURCES:
            raise InputError(f"no source {quote(self.source)}: use one of {', '.join(SOURCES)}")
        encoded = self.reason.encode(errors="replace")
        if len(encoded) > MAX_REASON_BYTES:
            raise InputError(
                f"the reason has {len(encoded)} bytes: the limit is {MAX_REASON_BYTES}"
            )
        if "\0" in self.reason or encoded.decode() != self.reason:  # Flux's clients can't read it.
            raise InputError("the reason must be UTF-8 text with no NUL: type it again")
        if len(self.by) > MAX_NAME_CHARS or not self.by.isprintable():
            raise InputError(f"{quote(self.by)} is no user's name: leave out 'by'")
        if max(self.deadline_s or 0, self.duration_s or 0) > MAX_AHEAD_S:
            raise InputError("a drain's timer may lie up to ten years ahead: give a shorter time")
        if self.duration_s is not None and self.duration_s <= (self.deadline_s or 0):
            first = "at once" if self.deadline_s is None else "before its deadline"
            raise InputError(f"the drain would lift itself {first}: give a longer time")


def drain(draft: Draft, order: Order, *, stop: bool = False) -> int:
    """As in Flux, a rank whose drain has no reason may be drained again without a mode."""
    state = draft.state
    if order.source == ADMIN and (excluded := order.ranks & state.excluded):
        raise InputError(
            f"cannot drain {_name(state.nodes, excluded)}: excluded by resource.exclude. "
            "Leave it out of the targets"
        )
    held = state.drains.held_by(order.source, order.ranks)
    taken = [(d, ranks) for d, ranks in held if d.reason and (d.stop or not stop)]
    if taken and not order.mode:
        raise OSError(
            errno.EEXIST,
            f"{_name(state.nodes, IdSet.union_of(ranks for _, ranks in taken))} already "
            f"{'down' if stop else 'drained'} ({brief(taken[0][0].reason, 40)}): "
            "use --update to add yours beside it, or use --force to replace it",
        )
    more: dict[str, Any] = order.timers(draft.now) | ({"stop": True} if stop else {})
    if held and order.is_separate((drain for drain, _ in held), stop=stop):
        order.check_room(stack for stack, _ in state.drains.stacks(ADMIN, order.ranks))
        more["separate"] = True
    return log(draft, "drain", order, **more)


def undrain(draft: Draft, order: Order, **more: Any) -> int:
    """Lift the drains that the order's source has set, and no others."""
    _check_drained(draft.state, order)
    by_source = draft.state.drains.by_source
    if order.source != ADMIN:
        return log(draft, "undrain", order, **more)
    others = {source: ranks for source, ranks in by_source.items() if source != ADMIN}
    only_others = IdSet.union_of(others.values()) - by_source.get(ADMIN, EMPTY)
    if not (ranks := order.ranks - only_others):
        return draft.state.seq
    if kept := sorted(source for source, held in others.items() if not held.isdisjoint(ranks)):
        more["kept"] = kept
    return log(draft, "undrain", order._replace(ranks=ranks), **more)


def overrule(draft: Draft, order: Order) -> int:
    """Lift the drains of every source."""
    _check_drained(draft.state, order)
    return log(draft, "undrain", order, cause=OVERRULED)


def undrain_by_reason(draft: Draft, order: Order, reason: str) -> IdSet:
    """Lift the drains that the order's source has set for `reason`. Returns their ranks."""
    held = draft.state.drains.held_by(order.source, order.ranks)
    if not (ranks := IdSet.union_of(part for drain, part in held if drain.has_reason(reason))):
        raise OSError(
            errno.ENOENT,
            f"no drain by {order.source} has the reason {quote(reason)} on "
            f"{_name(draft.state.nodes, order.ranks)}: see 'fluxres resource explain'",
        )
    log(draft, "undrain", order._replace(ranks=ranks), cause=MATCHED, only=reason)
    return ranks


def _check_drained(state: State, order: Order) -> None:
    drains, is_admin = state.drains, order.source == ADMIN
    clear = order.ranks - (drains.ranks if is_admin else drains.by_source.get(order.source, EMPTY))
    if clear and not order.mode:
        by = "" if is_admin else f" by {order.source}"
        raise OSError(
            errno.EEXIST,
            f"{_name(state.nodes, clear)} not drained{by}: use --force to undrain the rest",
        )


def log(draft: Draft, name: str, order: Order, **more: Any) -> int:
    """Log a drain or undrain, with no checks. Timers and windows must never be refused."""
    seq = draft.log(
        name,
        None,
        idset=str(order.ranks),
        nodelist=str(draft.state.nodes.hosts_of(order.ranks)),
        **order.context(),
        overwrite=order.overwrite,
        **more,
        source=order.source,
    )
    draft.settle()
    return seq


def _name(nodes: Nodes, ranks: IdSet) -> str:
    return f"{name_ranks(ranks)} ({brief(nodes.hosts_of(ranks).unique())})"
