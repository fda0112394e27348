"""The exec module, which every broker loads."""

from collections.abc import Callable

from fluxres.broker.module import Context, Module
from fluxres.modules.job_exec.fanout import Relay
from fluxres.modules.job_exec.forker import Forker, ProcessForker
from fluxres.modules.job_exec.hardware import AskHwloc, Hardware, ask_hwloc
from fluxres.modules.job_exec.node import Node
from fluxres.modules.job_exec.scripts import Execute, Scripts, execute
from fluxres.modules.job_exec.session import Session


class ExecModule(Module):
    """Its arguments are all that it needs of the machine, besides files."""

    def __init__(
        self,
        context: Context,
        forker: Callable[[], Forker] = ProcessForker,
        hwloc: AskHwloc = ask_hwloc,
        run_script: Execute = execute,
    ) -> None:
        super().__init__(context)
        self._hardware = Hardware(context, hwloc)
        self._node = Node(context, forker(), self._hardware)
        self._execute = run_script

    async def start(self) -> None:
        context, node = self.context, self._node
        relay = Relay(context, node)
        for part in (self._hardware, node, node.outputs, relay, Scripts(context, self._execute)):
            context.serve(part)
        if self.rank == 0:
            context.serve(Session(context, node, relay))
        self.spawn(node.adopt())

    def running_jobs(self) -> list[int]:
        """The jobs that unloading this module would end."""
        return self._node.running_jobs()

    async def stop(self) -> None:
        await self._node.stop()
