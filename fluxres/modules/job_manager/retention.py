"""Drops the jobs that ended longest ago, with their events, beyond the limits or on request."""

import asyncio
import contextlib
import errno
import math
import sys

from fluxres.broker.context import Context
from fluxres.broker.module import Request, rpc
from fluxres.config.jobs import job_settings
from fluxres.messages.jobs import Counted, Purge, PurgeId
from fluxres.model.errors import describe
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs

_PAUSE_S = 5.0  # Between two passes, so that each drops many jobs in few commits.
_LONGEST_SLEEP_S = 3600.0
_JOBS_PER_PASS = 5000


class Retention:
    def __init__(self, context: Context, jobs: Jobs) -> None:
        self._config, self._clock, self._log = context.config, context.clock, context.log
        self._jobs, self._due = jobs, asyncio.Event()
        self._limits = job_settings(self._config.site.config)
        self._one_at_a_time = asyncio.Lock()  # Or a job could be counted as dropped twice.
        jobs.on_ended.append(self._on_ended)

    def _on_ended(self, job: Job) -> None:
        if self._jobs.settings.inactive > self._limits.inactive_num_limit:
            self._due.set()

    async def follow_config(self) -> None:
        while True:
            await self._config.reloaded.wait()
            self._limits = job_settings(self._config.site.config)
            self._due.set()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_PAUSE_S)
            self._due.clear()
            try:
                while await self._drop_oldest(
                    self._limits.inactive_num_limit, self._limits.inactive_age_limit_s
                ):
                    pass
            except OSError as error:
                self._log.warning("ended jobs are kept for now: %s", describe(error))
            age_s = self._limits.inactive_age_limit_s
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(age_s / 10, _LONGEST_SLEEP_S)):
                    await self._due.wait()

    @rpc(Purge)
    async def purge(self, purge: Purge, request: Request) -> Counted:
        await self._jobs.settled()
        keep = purge.num_limit if purge.num_limit >= 0 else sys.maxsize
        age_s = purge.age_limit if purge.age_limit >= 0 else math.inf
        if not (inactive := self._jobs.settings.inactive):
            return Counted(0)
        if not purge.force:
            query = "SELECT count(*) FROM derived WHERE t_end < ?"
            ((too_old,),) = await self._jobs.log.query(query, [self._clock.time() - age_s])
            return Counted(max(too_old, inactive - keep))
        self._jobs.check_writable()
        count = 0
        while count < purge.batch:
            most = min(purge.batch - count, _JOBS_PER_PASS)
            if not (dropped := await self._jobs.carry_out(self._drop_oldest(keep, age_s, most))):
                break
            count += dropped
        return Counted(count)

    @rpc(PurgeId)
    async def purge_id(self, purge: PurgeId, request: Request) -> Counted:
        async def drop() -> None:
            async with self._one_at_a_time:
                if (await self._jobs.find(purge.id)).state is not State.INACTIVE:
                    text = f"job {purge.id} is active: only an ended job can be purged"
                    raise OSError(errno.EINVAL, text)
                if purge.force:
                    await self._jobs.settled()
                    self._jobs.check_writable()
                    await self._drop([purge.id])

        await self._jobs.carry_out(drop())
        return Counted(1)

    async def _drop_oldest(self, keep: int, age_s: float, most: int = _JOBS_PER_PASS) -> int:
        """Returns how many it has dropped."""
        async with self._one_at_a_time:
            excess = (inactive := self._jobs.settings.inactive) - keep
            if excess <= 0 and not (inactive and age_s < math.inf):
                return 0
            horizon = self._clock.time() - age_s
            oldest = await self._jobs.log.query(
                "SELECT subject, t_end FROM derived ORDER BY t_end LIMIT ?", [most]
            )
            ids = [id_ for at, (id_, t_end) in enumerate(oldest) if at < excess or t_end < horizon]
            if ids:
                await self._drop(ids)
            return len(ids)

    async def _drop(self, ids: list[int]) -> None:
        """The count goes down first. After a crash in between, too many jobs are kept."""
        self._jobs.log.post(ev.Purge(max(0, self._jobs.settings.inactive - len(ids))))
        await self._jobs.log.drop_subjects(ids)
