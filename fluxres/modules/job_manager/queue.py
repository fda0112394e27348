"""`fluxres queue`: an admin stops jobs from starting, or from being submitted."""

from fluxres.broker.module import rpc
from fluxres.messages.jobs import Drain, Idle, QueueEnable, QueueStart, QueueState, QueueStatus
from fluxres.model.errors import InputError, brief
from fluxres.modules.job_manager import events as ev
from fluxres.modules.job_manager.jobs import Jobs

MAX_REASON_CHARS = 1024


class Queue:
    def __init__(self, jobs: Jobs) -> None:
        self._jobs = jobs

    async def check_enabled(self, submission: ev.Submission) -> None:
        if not (setting := self._jobs.settings.enable).enable:
            why = f": {brief(setting.reason, MAX_REASON_CHARS)}" if setting.reason else ""
            raise InputError(f"job submission is disabled{why}")

    @rpc(QueueStart)
    async def start(self, request: QueueStart) -> None:
        await self._set(ev.QueueStart(request.start, request.reason))

    @rpc(QueueEnable)
    async def enable(self, request: QueueEnable) -> None:
        await self._set(ev.QueueEnable(request.enable, request.reason))

    async def _set(self, event: ev.QueueStart | ev.QueueEnable) -> None:
        if len(event.reason) > MAX_REASON_CHARS:
            raise InputError(f"the reason may have {MAX_REASON_CHARS} characters: shorten it")
        await self._jobs.log.submit(lambda draft: draft.post(event))

    @rpc(QueueStatus, guests=True)
    def status(self, _: QueueStatus) -> QueueState:
        jobs, settings = self._jobs, self._jobs.settings
        return QueueState(
            enable=settings.enable.enable,
            start=settings.start.start,
            queued=len(jobs.active) - len(jobs.running),
            running=len(jobs.running),
            disable_reason=settings.enable.reason,
            stop_reason=settings.start.reason,
        )

    @rpc(Drain)
    async def drain(self, _: Drain) -> None:
        while self._jobs.active:
            await self._jobs.changed.wait()
        await self._jobs.settled()

    @rpc(Idle)
    async def idle(self, _: Idle) -> None:
        while self._jobs.running:
            await self._jobs.changed.wait()
        await self._jobs.settled()
