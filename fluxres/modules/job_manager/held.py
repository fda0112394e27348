"""Held jobs: the allocations of `fluxres alloc`. They have no tasks, and end when released."""

import asyncio
import math

from fluxres.broker.clock import Clock
from fluxres.broker.module import Request, rpc
from fluxres.messages.jobs import Launch, Release
from fluxres.model.duration import format_duration
from fluxres.model.errors import InputError
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager import lifecycle
from fluxres.modules.job_manager.access import Access
from fluxres.modules.job_manager.guest_jobs import signature_to_keep
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.start import Runs
from fluxres.store.events import Record

_RELEASE_PATIENCE_S = 15.0  # How long a holder may take to give back a job that must end.


class HeldJobs:
    def __init__(self, jobs: Jobs, runs: Runs, clock: Clock, access: Access) -> None:
        self._access = access
        self._jobs, self._runs, self._clock = jobs, runs, clock
        self._released: dict[int, int] = {}  # The status that each holder gave.
        self._timers: dict[int, asyncio.TimerHandle] = {}
        jobs.when_stored([ev.Alloc, ev.Realloc, ev.PrologFinish], self._on_stored)
        for job in jobs.running.values():
            self._start(job)

    def _on_stored(self, record: Record) -> None:
        if record.subject in self._jobs.running:
            self._start(self._jobs.running[record.subject])

    def _start(self, job: Job) -> None:
        """A held job starts, and its holder hears of its resources, once they are on disk."""
        if job.submission.mode == ev.HELD and not (
            job.has_started or job.ending or job.is_in_prolog
        ):
            self._jobs.post(job, ev.Start())

    def review(self, job: Job) -> None:
        if job.submission.mode != ev.HELD or job.is_in_prolog:
            return
        if job.running and job.ending and not job.has_started:
            self._released.setdefault(job.id, 0)
        if job.running and job.id in self._released:
            self._runs.end_brokers(job)
            if not self._runs.has_tasks(job):
                status = self._released[job.id]
                lifecycle.conclude(self._jobs, job, ev.Outcome(status << 8, status))
        if job.running is None:
            self._released.pop(job.id, None)
            self._set_timer(job, math.inf)
        elif job.exception:
            self._set_timer(job, job.t_end + _RELEASE_PATIENCE_S)
        else:
            self._set_timer(job, job.running.allocation.expiration or math.inf)

    def _set_timer(self, job: Job, due: float) -> None:
        if timer := self._timers.pop(job.id, None):
            timer.cancel()
        if due < math.inf:
            loop = asyncio.get_running_loop()
            self._timers[job.id] = loop.call_later(due - self._clock.time(), self._on_time, job)

    def _on_time(self, job: Job) -> None:
        if job.exception or job.running is None:
            self.take_back(job)
            return
        allocation, limit_s = job.running.allocation, job.submission.duration_s
        note = "the instance's own allocation ran out"
        if 0 < limit_s <= allocation.expiration - allocation.starttime + 1e-3:
            note = f"its time limit of {format_duration(limit_s)} ran out"
        lifecycle.fail(self._jobs, job, ev.TIMEOUT, note)

    def take_back(self, job: Job) -> None:
        """The holder is gone, or has not answered."""
        if job.submission.mode == ev.HELD and job.running:
            self._released.setdefault(job.id, 0)
            self._jobs.review_soon(job)

    def close(self) -> None:
        for timer in self._timers.values():
            timer.cancel()

    @rpc(Launch, guests=True)
    async def launch(self, launch: Launch, request: Request) -> None:
        job = await self._find_held(launch.id, request)
        if job.ending or job.attempts[-1].brokers is not None or not launch.command:
            raise InputError(f"job {job.id} is ending or has brokers, or the command is empty")
        signed = signature_to_keep(launch.signed, request)
        self._access.check_may_change(job, request)
        self._runs.launch(job, launch.command, launch.environment, signed)

    @rpc(Release, guests=True)
    async def release(self, release: Release, request: Request) -> None:
        job = await self._find_held(release.id, request)
        self._released[job.id] = release.status % 256
        self._jobs.review_soon(job)
        await self._jobs.until_ended(job)

    async def _find_held(self, job_id: int, request: Request) -> Job:
        job = await self._access.find_active(job_id, request)
        if job.submission.mode != ev.HELD or not job.running:
            raise InputError(f"job {job.id} is not an allocation that is held: cancel it")
        return job
