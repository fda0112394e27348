"""Which scheduler runs: the one of `--sched`, of the last `sched use`, or of the config."""

import asyncio
import errno

from fluxres.broker.context import Context
from fluxres.broker.module import Request, rpc
from fluxres.messages.jobs import SchedState, SchedStatus, SchedUse
from fluxres.model.errors import InputError, quote
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.reason import Reason
from fluxres.modules.job_manager.sched.link import SchedLink
from fluxres.modules.job_manager.sched.process import NONE, SchedulerProcess


class SchedulerChoice:
    def __init__(
        self, context: Context, jobs: Jobs, process: SchedulerProcess, link: SchedLink
    ) -> None:
        self._jobs, self._process, self._link = jobs, process, link
        self._config, self._services, self._log = context.config, context.services, context.log
        self._run = context.attributes()["broker.starttime"]

    async def start(self) -> None:
        """The last `sched use` holds until sched.name changes. `--sched` wins for one run."""
        flag, configured = self._config.settings.sched, self._config.site.sched
        stored = self._jobs.settings.scheduler
        if stored.choice and stored.configured != configured:
            self._log.warning("sched.name has changed, which ends 'sched use %s'", stored.choice)
            self._jobs.log.post(ev.SchedUse())
        elif stored.choice and flag and stored.run != self._run:
            if flag != stored.choice:
                self._log.warning("--sched overrules 'sched use %s' for this run", stored.choice)
        elif stored.choice:
            self._process.start_soon(stored.choice)
            return
        if flag or configured:
            await self._process.use(flag or configured)
        elif self._jobs.active:
            self._process.start_default()

    async def check_scheduler(self, submission: ev.Submission) -> None:
        """A new job needs a scheduler, so the default one is started for the first."""
        if self._process.failure:
            raise OSError(errno.ENOSYS, self._process.failure)
        self._process.start_default()

    @property
    def absence(self) -> Reason | None:
        """What queued jobs wait for, while no scheduler is ready."""
        process = self._process
        if self._link.is_ready:
            return None
        if process.choice in (NONE, ""):
            return Reason("waits for a scheduler", ": start one with 'fluxres sched use NAME'")
        if process.failure:
            return Reason("", process.failure)
        return Reason(f"waits for the scheduler {process.choice} to start")

    @rpc(SchedUse)
    async def use(self, request: SchedUse) -> None:
        if not (choice := request.name) or not choice.isprintable():
            raise InputError(f"no scheduler {quote(choice)}: give a name, a file's path, or none")
        if "sched" in self._services and self._process.pid is None:
            raise OSError(errno.EBUSY, "a scheduler that was started by hand is running: stop it")
        if request.dry_run:
            await self._process.check(choice)
        else:
            await asyncio.shield(self._replace(choice))

    async def _replace(self, choice: str) -> None:
        await self._process.use(choice)
        self._jobs.log.post(ev.SchedUse(choice, self._config.site.sched, self._run))
        await self._jobs.settled()
        if failure := self._jobs.log.failure:
            raise OSError(errno.EIO, f"{choice} runs, but that is not stored yet: {failure}")

    @rpc(SchedStatus, guests=True)
    def status(self, _: SchedStatus, request: Request) -> SchedState:
        process, link = self._process, self._link
        state = "starting" if process.choice not in (NONE, "") else "not started"
        failure = process.failure or process.hang  # It ends with the scheduler's own last words.
        return SchedState(
            name=link.name if link.is_ready else process.choice,
            state="running" if link.is_ready else "failed" if process.failure else state,
            pid=process.pid,
            restarts=process.restarts,
            failure=failure if request.is_owner or not failure else "the scheduler has failed",
        )
