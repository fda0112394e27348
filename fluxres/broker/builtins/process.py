"""The broker's own process: its end, and its log."""

import time
from collections.abc import AsyncGenerator

from fluxres.broker.impact import refusal, starts_paused
from fluxres.broker.logbuffer import MAX_ENTRY_CHARS
from fluxres.broker.module import Module, Request, rpc, stream
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.model.impact import Change
from fluxres.wire.message import Json


class BrokerService(Module):
    @rpc("shutdown")
    async def shutdown(self, request: Request) -> None:
        """Answers once the store is closed, so that the caller may start on it again at once."""
        if self.rank != 0:
            raise InputError("broker.shutdown is for rank 0: send it there")
        if (
            request.get("force", bool, False)
            or not self.broker.overlay.endpoints.is_system_instance
        ):
            await self._stop_instance()
            return
        everywhere = Change(lost=IdSet.below(len(self.broker.overlay.hosts)))
        async with starts_paused(self.context, everywhere, force=False) as impact:
            if effects := impact.effects():
                raise refusal("the shutdown", effects)
            await self._stop_instance()

    async def _stop_instance(self) -> None:
        self.broker.stop(whole_tree=True)
        await self.broker.stopped_modules.wait()

    @rpc("leave")
    def leave(self, request: Request) -> None:
        """This broker alone stops. Its children attach further up."""
        if self.rank == 0:
            raise InputError("rank 0 cannot leave: use broker.shutdown")
        self.broker.stop(whole_tree=False)

    @stream("dmesg")
    async def dmesg(self, request: Request) -> AsyncGenerator[Json, None]:
        follow, buffer, sent = request.get("follow", bool, False), self.broker.logs, 0
        while True:
            entries, sent = buffer.since(sent), buffer.count
            for entry in entries:
                yield entry
            if not follow:
                return
            while buffer.count == sent:
                await buffer.changed.wait()

    @rpc("log")
    def append(self, request: Request) -> None:
        timestamp = min(request.get("timestamp", float), time.time())
        texts = {k: request.get(k, str)[:MAX_ENTRY_CHARS] for k in ("level", "name", "message")}
        self.broker.logs.append({"timestamp": timestamp, "rank": request.get("rank", int)} | texts)
