"""The jobs module's start and stop, and what all its handlers share."""

import asyncio
import errno
import os

from fluxres.broker.changed import Changed
from fluxres.broker.module import Module
from fluxres.model.errors import brief
from fluxres.modules.jobs.manager import Manager
from fluxres.modules.jobs.pause import Pause
from fluxres.modules.jobs.schedproc import NONE, SchedulerProcess
from fluxres.modules.jobs.table import Job

STORE_NAME = "jobs.sqlite"
MAX_ACTIVE_JOBS = 200_000


class JobsBase(Module):
    """Until there is a job or a scheduler, it has no store, no process and no view of resources."""

    async def start(self) -> None:
        self._path = os.path.join(self.broker.settings.statedir, STORE_NAME)
        self._manager: Manager | None = None
        self._opening, self._is_prepared, self._changed = asyncio.Lock(), False, Changed()
        self._scheduler, self._pause = SchedulerProcess(self), Pause()
        if first := self.broker.settings.sched or self.broker.settings.site.sched:
            await self._scheduler.use(first)
        try:
            if os.path.exists(self._path):
                await self._resume_scheduler(manager := await self._open())
                if manager.table.active:
                    self._scheduler.start_default()
        except BaseException:
            await self._scheduler.stop()
            raise

    async def _resume_scheduler(self, manager: Manager) -> None:
        """The last `sched use` holds until sched.name changes. `--sched` wins for one run."""
        settings, stored = self.broker.settings, manager.table.scheduler
        if not stored:
            return
        if stored["configured"] != settings.site.sched:
            self.log.warning("sched.name has changed, which ends 'sched use %s'", stored["choice"])
            manager.log.record("sched-use")
        elif stored["choice"] == self._scheduler.choice:
            return
        elif settings.sched and stored["run"] != self.broker.overlay.process:
            self.log.warning("--sched overrules 'sched use %s' for this run", stored["choice"])
        else:
            await self._scheduler.use(NONE)
            self._scheduler.start_soon(stored["choice"])

    async def _use_scheduler(self, choice: str) -> None:
        """Replace the scheduler, and store the choice."""
        manager = await self._open()
        await self._scheduler.use(choice)
        configured, run = self.broker.settings.site.sched, self.broker.overlay.process
        manager.log.record("sched-use", choice=choice, configured=configured, run=run)
        await manager.log.stored(or_failed=True)
        if failure := manager.log.failure:
            raise OSError(errno.EIO, f"{choice} runs, but that is not stored yet: {failure}")

    async def stop(self) -> None:
        await self._scheduler.stop()
        async with self._opening:
            if self._manager:
                await self._manager.close()

    async def _open(self) -> Manager:
        async def open_once() -> Manager:
            async with self._opening:
                if self._manager is None:
                    manager = Manager(self, self._path, self._changed, self._pause)
                    await manager.open()
                    self._manager = manager
                return self._manager

        return self._manager or await asyncio.shield(open_once())

    def _active(self, id_: object) -> tuple[Manager, Job]:
        manager = self._manager
        if type(id_) is not int:
            raise OSError(errno.EPROTO, "a job's id must be an integer")
        if manager and id_ in manager.table.active:
            return manager, manager.table.active[id_]
        if manager and id_ in manager.table.ended:
            raise OSError(
                errno.ESRCH, f"job {id_} is over already: {manager.table.ended[id_]['state']}"
            )
        raise OSError(errno.ENOENT, f"no job {brief(id_)}: see 'fluxres jobs'")
