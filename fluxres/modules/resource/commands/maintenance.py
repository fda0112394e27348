"""Maintenance windows. At its start a window becomes a drain that stops work, and lifts itself.

Each window owns its drain, which has the window's id.
"""

import errno

from fluxres.model.errors import InputError, brief
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.timestamp import format_time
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
            f"the window would end at {format_time(max(end, 0))}, which is not after its "
            f"start at {format_time(start)}: give a later end"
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
    """Ranks that another window still covers stay down until that one ends."""
    windows = {window.id: window for window in draft.state.windows}
    if unknown := [id_ for id_ in ids if id_ not in windows]:
        raise OSError(
            errno.ENOENT,
            f"no window {brief(', '.join(map(str, unknown)))}: "
            "see 'fluxres resource maintenance list'",
        )
    for window in (windows[id_] for id_ in dict.fromkeys(ids)):
        _log(draft, "maintenance-cancel", window, None, **order.context())
        if window.begun:
            _lift(draft, window, order._replace(source=MAINTENANCE))
    return draft.state.seq


def _lift(draft: Draft, window: Window, order: orders.Order) -> None:
    """In a store of format 2, the windows of a rank share one drain, whose id is 0."""
    held = draft.state.drains.held_by(MAINTENANCE, window.ranks)
    shared = IdSet.union_of(ranks for drain, ranks in held if drain.id == 0)
    for other in draft.state.windows:
        if other.begun and (covered := shared & other.ranks):
            _drain(draft, other, covered)
    own = IdSet.union_of(ranks for drain, ranks in held if drain.id == window.id)
    for id_, ranks in [(0, shared), (window.id, own)]:
        if ranks:
            orders.log(draft, "undrain", order._replace(ranks=ranks), id=id_)


def release(draft: Draft, order: orders.Order) -> None:
    """After an undrain: the freed ranks leave the windows under way. An emptied window ends."""
    freed = order.ranks - draft.state.drains.by_source.get(MAINTENANCE, EMPTY)
    for window in draft.state.windows:
        if not window.begun or window.ranks.isdisjoint(freed):
            continue
        if left := window.ranks - freed:
            _replace(draft, window, window._replace(ranks=left))
        else:
            _log(draft, "maintenance-cancel", window, None, **order.context())


def take_in_returned(draft: Draft) -> None:
    """Hosts that were not in the instance for a time enter their windows again."""
    nodes, still_absent = draft.state.nodes, {}
    for window in draft.state.windows:
        if not (absent := draft.state.absent_from_windows.get(window.id)):
            continue
        if rest := absent.without(nodes.hosts):
            still_absent[window.id] = rest
        if back := nodes.ranks_of(absent):
            _replace(draft, window, window._replace(ranks=window.ranks | back))
            if window.begun and draft.now < window.end:
                _drain(draft, window, back)
    draft.update(absent_from_windows=still_absent)


def next_due(windows: tuple[Window, ...]) -> float:
    return min((w.end if w.begun else w.start for w in windows), default=float("inf"))


def run_due(draft: Draft) -> None:
    for window in draft.state.windows:
        if window.end <= draft.now:
            _log(draft, "maintenance-end", window, None)
        elif window.start <= draft.now and not window.begun:
            _log(draft, "maintenance-start", window, window._replace(begun=True))
            if window.ranks:  # Excluded and removed ones too, which may come back before the end.
                _drain(draft, window, window.ranks)


def _drain(draft: Draft, window: Window, ranks: IdSet) -> None:
    reason = window.reason or f"maintenance window {window.id}"
    order = orders.Order(ranks, window.userid, reason, "update", MAINTENANCE, window.by)
    orders.log(draft, "drain", order, stop=True, until=window.end, id=window.id)


def _log(draft: Draft, event: str, old: Window, new: Window | None, **context: object) -> None:
    where = {"idset": str(old.ranks), "nodelist": str(draft.state.nodes.hosts_of(old.ranks))}
    draft.log(event, None, id=old.id, **where, **context)
    _replace(draft, old, new)


def _replace(draft: Draft, old: Window, new: Window | None) -> None:
    windows = [w for w in draft.state.windows if w.id != old.id] + ([new] if new else [])
    windows.sort(key=lambda window: (window.start, window.id))
    draft.update(windows=tuple(windows), plans_seq=draft.state.seq)
    draft.needs_checkpoint = True
