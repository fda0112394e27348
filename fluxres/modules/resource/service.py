"""The resource module on rank 0. It opens the eventlog, and makes the parts that use it."""

import asyncio
import contextlib
import os
from collections.abc import Callable

from fluxres.broker.clock import Clock
from fluxres.broker.module import Context, Module, rpc
from fluxres.messages.resource import Sync
from fluxres.model.idset import IdSet
from fluxres.model.setops import mover
from fluxres.modules.resource import events, restart, timers
from fluxres.modules.resource.agent import Hardware, Machine
from fluxres.modules.resource.availability import Availability
from fluxres.modules.resource.drain import DrainRequests
from fluxres.modules.resource.eventlog import DEFINITION
from fluxres.modules.resource.flux_import import ImportRequests
from fluxres.modules.resource.groups import Groups
from fluxres.modules.resource.history.alive import AliveFile
from fluxres.modules.resource.history.service import History
from fluxres.modules.resource.jobs import Jobs
from fluxres.modules.resource.maintenance import MaintenanceRequests
from fluxres.modules.resource.reservations import ReservationRequests
from fluxres.modules.resource.resize import ResizeRequests
from fluxres.modules.resource.roll.service import Rolls
from fluxres.modules.resource.roll.worker import Execute, RollWorker, execute
from fluxres.modules.resource.supply import SupplyRequests
from fluxres.modules.resource.undrain import UndrainRequests
from fluxres.modules.resource.views.service import Views
from fluxres.store.disk import Disk, FileDisk
from fluxres.store.eventlog import EventLog


class ResourceModule(Module):
    def __init__(
        self,
        context: Context,
        open_disk: Callable[[str], Disk] = FileDisk,
        machine: Callable[[], Machine] = Machine,
        alive_file: Callable[[str, Clock], AliveFile] = AliveFile,
        execute: Execute = execute,
    ) -> None:
        super().__init__(context)
        disk = open_disk(os.path.join(context.statedir, DEFINITION.file))
        self.eventlog = EventLog(DEFINITION, disk, context.clock.time, context.log)
        self._machine, self._alive = machine(), alive_file(context.statedir, context.clock)
        context.serve(RollWorker(context, execute))

    async def start(self) -> None:
        context, log = self.context, self.eventlog
        await log.open()
        self.spawn(log.run())
        try:
            await self._begin_run()
        except BaseException:
            await log.close()
            raise
        availability, jobs = Availability(context, log), Jobs(context.client, context.statedir)
        context.serve(Hardware(context, self._machine, availability.probed_by_rank_0))
        context.serve(DrainRequests(log))
        context.serve(UndrainRequests(log, availability.checker.check_now))
        context.serve(MaintenanceRequests(log, jobs))
        context.serve(ReservationRequests(log, jobs))
        context.serve(SupplyRequests(log))
        context.serve(ImportRequests(log))
        context.serve(ResizeRequests(context, log, availability))
        context.serve(Views(context, log, availability, jobs))
        context.serve(availability.checker)
        context.serve(availability.sick)
        rolls = context.serve(Rolls(context, log, jobs, availability.checker.check_anew))
        groups = context.serve(Groups(log))
        history = context.serve(History(log, groups, context.config, context.clock))
        chores = history.run(), self._alive.keep_touching(), timers.run(log, context.clock)
        self._chores = list(map(self.spawn, (*chores, rolls.run())))

    async def _begin_run(self) -> None:
        context, log = self.context, self.eventlog
        config, before = context.config, log.state
        start = restart.Start(
            is_system_instance=context.tree.is_system_instance,
            is_reload=context.is_reload,
            renumber=config.settings.renumber,
            is_restored=log.is_restored,
            last_alive=self._alive.last_touched(),
        )
        inventory = restart.configured_inventory(config.site, config.settings.size)
        site = config.site
        await log.submit(
            lambda draft: restart.restart(draft, inventory, site.excluded, site.supplies, start)
        )
        state = log.state
        if absent := state.drains.absent:
            self.log.info("keeping %d drains of hosts that are not in this instance", len(absent))
        if start.is_system_instance and not start.is_reload:
            context.tree.expect(mover(before.nodes, state.nodes)(before.online) - IdSet([0]))
        if state.excluded != site.excluded:  # The run keeps older rank numbers than the config's.
            config.replace(site._replace(excluded=state.excluded))

    async def stop(self) -> None:
        for chore in self._chores:
            chore.cancel()
        await asyncio.wait(self._chores)
        is_last = self.context.lifecycle.ends_instance and self.context.tree.is_system_instance
        attachment = {"ends_instance": True} if is_last else None
        with contextlib.suppress(OSError):  # Then the next start takes this stop for a crash.
            stored = self.eventlog.submit(lambda draft: draft.post(events.Stop(), None, attachment))
            await asyncio.gather(stored, self.eventlog.close(), return_exceptions=True)
        await self.eventlog.close()
        self._alive.remove()

    @rpc(Sync)
    async def sync(self, request: Sync) -> None:
        """Returns once all that rank 0 has seen so far is published, and stored if it can be."""
        await self.eventlog.submit(lambda draft: None)
