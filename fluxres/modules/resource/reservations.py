"""Reservations: nodes for named users between two times.

A reservation is a window that drains nothing. Schedulers keep other users' jobs clear of it.
"""

import errno
import math
from collections.abc import Awaitable
from datetime import datetime, timedelta

from fluxres.broker.module import Request, rpc
from fluxres.messages import resource as messages
from fluxres.messages.resource import Done
from fluxres.model.errors import InputError, brief, count_of
from fluxres.model.windows import Window
from fluxres.modules.resource import eventlog, events, maintenance
from fluxres.modules.resource.drain import Order
from fluxres.modules.resource.eventlog import Draft, Log
from fluxres.modules.resource.jobs import Jobs
from fluxres.modules.resource.state import resolve

MAX_USERS = 1000

_DAY_S = 86400


class ReservationRequests:
    def __init__(self, log: Log, jobs: Jobs) -> None:
        self._log, self._jobs = log, jobs

    @rpc(messages.ReservationAdd)
    async def add(self, request: messages.ReservationAdd, sender: Request) -> messages.Window:
        order = Order.of(request, sender.userid, resolve(self._log.state.present, request.targets))

        def decide(draft: Draft) -> messages.Window:
            return draft.state.describe(add(draft, order, request), draft.state.seq)

        planned = decide(self._log.draft())
        if request.dry_run:
            return planned
        if not request.force:
            await self._refuse_if_busy(planned)
        return await self._log.submit(decide)

    async def _refuse_if_busy(self, planned: messages.Window) -> None:
        jobs = await self._jobs.may_run_at(planned.start, planned.ranks)
        if late := [str(job.id) for job in jobs if job.userid not in planned.users]:
            raise OSError(
                errno.EBUSY,
                f"{count_of(len(late), 'job')} of other users may still run at its start: "
                f"{brief(', '.join(late), 300)}. Start later, or add --force to let them run on",
            )

    @rpc(messages.ReservationCancel)
    def cancel(
        self, request: messages.ReservationCancel, sender: Request
    ) -> Awaitable[Done] | Done:
        order = Order.of(request, sender.userid)

        def decide(draft: Draft) -> Done:
            known = {window.id: window for window in draft.state.windows.reservations}
            for id_ in dict.fromkeys(request.ids):
                if id_ not in known:
                    text = f"no reservation {id_}: see 'fluxres resource reservation list'"
                    raise OSError(errno.ENOENT, text)
                maintenance.post(draft, events.ReservationCancel, known[id_], **order.author)
            return Done(draft.state.seq)

        return eventlog.submit(self._log, decide, dry_run=request.dry_run)

    @rpc(messages.ReservationList, guests=True)
    def list(self, request: messages.ReservationList) -> messages.Reservations:
        state = self._log.state
        return messages.Reservations([state.describe(w) for w in state.windows.reservations])


def add(draft: Draft, order: Order, request: messages.ReservationAdd) -> Window:
    start, users = max(request.start, draft.now), tuple(sorted(set(request.users)))
    maintenance.check_plan(draft, start, request.end)
    if not 0 < len(users) <= MAX_USERS:
        raise InputError(f"a reservation is for 1 to {MAX_USERS} users: name them")
    if request.every and not max(request.end - start, 1) < request.every <= messages.MAX_AHEAD_S:
        raise InputError("it must recur after more time than it lasts, and within ten years")
    window = Window(draft.state.windows.next_id, order.ranks, start, request.end, **order.author)
    window = window._replace(users=users, every=request.every)
    for other in draft.state.windows.reservations:
        if (
            other.start < window.end
            and start < other.end
            and not other.ranks.isdisjoint(order.ranks)
        ):
            shared = draft.state.name(other.ranks & order.ranks)
            raise OSError(
                errno.EEXIST, f"{other.title} has {shared} then: choose other nodes or times"
            )
    _post_add(draft, window)
    return window


def run_due(draft: Draft) -> None:
    for window in draft.state.windows.reservations:
        if window.end <= draft.now and window.every:
            _post_add(draft, next_occurrence(window, draft.now))
        elif window.end <= draft.now:
            maintenance.post(draft, events.ReservationEnd, window)


def next_occurrence(window: Window, now: float) -> Window:
    """The first that has not ended. One that recurs by whole days keeps its time of day."""
    periods = max(math.floor((now - window.end) / window.every), 1)
    while True:
        start = window.start + periods * window.every
        if window.every % _DAY_S == 0:
            days = timedelta(seconds=periods * window.every)
            start = (datetime.fromtimestamp(window.start) + days).timestamp()
        if (end := start + window.end - window.start) > now:
            return window._replace(start=start, end=end)
        periods += 1


def _post_add(draft: Draft, window: Window) -> None:
    keys = ("start", "end", "users", "every", "reason", "by", "userid")
    maintenance.post(draft, events.ReservationAdd, window, **{k: getattr(window, k) for k in keys})
