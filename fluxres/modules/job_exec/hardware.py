"""What R's ids mean on this machine: the kernel's CPUs for each core, and each GPU's name."""

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable

from fluxres.broker.module import Context, rpc
from fluxres.client.aio import AsyncClient
from fluxres.config.site import Site
from fluxres.messages.exec import Cpus, Devices
from fluxres.topology.facts import cpus_of_cores
from fluxres.topology.masks import GivenGpus, Gpu, masks_in, without_files
from fluxres.topology.probe import ProbeError, probe

AskHwloc = Callable[[Site, str | None], Awaitable[Devices]]
"""Describes this machine, or else the XML file at a path. Raises ProbeError."""

_PATIENCE_S = 5.0
_RETRY_S = 0.5


async def ask_hwloc(site: Site, path: str | None) -> Devices:
    restrict = site.hwloc.restrict and not path
    found = await probe(path, restrict=restrict, timeout_s=site.hwloc.timeout_s)
    return Devices([] if path else cpus_of_cores(found.xml), list(found.gpus))


class Hardware:
    """Found once, at the first need. `on_change` is called when more runs may start."""

    def __init__(self, context: Context, ask: AskHwloc) -> None:
        self.devices, self.gpus = Devices([]), GivenGpus((), {})
        self.is_known = False
        self.is_overdue = False  # hwloc is slow, so tasks that need no GPU start unbound.
        self.on_change: Callable[[], None] = lambda: None
        self._context, self._ask = context, ask
        self._finding: asyncio.Task[None] | None = None

    def find(self) -> "asyncio.Task[None]":
        if self._finding is None:
            self._finding = self._context.spawn(self._find_in_time())
        return self._finding

    @rpc(Cpus, guests=True)
    async def cpus(self, _: Cpus) -> Devices:
        await asyncio.shield(self.find())
        return self.devices

    def _lose_patience(self) -> None:
        self._context.log.warning("hwloc is slow to answer: until it does, tasks start unbound")
        self.is_overdue = True
        self.on_change()

    async def _find_in_time(self) -> None:
        """A probe that hangs must not hold up jobs on cores that the configuration gave."""
        timer = asyncio.get_running_loop().call_later(_PATIENCE_S, self._lose_patience)
        try:
            while not self.is_known:
                try:
                    self.devices, self.is_known = await self._find(), True
                except OSError:  # Whoever is asked will be back.
                    await asyncio.sleep(_RETRY_S)
        finally:
            timer.cancel()
        gpus = [Gpu(*fields) for fields in self.devices.gpus]
        # A parent instance tells of the whole node, and may have confined this one to a part.
        hidden = {gpu.file for gpu in gpus if gpu.file and not os.access(gpu.file, os.R_OK)}
        self.gpus = GivenGpus(without_files(gpus, hidden) if hidden else gpus, self.devices.masks)
        self.on_change()

    async def _find(self) -> Devices:
        """Forked ranks share a machine, and a nested instance keeps its parent's ids."""
        context, settings = self._context, self._context.config.settings
        site, above = settings.site, context.tree.parent_rank
        if above is not None and not settings.endpoints:
            devices = await context.client.call(Cpus(), rank=above)
            return await self._with_described_gpus(devices) if site.hwloc.is_folder else devices
        if settings.parent:
            async with AsyncClient(settings.parent.uri) as parent:
                return await parent.call(Cpus())
        try:
            devices = await self._ask(site, None)
        except ProbeError as error:
            context.log.error("tasks will not be bound to their cores: %s", error)
            devices = Devices([])
        devices.masks = {} if site.simulate else masks_in(os.environ)
        return await self._with_described_gpus(devices)

    async def _with_described_gpus(self, devices: Devices) -> Devices:
        """Where a file describes this rank, its GPUs are those that the ids stand for."""
        site = self._context.config.site
        if path := site.hwloc.file_for(self._context.rank):
            with contextlib.suppress(ProbeError):  # The resource module reports that.
                devices.gpus = (await self._ask(site, path)).gpus
        return devices
