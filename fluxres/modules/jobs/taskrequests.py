"""The requests about a job's tasks: from the command that waits for it, and from exec."""

import base64
import signal
import time
from collections.abc import AsyncGenerator

from fluxres.broker.module import Request, rpc, stream
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.idset import IdSet
from fluxres.modules.jobs.base import JobsBase
from fluxres.modules.jobs.table import HELD, Ending
from fluxres.wire.message import Json


class TaskRequests(JobsBase):
    @stream("attach")
    async def attach(self, request: Request) -> AsyncGenerator[Json, None]:
        manager, id_ = await self._open(), request.get("id", int)
        if attachment := manager.attachments.get(id_):
            reader = attachment.read(request.get("after", int, None))
            try:
                async for news in reader:
                    if "finish" in news:
                        await manager.log.stored(or_failed=True)
                    yield news
            finally:
                await reader.aclose()
        elif id_ in manager.table.ended:
            yield {"finish": manager.table.ended[id_]}
        else:
            self._active(id_)
            raise InputError(f"job {id_} writes its output to a file: it cannot be attached")

    @rpc("kill")
    async def kill(self, request: Request) -> None:
        """Send the tasks a signal. A job that has none yet is canceled."""
        manager, job = self._active(request.get("id", int))
        if (number := request.get("signum", int)) not in signal.valid_signals():
            raise InputError(f"no signal {brief(number)}: 'kill -l' lists them")
        if (runner := manager.runners.get(job.id)) and runner.has_tasks:
            await runner.tell("exec.signal", {"signal": number})
        else:
            manager.end(job, Ending("canceled", f"signal {number} came before it had started"))

    @rpc("stdin")
    async def stdin(self, request: Request) -> None:
        """`data` is base64, for every task. An empty one is the end of input.

        A client that counts its pieces in `number`, from 1, may safely send one again.
        """
        manager, job = self._active(request.get("id", int))
        try:
            base64.b64decode(data := request.get("data", str), validate=True)
        except ValueError:
            raise InputError(f"the data {quote(data)} is not base64: encode it") from None
        if not job.submission.stdin or (runner := manager.runners.get(job.id)) is None:
            raise InputError(f"job {job.id} takes no input now: submit with stdin, and await its R")
        await runner.feed(data, request.get("number", int, 0))

    @rpc("launch")
    def launch(self, request: Request) -> None:
        """Start a nested instance's brokers. Unlike a jobspec, this is not stored: it has a key."""
        manager, job = self._active(request.get("id", int))
        runner = manager.runners.get(job.id)
        if job.submission.mode != HELD or runner is None or runner.has_tasks or job.ending:
            raise InputError(f"job {job.id} is not an allocation that is held, and has no tasks")
        runner.launch(request.get("command", list), request.get("environment", dict))

    @rpc("release")
    async def release(self, request: Request) -> None:
        """The holder of an allocation is done with it."""
        manager, job = self._active(request.get("id", int))
        if job.submission.mode != HELD or job.id not in manager.runners:
            raise InputError(f"job {job.id} is not an allocation that is held: cancel it")
        manager.runners[job.id].release(request.get("status", int, 0) % 256)
        while job.id in manager.table.active:
            await manager.job_ended.wait()

    @rpc("audit")
    async def audit(self, request: Request) -> Json:
        """Which of an exec module's runs, EPOCH.JOB.RANK, no job waits for any more."""
        manager = await self._open()
        living = {f"{manager.log.epoch}.{id_}": runner for id_, runner in manager.runners.items()}

        def is_over(key: object) -> bool:
            job, _, rank = str(key).rpartition(".")
            return job not in living or not living[job].abandoned.isdisjoint(IdSet.parse(rank))

        over = list(filter(is_over, request.get("keys", list)))
        await manager.log.stored(or_failed=True)
        return {"over": over, "stored": not manager.log.failure}

    @rpc("elders")
    def elders(self, request: Request) -> Json:
        """The jobs, EPOCH.JOB, that may have begun on `rank` before its exec module, `age` old.

        The time that the request took only adds to them, and no wall clock is read.
        """
        rank, born_at = request.get("rank", int), time.monotonic() - request.get("age", float)
        if (manager := self._manager) is None:
            return {"jobs": []}
        runs_all = self.broker.settings.site.simulate
        return {
            "jobs": [
                f"{manager.log.epoch}.{id_}"
                for id_, runner in manager.runners.items()
                if runner.begun_at <= born_at and (runs_all or rank in runner.grant.ranks)
            ]
        }
