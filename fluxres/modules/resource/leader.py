"""The resource module on rank 0. The admin's orders are here, and other requests in its bases."""

from collections.abc import Awaitable, Callable
from functools import partial

from fluxres.broker.module import Request, rpc
from fluxres.model.document import Field
from fluxres.modules.resource.commands import importing, maintenance, orders, supplying, timers
from fluxres.modules.resource.history.service import Historian
from fluxres.modules.resource.queries import Queries
from fluxres.modules.resource.resizer import Resizer
from fluxres.modules.resource.values.drains import MATCHED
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
    def undrain(self, request: Request) -> Awaitable[Json] | Json:
        if (only := request.get("only", str, None)) is None:
            return self._on_ranks(request, maintenance.give_back)
        order = self._order(request, self._targets(request))

        def decide(draft: Draft) -> Json:
            matched = orders.with_reason(draft.state, order, only)
            seq = maintenance.give_back(draft, matched, cause=MATCHED)
            hosts = draft.state.nodes.hosts_of(matched.ranks)
            return {"seq": seq, "ranks": str(matched.ranks), "nodelist": str(hosts)}

        return self._submit(request, decide)

    def _on_ranks(
        self, request: Request, decide: Callable[[Draft, orders.Order], int]
    ) -> Awaitable[Json] | Json:
        order = self._order(request, self._targets(request))
        return self._submit(request, lambda draft: {"seq": decide(draft, order)}, order.ranks)

    @rpc("maintenance-add")
    def maintenance_add(self, request: Request) -> Awaitable[Json] | Json:
        order = self._order(request, self._targets(request))
        start, end = request.get("start", float, 0.0), request.get("end", float)

        def decide(draft: Draft) -> Json:
            window = maintenance.add(draft, order, start, end)
            return draft.state.describe(window) | {"seq": draft.state.seq}

        return self._submit(request, decide)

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
        return self._submit(request, lambda draft: {"seq": supplying.undrain(draft, *what)})

    @rpc("import")
    def import_(self, request: Request) -> Awaitable[Json] | Json:
        history = importing.decode_history(request.payload, self._reslog.state.nodes)
        return self._submit(request, partial(importing.apply, history, request.userid))


def _items(request: Request) -> list[str]:
    return [item.text() for item in Field(request.payload).get("items").items()]
