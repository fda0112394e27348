"""Maintenance windows. At its start a window becomes a drain that stops work, and lifts itself.

Each window owns its drain, which has the window's id.
"""

import errno
from collections.abc import Awaitable
from typing import Any

from fluxres.broker.module import Request, rpc
from fluxres.messages import resource as messages
from fluxres.messages.resource import MAINTENANCE, MAX_AHEAD_S, Done
from fluxres.model.errors import InputError, brief, count_of
from fluxres.model.idset import IdSet
from fluxres.model.timestamp import format_time
from fluxres.model.windows import Window
from fluxres.modules.resource import drain, eventlog, events
from fluxres.modules.resource.drain import Order
from fluxres.modules.resource.eventlog import Draft, Log
from fluxres.modules.resource.jobs import Jobs
from fluxres.modules.resource.state import State, resolve

MAX_WINDOWS = 1000


class MaintenanceRequests:
    def __init__(self, log: Log, jobs: Jobs) -> None:
        self._log, self._jobs = log, jobs

    @rpc(messages.MaintenanceAdd)
    async def add(self, request: messages.MaintenanceAdd, sender: Request) -> messages.Window:
        order = Order.of(request, sender.userid, resolve(self._log.state.present, request.targets))

        def decide(draft: Draft) -> messages.Window:
            window = add(draft, order, request.start, request.end)
            return draft.state.describe(window, draft.state.seq)

        planned = decide(self._log.draft())
        if request.dry_run:
            return planned
        if not request.force:
            await self._refuse_to_end_jobs(order.ranks, planned.start)
        return await self._log.submit(decide)

    async def _refuse_to_end_jobs(self, ranks: IdSet, start: float) -> None:
        if late := await self._jobs.may_run_at(start, ranks):
            named = (f"{job.id} ({brief(job.name, 24)} on {job.nodelist})" for job in late)
            raise OSError(
                errno.EBUSY,
                f"{count_of(len(late), 'job')} may still run at the window's start, and would be "
                f"ended then: {brief(', '.join(named), 300)}. Start later, or add --force. "
                "--dry-run lists the jobs",
            )

    @rpc(messages.MaintenanceCancel)
    def cancel(
        self, request: messages.MaintenanceCancel, sender: Request
    ) -> Awaitable[Done] | Done:
        ids, order = request.ids, Order.of(request, sender.userid)
        return eventlog.submit(
            self._log, lambda draft: Done(cancel(draft, ids, order)), dry_run=request.dry_run
        )

    @rpc(messages.MaintenanceList, guests=True)
    def list(self, request: messages.MaintenanceList) -> messages.Windows:
        state = self._log.state
        return messages.Windows([state.describe(window) for window in state.windows.maintenance])


def check_plan(draft: Draft, start: float, end: float) -> None:
    if max(start, end) > draft.now + MAX_AHEAD_S:
        raise InputError("the window ends over ten years from now: check its times")
    if end <= start:
        raise InputError(
            f"the window would end at {format_time(max(end, 0))}, which is not after its "
            f"start at {format_time(start)}: give a later end"
        )
    if len(draft.state.windows.all) >= MAX_WINDOWS:
        raise InputError(f"there are {MAX_WINDOWS} windows, which is the limit: cancel some")


def add(draft: Draft, order: Order, start: float, end: float) -> Window:
    """A start that has passed means now."""
    check_plan(draft, start := max(start, draft.now), end)
    window = Window(draft.state.windows.next_id, order.ranks, start, end, **order.author)
    post(draft, events.MaintenanceAdd, window, start=start, end=end, **order.author)
    run_due(draft)
    return window


def cancel(draft: Draft, ids: list[int], order: Order) -> int:
    """Ranks that another window still covers stay down until that one ends."""
    windows = {window.id: window for window in draft.state.windows.maintenance}
    if unknown := [id_ for id_ in ids if id_ not in windows]:
        raise OSError(
            errno.ENOENT,
            f"no window {brief(', '.join(map(str, unknown)))}: "
            "see 'fluxres resource maintenance list'",
        )
    for window in (windows[id_] for id_ in dict.fromkeys(ids)):
        post(draft, events.MaintenanceCancel, window, **order.author)
        if window.begun:
            _lift(draft, window, order._replace(source=MAINTENANCE))
    return draft.state.seq


def _lift(draft: Draft, window: Window, order: Order) -> None:
    """In a store of format 2, the windows of a rank share one drain, whose id is 0."""
    held = draft.state.drains.held_by(MAINTENANCE, window.ranks)
    shared = IdSet.union_of(ranks for one, ranks in held if one.id == 0)
    for other in draft.state.windows.all:
        if other.begun and (covered := shared & other.ranks):
            _drain(draft, other, covered)
    own = IdSet.union_of(ranks for one, ranks in held if one.id == window.id)
    for id_, ranks in [(0, shared), (window.id, own)]:
        if ranks:
            drain.post(draft, events.Undrain, order._replace(ranks=ranks), id=id_)


def cancel_emptied(draft: Draft, order: Order) -> None:
    """After an undrain: a window under way ends once all its ranks have been given back."""
    freed = order.ranks - draft.state.drains.of_source(MAINTENANCE)
    for window in draft.state.windows.all:
        if window.begun and window.ranks and window.ranks <= freed:
            post(draft, events.MaintenanceCancel, window, **order.author)


def drain_returned(draft: Draft, before: State) -> None:
    """Hosts that had no rank `before` enter the windows that began without them."""
    absent = dict(before.windows.absent)
    for window in draft.state.windows.all:
        is_due = window.id in absent and window.begun and draft.now < window.end
        if is_due and (back := draft.state.nodes.ranks_of(absent[window.id])):
            _drain(draft, window, back)


def run_due(draft: Draft) -> None:
    for window in draft.state.windows.maintenance:
        if window.end <= draft.now:
            post(draft, events.MaintenanceEnd, window)
        elif window.start <= draft.now and not window.begun:
            post(draft, events.MaintenanceStart, window)
            if window.ranks:  # Excluded and removed ones too, which may come back before the end.
                _drain(draft, window, window.ranks)


def _drain(draft: Draft, window: Window, ranks: IdSet) -> None:
    reason = window.reason or f"maintenance window {window.id}"
    order = Order(ranks, window.userid, reason, "update", MAINTENANCE, window.by)
    drain.post(draft, events.Drain, order, stop=True, until=window.end, id=window.id)


def post(draft: Draft, kind: type[events.OnWindow], window: Window, **more: Any) -> None:
    draft.post(kind(window.id, window.ranks, draft.state.nodelist(window.ranks), **more))
