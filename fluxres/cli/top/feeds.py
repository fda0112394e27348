"""Keeps a board current from an instance's streams. It asks only when they tell of a change."""

import asyncio
import errno
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from fluxres.cli.top.board import MAX_ROWS, Board
from fluxres.cli.top.racks import racks_of
from fluxres.client import AsyncClient, watch_resources
from fluxres.client._tasks import until_one_ends
from fluxres.client.resources import compact_graph
from fluxres.model.hostlist import Hostlist
from fluxres.model.idset import IdSet
from fluxres.model.nodes import Nodes
from fluxres.wire.message import Json

_BATCH_S = 0.25
_WATCH_JOBS: Json = {"rows": MAX_ROWS, "batch": _BATCH_S}
_SILENT_S = 6.0  # Three heartbeats.
_DRAIN_EVENTS = ("drain", "undrain", "health-cap", "reconfigure")
_LOOK_BACK = 3 * MAX_ROWS  # Events, of which many are not shown.


class Feeds:
    """One connection's worth. `ready` is set once each part has been heard of."""

    def __init__(self, changed: Callable[[], None], queue: str | None = None) -> None:
        self.queue = queue  # The only one whose jobs are shown.
        self.board, self.ready, self._changed = Board(), asyncio.Event(), changed
        self._awaited = {"resources", "graph", "events", "jobs", "queues", "pools", "drains"}
        self._graph_is_stale, self._drains_are_stale = asyncio.Event(), asyncio.Event()

    @property
    def has_nodes(self) -> bool:
        return not self._awaited & {"resources", "graph"}

    async def follow(self) -> None:
        """Until a stream or the connection breaks, which raises OSError."""
        of_jobs = _WATCH_JOBS | ({"queue": self.queue} if self.queue else {})
        async with AsyncClient() as self._client:
            await until_one_ends(
                self._resources(),
                self._events(),
                self._pulses(),
                self._refresh(self._graph_is_stale, self._graph),
                self._refresh(self._drains_are_stale, self._drains),
                self._optional("jobs", "job-manager.watch", of_jobs, self._take_jobs),
                self._optional("queues", "job-manager.watch-queues", {}, self._take_queues),
                self._optional("pools", "pool.watch", {}, self._take_pools),
            )
        raise OSError(errno.ENODATA, "the instance has shut down")

    def _heard(self, part: str) -> None:
        self._awaited.discard(part)
        if not self._awaited and self.board.update.complete:
            self.ready.set()
        self._changed()

    async def _resources(self) -> None:
        self._graph_is_stale.set()
        self._drains_are_stale.set()
        async with aclosing(watch_resources(self._client, eager=True)) as updates:
            async for update in updates:
                ranks = IdSet.union_of([update.up, *update.why.values()])
                moved = update.added or update.removed or ranks != self.board.nodes.ranks
                if moved and "resources" not in self._awaited:
                    self._graph_is_stale.set()
                    self._drains_are_stale.set()
                self.board.update = update
                self._heard("resources")

    async def _events(self) -> None:
        async with self._client.stream("resource.monitor") as monitor:
            if (now := await monitor.next()) is None:
                return
        since = {"epoch": now["epoch"], "seq": max(0, now["seq"] - _LOOK_BACK)}
        async for response in self._client.stream("resource.journal", {"since": since}):
            events = response["events"]
            self.board.take_events(events)
            if any(e["name"] in _DRAIN_EVENTS for e in events):
                self._drains_are_stale.set()
            if not events or "events" not in self._awaited:  # An empty page ends the past.
                self._heard("events")

    async def _pulses(self) -> None:
        """Or a rank 0 that hangs would look like a cluster at peace."""
        await self._client.subscribe("heartbeat.pulse")
        last = time.strftime("%H:%M:%S")
        while True:
            try:
                await self._client.next_event(_SILENT_S)
                self.board.notice, last = "", time.strftime("%H:%M:%S")
            except TimeoutError:
                self.board.notice = f"out of date: rank 0 has been silent since {last}"

    async def _refresh(self, is_stale: asyncio.Event, fetch: Callable[[], Awaitable[None]]) -> None:
        """Changes that come in a burst share one request, and a costly one is made less often."""
        while True:
            await is_stale.wait()
            is_stale.clear()
            began = time.process_time()
            await fetch()
            await asyncio.sleep(_BATCH_S + 4 * min(1.0, time.process_time() - began))

    async def _graph(self) -> None:
        reply = await self._client.rpc("resource.graph")
        every = Nodes.numbered(Hostlist.parse(reply["nodelist"]))
        nodes = every.select(every.ranks - IdSet.parse(reply["removed"]))
        self.board.nodes, self.board.racks = nodes, racks_of(compact_graph(reply), nodes)
        self._heard("graph")

    async def _drains(self) -> None:
        self.board.take_status(await self._client.rpc("resource.status"))
        self.board.is_capped = bool((await self._client.rpc("resource.health"))["capped"])
        self._heard("drains")

    async def _optional(
        self, part: str, topic: str, payload: Json, take: Callable[[Json], None]
    ) -> None:
        try:
            async for response in self._client.stream(topic, payload):
                take(response)
                self._heard(part)
        except OSError as error:
            if error.errno != errno.ENOSYS or part not in self._awaited:
                raise
            self._heard(part)  # Its module is not loaded.
            await asyncio.Future()

    def _take_jobs(self, response: Json) -> None:
        self.board.jobs = response

    def _take_queues(self, response: Json) -> None:
        self.board.queues = [one for one in response["queues"] if self.queue in (None, one["name"])]

    def _take_pools(self, response: Json) -> None:
        self.board.pools = response["pools"]
