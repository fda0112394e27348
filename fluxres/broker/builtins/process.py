"""The broker's own process: its end, and its log."""

from collections.abc import AsyncGenerator

from fluxres.broker.impact import refusal, starts_paused
from fluxres.broker.logbuffer import MAX_ENTRY_CHARS, LogBuffer
from fluxres.broker.module import Context, Module, rpc, stream
from fluxres.messages.broker import Dmesg, Leave, LogEntry, Shutdown
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.model.impact import Change
from fluxres.wire.message import Json


class BrokerService(Module):
    def __init__(self, context: Context, logs: LogBuffer) -> None:
        super().__init__(context)
        self._logs = logs

    @rpc(Shutdown)
    async def shutdown(self, ask: Shutdown) -> None:
        if self.rank != 0:
            raise InputError("broker.shutdown is for rank 0: send it there")
        if ask.force or not self.context.tree.is_system_instance:
            await self._stop_instance()
            return
        everywhere = Change(lost=IdSet.below(len(self.context.tree.hosts)))
        async with starts_paused(self.context, everywhere, force=False) as impact:
            if effects := impact.effects():
                raise refusal("the shutdown", effects)
            await self._stop_instance()

    async def _stop_instance(self) -> None:
        self.context.lifecycle.stop(whole_tree=True)
        await self.context.lifecycle.modules_stopped.wait()

    @rpc(Leave)
    def leave(self, _: Leave) -> None:
        if self.rank == 0:
            raise InputError("rank 0 cannot leave: use broker.shutdown")
        self.context.lifecycle.leave()

    @stream(Dmesg)
    async def dmesg(self, ask: Dmesg) -> AsyncGenerator[Json, None]:
        logs, sent = self._logs, 0
        while True:
            entries, sent = logs.since(sent), logs.count
            for entry in entries:
                yield entry
            if not ask.follow:
                return
            while logs.count == sent:
                await logs.changed.wait()

    @rpc(LogEntry)
    def append(self, entry: LogEntry) -> None:
        self._logs.append(
            {
                "timestamp": min(entry.timestamp, self.context.clock.time()),
                "rank": entry.rank,
                "level": entry.level[:MAX_ENTRY_CHARS],
                "name": entry.name[:MAX_ENTRY_CHARS],
                "message": entry.message[:MAX_ENTRY_CHARS],
            }
        )
