"""The exec module, which every broker loads."""

from collections.abc import Callable

from fluxres.broker.module import Context, Module
from fluxres.modules.job_exec.fanout import Relay
from fluxres.modules.job_exec.hardware import AskHwloc, Hardware, ask_hwloc
from fluxres.modules.job_exec.node import Node
from fluxres.modules.job_exec.session import Session
from fluxres.modules.job_exec.shells import ShellPool, Shells


class ExecModule(Module):
    """`shells` is given this rank's folder. It and `hwloc` are all that touch the machine."""

    def __init__(
        self,
        context: Context,
        shells: Callable[[str], Shells] = ShellPool,
        hwloc: AskHwloc = ask_hwloc,
    ) -> None:
        super().__init__(context)
        folder = f"{context.config.settings.rundir}/exec-{context.rank}"
        self._shells, self._hardware = shells(folder), Hardware(context, hwloc)
        self._node = Node(context, folder, self._shells, self._hardware)

    async def start(self) -> None:
        context, node = self.context, self._node
        relay = Relay(context, node)
        for part in (self._hardware, node, node.outputs, relay):
            context.serve(part)
        if self.rank == 0:
            context.serve(Session(context, node, relay))
        self.spawn(self._adopt_output())

    async def _adopt_output(self) -> None:
        await self._shells.await_predecessors()
        await self._node.outputs.adopt()

    def running_jobs(self) -> list[int]:
        """The jobs that unloading this module would end."""
        return self._node.running_jobs()

    async def stop(self) -> None:
        await self._node.stop()
