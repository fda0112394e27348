"""Flux's `wait`: as with wait(2), each job that was submitted as waitable is told of once."""

import asyncio
import errno
import signal
from collections import deque

from fluxres.broker.module import rpc
from fluxres.messages.jobinfo import ANY_ID
from fluxres.messages.jobs import WAITABLE, Reap, Reaped
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs

MAX_ZOMBIES = 1_000_000

_Waiter = asyncio.Future[Job]


class Waiters:
    """Jobs that have ended and await a caller are remembered only while this module runs."""

    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs
        self._waitable: set[int] = set()  # The active jobs.
        self._zombies: dict[int, None] = {}  # The ended jobs, oldest first.
        self._by_id: dict[int, _Waiter] = {}
        self._for_any: deque[_Waiter] = deque()

    def review(self, job: Job) -> None:
        if not job.flags & WAITABLE:
            return
        if job.state is not State.INACTIVE:
            self._waitable.add(job.id)
            return
        self._waitable.discard(job.id)
        waiter = self._by_id.pop(job.id, None)
        while (waiter is None or waiter.done()) and self._for_any:
            waiter = self._for_any.popleft()
        if waiter and not waiter.done():
            waiter.set_result(job)
        else:
            self._zombies[job.id] = None
            if len(self._zombies) > MAX_ZOMBIES:
                del self._zombies[next(iter(self._zombies))]

    @rpc(Reap)
    async def wait(self, request: Reap) -> Reaped:
        await self._jobs.reviewed()
        job_id = next(iter(self._zombies), ANY_ID) if request.id == ANY_ID else request.id
        if job_id in self._zombies:
            del self._zombies[job_id]
            job = await self._jobs.find(job_id)
        else:
            job = await self._until_ended(job_id)
        await self._jobs.settled()
        return Reaped(job.id, job.result == "completed", _complaint(job))

    async def _until_ended(self, job_id: int) -> Job:
        waiter: _Waiter = asyncio.get_running_loop().create_future()
        if job_id == ANY_ID:
            self._for_any.append(waiter)
        elif job_id in self._by_id:
            raise OSError(errno.ECHILD, f"job {job_id} already has a waiter")
        elif job_id in self._waitable:
            self._by_id[job_id] = waiter
        else:
            text = "was not submitted with --flags=waitable, or has been waited for"
            raise OSError(errno.ECHILD, f"job {job_id} {text}: use 'flux job status'")
        if self._for_any and len(self._for_any) + len(self._by_id) > len(self._waitable):
            error = OSError(errno.ECHILD, "there are no more waitable jobs")
            if not (last := self._for_any.pop()).done():
                last.set_exception(error)
        try:
            return await waiter
        except asyncio.CancelledError:
            if self._by_id.get(job_id) is waiter:
                del self._by_id[job_id]
            elif waiter in self._for_any:
                self._for_any.remove(waiter)
            raise


def _complaint(job: Job) -> str:
    """Scripts match these words, which are Flux's."""
    if job.exception:
        return f"Fatal exception type={job.exception.type} {job.exception.note}"
    if job.status - 128 in signal.valid_signals():
        return f"task(s) {signal.strsignal(job.status - 128)}"
    return f"task(s) exited with exit code {job.status}" if job.status else ""
