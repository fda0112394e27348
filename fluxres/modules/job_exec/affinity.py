"""Which of the kernel's CPUs each core is. Cores have hwloc's logical numbers."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from fluxres.broker.module import Context, rpc
from fluxres.client.aio import AsyncClient
from fluxres.config.site import Site
from fluxres.messages.exec import Cpus, CpusOfCores
from fluxres.topology.facts import cpus_of_cores
from fluxres.topology.probe import ProbeError, probe

AskHwloc = Callable[[Site], Awaitable[list[list[int]]]]

_PATIENCE_S = 5.0
_RETRY_S = 0.5


async def ask_hwloc(site: Site) -> list[list[int]]:
    found = await probe(None, restrict=site.hwloc.restrict, timeout_s=site.hwloc.timeout_s)
    return cpus_of_cores(found.xml)


class CpuMap:
    """Found once, at the first need."""

    def __init__(self, context: Context, ask: AskHwloc) -> None:
        self.cpus_of_core: list[list[int]] = []
        self.may_start = asyncio.Event()  # The map is known, or tasks start unbound for now.
        self._context, self._ask = context, ask
        self._finding: asyncio.Task[None] | None = None

    def find(self) -> "asyncio.Task[None]":
        if self._finding is None:
            self._finding = self._context.spawn(self._find_in_time())
        return self._finding

    @rpc(Cpus)
    async def cpus(self, _: Cpus) -> CpusOfCores:
        await asyncio.shield(self.find())
        return CpusOfCores(self.cpus_of_core)

    async def _find_in_time(self) -> None:
        """A probe that hangs must not hold up jobs on cores that the configuration gave."""

        def lose_patience() -> None:
            self._context.log.warning("hwloc is slow to answer: until it does, tasks start unbound")
            self.may_start.set()

        timer = asyncio.get_running_loop().call_later(_PATIENCE_S, lose_patience)
        try:
            while True:
                with contextlib.suppress(OSError):  # Whoever is asked will be back.
                    self.cpus_of_core = await self._find()
                    return
                await asyncio.sleep(_RETRY_S)
        finally:
            timer.cancel()
            self.may_start.set()

    async def _find(self) -> list[list[int]]:
        """Forked ranks share a machine, and a nested instance keeps its parent's core ids."""
        context, settings = self._context, self._context.config.settings
        if (above := context.tree.parent_rank) is not None and not settings.endpoints:
            return (await context.client.call(Cpus(), rank=above)).cpus
        if settings.parent:
            async with AsyncClient(settings.parent.uri) as parent:
                return (await parent.call(Cpus())).cpus
        try:
            return await self._ask(settings.site)
        except ProbeError as error:
            context.log.error("tasks will not be bound to their cores: %s", error)
            return []
