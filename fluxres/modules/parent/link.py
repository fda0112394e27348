"""Requests to the parent instance. They outlast a restart of its brokers, as its jobs do."""

import contextlib
import math
from collections.abc import AsyncGenerator

from fluxres.client.aio import AsyncClient
from fluxres.client.reconnect import GIVE_UP_S, Retry, restart_patience_s
from fluxres.wire.message import Json


class ParentLink:
    """Each request has a connection of its own, so none is left with one that was lost."""

    def __init__(self, uri: str, restart_s: float) -> None:
        self._uri, self._restart_s = uri, restart_s

    @classmethod
    async def open(cls, uri: str) -> "ParentLink":
        try:
            reply = await cls(uri, GIVE_UP_S).rpc("attr.get", {"name": "exec.reattach-timeout"})
        except FileNotFoundError:  # Only a system instance has it.
            return cls(uri, 0.0)
        return cls(uri, restart_patience_s(reply["value"]))

    async def rpc(self, topic: str, request: Json | None = None) -> Json:
        """For a request that does no harm if it arrives twice."""
        retry = Retry(give_up_s=math.inf, restart_s=self._restart_s)
        while True:
            async with retry:
                return await self.rpc_once(topic, request)

    async def rpc_once(self, topic: str, request: Json | None = None) -> Json:
        async with AsyncClient(self._uri) as client:
            return await client.rpc(topic, request)

    async def responses(
        self, topic: str, request: Json | None = None
    ) -> AsyncGenerator[Json, None]:
        """After a break the stream begins again."""
        retry = Retry(give_up_s=math.inf, restart_s=self._restart_s)
        while True:
            async with retry, AsyncClient(self._uri) as client:
                async for response in client.stream(topic, request):
                    retry.reset()
                    yield response
                return

    async def until_ending(self, job: int) -> str:
        """Stay attached to a held job, which keeps its allocation. Returns why it ends."""
        request = {"id": job, "after": 0, "output": False}
        async with contextlib.aclosing(self.responses("job-manager.attach", request)) as responses:
            async for news in responses:
                if end := news.get("ending") or news.get("finish"):
                    return str(end["reason"] or end["state"])
        return "the parent instance shut down"
