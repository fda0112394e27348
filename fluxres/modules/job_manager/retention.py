"""Drops the jobs that ended longest ago, with their events, beyond the configured limits."""

import asyncio
import contextlib
import math

from fluxres.broker.context import Context
from fluxres.config.jobs import job_settings
from fluxres.model.errors import describe
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.jobs import Jobs

_PAUSE_S = 5.0  # Between two passes, so that each drops many jobs in few commits.
_LONGEST_SLEEP_S = 3600.0
_JOBS_PER_PASS = 5000


class Retention:
    def __init__(self, context: Context, jobs: Jobs) -> None:
        self._config, self._clock, self._log = context.config, context.clock, context.log
        self._jobs, self._due = jobs, asyncio.Event()
        self._limits = job_settings(self._config.site.config)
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
                while await self._drop_some():
                    pass
            except OSError as error:
                self._log.warning("ended jobs are kept for now: %s", describe(error))
            age_s = self._limits.inactive_age_limit_s
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(age_s / 10, _LONGEST_SLEEP_S)):
                    await self._due.wait()

    async def _drop_some(self) -> bool:
        """Returns whether it has dropped any."""
        log, limits = self._jobs.log, self._limits
        excess = (settings := self._jobs.settings).inactive - limits.inactive_num_limit
        if excess <= 0 and not (settings.inactive and limits.inactive_age_limit_s < math.inf):
            return False
        horizon = self._clock.time() - limits.inactive_age_limit_s
        oldest = await log.query(
            "SELECT subject, t_end FROM derived ORDER BY t_end LIMIT ?", [_JOBS_PER_PASS]
        )
        ids = [
            id_ for place, (id_, t_end) in enumerate(oldest) if place < excess or t_end < horizon
        ]
        if ids:  # The count goes down first. After a crash in between, too many jobs are kept.
            log.post(ev.Purge(max(0, settings.inactive - len(ids))))
            await log.drop_subjects(ids)
        return bool(ids)
