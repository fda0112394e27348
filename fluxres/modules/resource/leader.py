"""The resource module on rank 0. The admin's orders are here, and other requests in its bases."""

import errno
from collections.abc import Awaitable, Callable
from functools import partial

from fluxres.broker.module import Request, rpc
from fluxres.model.document import Field
from fluxres.model.errors import brief, count_of
from fluxres.model.idset import EMPTY, IdSet
from fluxres.modules.resource.commands import (
    importing,
    maintenance,
    orders,
    supplying,
    timers,
    undraining,
)
from fluxres.modules.resource.history.service import Historian
from fluxres.modules.resource.queries import Queries
from fluxres.modules.resource.resizer import Resizer
from fluxres.modules.resource.values.drains import ADMIN, HEALTH
from fluxres.modules.resource.values.state import Draft
from fluxres.wire.message import Json


class Leader(Queries, Historian, Resizer):
    open_to_guests = (*Queries.open_to_guests, *Historian.open_to_guests)

    async def start(self) -> None:
        await super().start()
        self.spawn(timers.run(self._reslog))

    @rpc("drain")
    def drain(self, request: Request) -> Awaitable[Json] | Json:
        return self._on_ranks(request, orders.drain)

    @rpc("down")
    def down(self, request: Request) -> Awaitable[Json] | Json:
        return self._on_ranks(request, partial(orders.drain, stop=True))

    @rpc("undrain")
    def undrain(self, request: Request) -> Awaitable[Json]:
        """A node that its health check has drained is checked again at once."""
        order = self._order(request, self._targets(request))
        only, overrule = request.get("only", str, None), request.get("overrule", bool, False)
        reads_held = request.get("held", bool, False) or only is not None
        is_dry_run, has_lifted = request.get("dry_run", bool, False), False

        def decide(draft: Draft) -> Json:
            nonlocal has_lifted
            has_lifted = bool(draft.state.drains.held_by(ADMIN, order.ranks))
            return undraining.undrain(draft, order, only=only, overrule=overrule)

        def conclude(reply: Json) -> Json:
            held = reply.get("held", [])
            failing = [IdSet.parse(one["ranks"]) for one in held if one["source"] == HEALTH]
            if failing and not is_dry_run:
                self._lookout.checker.check_now(IdSet.union_of(failing))
            is_futile = not (has_lifted or failing or order.mode)
            if held and (is_futile or not reads_held):
                raise undraining.still_drained(held, has_lifted=has_lifted and not is_dry_run)
            return reply

        # It is submitted before the first await, so that it keeps its place among other orders.
        outcome = self._submit(request, decide, order.ranks if only is None else EMPTY)

        async def answer() -> Json:
            return conclude(outcome if isinstance(outcome, dict) else await outcome)

        return answer()

    def _on_ranks(
        self, request: Request, decide: Callable[[Draft, orders.Order], int]
    ) -> Awaitable[Json] | Json:
        order = self._order(request, self._targets(request))
        return self._submit(request, lambda draft: {"seq": decide(draft, order)}, order.ranks)

    @rpc("maintenance-add")
    async def maintenance_add(self, request: Request) -> Json:
        order = self._order(request, self._targets(request))
        start, end = request.get("start", float, 0.0), request.get("end", float)

        def decide(draft: Draft) -> Json:
            window = maintenance.add(draft, order, start, end)
            return draft.state.describe(window) | {"seq": draft.state.seq}

        planned = self._rehearse(decide)
        if request.get("dry_run", bool, False):
            return planned
        if not request.get("force", bool, False):
            await self._refuse_to_end_jobs(order.ranks, planned["start"])
        return await self._reslog.submit(decide)

    async def _refuse_to_end_jobs(self, ranks: IdSet, start: float) -> None:
        jobs = await self._running_jobs(ranks)
        if late := [job for job in jobs if not 0 < (job["expiration"] or 0) <= start]:
            named = (f"{job['id']} ({brief(job['name'], 24)} on {job['nodelist']})" for job in late)
            raise OSError(
                errno.EBUSY,
                f"{count_of(len(late), 'job')} may still run at the window's start, and would be "
                f"ended then: {brief(', '.join(named), 300)}. Start later, or add --force. "
                "--dry-run lists the jobs",
            )

    @rpc("maintenance-cancel")
    def maintenance_cancel(self, request: Request) -> Awaitable[Json] | Json:
        ids = [id_.count() for id_ in Field(request.payload).get("ids").items()]
        order = self._order(request)
        return self._submit(request, lambda draft: {"seq": maintenance.cancel(draft, ids, order)})

    @rpc("supply")
    def supply(self, request: Request) -> Awaitable[Json] | Json:
        pool = request.get("pool", str)
        if "items" in request.payload:
            change = partial(supplying.set_lent, pool=pool, items=_items(request))
        else:
            size = request.get("size", int)
            change = partial(supplying.set_size, pool=pool, size=size, userid=request.userid)
        return self._submit(request, lambda draft: {"seq": change(draft)})

    @rpc("pool-drain")
    def pool_drain(self, request: Request) -> Awaitable[Json] | Json:
        what = request.get("pool", str), _items(request), self._order(request)
        return self._submit(request, lambda draft: {"seq": supplying.drain(draft, *what)})

    @rpc("pool-undrain")
    def pool_undrain(self, request: Request) -> Awaitable[Json] | Json:
        what = request.get("pool", str), _items(request), self._order(request)
        only = request.get("only", str, None)
        return self._submit(request, lambda draft: {"seq": supplying.undrain(draft, *what, only)})

    @rpc("import")
    def import_(self, request: Request) -> Awaitable[Json] | Json:
        history = importing.decode_history(request.payload, self._reslog.state.nodes)
        return self._submit(request, partial(importing.apply, history, request.userid))


def _items(request: Request) -> list[str]:
    return [item.text() for item in Field(request.payload).get("items").items()]
