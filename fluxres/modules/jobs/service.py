"""The jobs module's requests, under the service name `job-manager`."""

import contextlib
import errno
import itertools
from collections.abc import AsyncGenerator

from fluxres.broker.module import Request, rpc, stream
from fluxres.model.errors import InputError, brief, quote
from fluxres.model.idset import IdSet
from fluxres.model.jobspec import Jobspec, decode_jobspec
from fluxres.model.resources import ResourceSet
from fluxres.model.rformat import encode_r
from fluxres.modules.jobs import guests, overview
from fluxres.modules.jobs.base import MAX_ACTIVE_JOBS
from fluxres.modules.jobs.output import empty_shared_file
from fluxres.modules.jobs.poollink import NO_POOL_MODULE
from fluxres.modules.jobs.schedproc import NONE
from fluxres.modules.jobs.schedrequests import SchedRequests
from fluxres.modules.jobs.table import DETACHED, HELD, MODES, Ending, JobTable
from fluxres.modules.jobs.taskrequests import TaskRequests
from fluxres.wire.message import Json

MAX_TASKS = 2**20
MAX_JOBSPEC_BYTES = 4 * 2**20

_ROWS_PER_RESPONSE = 200


class JobsModule(SchedRequests, TaskRequests):
    service = "job-manager"
    open_to_guests: tuple[str, ...] = ("allocated", "sched-status")

    async def start(self) -> None:
        # In private mode a guest sees only their own jobs, and guests cannot submit any.
        if not self.broker.settings.allows("private-mode"):
            self.open_to_guests += ("list", "watch", "wait", "stats-get")
        await super().start()

    @rpc("submit")
    async def submit(self, request: Request) -> Json:
        if len(request.message.payload or b"") > MAX_JOBSPEC_BYTES:
            raise InputError(f"the jobspec is over {MAX_JOBSPEC_BYTES} bytes: trim the environment")
        document, mode = request.get("jobspec", dict), request.get("mode", str, DETACHED)
        spec, cc = decode_jobspec(document), IdSet.parse(request.get("cc", str, ""), strict=False)
        if mode not in MODES:
            raise InputError(f"no mode {quote(mode)}: use one of {', '.join(MODES)}")
        if self._scheduler.failure:
            raise OSError(errno.ENOSYS, self._scheduler.failure)
        if spec.pools:
            await self._check_pools(spec)
        self._scheduler.start_default()
        if mode != HELD and not self._is_prepared:
            self._is_prepared = True
            self.spawn(self._prepare_exec())
        manager, count = await self._open(), len(cc) or 1
        manager.follow_resources()
        if lack := await manager.inventory.impossible(spec.demand):
            raise OSError(errno.EOVERFLOW, f"the job can never run: {lack}")
        if spec.tasks > MAX_TASKS:
            raise InputError(f"the job has {spec.tasks} tasks, and the limit is {MAX_TASKS}")
        if len(manager.table.active) + count > MAX_ACTIVE_JOBS:
            text = f"at most {MAX_ACTIVE_JOBS} jobs may be queued or running: submit fewer at once"
            raise OSError(errno.EAGAIN, text)
        await empty_shared_file(spec, has_cc=bool(cc))
        stdin = request.get("stdin", bool, False) and mode != DETACHED
        context = {"cc": str(cc), "userid": request.userid, "mode": mode, "stdin": stdin}
        return {"id": await manager.log.submit(context, document, count), "count": count}

    async def _check_pools(self, spec: Jobspec) -> None:
        try:
            await self.caller.rpc("pool.check", {"pools": dict(spec.pools)})
        except OSError as error:
            if error.errno == errno.ENOSYS:
                raise OSError(errno.ENOSYS, NO_POOL_MODULE) from None
            raise OSError(errno.EOVERFLOW, f"the job can never run: {error.strerror}") from None

    async def _prepare_exec(self) -> None:
        with contextlib.suppress(OSError):  # The job will meet the same fault, and report it.
            await self.caller.rpc("exec.prepare")

    @stream("wait")
    def wait(self, request: Request) -> AsyncGenerator[Json, None]:
        return guests.readable(request, self._wait(request))

    async def _wait(self, request: Request) -> AsyncGenerator[Json, None]:
        """The rows of `count` jobs from `id` on, in that order, as they end."""
        manager, first = await self._open(), request.get("id", int)
        if (stop := first + request.get("count", int, 1)) < first:
            raise InputError("the count of jobs to wait for must not be negative")
        if first < 1 or stop > manager.table.next_id:
            absent = first if first < 1 else max(first, stop - 1)
            raise OSError(errno.ENOENT, f"no job {brief(absent)}: see 'fluxres jobs'")
        while first < stop:
            while first in manager.table.active:
                await manager.job_ended.wait()
            page = range(first, min(stop, first + _ROWS_PER_RESPONSE))
            over = list(itertools.takewhile(lambda id_: id_ not in manager.table.active, page))
            await manager.log.stored(or_failed=True)
            yield {"jobs": [manager.table.ended[id_] for id_ in over if id_ in manager.table.ended]}
            first += len(over)

    @rpc("cancel")
    async def cancel(self, request: Request) -> Json:
        """All of `ids` or none; or with `all`, every job."""
        if request.get("all", bool, False):
            jobs = list(self._manager.table.active.values()) if self._manager else []
        else:
            jobs = [self._active(id_)[1] for id_ in request.get("ids", list)]
        if self._manager:
            for job in jobs:
                self._manager.end(job, Ending("canceled", f"canceled by user {request.userid}"))
            await self._manager.log.stored(or_failed=True)
        return {"count": len(jobs)}

    @stream("list")
    def rows(self, request: Request) -> AsyncGenerator[Json, None]:
        return guests.readable(request, self._rows(request))

    async def _rows(self, request: Request) -> AsyncGenerator[Json, None]:
        """One moment's rows, in order of id: the active jobs, `all`, or those of `ids`."""
        ids, manager, rows = request.get("ids", list, None), self._manager, list[Json]()
        if ids is not None and any(type(id_) is not int for id_ in ids):
            raise OSError(errno.EPROTO, "a job's id must be an integer")
        if manager:
            pools = await manager.pools.listing()
            active, ended = manager.table.active, manager.table.ended
            every = request.get("all", bool, False)
            ids = [*active, *(ended if every else ())] if ids is None else ids
            rows += manager.rows(
                (active[i] for i in ids if i in active), self._no_scheduler(), pools
            )
            rows += [ended[i] for i in ids if i in ended]
        if absent := set(ids or ()) - {row["id"] for row in rows}:
            self._active(min(absent))
        rows.sort(key=lambda row: row["id"])
        for start in range(0, len(rows), _ROWS_PER_RESPONSE):
            yield {"jobs": rows[start : start + _ROWS_PER_RESPONSE]}

    @stream("watch")
    def watch(self, request: Request) -> AsyncGenerator[Json, None]:
        ranks = request.get("ranks", str, None)
        overviews = overview.follow(
            lambda: self._manager.table if self._manager else JobTable(),
            self._changed,
            None if ranks is None else IdSet.parse(ranks, strict=False),
            request.get("rows", int, 20),
            request.get("batch", float, 0.0),
        )
        return guests.readable(request, overviews)

    def _no_scheduler(self) -> str:
        if self._scheduler.choice in (NONE, ""):
            return "waits for a scheduler: start one with 'fluxres sched use NAME'"
        return (
            self._scheduler.failure or f"waits for the scheduler {self._scheduler.choice} to start"
        )

    @rpc("allocated")
    def allocated(self, request: Request) -> Json:
        manager = self._manager
        if manager is None:
            return {"R": encode_r(ResourceSet())}
        known = manager.inventory.now.resources
        for runner in manager.runners.values():  # After a reload, the inventory starts empty.
            if not runner.grant.ranks <= known.ranks:
                known = runner.grant.updated(known)
        return {"R": encode_r(manager.ledger.allocated(known))}

    @rpc("stats-get")
    def stats(self, request: Request) -> Json:
        table = self._manager.table if self._manager else None
        return {
            "active_jobs": len(table.active) if table else 0,
            "inactive_jobs": len(table.ended) if table else 0,
            "max_jobid": table.next_id - 1 if table else 0,
            # Flux's tools look for these. fluxres has neither a job journal nor housekeeping.
            "journal": {"listeners": 0, "events": 0},
            "housekeeping": {"running": {}, "config": {"release-after": -1.0, "command": ""}},
        }
