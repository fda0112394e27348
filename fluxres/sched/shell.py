"""Connects a plugin to an instance.

It owns the socket and the clock, and decides when a pass runs.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable

from fluxres.client import AsyncClient, watch_resources
from fluxres.client._serving import next_requests, respond
from fluxres.client._tasks import until_one_ends
from fluxres.sched.driver import Driver, Plugin
from fluxres.sched.protocol import Protocol
from fluxres.wire.message import Json

_LOOKUPS_AT_ONCE = 64


async def serve(plugin: Plugin, uri: str | None, name: str) -> None:
    async with AsyncClient(uri) as client:
        await Shell(client, plugin, time.time).run(name)


class Shell:
    def __init__(self, client: AsyncClient, plugin: Plugin, clock: Callable[[], float]) -> None:
        self._client, self._plugin, self._driver = client, plugin, Driver(plugin)
        self._protocol, self._clock = Protocol(self._driver), clock
        self._changed, self._must_preempt = asyncio.Event(), asyncio.Event()

    async def run(self, name: str) -> None:
        loops = [self._follow_resources()]
        if self._driver.schedules:
            loops += [self._serve_requests(name), self._decide(), self._preempt()]
        await until_one_ends(*loops)

    async def _follow_resources(self) -> None:
        updates = watch_resources(self._client, eager=self._plugin.eager)
        async with contextlib.aclosing(updates):
            async for update in updates:
                if update.added and self._plugin.wants_graph:
                    await self._fetch_graph()
                self._driver.set_time(self._clock())
                self._driver.update(update)
                self._changed.set()

    async def _fetch_graph(self) -> None:
        if document := (await self._client.rpc("resource.graph"))["graph"]:
            from fluxres.model.graph import Graph

            self._plugin.graph = Graph.from_json(document)

    async def _serve_requests(self, name: str) -> None:
        await self._shake_hands(name)
        while True:
            requests = await next_requests(self._client)
            self._driver.set_time(self._clock())
            for request in requests:
                self._protocol.receive(request)
            self._changed.set()

    async def _shake_hands(self, name: str) -> None:
        """Learn of the running jobs, and say that the scheduler is ready.

        Requests wait in the client's inbox meanwhile, so a job is never freed before it is known.
        """
        await self._client.rpc("service.add", {"service": "sched"})
        async with self._client.stream("job-manager.sched-hello") as jobs:
            running = [job async for job in jobs]
        for at in range(0, len(running), _LOOKUPS_AT_ONCE):
            some = running[at : at + _LOOKUPS_AT_ONCE]
            jobspecs = await asyncio.gather(*map(self._jobspec_of, some))
            self._driver.set_time(self._clock())
            for job, jobspec in zip(some, jobspecs, strict=True):
                self._protocol.adopt(job, jobspec)
        # A subclass does not inherit this, since it may decide otherwise.
        succession = vars(type(self._plugin)).get("_allows_succession", False)
        ready = {"mode": "unlimited", "name": name, "succession": succession}
        await self._client.rpc("job-manager.sched-ready", ready)

    async def _jobspec_of(self, job: Json) -> Json | None:
        with contextlib.suppress(OSError):
            details = await self._client.rpc("job-manager.sched-lookup", {"id": job["id"]})
            return dict(details["jobspec"])
        return None

    async def _preempt(self) -> None:
        while True:
            await self._must_preempt.wait()
            self._must_preempt.clear()
            ids, self._protocol.preemptions = self._protocol.preemptions, []
            await self._client.rpc("job-manager.sched-preempt", {"ids": ids})

    async def _decide(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            wait_s = self._driver.next_pass - self._clock()
            timer = loop.call_later(wait_s, self._changed.set) if wait_s < math.inf else None
            await self._changed.wait()
            if timer:
                timer.cancel()
            self._changed.clear()
            self._driver.set_time(self._clock())
            respond(self._client, self._protocol.decide())
            if self._protocol.preemptions:
                self._must_preempt.set()
