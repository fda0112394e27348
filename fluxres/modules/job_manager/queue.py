"""`fluxres queue`: an admin stops jobs from starting, or from being submitted."""

from fluxres.broker.module import rpc
from fluxres.messages import jobs as msg
from fluxres.model.errors import InputError, brief, quote
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.job import State
from fluxres.modules.job_manager.jobs import Jobs

MAX_REASON_CHARS = 1024


class Queue:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    async def check_enabled(self, submission: ev.Submission) -> None:
        if not (setting := self._jobs.settings.enable).enable:
            why = f": {brief(setting.reason, MAX_REASON_CHARS)}" if setting.reason else ""
            raise InputError(f"job submission is disabled{why}")

    @rpc(msg.QueueStart)
    async def start(self, request: msg.QueueStart) -> None:
        _check_name(request.name)
        if request.nocheckpoint:
            raise InputError("a queue's state is always stored: leave out --nocheckpoint")
        await self._set(ev.QueueStart(request.start, request.reason))

    @rpc(msg.QueueEnable)
    async def enable(self, request: msg.QueueEnable) -> None:
        _check_name(request.name)
        await self._set(ev.QueueEnable(request.enable, request.reason))

    async def _set(self, event: ev.QueueStart | ev.QueueEnable) -> None:
        if len(event.reason) > MAX_REASON_CHARS:
            raise InputError(f"the reason may have {MAX_REASON_CHARS} characters: shorten it")
        await self._jobs.log.submit(lambda draft: draft.post(event))

    @rpc(msg.QueueStatus, guests=True)
    def status(self, request: msg.QueueStatus) -> msg.QueueState:
        _check_name(request.name)
        jobs, settings = self._jobs, self._jobs.settings
        return msg.QueueState(
            enable=settings.enable.enable,
            start=settings.start.start,
            queued=len(jobs.active) - len(jobs.running),
            running=len(jobs.running),
            disable_reason=None if settings.enable.enable else settings.enable.reason,
            stop_reason=settings.start.reason,
        )

    @rpc(msg.QueueList, guests=True)
    def list_(self, _: msg.QueueList) -> msg.QueueNames:
        return msg.QueueNames([])

    @rpc(msg.AllocQuery, guests=True)
    def alloc_query(self, _: msg.AllocQuery) -> msg.AllocCounts:
        jobs = self._jobs
        waiting = [job for job in jobs.active.values() if job.state is State.SCHED]
        asked = sum(job.urgency != msg.HOLD for job in waiting) if jobs.settings.start.start else 0
        return msg.AllocCounts(len(waiting) - asked, asked, len(jobs.running))

    @rpc(msg.Drain)
    async def drain(self, _: msg.Drain) -> None:
        while self._jobs.active:
            await self._jobs.changed.wait()
        await self._jobs.settled()

    @rpc(msg.Idle)
    async def idle(self, _: msg.Idle) -> msg.Pending:
        while self._jobs.running:
            await self._jobs.changed.wait()
        await self._jobs.settled()
        return msg.Pending(len(self._jobs.active))


def _check_name(name: str) -> None:
    if name:
        raise InputError(f"all queues stop and start together: leave out {quote(name)}")
