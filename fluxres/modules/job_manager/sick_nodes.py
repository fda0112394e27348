"""Shows ended jobs to `suspects.py`, and has the resource module hold or drain what that finds."""

import asyncio
import contextlib
import functools
import os

from fluxres.broker.context import Context
from fluxres.messages.resource import DrainSick, Suspect
from fluxres.model.idset import IdSet
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.sched.bookings import Bookings
from fluxres.modules.job_manager.suspects import Kind, Suspects

_LOOK_S = 1.0


class SickNodes:
    def __init__(self, context: Context, jobs: Jobs, bookings: Bookings) -> None:
        self._context, self._jobs, self._bookings = context, jobs, bookings
        self._suspects = Suspects(os.getuid(), self._ranks_running)
        self._holds: dict[int, asyncio.Task[None]] = {}
        self._ending: asyncio.Task[None] | None = None
        jobs.on_ended.append(self._on_ended)

    def _on_ended(self, job: Job) -> None:
        suspects = self._suspects
        if not (suspects.streaks or job.status or len(job.attempts) > 1):
            return  # The path of nearly every job.
        if not self._context.config.site.sickness.watches_jobs:
            return
        for attempt in job.attempts:
            cause = attempt.interruption or (job.exception if attempt is job.attempts[-1] else None)
            ranks, start = IdSet.parse(attempt.allocation.ranks), attempt.allocation.starttime
            if not (cause or attempt.status):
                suspects.on_success(_kind(job), ranks, start)
            elif len(ranks) == 1 and (cause is None or cause.type == "exec"):
                suspects.on_failure(_kind(job), ranks.first, start, attempt.t_end)
        self._act()

    def _act(self) -> None:
        spawn, held = self._context.spawn, self._suspects.held
        while self._suspects.sick:
            rank, count = self._suspects.sick.popitem()
            spawn(self._drain(rank, count, self._holds.pop(rank, None)))
        for rank in IdSet(self._holds) - held:
            self._holds.pop(rank).cancel()
        for rank in held - IdSet(self._holds):
            self._holds[rank] = spawn(self._hold(rank))
        if self._holds and (self._ending is None or self._ending.done()):
            self._ending = spawn(self._end_holds())

    async def _hold(self, rank: int) -> None:
        """The rank is pending for as long as the stream is open, unless the cap leaves no room."""
        async with self._context.client.call_stream(Suspect(rank)) as responses:
            with contextlib.suppress(OSError):
                await anext(responses)
            await asyncio.Future()

    async def _end_holds(self) -> None:
        while self._holds:
            await asyncio.sleep(_LOOK_S)
            self._suspects.end_holds(self._context.clock.time(), functools.cache(self._is_active))
            self._act()

    async def _drain(self, rank: int, count: int, hold: "asyncio.Task[None] | None") -> None:
        reason = f"{count} jobs in a row failed at once here, while the same succeeded elsewhere"
        with contextlib.suppress(OSError):  # Then its next failures make it a suspect again.
            await self._context.client.call(DrainSick(IdSet([rank]), reason, "jobs"))
        if hold:
            hold.cancel()

    def _ranks_running(self, kind: Kind) -> IdSet:
        grants = self._bookings.grants
        alike = (job.id for job in self._jobs.running.values() if _is_of(job, kind))
        return IdSet.union_of(grants[id_].ranks for id_ in alike if id_ in grants)

    def _is_active(self, kind: Kind) -> bool:
        return any(_is_of(job, kind) for job in self._jobs.active.values())


def _kind(job: Job) -> Kind:
    return Kind(job.userid, job.submission.jobspec)


def _is_of(job: Job, kind: Kind) -> bool:
    return job.submission.jobspec == kind.what and job.userid == kind.userid
