"""The requests that read the present state."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from fluxres.broker.module import Context, Request, rpc, stream
from fluxres.messages import resource as messages
from fluxres.model.errors import InputError, describe, quote
from fluxres.model.hosttext import MAX_HOSTS
from fluxres.model.idset import IdSet
from fluxres.model.resources import ResourceSet
from fluxres.model.sources import Source
from fluxres.modules.resource import bulk, guests
from fluxres.modules.resource.availability import Availability
from fluxres.modules.resource.eventlog import Log
from fluxres.modules.resource.jobs import Jobs
from fluxres.modules.resource.state import State, resolve
from fluxres.modules.resource.views import (
    acquire,
    discover,
    explain,
    formats,
    journal,
    status,
    topologies,
)
from fluxres.modules.resource.views.changes import Changes, seq_of
from fluxres.modules.resource.views.monitor import Monitors

Bytes = AsyncGenerator[bytes, None]


class Views:
    def __init__(self, context: Context, log: Log, availability: Availability, jobs: Jobs) -> None:
        self._client, self._config = context.client, context.config
        self._log, self._availability, self._jobs = log, availability, jobs
        self._changes, self._monitors, self._muted = Changes(log), Monitors(log), asyncio.Event()

    async def _base_set(self) -> State:
        self._availability.demand()
        while not self._log.state.complete:
            await self._log.changed()
        return self._log.state

    def _discover(self, request: messages.DiscoverKeys) -> AsyncGenerator[bulk.Response, None]:
        name, nodes = request.format, self._log.state.nodes
        if not (known := [f for f in formats.FORMATS if f.lower() == name.strip().lower()]):
            raise InputError(f"no format {quote(name)}: use one of {', '.join(formats.FORMATS)}")
        ranks = IdSet.below(MAX_HOSTS) if request.ranks is None else nodes.resolve(request.ranks)
        query = discover.Query(known[0], ranks, request.eager, request.follow, request.since)
        self._availability.demand()
        if query.format == "xml":
            return topologies.follow(self._log, self._availability, self._client, query)
        return discover.follow(self._log, self._changes, query)

    @stream(messages.Discover, guests=True)
    async def discover(self, request: messages.Discover) -> Bytes:
        async with contextlib.aclosing(self._discover(request)) as responses:
            async for response in responses:
                yield response.encode()

    @stream(messages.DiscoverByDigest, lockstep=True)
    def discover_by_digest(self, request: messages.DiscoverByDigest) -> Bytes:
        return bulk.by_digest(self._client, self._discover(request))

    @stream(messages.Monitor, guests=True)
    def monitor(self, request: messages.Monitor) -> Bytes:
        self._availability.demand()
        return self._monitors.follow(request, self._changes)

    @stream(messages.Acquire, guests=True)
    async def acquire(self, request: messages.Acquire) -> Bytes:
        await self._base_set()
        async with contextlib.aclosing(acquire.follow(self._log, self._muted)) as responses:
            async for response in responses:
                yield response

    @rpc(messages.AcquireMute)
    def acquire_mute(self, request: messages.AcquireMute) -> None:
        """Flux's shutdown script sends this, to spare schedulers the news of each rank's going."""
        self._muted.set()

    @stream(messages.Journal, guests=True)
    async def journal(self, request: messages.Journal, sender: Request) -> Bytes:
        responses = journal.follow(self._log, seq_of(request.since, self._log))
        async with contextlib.aclosing(responses):
            async for response in responses:
                yield guests.readable(sender, response)

    @rpc(messages.Summary, guests=True)
    def summary(self, request: messages.Summary) -> messages.Totals:
        return status.summary(self._log.state, store_failing=bool(self._log.failure))

    async def _allocated(self) -> tuple[ResourceSet, str]:
        """If the job service cannot say, every node counts as busy, so no drain looks finished."""
        await self._base_set()
        try:
            return await self._jobs.allocated(), ""
        except OSError as error:
            return self._log.state.resources._replace(scheduling=None), describe(error)

    async def _status(self, *, with_drains: bool) -> bulk.Response:
        allocated, error = await self._allocated()
        state = self._log.state
        head = status.status(state, allocated, with_drains=with_drains)
        head.seq, head.epoch, head.allocated_error = state.seq, self._log.epoch, error
        return bulk.Response.of(head, "R", formats.encode(head.R))

    @rpc(messages.Status, guests=True)
    async def status(self, request: messages.Status, sender: Request) -> bytes:
        return guests.readable(sender, (await self._status(with_drains=request.drains)).encode())

    @stream(messages.StatusByDigest, lockstep=True)
    def status_by_digest(self, request: messages.StatusByDigest) -> Bytes:
        async def once() -> AsyncGenerator[bulk.Response, None]:
            yield await self._status(with_drains=request.drains)

        return bulk.by_digest(self._client, once())

    @rpc(messages.SchedStatus, guests=True)
    async def sched_status(self, request: messages.SchedStatus) -> messages.SchedStatuses:
        allocated, error = await self._allocated()
        return status.sched_status(self._log.state, allocated, error)

    @rpc(messages.Explain, guests=True)
    async def explain(self, request: messages.Explain, sender: Request) -> bytes:
        ranks = resolve(self._log.state.present, request.targets)
        state, path = await self._base_set(), self._config.site.hwloc.path
        probed = state.resources.select(state.resources.ranks - state.inventory.described.ranks)
        probed = probed.updated(self._availability.prober.resources(state.nodes))
        found = Source("hwloc", path or "probed", probed._replace(properties={}))
        return guests.readable(
            sender, explain.explain(state, [*state.inventory.sources, found], ranks)
        )

    @rpc(messages.Graph, guests=True)
    def graph(self, request: messages.Graph) -> messages.CompactGraph:
        """The compact form of the graph, from which a client can draw it."""
        state, graph = self._log.state, self._log.state.inventory.graph
        return messages.CompactGraph(
            graph.to_json() if graph else None, state.nodes.hosts, state.removed
        )
