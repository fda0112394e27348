"""The resource module on rank 0: takes requests apart, and wires the parts that answer them."""

import asyncio
import contextlib
import errno
import os
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from functools import partial

from fluxres.broker.changed import Changed
from fluxres.broker.membership import Report
from fluxres.broker.module import Request, rpc, stream
from fluxres.model import rankmap
from fluxres.model.errors import InputError, quote
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import decode_r
from fluxres.model.setops import intersection
from fluxres.model.sources import Source, known_ranks
from fluxres.modules.resource import (
    bulk,
    discover,
    explain,
    formats,
    journal,
    observe,
    orders,
    status,
    topologies,
)
from fluxres.modules.resource.agent import Agent
from fluxres.modules.resource.drains import ADMIN
from fluxres.modules.resource.monitor import Monitors
from fluxres.modules.resource.prober import Prober
from fluxres.modules.resource.reslog import Observer, Reslog
from fluxres.modules.resource.resume import since
from fluxres.modules.resource.state import Draft, State
from fluxres.modules.resource.verifier import Verifier
from fluxres.store.store import Store
from fluxres.wire.message import Json

STORE_NAME = "resource.sqlite"


class Leader(Agent):
    async def start(self) -> None:
        await super().start()
        self._given = self.site.merged.given
        self._left: list[tuple[str, IdSet]] = []
        self._outside: dict[str, IdSet] = {}
        self._probed, self._probes_seen = Changed(), 0
        self._prober = Prober(self, self.site.hwloc.timeout_s, self._on_probe)
        self._verifier = Verifier(self.site.verify, self._given, self.site.excluded)
        self._store = Store(os.path.join(self.broker.settings.statedir, STORE_NAME))
        await self._open_log()
        self._monitors = Monitors(self._reslog)
        self._writer = self.spawn(self._reslog.run())
        self._members = self.broker.overlay.members.last_report
        self._on_members(self._members._replace(left={}))
        self.broker.overlay.listeners.append(self._on_members)
        self.spawn(self._verifier.run(self._prober, self._reslog, self._probed))

    async def _open_log(self) -> None:
        stored = await self._store.open()
        try:
            first = observe.restart(
                stored, self._given, self.site.excluded, os.getuid(), time.time()
            )
            self._reslog = Reslog(self._store, stored.epoch, first, self._look)
            await self._reslog.begin()
        except BaseException as error:
            await self._store.close()
            if isinstance(error, LookupError | TypeError | ValueError):
                text = f"{self._store.path} is damaged ({error!r}): restore it from a backup"
                raise OSError(errno.EIO, text) from None
            raise
        if absent := first.state.drains.absent:
            self.log.info("keeping %d drains of hosts that are not in this instance", len(absent))

    async def stop(self) -> None:
        self.broker.overlay.listeners.remove(self._on_members)
        self._reslog.finish()
        await asyncio.wait([self._writer])
        await self._store.close()

    def _on_members(self, report: Report) -> None:
        if self.site.simulate and report.online:
            report = report._replace(online=self._given.ranks)
        left = IdSet.union_of(report.left.values())
        self._members = report
        self._left = list(rankmap.group([*self._left, *report.left.items()]).items())
        self._verifier.on_left(left)
        self._prober.on_members(report.online, left)
        self._reslog.look_again()

    def _on_probe(self) -> None:
        self._probed.notify()
        self._reslog.look_again()

    def _look(self) -> Observer:
        prober, left, self._left = self._prober, dict(self._left), []
        fresh, self._probes_seen = prober.version != self._probes_seen, prober.version
        seen = observe.Observation(
            self._members.online,
            self._members.torpid,
            left,
            self.broker.has_quorum and bool(self._members.online),
            self._verifier.unverified,
            self._probed_resources() if fresh else None,
            prober.failures | self._outside,
        )
        return partial(observe.observe, seen=seen, given=self._given)

    def _probed_resources(self) -> ResourceSet:
        """In a nested instance, only what the parent has granted counts."""
        probed, limit = self._prober.resources(self._given.nodes), self.site.limit
        if limit is None:
            return probed
        within = intersection(probed, limit)._replace(memory={})
        outside = probed.ranks - known_ranks(within)
        self._outside = rankmap.group([("hwloc finds none of the allocation's cores", outside)])
        return within.select(probed.ranks - outside)

    def _demand(self) -> None:
        """Somebody needs resources, so the ranks that no source describes get probed."""
        self._prober.want(self._given.ranks - known_ranks(self._given))

    async def _base_set(self) -> State:
        self._demand()
        while not self._reslog.state.complete:
            await self._reslog.changed.wait()
        return self._reslog.state

    def _discover(self, request: Request) -> AsyncGenerator[bulk.Response, None]:
        name, nodes = request.get("format", str, "R"), self._given.nodes
        if not (known := [f for f in formats.FORMATS if f.lower() == name.strip().lower()]):
            raise InputError(f"no format {quote(name)}: use one of {', '.join(formats.FORMATS)}")
        every = request.payload.get("ranks") is None
        query = discover.Query(
            known[0],
            nodes.ranks if every else nodes.resolve(request.get("ranks", str)),
            request.get("eager", bool, False),
            request.get("follow", bool, True),
            since(request, self._reslog),
        )
        self._demand()
        if query.format == "xml":
            return topologies.follow(self._reslog, self._prober, self.caller, query)
        return discover.follow(self._reslog, self.site.graph, query)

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
        self._demand()
        return self._monitors.follow(place, batch_s)

    @stream("journal")
    def journal(self, request: Request) -> AsyncGenerator[Json, None]:
        return journal.follow(self._reslog, since(request, self._reslog))

    async def _status(self, request: Request) -> bulk.Response:
        _ = request.payload  # It has no keys, but must be an object.
        await self._base_set()
        allocated = await self._allocated()
        return status.status(self._reslog.state, self._given, allocated, self._reslog.epoch)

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
        described = state.resources.select(state.resources.ranks - known_ranks(self._given))
        probed = described.updated(self._prober.resources(state.nodes))._replace(properties={})
        sources = [*self.site.merged.sources, Source("hwloc", hwloc.path or "probed", probed)]
        return explain.explain(state, sources, ranks)

    @rpc("graph")
    def graph(self, request: Request) -> Json:
        """The compact form of the graph, from which a client can draw it."""
        graph = self.site.graph
        return {"graph": graph and graph.to_json(), "nodelist": str(self._given.hosts)}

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
        if not (ranks := self._given.nodes.resolve(request.get("targets", str))):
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
