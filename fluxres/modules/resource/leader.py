"""The resource module on rank 0: takes requests apart, and wires the parts that answer them."""

import asyncio
import contextlib
import errno
import os
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import partial

from fluxres.broker.module import Request, rpc, stream
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.hostlist import MAX_HOSTS, Hostlist
from fluxres.model.idset import EMPTY, IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r
from fluxres.model.sources import Source
from fluxres.modules.resource import (
    bulk,
    discover,
    explain,
    formats,
    journal,
    orders,
    resizing,
    status,
    topologies,
)
from fluxres.modules.resource.agent import Agent
from fluxres.modules.resource.drains import ADMIN
from fluxres.modules.resource.lookout import Lookout
from fluxres.modules.resource.monitor import Monitors
from fluxres.modules.resource.reslog import Command, Observer, Reslog
from fluxres.modules.resource.restart import restart
from fluxres.modules.resource.resume import since
from fluxres.modules.resource.roster import Roster
from fluxres.modules.resource.state import Draft, State
from fluxres.store.store import Store
from fluxres.wire.message import Json

STORE_NAME = "resource.sqlite"

_PROMISE_S = 3.0


class Leader(Agent):
    open_to_guests = (
        *Agent.open_to_guests,
        "monitor",
        "journal",
        "sched-status",
        "explain",
        "graph",
    )

    async def start(self) -> None:
        await super().start()
        self._store = Store(os.path.join(self.broker.settings.statedir, STORE_NAME))
        self._reslog = await self._open_log()
        self._lookout = Lookout(self, self._reslog)
        self._monitors = Monitors(self._reslog)
        self._writer = self.spawn(self._reslog.run())
        self._promised = EMPTY  # Ranks that were just given to nodes that are about to attach.

    async def _open_log(self) -> Reslog:
        site, overlay, stored = self.site, self.broker.overlay, await self._store.open()
        given, lasting = site.merged.given, overlay.wiring.lasting
        roster = Roster(given, given, site.merged.sources, site.graph, self.broker.settings.size)
        roster = roster._replace(removed=given.ranks - (site.limit or given).ranks)
        is_reload = bool(
            overlay.members.online
        )  # Of this module: the other brokers are still there.
        try:
            first, was_online = restart(
                stored,
                roster,
                site.excluded,
                os.getuid(),
                time.time(),
                lasting=lasting or is_reload,
            )
            reslog = Reslog(self._store, stored.epoch, first, self._look)
            await reslog.begin()
        except BaseException as error:
            await self._store.close()
            if isinstance(error, LookupError | TypeError | ValueError):
                text = f"{self._store.path} is damaged ({error!r}): restore it from a backup"
                raise OSError(errno.EIO, text) from None
            raise
        if absent := first.state.drains.absent:
            self.log.info("keeping %d drains of hosts that are not in this instance", len(absent))
        if lasting and not is_reload:
            overlay.members.expect(was_online - IdSet([0]), asyncio.get_running_loop().time())
        return reslog

    def _look(self) -> Observer:
        return self._lookout.look()

    async def stop(self) -> None:
        self._lookout.close()
        self._reslog.finish()
        await asyncio.wait([self._writer])
        await self._store.close()

    @property
    def stands_for(self) -> IdSet:
        return self._reslog.state.nodes.ranks if self.site.simulate else self._lookout.twins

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

    @stream("journal")
    def journal(self, request: Request) -> AsyncGenerator[Json, None]:
        return journal.follow(self._reslog, since(request, self._reslog))

    async def _status(self, request: Request) -> bulk.Response:
        _ = request.payload  # It has no keys, but must be an object.
        await self._base_set()
        allocated = await self._allocated()
        return status.status(self._reslog.state, allocated, self._reslog.epoch)

    async def _allocated(self) -> ResourceSet:
        try:
            return decode_r((await self.caller.rpc("job-manager.allocated"))["R"])
        except OSError:  # No jobs module is loaded.
            return ResourceSet()

    @rpc("status")
    async def status(self, request: Request) -> bytes:
        return (await self._status(request)).encode()

    @stream("status-by-digest", lockstep=True)
    def status_by_digest(self, request: Request) -> AsyncGenerator[bytes, None]:
        async def once() -> AsyncGenerator[bulk.Response, None]:
            yield await self._status(request)

        return bulk.by_digest(self.caller, once())

    @rpc("sched-status")
    async def sched_status(self, request: Request) -> Json:
        await self._base_set()
        allocated = await self._allocated()
        return status.sched_status(self._reslog.state, allocated)

    @rpc("explain")
    async def explain(self, request: Request) -> Json:
        ranks = self._targets(request)
        state, hwloc = await self._base_set(), self.site.hwloc
        described = state.resources.select(state.resources.ranks - state.roster.described)
        probed = described.updated(self._lookout.prober.resources(state.nodes))._replace(
            properties={}
        )
        sources = [*state.roster.sources, Source("hwloc", hwloc.path or "probed", probed)]
        return explain.explain(state, sources, ranks)

    @rpc("graph")
    def graph(self, request: Request) -> Json:
        """The compact form of the graph, from which a client can draw it."""
        state, graph = self._reslog.state, self._reslog.state.roster.graph
        nodes = {"nodelist": str(state.nodes.hosts), "removed": str(state.roster.removed)}
        return {"graph": graph and graph.to_json()} | nodes

    @rpc("drain")
    def drain(self, request: Request) -> Awaitable[Json]:
        return self._order(request, orders.drain)

    @rpc("down")
    def down(self, request: Request) -> Awaitable[Json]:
        return self._order(request, partial(orders.drain, stop=True))

    @rpc("undrain")
    def undrain(self, request: Request) -> Awaitable[Json]:
        return self._order(request, orders.undrain)

    def _targets(self, request: Request) -> IdSet:
        state, targets = self._reslog.state, request.get("targets", str)
        if not (ranks := state.targets.resolve(targets)):
            raise InputError("no targets: name ranks, such as 0-3, or hosts, such as n[0-3]")
        return ranks

    def _order(
        self, request: Request, decide: Callable[[Draft, orders.Order], int]
    ) -> Awaitable[Json]:
        order = orders.Order(
            self._targets(request),
            request.userid,
            request.get("reason", str, ""),
            request.get("mode", str, ""),
            request.get("source", str, ADMIN),
        )
        order.check()
        return self._reslog.submit(lambda draft: {"seq": decide(draft, order)})

    @rpc("remove")
    async def remove(self, request: Request) -> Json:
        order = orders.Order(self._targets(request), request.userid, request.get("reason", str, ""))
        order.check()
        reply = await self._resize(lambda draft: {"seq": resizing.remove(draft, order)})
        for rank in (order.ranks & self.broker.overlay.members.online) - IdSet([0]):
            self.spawn(self._dismiss(rank))
        return reply

    async def _dismiss(self, rank: int) -> None:
        with contextlib.suppress(OSError):
            await self.caller.rpc("broker.leave", rank=rank)

    @rpc("reload")
    async def reload(self, request: Request) -> Json:
        if self.site.limit:
            raise InputError("a nested instance has its parent's allocation: it cannot be reloaded")
        resources, graph = decode_r(request.get("R", dict)), None
        if packed := request.get("graph", dict, None):
            from fluxres.model.graph import Graph

            graph = Graph.from_json(packed)
        origin, force = (
            brief(request.get("origin", str, "R"), 400),
            request.get("force", bool, False),
        )
        return await self._resize(
            lambda draft: {
                "seq": resizing.reload(draft, resources, graph, origin or "R", force=force)
            }
        )

    @rpc("join")
    async def join(self, request: Request) -> Json:
        if self.site.simulate or self.site.limit:
            raise InputError("a simulated or nested instance cannot grow")
        host, named = request.get("host", str), request.get("named", bool, True)
        wished = request.get("rank", int, None)
        if list(Hostlist.parse(host)) != [host]:
            raise InputError(f"{quote(host)} is not one host's name")

        def decide(draft: Draft) -> Json:
            rank = resizing.join(draft, host, wished, named=named, promised=self._promised)
            self._promised |= IdSet([rank])
            asyncio.get_running_loop().call_later(_PROMISE_S, self._forget_promise, rank)
            return {"rank": rank}

        place, overlay = await self._resize(decide), self.broker.overlay
        more = {"lasting": overlay.wiring.lasting, "level": self.broker.settings.level}
        return place | more | {"hostlist": str(overlay.hosts)}

    def _forget_promise(self, rank: int) -> None:
        self._promised -= IdSet([rank])

    async def _resize(self, command: Command) -> Json:
        async def to_its_end() -> Json:
            reply = await self._reslog.submit(command)
            self._lookout.on_roster()
            return reply

        return await asyncio.shield(to_its_end())
