"""Maintenance windows. At its start a window becomes a drain that stops work, and lifts itself."""

import errno

from fluxres.model.errors import InputError, brief
from fluxres.model.idset import IdSet
from fluxres.model.moments import format_moment
from fluxres.model.windows import Window
from fluxres.modules.resource.commands import orders
from fluxres.modules.resource.values.drains import MAINTENANCE
from fluxres.modules.resource.values.state import Draft

MAX_WINDOWS = 1000


def add(draft: Draft, order: orders.Order, start: float, end: float) -> Window:
    """A start that has passed means now."""
    state, start = draft.state, max(start, draft.now)
    if end > draft.now + orders.MAX_AHEAD_S or start > draft.now + orders.MAX_AHEAD_S:
        raise InputError("the window ends over ten years from now: check its times")
    if end <= start:
        raise InputError(
            f"the window would end at {format_moment(max(end, 0))}, which is not after its "
            f"start at {format_moment(start)}: give a later end"
        )
    if len(state.windows) >= MAX_WINDOWS:
        raise InputError(f"there are {MAX_WINDOWS} windows, which is the limit: cancel some")
    window = Window(
        state.next_window, order.ranks, start, end, order.reason, order.userid, order.by
    )
    draft.update(next_window=window.id + 1)
    _log(draft, "maintenance-add", window, window, start=start, end=end, **order.context())
    run_due(draft)
    return window


def cancel(draft: Draft, ids: list[int], order: orders.Order) -> int:
    """Ranks that another window still covers stay down, now until that one ends."""
    windows = {window.id: window for window in draft.state.windows}
    if unknown := [id_ for id_ in ids if id_ not in windows]:
        raise OSError(
            errno.ENOENT,
            f"no window {brief(', '.join(map(str, unknown)))}: "
            "see 'fluxres resource maintenance list'",
        )
    for window in (windows[id_] for id_ in dict.fromkeys(ids)):
        _log(draft, "maintenance-cancel", window, None, **order.context())
        held = (
            window.ranks & draft.state.drains.liftable_by(MAINTENANCE) if window.begun else IdSet()
        )
        for other in sorted(draft.state.windows, key=lambda w: -w.end):
            if other.begun and (covered := held & other.ranks):
                _drain(draft, other, covered, "overwrite")
                held -= covered
        if held:
            orders.undrain(draft, order._replace(ranks=held, source=MAINTENANCE))
    return draft.state.seq


def give_back(draft: Draft, order: orders.Order, **more: str) -> int:
    """Undrain. Ranks that this frees leave the windows under way, and an emptied one ends."""
    held = draft.state.drains.liftable_by(MAINTENANCE)
    seq = orders.undrain(draft, order, **more)
    if freed := held - draft.state.drains.liftable_by(MAINTENANCE):
        for window in draft.state.windows:
            if not window.begun or window.ranks.isdisjoint(freed):
                continue
            if left := window.ranks - freed:
                _replace(draft, window, window._replace(ranks=left))
            else:
                _log(draft, "maintenance-cancel", window, None, **order.context())
    return seq


def next_due(windows: tuple[Window, ...]) -> float:
    return min((w.end if w.begun else w.start for w in windows), default=float("inf"))


def run_due(draft: Draft) -> None:
    for window in draft.state.windows:
        if window.end <= draft.now:
            _log(draft, "maintenance-end", window, None)
        elif window.start <= draft.now and not window.begun:
            _log(draft, "maintenance-start", window, window._replace(begun=True))
            if ranks := (window.ranks & draft.state.ranks) - draft.state.excluded:
                _drain(draft, window, ranks, "update")


def _drain(draft: Draft, window: Window, ranks: IdSet, mode: str) -> None:
    reason = window.reason or f"maintenance window {window.id}"
    order = orders.Order(ranks, window.userid, reason, mode, MAINTENANCE, window.by)
    orders.drain(draft, order, stop=True, until=window.end)


def _log(draft: Draft, event: str, old: Window, new: Window | None, **context: object) -> None:
    where = {"idset": str(old.ranks), "nodelist": str(draft.state.nodes.hosts_of(old.ranks))}
    draft.log(event, None, id=old.id, **where, **context)
    _replace(draft, old, new)


def _replace(draft: Draft, old: Window, new: Window | None) -> None:
    windows = [w for w in draft.state.windows if w.id != old.id] + ([new] if new else [])
    windows.sort(key=lambda window: (window.start, window.id))
    draft.update(windows=tuple(windows), plans_seq=draft.state.seq)
    draft.needs_checkpoint = True
