"""Answers each scrape from what the other modules say then. Between scrapes it does nothing."""

import asyncio
import errno
from typing import TYPE_CHECKING

from fluxres.broker.module import Module, Request, rpc
from fluxres.wire.message import Json

if TYPE_CHECKING:
    from fluxres.modules.metrics.http import Server

_ANSWER_S = 3.0


class MetricsModule(Module):
    _server: "Server | None" = None

    async def start(self) -> None:
        if settings := self.context.config.site.metrics:
            from fluxres.modules.metrics import exposition, http

            async def page() -> bytes:
                facts = await self._gather(settings.per_node, settings.group_by)
                # With series for each node, this takes too long for the loop.
                return await asyncio.to_thread(exposition.render, facts)

            self._server = http.Server(self.context, page)
            await self._server.listen(settings.host, settings.port)

    async def stop(self) -> None:
        if self._server:
            self._server.close()

    @rpc("stats-get", guests=True)
    def stats(self, request: Request) -> Json:
        return {"urls": self._server.urls if self._server else []}

    async def _gather(self, per_node: bool, group_by: str) -> dict[str, Json | None]:
        async with asyncio.timeout(_ANSWER_S):
            summary = await self.context.client.rpc("resource.summary")
        questions = {
            "jobs": self._ask("job-manager.watch", {"rows": 0}),
            "queues": self._ask("job-manager.watch-queues"),
            "pools": self._ask("pool.list"),
            "health": self._ask("resource.health"),
        }
        if group_by:
            questions["groups"] = self._ask("resource.groups", {"type": group_by})
        if not summary["complete"]:  # This starts the probe, as a scheduler's request would.
            questions["monitor"] = self._ask("resource.monitor")
        elif per_node:
            questions["status"] = self._ask("resource.status")
        answers = await asyncio.gather(*questions.values())
        return {"summary": summary, **dict(zip(questions, answers, strict=True))}

    async def _ask(self, topic: str, payload: Json | None = None) -> Json | None:
        """The first response. A module that is not loaded, or is stuck, leaves its series out."""
        client = self.context.client
        try:
            async with asyncio.timeout(_ANSWER_S), client.stream(topic, payload) as responses:
                return (await anext(responses)).json()
        except OSError as error:
            if error.errno != errno.ENOSYS:
                self.log.warning("no answer to %s: %r", topic, error)
            return None
