"""A user's ways to end a job, or its tasks, early: cancel, raise, kill and requeue."""

import errno
import re
import signal

from fluxres.broker.module import Request, rpc
from fluxres.messages.jobs import (
    ANY_USER,
    Cancel,
    Counted,
    Kill,
    KillAll,
    Raise,
    RaiseAll,
    Requeue,
    Tally,
)
from fluxres.model.errors import InputError, brief, quote
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager import lifecycle
from fluxres.modules.job_manager.access import Access, is_own
from fluxres.modules.job_manager.job import Job, State
from fluxres.modules.job_manager.jobs import MAX_CHANGES, Jobs
from fluxres.modules.job_manager.slices import slices
from fluxres.modules.job_manager.start import Runs
from fluxres.process.users import user_name

_MAX_NOTE_CHARS = 1024


class Exceptions:
    def __init__(self, jobs: Jobs, runs: Runs, access: Access) -> None:
        self._jobs, self._runs, self._access = jobs, runs, access

    @rpc(Cancel, guests=True)
    async def cancel(self, cancel: Cancel, request: Request) -> Counted:
        if cancel.all:
            jobs = [job for job in self._admitted() if is_own(request, job)]
        elif cancel.ids is None:
            raise OSError(errno.EPROTO, "job-manager.cancel: give the key 'ids', or 'all'")
        else:
            jobs, find = [], self._access.find if cancel.if_active else self._access.find_active
            async for ids in slices(cancel.ids, 4096):
                jobs += [await find(id_, request) for id_ in ids]
            if cancel.if_active:
                jobs = [job for job in jobs if State.NEW < job.state < State.INACTIVE]
        note = f": {brief(cancel.note, _MAX_NOTE_CHARS)}" if cancel.note else ""
        cause = ev.JobException(
            ev.CANCEL, 0, f"canceled by user {user_name(request.userid)}{note}", request.userid
        )
        await self._jobs.carry_out(self._end_all(jobs, cause))
        return Counted(len(jobs))

    def _admitted(self) -> list[Job]:
        return [job for job in self._jobs.active.values() if job.state is not State.NEW]

    def _jobs_of(self, userid: int, request: Request, action: str) -> list[Job]:
        if not request.is_owner and userid != request.userid:
            raise OSError(errno.EPERM, f"guests can only {action} their own jobs")
        return [job for job in self._admitted() if userid % 2**32 in (ANY_USER, job.userid)]

    @rpc(Raise, guests=True)
    async def raise_(self, order: Raise, request: Request) -> None:
        cause, job = _exception_of(order, request), await self._access.find(order.id, request)
        if job.state is State.INACTIVE:  # Flux's bindings expect this errno.
            raise OSError(errno.ENOENT, f"job {job.id} is inactive: it ended as {job.result}")
        await self._jobs.find_active(job.id)
        if cause.severity:
            self._access.check_may_change(job, request)
        self._raise(job, cause)
        await self._jobs.settled()

    @rpc(RaiseAll, guests=True)
    async def raise_all(self, order: RaiseAll, request: Request) -> Tally:
        cause = _exception_of(order, request)
        jobs = self._jobs_of(order.userid, request, "raise exceptions on")
        jobs = [job for job in jobs if job.state.bit & order.states]
        if not order.dry_run:
            if cause.severity:
                self._access.guests.charge(request, len(jobs) * (len(cause.note) + 256))
            await self._jobs.carry_out(self._end_all(jobs, cause))
        return Tally(len(jobs))

    def _raise(self, job: Job, cause: ev.JobException) -> None:
        """What a user raises is final, even for a job that asked to run again after a failure."""
        if job.state < (State.INACTIVE if cause.severity else State.CLEANUP) and not (
            cause.severity and job.changes >= MAX_CHANGES
        ):
            self._jobs.post(job, cause)

    async def _end_all(self, jobs: list[Job], cause: ev.JobException) -> None:
        """The youngest go first and those that run last, so that none starts in another's place."""
        jobs.sort(key=lambda job: job.id, reverse=True)
        running: list[Job] = []
        async for some in self._jobs.paced(jobs):
            for job in some:
                if job.running:
                    running.append(job)
                else:
                    self._raise(job, cause)
        async for some in self._jobs.paced(running):
            for job in some:
                self._raise(job, cause)
        await self._jobs.settled()

    @rpc(KillAll, guests=True)
    def kill_all(self, kill: KillAll, request: Request) -> Tally:
        _check_signal(kill.signum)
        jobs = list(filter(self._runs.has_tasks, self._jobs_of(kill.userid, request, "kill")))
        for job in () if kill.dry_run else jobs:
            self._runs.signal(job, kill.signum)
        return Tally(len(jobs))

    @rpc(Kill, guests=True)
    async def kill(self, kill: Kill, request: Request) -> None:
        job = await self._access.find_active(kill.id, request)
        _check_signal(kill.signum)
        if self._runs.has_tasks(job):
            self._runs.signal(job, kill.signum)
        elif kill.or_cancel:
            note = f"signal {kill.signum} came before it had started"
            lifecycle.fail(self._jobs, job, ev.CANCEL, note)
        else:
            raise InputError(f"job {job.id} is not running, so it has no tasks: cancel it")

    @rpc(Requeue, guests=True)
    async def requeue(self, requeue: Requeue, request: Request) -> None:
        job = await self._access.find_active(requeue.id, request)
        if job.submission.mode == ev.HELD:
            raise InputError(f"job {job.id} is an allocation, which cannot run again: cancel it")
        if job.ending:
            raise InputError(f"job {job.id} is ending already: {job.ending.note}")
        if not job.running:
            raise InputError(f"job {job.id} is queued already: only a running job can be requeued")
        self._access.guests.check_may_requeue(job, request)
        lifecycle.fail(self._jobs, job, ev.REQUEUE, f"requeued by user {user_name(request.userid)}")
        await self._jobs.settled()


def _check_signal(number: int) -> None:
    if number not in signal.valid_signals():
        raise InputError(f"no signal {brief(number)}: 'kill -l' lists them")


def _exception_of(order: Raise | RaiseAll, request: Request) -> ev.JobException:
    if not re.fullmatch(r"[!-<>-~]{1,64}", order.type):
        text = f"invalid exception type {quote(order.type)}: use a short word, with no '='"
        raise OSError(errno.EPROTO, text)
    note, status = order.note[:_MAX_NOTE_CHARS], getattr(order, "wait_status", 0)
    return ev.JobException(order.type, order.severity, note, request.userid, status)
