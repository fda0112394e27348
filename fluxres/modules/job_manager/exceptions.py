"""A user's ways to end a job, or its tasks, early: cancel, kill and requeue."""

import errno
import signal

from fluxres.broker.module import Request, rpc
from fluxres.messages.jobs import Cancel, Counted, Kill, Requeue
from fluxres.model.errors import InputError, brief
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager import lifecycle
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.slices import slices
from fluxres.modules.job_manager.start import Runs

_MAX_NOTE_CHARS = 1024


class Exceptions:
    def __init__(self, jobs: Jobs, runs: Runs) -> None:
        self._jobs, self._runs = jobs, runs

    @rpc(Cancel)
    async def cancel(self, cancel: Cancel, request: Request) -> Counted:
        if cancel.all:
            jobs = [job for job in self._jobs.active.values() if job.state is not State.NEW]
        elif cancel.ids is None:
            raise OSError(errno.EPROTO, "job-manager.cancel: give the key 'ids', or 'all'")
        else:
            jobs = []
            async for ids in slices(cancel.ids, 4096):
                jobs += [await self._jobs.find_active(id_) for id_ in ids]
        note = f": {brief(cancel.note, _MAX_NOTE_CHARS)}" if cancel.note else ""
        cause = ev.JobException(
            ev.CANCEL, 0, f"canceled by user {request.userid}{note}", request.userid
        )
        await self._jobs.carry_out(self._end_all(jobs, cause))
        return Counted(len(jobs))

    async def _end_all(self, jobs: list[Job], cause: ev.JobException) -> None:
        """The youngest go first and those that run last, so that none starts in another's place."""
        jobs.sort(key=lambda job: job.id, reverse=True)
        running: list[Job] = []
        async for some in self._jobs.paced(jobs):
            for job in some:
                if job.running:
                    running.append(job)
                else:
                    lifecycle.end_early(self._jobs, job, cause)
        async for some in self._jobs.paced(running):
            for job in some:
                lifecycle.end_early(self._jobs, job, cause)
        await self._jobs.settled()

    @rpc(Kill)
    async def kill(self, kill: Kill) -> None:
        job = await self._jobs.find_active(kill.id)
        if kill.signum not in signal.valid_signals():
            raise InputError(f"no signal {brief(kill.signum)}: 'kill -l' lists them")
        if self._runs.has_tasks(job):
            self._runs.signal(job, kill.signum)
        elif kill.or_cancel:
            note = f"signal {kill.signum} came before it had started"
            lifecycle.fail(self._jobs, job, ev.CANCEL, note)
        else:
            raise InputError(f"job {job.id} has no tasks yet: use 'fluxres cancel' to end it")

    @rpc(Requeue)
    async def requeue(self, requeue: Requeue, request: Request) -> None:
        job = await self._jobs.find_active(requeue.id)
        if job.submission.mode == ev.HELD:
            raise InputError(f"job {job.id} is an allocation, which cannot run again: cancel it")
        if job.ending:
            raise InputError(f"job {job.id} is ending already: {job.ending.note}")
        if not job.running:
            raise InputError(f"job {job.id} is queued already: only a running job can be requeued")
        lifecycle.fail(self._jobs, job, ev.REQUEUE, f"requeued by user {request.userid}")
        await self._jobs.settled()
