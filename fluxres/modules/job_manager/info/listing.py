"""The requests that list jobs, or wait for them."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable
from functools import partial
from itertools import islice

from msgspec.structs import replace

from fluxres.broker.module import Request, rpc, stream
from fluxres.messages import jobs as msg
from fluxres.model.errors import InputError
from fluxres.model.idset import IdSet
from fluxres.modules.job_manager.access import Access, is_own
from fluxres.modules.job_manager.info import guests, waiting
from fluxres.modules.job_manager.info.reasons import Reasons
from fluxres.modules.job_manager.info.search import Search
from fluxres.modules.job_manager.job import Job
from fluxres.modules.job_manager.jobs import Jobs
from fluxres.modules.job_manager.sched.bookings import Bookings
from fluxres.wire.message import Json

MAX_WAITED = 1_000_000


class Listing:
    def __init__(
        self, jobs: Jobs, bookings: Bookings, access: Access, reasons: Callable[[], Reasons]
    ) -> None:
        self._jobs, self._bookings, self._access, self._reasons = jobs, bookings, access, reasons

    def _row_maker(self, request: Request) -> Callable[[Job], msg.Row]:
        reasons = self._reasons()
        if request.is_owner:
            return reasons.row_of
        return lambda job: guests.row_for(request, job, reasons)

    @stream(msg.List, guests=True)
    async def list_(self, query: msg.List, request: Request) -> AsyncGenerator[msg.Rows, None]:
        row_of = self._row_maker(request)
        await self._jobs.settled_or_slow()
        if self._access.is_confined(request):
            for job_id in query.ids or ():
                await self._access.find_listed(job_id, request)
            if query.userid not in (None, request.userid):
                return
            query = replace(query, userid=request.userid)
        search = Search(self._jobs, query, partial(guests.name_for, request))
        count = len(self._jobs.active if query.ids is None else query.ids)
        with self._access.guests.following(request, count):
            async for jobs in search.pages():
                yield msg.Rows([row_of(job) for job in jobs])

    @stream(msg.Wait, guests=True)
    async def wait(self, wait: msg.Wait, request: Request) -> AsyncGenerator[msg.Rows, None]:
        row_of, ids = self._row_maker(request), range(wait.id, wait.id + wait.count)
        if wait.count < 0:
            raise InputError("the count of jobs to wait for must not be negative")
        if wait.id < 1 or ids.stop > self._jobs.settings.next_id:
            raise self._jobs.no_such_job(wait.id if wait.id < 1 else max(wait.id, ids.stop - 1))
        if wait.count > MAX_WAITED:
            raise InputError(f"one request may wait for up to {MAX_WAITED} jobs: name fewer")
        if is_confined := self._access.is_confined(request):
            await self._access.find_listed(wait.id, request)
        pages = (waiting.in_order if wait.ordered else waiting.as_they_end)(self._jobs, ids)
        with self._access.guests.following(request, min(wait.count, len(self._jobs.active))):
            async with contextlib.aclosing(pages):
                async for jobs in pages:
                    await self._jobs.settled()
                    shown = (job for job in jobs if not is_confined or is_own(request, job))
                    yield msg.Rows(list(map(row_of, shown)))

    @stream(msg.Watch, guests=True)
    async def watch(self, watch: msg.Watch, request: Request) -> AsyncGenerator[msg.Overview, None]:
        ranks = None if watch.ranks is None else IdSet.parse(watch.ranks, strict=False)
        sent = None
        while True:
            while (now := self._overview(ranks, watch, request)) == sent:
                await self._jobs.changed.wait()
                await asyncio.sleep(max(watch.batch, waiting.MIN_BATCH_S))
            yield (sent := now)

    def _overview(self, ranks: IdSet | None, watch: msg.Watch, request: Request) -> msg.Overview:
        jobs, grants, row_of = self._jobs, self._bookings.grants, self._row_maker(request)
        running, active, submitted = sorted(jobs.running), len(jobs.active), jobs.settings.submitted
        if self._access.is_confined(request):
            running = [id_ for id_ in running if is_own(request, jobs.running[id_])]
            submitted = active = self._access.guests.active_jobs(request.userid)
        held = {id_: grants[id_].ranks for id_ in running}
        if ranks is not None:
            held = {id_: own & ranks for id_, own in held.items() if not own.isdisjoint(ranks)}
        busy = IdSet.union_of(held.values())
        if watch.queue is not None:
            running = [id_ for id_ in running if jobs.running[id_].submission.queue == watch.queue]
            held = {id_: held[id_] for id_ in running if id_ in held}
            active = self._active_in(watch.queue, request)
        return msg.Overview(
            queued=max(0, active - len(running)),
            running=len(held),
            submitted=submitted,
            busy=busy,
            jobs=[row_of(jobs.running[id_]) for id_ in islice(held, watch.rows)],
        )

    def _active_in(self, queue: str, request: Request) -> int:
        sees_all = not self._access.is_confined(request)
        return sum(
            count
            for owner, count in self._jobs.log.state.owners.items()
            if owner.queue == queue and (sees_all or owner.userid == request.userid)
        )

    @rpc(msg.Stats, guests=True)
    def stats(self, _: msg.Stats, request: Request) -> Json:
        self._access.check_may_count(request)
        return {
            "active_jobs": len(self._jobs.active),
            "inactive_jobs": self._jobs.settings.inactive,
            "max_jobid": self._jobs.settings.next_id - 1,
            # Flux's tools look for these.
            "journal": {"listeners": 0, "events": 0},
            "housekeeping": {
                "running": self._housekeeping(),
                "config": {"release-after": -1.0, "command": ""},
            },
        }

    def _housekeeping(self) -> Json:
        return {
            job_id: {"t_start": one.t_start}
            | dict.fromkeys(("pending", "allocated"), one.allocation.ranks)
            for job_id, one in self._jobs.settings.cleanups.items()
            if not one.needs_epilog
        }
