"""The requests of schedulers, and about them."""

import asyncio
import errno
from collections.abc import AsyncGenerator

from fluxres.broker.module import Request, rpc, stream
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.impact import Change, impact_of
from fluxres.modules.jobs import guests
from fluxres.modules.jobs.base import MAX_ACTIVE_JOBS, JobsBase
from fluxres.modules.jobs.schedlink import STOCK_PREFIX
from fluxres.modules.jobs.schedproc import NONE
from fluxres.wire.message import Json


class SchedRequests(JobsBase):
    @stream("sched-hello")
    async def hello(self, request: Request) -> AsyncGenerator[Json, None]:
        manager = await self._open()
        manager.follow_resources()
        async for response in manager.sched.hello():
            yield response

    @rpc("sched-lookup")
    async def lookup(self, request: Request) -> Json:
        return (await self._open()).sched.lookup(request.get("id", int))

    @rpc("sched-ready")
    def ready(self, request: Request) -> Json:
        choice = self._scheduler.choice  # Flux's own schedulers do not say their name.
        unnamed = choice if choice.startswith(STOCK_PREFIX) else "(unnamed)"
        mode, name = request.get("mode", str), brief(request.get("name", str, unnamed), 400)
        limit = request.get("limit", int) if mode == "limited" else MAX_ACTIVE_JOBS
        if mode not in ("limited", "unlimited") or limit < 1:
            raise InputError("mode must be 'unlimited', or 'limited' with a limit of 1 or more")
        if self._manager is None:
            raise OSError(errno.EPROTO, "send job-manager.sched-hello first")
        count = self._manager.sched.ready(name, min(limit, MAX_ACTIVE_JOBS))
        asyncio.get_running_loop().call_soon(self._manager.sched.flush)  # After this response.
        return {"count": count}

    @stream("impact")
    async def impact(self, request: Request) -> AsyncGenerator[Json, None]:
        """One response: the jobs that a change would harm. No job starts until the stream ends."""
        try:
            change = Change.from_json(request.payload)
        except (LookupError, TypeError, AttributeError) as error:
            raise OSError(errno.EPROTO, f"job-manager.impact: bad request: {error!r}") from None
        active = self._manager.table.active.values() if self._manager else ()
        jobs = [job for job in active if not job.ending]
        running = {job.id: job.grant for job in jobs if job.grant is not None}
        queued = {job.id: job.spec for job in jobs if job.grant is None}
        self._pause.begin()
        self.spawn(self._end_pause(closed := asyncio.Event()))
        try:
            yield impact_of(change, running, queued)._asdict()
            await asyncio.Future()
        finally:
            closed.set()

    async def _end_pause(self, closed: asyncio.Event) -> None:
        await closed.wait()
        if self._manager:
            await self._manager.catch_up()
        self._pause.end()

    @rpc("sched-use")
    async def use(self, request: Request) -> None:
        if not (choice := request.get("name", str)) or not choice.isprintable():
            raise InputError(f"no scheduler {quote(choice)}: give a name, a file's path, or none")
        if "sched" in self.broker.router.services and self._scheduler.pid is None:
            raise OSError(errno.EBUSY, "a scheduler that was started by hand is running: stop it")
        if request.get("dry_run", bool, False):
            await self._scheduler.check(choice)
        else:
            await asyncio.shield(self._use_scheduler(choice))

    @rpc("sched-status")
    def sched_status(self, request: Request) -> Json:
        link, process = self._manager and self._manager.sched, self._scheduler
        is_ready = bool(link and link.is_ready)
        failure = process.failure  # It ends with the scheduler's own last words.
        if failure and guests.is_guest(request):
            failure = guests.SCHEDULER_FAILURE
        state = "starting" if process.choice not in (NONE, "") else "not started"
        return {
            "name": link.name if link and is_ready else process.choice,
            "state": "running" if is_ready else "failed" if process.failure else state,
            "pid": process.pid,
            "restarts": process.restarts,
            "failure": failure,
        }
