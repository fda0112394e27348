"""The part of the `Leader` for the requests that read the present state."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from fluxres.broker.module import Request, rpc, stream
from fluxres.model.errors import InputError, describe, quote
from fluxres.model.hosttext import MAX_HOSTS
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.sources import Source
from fluxres.modules.resource.agent import Agent
from fluxres.modules.resource.keeper import Keeper
from fluxres.modules.resource.values.state import State
from fluxres.modules.resource.views import (
    acquire,
    bulk,
    discover,
    explain,
    formats,
    guests,
    journal,
    status,
    topologies,
)
from fluxres.modules.resource.views.monitor import Monitors
from fluxres.modules.resource.views.resume import since
from fluxres.modules.resource.views.summary import summary
from fluxres.wire.message import Json


class Queries(Keeper):
    open_to_guests: tuple[str, ...] = (
        *Agent.open_to_guests,
        "monitor",
        "journal",
        "sched-status",
        "explain",
        "graph",
        "acquire",
        "pools",
        "maintenance-list",
        "summary",
        "health",
    )

    async def start(self) -> None:
        await super().start()
        self._monitors, self._muted = Monitors(self._reslog), asyncio.Event()

    async def _base_set(self) -> State:
        self._lookout.demand()
        while not self._reslog.state.complete:
            await self._reslog.changed.wait()
        return self._reslog.state

    def _discover(self, request: Request) -> AsyncGenerator[bulk.Response, None]:
        name, nodes = request.get("format", str, "R"), self._reslog.state.nodes
        if not (known := [f for f in formats.FORMATS if f.lower() == name.strip().lower()]):
            raise InputError(f"no format {quote(name)}: use one of {', '.join(formats.FORMATS)}")
        every = request.payload.get("ranks") is None
        query = discover.Query(
            known[0],
            IdSet.below(MAX_HOSTS) if every else nodes.resolve(request.get("ranks", str)),
            request.get("eager", bool, False),
            request.get("follow", bool, True),
            since(request, self._reslog),
        )
        self._lookout.demand()
        if query.format == "xml":
            return topologies.follow(self._reslog, self._lookout.prober, self.caller, query)
        return discover.follow(self._reslog, query)

    @stream("discover")
    async def discover(self, request: Request) -> AsyncGenerator[bytes, None]:
        async with contextlib.aclosing(self._discover(request)) as responses:
            async for response in responses:
                yield response.encode()

    @stream("discover-by-digest", lockstep=True)
    def discover_by_digest(self, request: Request) -> AsyncGenerator[bytes, None]:
        return bulk.by_digest(self.caller, self._discover(request))

    @stream("monitor")
    def monitor(self, request: Request) -> AsyncGenerator[Json | bytes, None]:
        place, batch_s = since(request, self._reslog), request.get("batch", float, 0.0)
        self._lookout.demand()
        return self._monitors.follow(place, batch_s)

    @stream("acquire")
    async def acquire(self, request: Request) -> AsyncGenerator[Json | bytes, None]:
        await self._base_set()
        async with contextlib.aclosing(acquire.follow(self._reslog, self._muted)) as responses:
            async for response in responses:
                yield response

    @rpc("acquire-mute")
    def acquire_mute(self, request: Request) -> None:
        """Flux's shutdown script sends this, to spare schedulers the news of each rank's going."""
        self._muted.set()

    @stream("journal")
    async def journal(self, request: Request) -> AsyncGenerator[bytes, None]:
        responses = journal.follow(self._reslog, since(request, self._reslog))
        async with contextlib.aclosing(responses):
            async for response in responses:
                yield guests.readable(request, response)

    @stream("pools")
    async def pools(self, request: Request) -> AsyncGenerator[Json, None]:
        """The supply alone. Unlike monitor, this starts no probe."""
        reslog, sent = self._reslog, None
        while True:
            while reslog.state.pools is sent:
                await reslog.changed.wait()
            sent = reslog.state.pools
            yield {"seq": reslog.state.seq, "pools": reslog.state.pools_json()}

    @rpc("maintenance-list")
    def maintenance_list(self, request: Request) -> Json:
        return {"maintenance": self._reslog.state.windows_json()}

    @rpc("health")
    def health(self, request: Request) -> Json:
        return guests.readable_health(request, self._lookout.checker.status())

    @rpc("summary")
    def summary(self, request: Request) -> Json:
        return summary(self._reslog.state) | {"store_failing": self._reslog.failing}

    async def _status(self, request: Request) -> bulk.Response:
        with_drains = request.get("drains", bool, True)
        await self._base_set()
        allocated, doubt = await self._allocated_at_most()
        response = status.status(
            self._reslog.state, allocated, self._reslog.epoch, with_drains=with_drains
        )
        response.head.update(doubt)
        return response

    async def _allocated_at_most(self) -> tuple[ResourceSet, Json]:
        """If the job service cannot say, every node counts as busy, so no drain looks finished."""
        try:
            return await self._allocated(), {}
        except OSError as error:
            every = self._reslog.state.resources._replace(scheduling=None)
            return every, {"allocated_error": describe(error)}

    @rpc("status")
    async def status(self, request: Request) -> bytes:
        return guests.readable(request, (await self._status(request)).encode())

    @stream("status-by-digest", lockstep=True)
    def status_by_digest(self, request: Request) -> AsyncGenerator[bytes, None]:
        async def once() -> AsyncGenerator[bulk.Response, None]:
            yield await self._status(request)

        return bulk.by_digest(self.caller, once())

    @rpc("sched-status")
    async def sched_status(self, request: Request) -> Json:
        await self._base_set()
        allocated, doubt = await self._allocated_at_most()
        return status.sched_status(self._reslog.state, allocated) | doubt

    @rpc("explain")
    async def explain(self, request: Request) -> bytes:
        ranks = self._targets(request)
        state, hwloc = await self._base_set(), self.site.hwloc
        described = state.resources.select(state.resources.ranks - state.roster.described)
        probed = described.updated(self._lookout.prober.resources(state.nodes))
        found = Source("hwloc", hwloc.path or "probed", probed._replace(properties={}))
        sources = [*state.roster.sources, found]
        return guests.readable(request, explain.explain(state, sources, ranks))

    @rpc("graph")
    def graph(self, request: Request) -> Json:
        """The compact form of the graph, from which a client can draw it."""
        state, graph = self._reslog.state, self._reslog.state.roster.graph
        nodes = {"nodelist": str(state.nodes.hosts), "removed": str(state.roster.removed)}
        return {"graph": graph and graph.to_json()} | nodes
