"""The broker's own process: its end, and its log."""

from fluxres.broker.builtins.log import Log
from fluxres.broker.impact import refusal, starts_paused
from fluxres.broker.logbuffer import LogBuffer
from fluxres.broker.module import Context, Module, rpc
from fluxres.messages.broker import Leave, Shutdown
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.model.impact import Change


class BrokerService(Module):
    def __init__(self, context: Context, logs: LogBuffer) -> None:
        super().__init__(context)
        context.serve(Log(context, logs))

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
