"""Drain, undrain and down: each is checked whole, then applied to all its targets or none."""

import errno
from typing import Any, NamedTuple

from fluxres.model.errors import InputError, brief, quote
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes, name_ranks
from fluxres.modules.resource.values.drains import ADMIN, SOURCES
from fluxres.modules.resource.values.state import Draft, State

MAX_REASON_BYTES = 8192
MAX_NAME_CHARS = 256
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


def drain(draft: Draft, order: Order, *, stop: bool = False, **more: Any) -> int:
    """As in Flux, a drain that has no reason yet may be given one without a mode."""
    state = draft.state
    if excluded := order.ranks & state.excluded:
        raise InputError(
            f"cannot drain {_name(state.nodes, excluded)}: excluded by resource.exclude. "
            "Leave it out of the targets"
        )
    overwrite = order.overwrite
    if not order.mode:
        held = state.drains.held_by(order.source, order.ranks)
        if taken := [(d, ranks) for d, ranks in held if d.reason and (d.stop or not stop)]:
            raise OSError(
                errno.EEXIST,
                f"{_name(state.nodes, IdSet.union_of(ranks for _, ranks in taken))} already "
                f"{'down' if stop else 'drained'} ({brief(taken[0][0].reason, 40)}): "
                "use --force to replace the reason, or --update to keep it",
            )
        overwrite = 1 if held and order.reason and stop else 0
    more |= order.timers(draft.now) | ({"stop": True} if stop else {})
    return _log(draft, "drain", order, overwrite, **more)


def undrain(draft: Draft, order: Order, **more: Any) -> int:
    clear = order.ranks - draft.state.drains.liftable_by(order.source)
    if clear and not order.mode:
        by = "" if order.source == ADMIN else f" by {order.source}"
        raise OSError(
            errno.EEXIST,
            f"{_name(draft.state.nodes, clear)} not drained{by}: use --force to undrain the rest",
        )
    return _log(draft, "undrain", order, order.overwrite, **more)


def with_reason(state: State, order: Order, reason: str) -> Order:
    """The order for just those of its ranks that its source has drained for `reason`."""
    held, words = state.drains.held_by(order.source, order.ranks), reason.casefold().split()
    if ranks := IdSet.union_of(r for drain, r in held if drain.reason.casefold().split() == words):
        return order._replace(ranks=ranks)
    raise OSError(
        errno.ENOENT,
        f"no drain by {order.source} has the reason {quote(reason)} on "
        f"{_name(state.nodes, order.ranks)}: see 'fluxres resource drain -o full'",
    )


def lift_excluded(draft: Draft, userid: int) -> None:
    """As in Flux, no rank is both drained and excluded."""
    if both := draft.state.drains.ranks & draft.state.excluded:
        undrain(draft, Order(both, userid, "excluded by the configuration"))


def _log(draft: Draft, name: str, order: Order, overwrite: int, **more: Any) -> int:
    seq = draft.log(
        name,
        None,
        idset=str(order.ranks),
        nodelist=str(draft.state.nodes.hosts_of(order.ranks)),
        **order.context(),
        overwrite=overwrite,
        **more,
        source=order.source,
    )
    draft.settle()
    return seq


def _name(nodes: Nodes, ranks: IdSet) -> str:
    return f"{name_ranks(ranks)} ({brief(nodes.hosts_of(ranks).unique())})"
